// The kernel language alone: all that a file of kernels needs.
#pragma once

#include <pantile/lang/arg_reductions.hpp>
#include <pantile/lang/loops.hpp>
#include <pantile/lang/operations.hpp>
#include <pantile/lang/relations.hpp>
#include <pantile/lang/tensor.hpp>
