find_package(Catch2 2.13 REQUIRED)

foreach(example 01_broadcast_add 02_linear_relu 03_gated_feed_forward 04_depthwise_conv 05_mlp 10_paged_decode
                11_adamw 12_experts)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE pantile::compiled)
  pantile_precompile(${example} tests)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  foreach(target cpu xe-pvc xe-bmg nv-sm90)
    add_test(NAME example/${example}/${target} COMMAND ${example} ${target})
  endforeach()
endforeach()

# The others gather or update in place, which the AIE cannot.
foreach(example 01_broadcast_add 02_linear_relu 03_gated_feed_forward 04_depthwise_conv 05_mlp)
  foreach(target aie-npu1 aie-npu2)
    add_test(NAME example/${example}/${target} COMMAND ${example} ${target})
  endforeach()
endforeach()

add_executable(06_hopper_suite 06_hopper_suite.cpp)
target_link_libraries(06_hopper_suite PRIVATE pantile::compiled)
pantile_precompile(06_hopper_suite tests)
set_target_properties(06_hopper_suite PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME example/06_hopper_suite COMMAND 06_hopper_suite packages 2)

add_executable(08_own_pass 08_own_pass.cpp)
target_link_libraries(08_own_pass PRIVATE pantile::compiled)
add_library(08_plugin MODULE 08_plugin.cpp)
target_link_libraries(08_plugin PRIVATE pantile::pantile)
pantile_precompile(08_own_pass mlir)
pantile_precompile(08_plugin mlir)
set_target_properties(08_own_pass 08_plugin PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME example/08_own_pass COMMAND 08_own_pass)

add_executable(tutorial-tests tutorial/kernels_test.cpp)
target_link_libraries(tutorial-tests PRIVATE pantile::compiled Catch2::Catch2WithMain)
pantile_precompile(tutorial-tests tests)
add_test(NAME example/tutorial COMMAND tutorial-tests)
