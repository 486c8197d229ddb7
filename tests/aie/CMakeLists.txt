pantile_test_program(aie-tests designs_test.cpp faults_test.cpp lowering_test.cpp memory_tiles_test.cpp)
target_link_libraries(aie-tests PRIVATE test_support)
add_test(NAME aie/designs COMMAND aie-tests)

# These work on IR, so they include MLIR's headers, and are kept to one translation unit.
pantile_test_program(aie-ir-tests ir_test.cpp)
target_link_libraries(aie-ir-tests PRIVATE pantile::pantile)
add_test(NAME aie/ir COMMAND aie-ir-tests)

pantile_test_script(aie/command-line commands_test.py)
pantile_test_script(aie/stages stages_test.py)

# It has a folder of its own, so that only this test finds it.
add_library(stand_in_xrt SHARED stand_in_xrt.cpp)
target_link_libraries(stand_in_xrt PRIVATE pantile::compiled)
set_target_properties(stand_in_xrt PROPERTIES OUTPUT_NAME xrt_coreutil SOVERSION 2
                                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/xrt)
pantile_precompile(stand_in_xrt library)
pantile_test_script(aie/npu npu_test.py $<TARGET_FILE_DIR:stand_in_xrt>)
