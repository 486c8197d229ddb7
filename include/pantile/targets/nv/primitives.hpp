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

/// The first op of a kind from `op` on in its block; null if there is none.
template <class Op>
Op next_op(mlir::Operation* op) {
  while (op != nullptr && !mlir::isa<Op>(op)) op = op->getNextNode();
  return mlir::cast_or_null<Op>(op);
}

inline mlir::Block& body_of(const kernel_context& kernel) { return kernel.function->getRegion(0).front(); }

/// A builder at the end of the kernel's prologue, just before its `cluster_sync_op`, which it adds if there is none.
inline op_builder prologue_of(const kernel_context& kernel) {
  op_builder ops = op_builder::atBlockBegin(kernel.function->getLoc(), &body_of(kernel));
  const auto sync = next_op<cluster_sync_op>(&body_of(kernel).front());
  ops.setInsertionPoint(sync ? sync : cluster_sync_op::create(ops, {}, {}));
  return ops;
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
  thread_variable(op_builder& ops, mlir::Value start) : type_(start.getType()) {
    // LLVM does so only for what a function allocates before its first branch.
    op_builder entry = op_builder::atBlockBegin(ops.getLoc(), ops.getBlock());
    slot_ = mlir::LLVM::AllocaOp::create(entry, mlir::LLVM::LLVMPointerType::get(ops.getContext()), type_,
                                         number(entry, 1).value());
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

/// Barrier 0 counts the producer's threads too, so each `gpu.barrier` becomes a named barrier of the consumers.
inline void use_consumer_barriers(const kernel_context& kernel) {
  for (auto barrier : ops_in<mlir::gpu::BarrierOp>(kernel.function)) {
    op_builder ops = builder_before(barrier);
    nvvm::BarrierOp::create(ops, mlir::Type(), number(ops, 1), number(ops, std::int64_t{kernel.plan.subgroups} * lanes),
                            nullptr, mlir::Value());
    barrier.erase();
  }
}

/// Makes this thread's shared-memory stores visible to wgmma and TMA.
inline void fence_for_async_readers(op_builder& ops) {
  nvvm::FenceProxyOp::create(ops, nvvm::ProxyKind::async_shared,
                             nvvm::SharedSpaceAttr::get(ops.getContext(), nvvm::SharedSpace::shared_cta));
}

inline void await_stores_read(op_builder& ops, int still_pending) {
  nvvm::CpAsyncBulkWaitGroupOp::create(ops, ops.getI32IntegerAttr(still_pending), ops.getUnitAttr());
}

/// Hands all other users of the sums their finished values.
inline await_op await_sums(op_builder& ops, mlir::ValueRange sums) {
  const await_op wait = await_op::create(ops, sums.getTypes(), sums);
  for (auto [early, finished] : llvm::zip(sums, wait->getResults()))
    mlir::Value(early).replaceAllUsesExcept(finished, wait);
  return wait;
}

/// The type of an operand as it is stored, which is transposed if its contiguous dimension is the first.
inline shared_type stored_type(const shared_tile& tile, mlir::Type element) {
  return shared_type::get(element.getContext(), tile.lines(), tile.shape.at(tile.contiguous), element,
                          tile.panel_bytes);
}

/// The inverse of `stored_type`.
inline shared_tile tile_of(shared_type type, bool is_transposed) {
  shared_tile tile{{type.rows(), type.columns()}, is_transposed ? 0 : 1, type.element_bytes(), type.swizzle()};
  if (is_transposed) std::swap(tile.shape[0], tile.shape[1]);
  return tile;
}

inline mlir::Value view(op_builder& ops, shared_type type, mlir::Value address) {
  return view_op::create(ops, type, address).getResult(0);
}

/// The first `rows` of what a read takes.
inline mlir::Value fetch_for(op_builder& ops, transfer_view read, shared_type type, int rows) {
  fetch_op fetch =
      fetch_op::create(ops, type, read->getOperands()).set("along", read.dimensions()[0]).set("rows", rows);
  if (!read.stack().empty()) fetch->setAttr("stack", read->getAttr("stack"));
  return fetch.getResult(0);
}

/// Whether TMA can address a transfer's tensor.
inline bool suits_tma(transfer_view transfer) {
  auto tensor = transfer.tensor().getDefiningOp<tensor_op>();
  if (!tensor || !transfer.moves_rows() || tensor.rank() > 5 || element_bytes(transfer.tensor()) > 4) return false;
  const int elements = copy_alignment / element_bytes(transfer.tensor());
  const auto is_aligned = [&](unsigned dimension) { return is_multiple_of(tensor.stride(dimension), elements); };
  return llvm::all_of(llvm::seq<unsigned>(tensor.rank() - 1), is_aligned) &&
         is_multiple_of(transfer.origin().back(), elements);
}

/// The kernel parameter that describes a tensor to TMA, for boxes of `rows` along one dimension, or else of `stack`, by
/// `panel_bytes` along the last. It is added if the kernel has none like it. The map names the tensor by its position
/// among the kernel's own parameters.
inline mlir::Value tensor_map(const kernel_context& kernel, mlir::Value memory, int along, int rows, int panel_bytes,
                              llvm::ArrayRef<int> stack = {}) {
  auto tensor = memory.getDefiningOp<tensor_op>();
  if (!tensor) fail("TMA reaches only the kernel's own tensors");
  tensor_map_info map{tensor.parameter(), std::vector<int>(tensor.rank(), 1), panel_bytes};
  map.box[along] = rows;
  std::ranges::copy(stack, map.box.begin());
  map.box.back() = panel_bytes / element_bytes(memory);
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
inline llvm::SmallVector<mlir::Value> box_origin(llvm::SmallVector<scalar> indices, int along, scalar row,
                                                 scalar column) {
  indices[along] = indices[along] + row;
  indices.back() = indices.back() + column;
  return {indices.rbegin(), indices.rend()};
}

}  // namespace pantile::detail::nv
