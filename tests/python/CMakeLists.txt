pantile_test_script(manual test_manual.py)
pantile_test_script(doctor test_doctor.py)
set_property(TEST doctor PROPERTY ENVIRONMENT PANTILE_STAND_IN=$<TARGET_FILE_DIR:stand_in_cuda>)

if(NOT PANTILE_BINDINGS)
  return()
endif()

add_library(stand_in_probe MODULE stand_in_probe.cpp)
target_compile_features(stand_in_probe PRIVATE cxx_std_20)
target_link_libraries(stand_in_probe PRIVATE stand_in_cuda stand_in_level_zero)

# The Python that the package was built for. The tests of PyTorch are skipped if it has none.
set(PANTILE_PYTHON ${Python_EXECUTABLE})
foreach(suite calls cpp models cuda level_zero opencl npu torch backend gpu)
  pantile_test_script(python/${suite} test_${suite}.py)
  set_property(TEST python/${suite} APPEND PROPERTY ENVIRONMENT_MODIFICATION
               PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python)
endforeach()
set_property(TEST python/cpp python/models PROPERTY ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
set_property(TEST python/cuda python/level_zero PROPERTY ENVIRONMENT PANTILE_PROBE=$<TARGET_FILE:stand_in_probe>)
set_property(TEST python/npu PROPERTY ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand_in_xrt>)
if(PANTILE_OPENCL_PREFIX)
  # As in tests/gpu.
  set_property(TEST python/opencl PROPERTY ENVIRONMENT OCL_ICD_VENDORS=${PANTILE_OPENCL_PREFIX}/etc/OpenCL/vendors
                                                       LD_PRELOAD=${PANTILE_OPENCL_PREFIX}/lib/libstdc++.so.6)
endif()
