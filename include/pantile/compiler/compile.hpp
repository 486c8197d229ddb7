// A released include path.
#pragma once

#include <pantile/driver/compile.hpp>
