# Debian builds Catch2's main into a library. Other packages of Catch2 2, such as conda-forge's, have only the header.

find_package(Catch2 2.13 REQUIRED)
if(NOT TARGET Catch2::Catch2WithMain)
  file(CONFIGURE OUTPUT catch2_main.cpp CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(catch2_main STATIC ${PROJECT_BINARY_DIR}/catch2_main.cpp)
  target_compile_features(catch2_main PRIVATE cxx_std_20)
  target_link_libraries(catch2_main PUBLIC Catch2::Catch2)
  add_library(Catch2::Catch2WithMain ALIAS catch2_main)
endif()
