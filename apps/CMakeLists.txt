find_package(CLI11 REQUIRED)
# For .npz files. They are linked statically where they can be, since the programs are copied to GPU hosts.
find_library(PANTILE_MINIZIP_LIBRARY NAMES libminizip.a minizip REQUIRED)
find_library(PANTILE_ZLIB_LIBRARY NAMES libz.a z REQUIRED)
set(zip_libraries ${PANTILE_MINIZIP_LIBRARY} ${PANTILE_ZLIB_LIBRARY})

file(GLOB_RECURSE pantile_sources CONFIGURE_DEPENDS pantile/*.cpp)
list(FILTER pantile_sources EXCLUDE REGEX linalg_reference)
add_executable(pantile ${pantile_sources})
target_include_directories(pantile PRIVATE .)
target_link_libraries(pantile PRIVATE linalg_reference pantile::compiled CLI11::CLI11 ${zip_libraries})
pantile_precompile(pantile library)
# It instantiates the language's templates, and clang-tidy should see those instances.
set_source_files_properties(pantile/stock_kernels.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# The one part of the program that includes MLIR.
add_library(linalg_reference OBJECT pantile/linalg_reference.cpp)
target_include_directories(linalg_reference PRIVATE .)
target_link_libraries(linalg_reference PRIVATE pantile::pantile)
pantile_precompile(linalg_reference mlir)

# It is copied to GPU hosts, so it depends on no library beyond the C++ runtime.
file(GLOB_RECURSE bench_sources CONFIGURE_DEPENDS bench/*.cpp)
add_executable(pantile-bench ${bench_sources})
target_include_directories(pantile-bench PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_compile_features(pantile-bench PRIVATE cxx_std_20)
target_link_libraries(pantile-bench PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json CLI11::CLI11
                                            ${zip_libraries} Threads::Threads ${CMAKE_DL_LIBS})

# The C interface, libpantile-c.so. It travels with packages too.
add_library(pantile-c SHARED c_interface/c_interface.cpp)
target_include_directories(pantile-c PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(pantile-c PRIVATE cxx_std_20)
target_link_libraries(pantile-c PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(pantile-c PROPERTIES CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(PANTILE_INSTALL)
  install(TARGETS pantile pantile-bench pantile-c)
  set_target_properties(pantile PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
