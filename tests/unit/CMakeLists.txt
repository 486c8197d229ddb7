pantile_test_program(unit-tests core_test.cpp layout_test.cpp package_test.cpp language_test.cpp tiling_test.cpp
                     launch_test.cpp)
target_link_libraries(unit-tests PRIVATE test_support)
add_test(NAME unit COMMAND unit-tests)
