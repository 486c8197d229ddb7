// What the programs share.
#pragma once

#include <pantile/check.hpp>
#include <pantile/import.hpp>
#include <pantile/pantile.hpp>
#include <pantile/runtime.hpp>
#include <pantile/trace/trace.hpp>

#include <random>
