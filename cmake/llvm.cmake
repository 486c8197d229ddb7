# Looks for LLVM, MLIR and SPIRV-Tools. Only the shared libraries are used, so their paths are all that is needed. They
# are looked for directly: their own CMake packages demand every optional library that LLVM was built with.

set(PANTILE_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM and MLIR 22 are installed")
find_path(PANTILE_MLIR_INCLUDE mlir/Dialect/LLVMIR/XeVMDialect.h HINTS ${PANTILE_LLVM_ROOT}/include)
find_path(PANTILE_LLVM_INCLUDE llvm/Config/llvm-config.h HINTS ${PANTILE_LLVM_ROOT}/include)
# conda-forge's mlir brings only the library's versioned name.
find_library(PANTILE_MLIR_LIBRARY NAMES MLIR libMLIR.so.22.1 NAMES_PER_DIR HINTS ${PANTILE_LLVM_ROOT}/lib)
find_library(PANTILE_LLVM_LIBRARY NAMES LLVM-22 LLVM NAMES_PER_DIR HINTS ${PANTILE_LLVM_ROOT}/lib)
find_path(PANTILE_SPIRV_INCLUDE spirv-tools/libspirv.hpp)
find_library(PANTILE_SPIRV_LIBRARY SPIRV-Tools)

set(pantile_llvm_22 "")
if(PANTILE_LLVM_INCLUDE)
  file(STRINGS ${PANTILE_LLVM_INCLUDE}/llvm/Config/llvm-config.h pantile_llvm_22 REGEX "LLVM_VERSION_MAJOR 22$")
endif()
