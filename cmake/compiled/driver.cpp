#include <pantile/driver/implementation.hpp>
