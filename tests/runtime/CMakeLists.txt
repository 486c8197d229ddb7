# The test program links the stand-in, so that is what opening libcuda.so.1 finds.
add_library(stand_in_cuda SHARED stand_in_cuda.cpp)
target_compile_features(stand_in_cuda PRIVATE cxx_std_20)
set_target_properties(stand_in_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

pantile_test_program(runtime-tests arena_test.cpp cuda_test.cpp samples_test.cpp)
target_link_libraries(runtime-tests PRIVATE stand_in_cuda)
add_test(NAME runtime COMMAND runtime-tests)
