# Precompiled headers for this project's own build with clang. A source still includes what it uses.
#
# The compiler and clang-tidy take whatever a precompiled header includes for system headers, and report nothing in them.
# So tests/lint checks each of the library's headers, once.

# Makes `target` use cmake/precompiled/NAME.hpp: "mlir", "library" or "tests".
# Clang needs the header and its users to have the same flags, so the target also gets -fPIC, and -O0 with "tests".
function(pantile_precompile target name)
  if(NOT PROJECT_IS_TOP_LEVEL OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_DISABLE_PRECOMPILE_HEADERS)
    return()
  endif()
  set(holder precompiled_${name})
  set(flags -fPIC $<$<STREQUAL:${name},tests>:-O0>)
  if(NOT TARGET ${holder})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
    add_library(${holder} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
    target_link_libraries(${holder} PRIVATE pantile::pantile)
    target_precompile_headers(${holder} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled/${name}.hpp)
    # With no time stamp in it, ccache knows the header again after a checkout.
    target_compile_options(${holder} PRIVATE ${flags} "SHELL:-Xclang -fno-pch-timestamp")
  endif()
  target_compile_options(${target} PRIVATE ${flags})
  target_precompile_headers(${target} REUSE_FROM ${holder})
endfunction()
