# Finds what the library needs. The build and the installed package both use this file.

find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)

include(${CMAKE_CURRENT_LIST_DIR}/llvm.cmake)
if(pantile_llvm_22 AND PANTILE_MLIR_INCLUDE AND PANTILE_MLIR_LIBRARY AND PANTILE_LLVM_LIBRARY AND PANTILE_SPIRV_INCLUDE
   AND PANTILE_SPIRV_LIBRARY AND NOT TARGET pantile::toolchain)
  add_library(pantile::toolchain INTERFACE IMPORTED GLOBAL)
  target_include_directories(pantile::toolchain INTERFACE ${PANTILE_MLIR_INCLUDE} ${PANTILE_LLVM_INCLUDE}
                                                          ${PANTILE_SPIRV_INCLUDE})
  target_link_libraries(pantile::toolchain INTERFACE ${PANTILE_MLIR_LIBRARY} ${PANTILE_LLVM_LIBRARY}
                                                     ${PANTILE_SPIRV_LIBRARY})
endif()

string(CONCAT pantile_toolchain_advice "pantile's compiler needs LLVM and MLIR 22, as shared libraries with their headers, and "
  "SPIRV-Tools. On Debian: libmlir-22-dev llvm-22-dev spirv-tools. Elsewhere, set PANTILE_LLVM_ROOT.")
