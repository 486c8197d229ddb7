pantile_test_program(kernel-tests products_test.cpp elementwise_test.cpp generated_kernels_test.cpp indices_test.cpp
                     arguments_test.cpp float8_test.cpp rows_test.cpp control_test.cpp integers_test.cpp strides_test.cpp
                     chained_test.cpp streaming_test.cpp windows_test.cpp)
target_link_libraries(kernel-tests PRIVATE test_support)

foreach(target cpu xe-pvc xe-bmg aie-npu1 aie-npu2 nv-sm90)
  add_test(NAME kernels/${target} COMMAND kernel-tests $<$<STREQUAL:${target},nv-sm90>:*> COMMAND_EXPAND_LISTS)
  set_tests_properties(kernels/${target} PROPERTIES ENVIRONMENT PANTILE_TEST_TARGET=${target})
endforeach()
foreach(target xe-pvc xe-bmg)
  add_test(NAME kernels/${target}/simt COMMAND kernel-tests [simt])
  set_tests_properties(kernels/${target}/simt PROPERTIES ENVIRONMENT PANTILE_TEST_TARGET=${target})
endforeach()
