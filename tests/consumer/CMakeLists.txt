foreach(way Installed Fetched)
  pantile_test_script(consumer/${way} test_consumers.py ${way})
  set_property(TEST consumer/${way} PROPERTY ENVIRONMENT PANTILE_BUILD=${PROJECT_BINARY_DIR} CXX=${CMAKE_CXX_COMPILER})
endforeach()
# It is the longest test, so it starts first.
set_property(TEST consumer/Fetched PROPERTY COST 1000)

# Never built here; this only lets clang-tidy see it.
add_executable(consumer EXCLUDE_FROM_ALL project/main.cpp)
target_link_libraries(consumer PRIVATE pantile::compiled)
pantile_precompile(consumer library)
