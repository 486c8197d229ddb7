# The Python package. Its folder is an installation prefix: in the wheel a real one, and in build/python one of links.

if(NOT Python_EXECUTABLE)
  find_program(Python_EXECUTABLE python3 REQUIRED)
endif()
find_package(Python 3.10 COMPONENTS Interpreter Development.Module REQUIRED)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_folder
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3.1 CONFIG QUIET HINTS ${nanobind_folder})
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "PANTILE_BINDINGS needs nanobind 3.1. Run '${Python_EXECUTABLE} -m pip install nanobind', or set "
                      "Python_EXECUTABLE to a Python that has it.")
endif()

nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE PROTECT_STACK native/module.cpp)
target_link_libraries(_native PRIVATE pantile::runtime)
target_compile_definitions(_native PRIVATE PANTILE_VERSION="${PROJECT_VERSION}")
pantile_precompile(_native library)
# nanobind's own sources are not ours to warn about or to lint.
set_target_properties(nanobind-static-ps PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static-ps PRIVATE -w)

# A kernel in C++ includes fmt. Its copy is kept out of include/, where it would hide the one that CMake finds for a user.
get_target_property(fmt_includes fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
list(GET fmt_includes 0 fmt_include)

set(package ${CMAKE_CURRENT_BINARY_DIR}/pantile)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/third_party)
file(CREATE_LINK ${fmt_include}/fmt ${package}/third_party/fmt SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/pantile pantile/*.py pantile/*.pyi pantile/py.typed)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pantile/${module} ${package}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS _native DESTINATION .)
  install(DIRECTORY ${fmt_include}/fmt DESTINATION third_party)
  include(${PROJECT_SOURCE_DIR}/cmake/notices.cmake)
endif()
