# The test program links the stand-in, so that is what opening libze_loader.so.1 finds.
add_library(stand_in_level_zero SHARED stand_in_level_zero.cpp)
target_compile_features(stand_in_level_zero PRIVATE cxx_std_20)
set_target_properties(stand_in_level_zero PROPERTIES OUTPUT_NAME ze_loader SOVERSION 1)

pantile_test_program(gpu-tests sweep_test.cpp control_flow_test.cpp emulator_test.cpp opencl_test.cpp level_zero_test.cpp
                     sweep.cpp)
target_link_libraries(gpu-tests PRIVATE test_support stand_in_level_zero pantile-c)

foreach(target xe-pvc xe-bmg nv-sm90)
  add_test(NAME gpu/${target} COMMAND gpu-tests [device])
  set_tests_properties(gpu/${target} PROPERTIES ENVIRONMENT PANTILE_TEST_TARGET=${target})
endforeach()
add_test(NAME gpu/emulator COMMAND gpu-tests [emulator])
add_test(NAME gpu/level-zero COMMAND gpu-tests [level-zero])
pantile_test_script(gpu/ocloc test_ocloc.py)
set(PANTILE_OCLOC_FOLDER "" CACHE PATH "Where ocloc is, if it is not on the PATH")
if(PANTILE_OCLOC_FOLDER)
  set_property(TEST gpu/ocloc APPEND PROPERTY ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${PANTILE_OCLOC_FOLDER})
endif()
pantile_test_script(gpu/hopper-ir test_hopper_ir.py)
pantile_test_script(gpu/ptxas test_ptxas.py)
pantile_test_script(gpu/xe-verify test_verify.py)

add_test(NAME gpu/opencl COMMAND gpu-tests [opencl])
pantile_test_script(gpu/opencl-commands test_opencl_commands.py)
set_tests_properties(gpu/opencl PROPERTIES SKIP_RETURN_CODE 77)
set(PANTILE_OPENCL_PREFIX "" CACHE PATH "A conda environment with intel-opencl-rt, for the OpenCL tests")
if(PANTILE_OPENCL_PREFIX)
  # That runtime needs a newer C++ library than Debian 12's.
  set_property(TEST gpu/opencl gpu/opencl-commands PROPERTY ENVIRONMENT
               OCL_ICD_VENDORS=${PANTILE_OPENCL_PREFIX}/etc/OpenCL/vendors LD_PRELOAD=${PANTILE_OPENCL_PREFIX}/lib/libstdc++.so.6)
endif()

add_executable(c-interface-test c_interface_test.cpp)
target_link_libraries(c-interface-test PRIVATE pantile-c Catch2::Catch2WithMain)
target_compile_definitions(c-interface-test PRIVATE PANTILE_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
add_test(NAME gpu/c-interface COMMAND c-interface-test)
