// Defines all that <pantile/pantile.hpp>, <pantile/import.hpp> and <pantile/check.hpp> declare. Include it in exactly
// one translation unit. To build less, or in parallel, include the parts that you need in one translation unit each.
#pragma once

#include <pantile/check/implementation.hpp>
#include <pantile/driver/implementation.hpp>
#include <pantile/import/implementation.hpp>
#include <pantile/lang/implementation.hpp>
#include <pantile/sim/aie/implementation.hpp>
#include <pantile/sim/implementation.hpp>
#include <pantile/targets/aie/implementation.hpp>
#include <pantile/targets/cpu/implementation.hpp>
#include <pantile/targets/nv/implementation.hpp>
#include <pantile/targets/xe/implementation.hpp>
