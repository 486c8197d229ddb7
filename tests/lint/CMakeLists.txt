# A source that includes every header of the library. It is never built: clang-tidy checks the headers through it.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/*.h*)
list(TRANSFORM headers REPLACE "(.+)" "#include <\\1>\n")
string(JOIN "" text ${headers})
file(CONFIGURE OUTPUT all_headers.cpp CONTENT "${text}")
configure_file(${PROJECT_SOURCE_DIR}/.clang-tidy .clang-tidy COPYONLY)

add_library(all_headers OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cpp)
target_link_libraries(all_headers PRIVATE pantile::pantile)
pantile_precompile(all_headers mlir)
