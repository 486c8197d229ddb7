// What a kernel's IR asks of the hardware. Amounts are doubles, since foreign IR may hold any sizes.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>

#include <cmath>

namespace pantile::detail::xe {

inline double bytes_in(mlir::Type type) {
  if (const auto array = mlir::dyn_cast<mlir::LLVM::LLVMArrayType>(type))
    return static_cast<double>(array.getNumElements()) * bytes_in(array.getElementType());
  if (const auto shaped = mlir::dyn_cast<mlir::ShapedType>(type)) {
    if (!shaped.hasStaticShape()) return 0;
    double bytes = bytes_in(shaped.getElementType());
    for (const std::int64_t size : shaped.getShape()) bytes *= static_cast<double>(size);
    return bytes;
  }
  return type.isIntOrFloat() ? type.getIntOrFloatBitWidth() / 8.0 : 4;
}

/// The lanes in a workgroup, as the function or its launches give them; 0 if unknown.
inline double threads_of(mlir::FunctionOpInterface function) {
  for (const char* name : {"known_block_size", "gpu.known_block_size"}) {
    const auto sizes = function->getAttrOfType<mlir::DenseI32ArrayAttr>(name);
    if (sizes) return std::accumulate(sizes.asArrayRef().begin(), sizes.asArrayRef().end(), 1.0, std::multiplies());
  }
  mlir::Operation* top = function;
  while (top->getParentOp() != nullptr) top = top->getParentOp();
  double most = 0;
  for (auto launch : ops_in<mlir::gpu::LaunchFuncOp>(top)) {
    if (launch.getKernelName() != mlir::SymbolTable::getSymbolName(function)) continue;
    double threads = 1;
    for (const mlir::Value size : {launch.getBlockSizeX(), launch.getBlockSizeY(), launch.getBlockSizeZ()}) {
      threads *= static_cast<double>(mlir::getConstantIntValue(size).value_or(0));
    }
    most = std::max(most, threads);
  }
  return most;
}

inline bool is_local(mlir::Type type) {
  constexpr int local_space = 3;
  const auto memory = mlir::dyn_cast<mlir::MemRefType>(type);
  const mlir::Attribute space = memory ? memory.getMemorySpace() : nullptr;
  if (const auto named = mlir::dyn_cast_or_null<mlir::gpu::AddressSpaceAttr>(space))
    return named.getValue() == mlir::gpu::AddressSpace::Workgroup;
  const auto number = mlir::dyn_cast_or_null<mlir::IntegerAttr>(space);
  return number && number.getValue() == local_space;
}

inline double local_bytes(mlir::FunctionOpInterface function) {
  double bytes = 0;
  if (auto kernel = mlir::dyn_cast<mlir::gpu::GPUFuncOp>(function.getOperation())) {
    for (const mlir::Value memory : kernel.getWorkgroupAttributions()) bytes += bytes_in(memory.getType());
  }
  llvm::DenseSet<mlir::Attribute> globals;
  for (mlir::Operation* op : ops_in(function)) {
    if (auto address = mlir::dyn_cast<mlir::LLVM::AddressOfOp>(op)) {
      auto global = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::LLVM::GlobalOp>(op, address.getGlobalNameAttr());
      if (global && global.getAddrSpace() == 3 && globals.insert(address.getGlobalNameAttr()).second)
        bytes += bytes_in(global.getType());
    }
    auto named = mlir::dyn_cast<mlir::memref::GetGlobalOp>(op);
    const bool is_new = mlir::isa<mlir::memref::AllocOp, mlir::memref::AllocaOp>(op) ||
                        (named && globals.insert(named.getNameAttr()).second);
    if (is_new && is_local(op->getResult(0).getType())) bytes += bytes_in(op->getResult(0).getType());
  }
  return bytes;
}

/// The registers that a lane-level loop certainly fills: its carried fragments that something reads. A register is 4
/// bytes in each lane.
inline double carried_registers(mlir::scf::ForOp loop) {
  double bytes = 0;
  for (const mlir::Value result : loop.getResults())
    bytes += is_tile(result) && !result.use_empty() ? bytes_in(result.getType()) : 0;
  return std::ceil(bytes / 4);
}

}  // namespace pantile::detail::xe
