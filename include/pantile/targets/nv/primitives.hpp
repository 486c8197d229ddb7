// Short names for the NVVM that the passes emit. A shared-memory address is an i32 here, as it is in the hardware.
#pragma once

#include <pantile/simt/passes/outline_kernels.hpp>
#include <pantile/targets/nv/dialect.hpp>
#include <pantile/targets/nv/hardware.hpp>

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace pantile::detail::nv {

namespace nvvm = mlir::NVVM;
inline constexpr unsigned cluster_space = 7;

inline scalar number(op_builder& ops, std::int64_t value) { return {ops, ops.getI32Type(), value}; }
inline bool is_zero(mlir::Value value) {
  return mlir::matchPattern(value, mlir::m_Zero()) || mlir::matchPattern(value, mlir::m_AnyZeroFloat());
}

inline scalar lane_id(op_builder& ops) { return scalar(ops, mlir::gpu::LaneIdOp::create(ops, nullptr)).as_i32(); }
inline scalar warp_id(op_builder& ops) { return scalar(ops, mlir::gpu::SubgroupIdOp::create(ops, nullptr)).as_i32(); }

/// A block's place in its cluster.
inline scalar block_rank(op_builder& ops, const kernel_context& kernel) {
  return scalar(ops, mlir::gpu::BlockIdOp::create(ops, mlir::gpu::Dimension::x)).as_i32() % kernel.plan.cluster.size();
}

/// Returns the offset of that many more bytes of shared memory.
inline int reserve_shared(const kernel_context& kernel, int bytes) {
  const auto offset = static_cast<int>(round_up(kernel.info.shared_bytes, tile_alignment));
  kernel.info.shared_bytes = offset + bytes;
  return offset;
}

/// A variable of each thread's own, which starts as `start`. LLVM turns it into registers.
class thread_variable {
 public:
  thread_variable(op_builder& ops, mlir::Value start)
      : type_(start.getType()),
        slot_(mlir::LLVM::AllocaOp::create(ops, mlir::LLVM::LLVMPointerType::get(ops.getContext()), type_,
                                           number(ops, 1).value())) {
    write(ops, start);
  }

  [[nodiscard]] scalar read(op_builder& ops) const { return {ops, mlir::LLVM::LoadOp::create(ops, type_, slot_)}; }
  void write(op_builder& ops, mlir::Value value) const { mlir::LLVM::StoreOp::create(ops, value, slot_); }

 private:
  mlir::Type type_;
  mlir::Value slot_;
};

inline scalar shared_address(op_builder& ops, const kernel_context& kernel, int offset) {
  return scalar(ops, mlir::LLVM::PtrToIntOp::create(ops, ops.getI32Type(), shared_memory(ops, kernel))) + offset;
}

/// A block's own shared addresses are valid in its cluster's space too.
inline mlir::Value as_pointer(op_builder& ops, mlir::Value address, unsigned space = shared_space) {
  return mlir::LLVM::IntToPtrOp::create(ops, mlir::LLVM::LLVMPointerType::get(ops.getContext(), space), address);
}

/// The same address in another block of the cluster.
inline mlir::Value in_block(op_builder& ops, mlir::Value address, mlir::Value rank) {
  return nvvm::MapaOp::create(ops, mlir::LLVM::LLVMPointerType::get(ops.getContext(), cluster_space),
                              as_pointer(ops, address), rank);
}

inline constexpr int barrier_bytes = 8;

inline void initialise_barrier(op_builder& ops, mlir::Value barrier, int arrivals) {
  nvvm::MBarrierInitOp::create(ops, as_pointer(ops, barrier), number(ops, arrivals), mlir::Value());
}

inline void expect_bytes(op_builder& ops, mlir::Value barrier, int bytes) {
  nvvm::MBarrierArriveExpectTxOp::create(ops, mlir::Type(), as_pointer(ops, barrier), number(ops, bytes),
                                         nvvm::MemScopeKind::CTA, false, mlir::Value());
}

inline void await_phase(op_builder& ops, mlir::Value barrier, mlir::Value parity) {
  constexpr int nanoseconds_per_try = 10'000'000;
  nvvm::MBarrierTryWaitParityOp::create(ops, as_pointer(ops, barrier), parity, number(ops, nanoseconds_per_try));
}

inline void arrive(op_builder& ops, mlir::Value barrier) {
  nvvm::MBarrierArriveOp::create(ops, mlir::Type(), barrier, mlir::Value(), nvvm::MemScopeKind::CTA, false);
}

/// Makes this thread's shared-memory stores visible to wgmma and TMA.
inline void fence_for_async_readers(op_builder& ops) {
  nvvm::FenceProxyOp::create(ops, nvvm::ProxyKind::async_shared,
                             nvvm::SharedSpaceAttr::get(ops.getContext(), nvvm::SharedSpace::shared_cta));
}

inline void await_stores_read(op_builder& ops, int still_pending) {
  nvvm::CpAsyncBulkWaitGroupOp::create(ops, ops.getI32IntegerAttr(still_pending), ops.getUnitAttr());
}

inline mlir::Attribute to_attribute(op_builder& ops, const shared_tile& tile) {
  return ops.getDenseI32ArrayAttr(
      {tile.shape[0], tile.shape[1], tile.contiguous, tile.element_bytes, tile.panel_bytes});
}

inline shared_tile shared_tile_in(mlir::Operation* op, llvm::StringRef name) {
  const auto fields = op->getAttrOfType<mlir::DenseI32ArrayAttr>(name);
  return {{fields[0], fields[1]}, fields[2], fields[3], fields[4]};
}

/// Whether TMA can address a transfer's tensor.
inline bool suits_tma(mlir::VectorTransferOpInterface transfer) {
  auto tensor = transfer.getBase().getDefiningOp<tensor_op>();
  if (!moves_rows(transfer) || tensor.rank() > 5) return false;
  const int elements = copy_alignment / element_bytes(transfer.getBase());
  return is_multiple_of(tensor.stride(tensor.rank() - 2), elements) &&
         is_multiple_of(transfer.getIndices().back(), elements);
}

/// The kernel parameter that describes a transfer's tensor, for copies of `lines` by `panel_bytes`.
inline mlir::Value tensor_map(const kernel_context& kernel, mlir::VectorTransferOpInterface transfer, int lines,
                              int panel_bytes) {
  auto tensor = transfer.getBase().getDefiningOp<tensor_op>();
  tensor_map_info map{tensor.integer("buffer"), std::vector<int>(tensor.rank(), 1), panel_bytes};
  map.box[tensor_dimensions(transfer)[0]] = lines;
  map.box.back() = panel_bytes / element_bytes(transfer.getBase());
  std::vector<tensor_map_info>& maps = kernel.info.tensor_maps;
  auto function = mlir::cast<mlir::gpu::GPUFuncOp>(kernel.function);
  if (std::ranges::find(maps, map) == maps.end()) {
    maps.push_back(map);
    function.front().addArgument(mlir::LLVM::LLVMPointerType::get(function.getContext()), function.getLoc());
    function.setType(mlir::FunctionType::get(function.getContext(), function.front().getArgumentTypes(), {}));
  }
  return function.getArgument(function.getNumArguments() - (maps.end() - std::ranges::find(maps, map)));
}

/// TMA takes the innermost coordinate first.
inline llvm::SmallVector<mlir::Value> box_origin(llvm::SmallVector<scalar> indices, unsigned rows, scalar row,
                                                 scalar column) {
  indices[rows] = indices[rows] + row;
  indices.back() = indices.back() + column;
  return {indices.rbegin(), indices.rend()};
}

}  // namespace pantile::detail::nv
