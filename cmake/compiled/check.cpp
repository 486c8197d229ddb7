#include <pantile/check/implementation.hpp>
