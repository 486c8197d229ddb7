find_package(CLI11 REQUIRED)
# For .npz files. They are linked statically where they can be, since the programs are copied to GPU hosts.
find_library(PANTILE_MINIZIP_LIBRARY NAMES libminizip.a minizip REQUIRED)
find_library(PANTILE_ZLIB_LIBRARY NAMES libz.a z REQUIRED)
set(zip_libraries ${PANTILE_MINIZIP_LIBRARY} ${PANTILE_ZLIB_LIBRARY})

file(GLOB_RECURSE pantile_sources CONFIGURE_DEPENDS pantile/*.cpp)
list(FILTER pantile_sources EXCLUDE REGEX "linalg_reference|pantile/linkage/")
add_library(pantile_commands OBJECT ${pantile_sources})
target_include_directories(pantile_commands PRIVATE .)
target_link_libraries(pantile_commands PRIVATE pantile::pantile CLI11::CLI11)
pantile_precompile(pantile_commands library)
# It instantiates the language's templates, and clang-tidy should see those instances.
set_source_files_properties(pantile/stock_kernels.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# The one part of the program that includes MLIR.
add_library(linalg_reference OBJECT pantile/linalg_reference.cpp)
target_include_directories(linalg_reference PRIVATE .)
target_link_libraries(linalg_reference PRIVATE pantile::pantile)
pantile_precompile(linalg_reference mlir)

# Loading the shared LLVM and MLIR takes as long as a small compile, so `pantile` has them linked in where it can. Pass
# plugins need the shared ones, and for those it starts `pantile-shared`.
set(command_objects $<TARGET_OBJECTS:pantile_commands> $<TARGET_OBJECTS:linalg_reference>)
cmake_path(GET PANTILE_MLIR_LIBRARY PARENT_PATH llvm_libraries)
file(GLOB mlir_archives ${llvm_libraries}/libMLIR*.a)
file(GLOB llvm_archives ${llvm_libraries}/libLLVM*.a)
find_library(PANTILE_ZSTD_LIBRARY zstd)
set(programs pantile)
if(PANTILE_STATIC_LLVM AND mlir_archives AND llvm_archives AND PANTILE_ZSTD_LIBRARY)
  add_executable(pantile pantile/linkage/static.cpp ${command_objects})
  target_link_libraries(pantile PRIVATE $<TARGET_FILE:pantile_compiled> pantile::runtime ${PANTILE_SPIRV_LIBRARY}
                        "$<LINK_GROUP:RESCAN,${mlir_archives};${llvm_archives}>" ${zip_libraries} ${PANTILE_ZSTD_LIBRARY})
  target_link_options(pantile PRIVATE -no-pie LINKER:--gc-sections)
  add_dependencies(pantile pantile_compiled)
  if(SKBUILD)
    # The wheel has a limit on its size, and holds nothing that needs the shared LLVM.
    include(${PROJECT_SOURCE_DIR}/cmake/unused_backends.cmake)
    pantile_omit_unused_backends(pantile)
  else()
    add_dependencies(pantile pantile-shared)
    set(shared_program pantile-shared)
    list(APPEND programs pantile-shared)
  endif()
elseif(SKBUILD)
  message(FATAL_ERROR "The wheel needs PANTILE_STATIC_LLVM, the static archives of LLVM and MLIR in ${llvm_libraries}, "
                      "and zstd. On Debian: llvm-22-dev libmlir-22-dev libzstd-dev.")
else()
  set(shared_program pantile)
endif()
if(shared_program)
  add_executable(${shared_program} pantile/linkage/shared.cpp ${command_objects})
  target_link_libraries(${shared_program} PRIVATE pantile::compiled ${zip_libraries})
  set_target_properties(${shared_program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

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
  install(TARGETS ${programs} pantile-bench pantile-c)
endif()
