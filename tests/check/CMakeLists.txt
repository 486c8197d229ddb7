# The planted faults change IR, so they include MLIR's headers, and are kept to one translation unit.
pantile_test_program(check-tests bounds_test.cpp faults_test.cpp library_test.cpp testing_test.cpp)
target_link_libraries(check-tests PRIVATE test_support)
add_test(NAME check/faults COMMAND check-tests)

pantile_test_script(check/stock test_stock.py)
pantile_test_script(check/logs test_logs.py)
pantile_test_script(check/verdicts test_verdicts.py $<TARGET_FILE:08_plugin>)
pantile_test_script(check/commands test_commands.py $<TARGET_FILE:08_plugin>)

foreach(target cpu xe-pvc xe-bmg aie-npu1 aie-npu2 nv-sm90)
  add_test(NAME check/generated/${target} COMMAND kernel-tests [generated])
  set_tests_properties(check/generated/${target} PROPERTIES ENVIRONMENT
                       "PANTILE_TEST_TARGET=${target};PANTILE_TEST_PASSES=1;PANTILE_TEST_SEEDS=2000,6")
endforeach()
