pantile_test_script(passes/filecheck test_filecheck.py)
pantile_test_script(passes/driver test_driver.py $<TARGET_FILE:08_plugin>)

foreach(target cpu xe-pvc xe-bmg aie-npu1 aie-npu2 nv-sm90)
  pantile_test_script(passes/resume/${target} test_resume.py)
  set_property(TEST passes/resume/${target} APPEND PROPERTY ENVIRONMENT PANTILE_TEST_TARGET=${target})
endforeach()
