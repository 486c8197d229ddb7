// What the tests and the examples share.
#pragma once

#include <catch2/catch.hpp>

#include <regex>

#include "library.hpp"
