add_executable(hopper-kernels hopper_kernels.cpp)
target_include_directories(hopper-kernels PRIVATE ../consumer/released)
target_link_libraries(hopper-kernels PRIVATE pantile::compiled)
pantile_precompile(hopper-kernels tests)

add_executable(cuda-graphs EXCLUDE_FROM_ALL cuda_graphs.cpp)
target_link_libraries(cuda-graphs PRIVATE pantile::runtime)
