// All that a host needs to load and launch packages. It uses no LLVM.
#pragma once

#include <pantile/runtime/cuda.hpp>
#include <pantile/runtime/host.hpp>
#include <pantile/runtime/level_zero.hpp>
#include <pantile/runtime/npy.hpp>
#include <pantile/runtime/opencl.hpp>
#include <pantile/runtime/package_file.hpp>
