pantile_test_program(aie-tests designs_test.cpp faults_test.cpp)
target_link_libraries(aie-tests PRIVATE test_support)
add_test(NAME aie/designs COMMAND aie-tests)

# These work on IR, so they include MLIR's headers, and are kept to one translation unit.
pantile_test_program(aie-ir-tests ir_test.cpp)
target_link_libraries(aie-ir-tests PRIVATE pantile::pantile)
add_test(NAME aie/ir COMMAND aie-ir-tests)

pantile_test_script(aie/command-line commands_test.py)
pantile_test_script(aie/stages stages_test.py)
