find_package(Catch2 2.13 REQUIRED)
# Debian's own Python is the one that has python3-numpy.
find_program(PANTILE_PYTHON python3 HINTS /usr/bin REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(test_support PUBLIC pantile::compiled Catch2::Catch2)
pantile_precompile(test_support library)

# A Catch2 program. It is not optimised, since Catch2's macros take longer to optimise than to run.
function(pantile_test_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/apps)
  target_compile_definitions(${name} PRIVATE PANTILE_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE pantile::runtime Catch2::Catch2WithMain)
  pantile_precompile(${name} tests)
endfunction()

# A unittest script that drives the built programs, which it finds on its PATH.
function(pantile_test_script name script)
  add_test(NAME ${name} COMMAND ${PANTILE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT_MODIFICATION
                       "PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/tests/support;PATH=path_list_prepend:${PANTILE_LLVM_ROOT}/bin;PATH=path_list_prepend:$<TARGET_FILE_DIR:pantile>")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# The tests compile afresh, and leave the user's cache alone. ctest runs this file before it starts any of them.
file(CONFIGURE OUTPUT no_cache.cmake CONTENT "set(ENV{PANTILE_CACHE} off)\n")
set_property(DIRECTORY ${PROJECT_SOURCE_DIR} APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/no_cache.cmake)
