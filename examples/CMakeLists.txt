foreach(example 01_broadcast_add 02_linear_relu 03_gated_feed_forward 04_depthwise_conv 05_mlp)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE pantile::compiled)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  foreach(target cpu xe-pvc xe-bmg nv-sm90)
    add_test(NAME example/${example}/${target} COMMAND ${example} ${target})
  endforeach()
  set_tests_properties(example/${example}/nv-sm90 PROPERTIES SKIP_REGULAR_EXPRESSION
                       "driver is not installed;could not start;needs an H100")
endforeach()

# The others multiply matrices of f16, which the AIE cannot.
foreach(example 01_broadcast_add 03_gated_feed_forward 04_depthwise_conv)
  foreach(target aie-npu1 aie-npu2)
    add_test(NAME example/${example}/${target} COMMAND ${example} ${target})
  endforeach()
endforeach()

add_executable(06_hopper_suite 06_hopper_suite.cpp)
target_link_libraries(06_hopper_suite PRIVATE pantile::compiled)
set_target_properties(06_hopper_suite PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME example/06_hopper_suite COMMAND 06_hopper_suite packages 2)

add_executable(08_own_pass 08_own_pass.cpp)
target_link_libraries(08_own_pass PRIVATE pantile::compiled)
add_library(08_plugin MODULE 08_plugin.cpp)
target_link_libraries(08_plugin PRIVATE pantile::pantile)
set_target_properties(08_own_pass 08_plugin PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME example/08_own_pass COMMAND 08_own_pass)
