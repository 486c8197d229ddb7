// nv-convert-to-nvvm: replaces the `gpu` dialect by NVVM. Upstream's pass would also turn arithmetic into calls to
// libdevice, which is part of the CUDA toolkit.
//
//   gpu.func @kernel(...) kernel {        llvm.func @kernel(...) attributes {nvvm.kernel, nvvm.maxntid = ...} {
//     %block = gpu.block_id x       =>      %block = nvvm.read.ptx.sreg.ctaid.x
#pragma once

#include <pantile/targets/nv/conversions.hpp>
#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

inline mlir::Value shuffle(op_builder& ops, mlir::Value value, mlir::Value lane, nvvm::ShflKind kind) {
  return nvvm::ShflOp::create(ops, value.getType(), number(ops, -1), value, lane, number(ops, lanes - 1), kind,
                              nullptr);
}

inline bool has_matmuls(const kernel_context& kernel) {
  return kernel.info.persistent || kernel.plan.cluster.depth > 1;
}

inline void make_entry_point(const kernel_context& kernel) {
  auto old = mlir::cast<mlir::gpu::GPUFuncOp>(kernel.function);
  op_builder ops = builder_before(old);
  auto function = mlir::LLVM::LLVMFuncOp::create(
      ops, old.getName(),
      mlir::LLVM::LLVMFunctionType::get(mlir::LLVM::LLVMVoidType::get(ops.getContext()), old.getArgumentTypes()));
  // The parser fills this in, and IR must be the same whether or not it has been through a file.
  function.setUnnamedAddr(mlir::LLVM::UnnamedAddr::None);
  function.getBody().takeBody(old.getBody());
  old.erase();
  function->setAttr(nvvm::NVVMDialect::getKernelFuncAttrName(), ops.getUnitAttr());
  // ptxas honours setmaxnreg only with both bounds.
  function->setAttr(nvvm::NVVMDialect::getMaxntidAttrName(), ops.getDenseI32ArrayAttr({kernel.info.threads, 1, 1}));
  if (has_matmuls(kernel)) function->setAttr(nvvm::NVVMDialect::getMinctasmAttrName(), ops.getI32IntegerAttr(1));
  ops.setInsertionPointToStart(&function.front());
  for (const mlir::BlockArgument map : function.getArguments().take_back(kernel.info.tensor_maps.size())) {
    function.setArgAttrs(map.getArgNumber(),
                         {{"llvm.byval", mlir::TypeAttr::get(mlir::LLVM::LLVMArrayType::get(ops.getI8Type(), 128))},
                          {"llvm.align", ops.getI64IntegerAttr(64)},
                          {"nvvm.grid_constant", ops.getUnitAttr()}});
    nvvm::PrefetchOp::create(ops, nullptr, nullptr, map, mlir::Value(), ops.getUnitAttr());
  }
}

inline void convert_to_nvvm(const kernel_context& kernel) {
  select_math_instructions(kernel.function);
  select_conversions(kernel.function);
  op_builder entry = op_builder::atBlockBegin(kernel.function->getLoc(), &kernel.function->getRegion(0).front());
  const std::vector<mlir::Operation*> all = ops_in(kernel.function);
  const scalar thread(entry, nvvm::ThreadIdXOp::create(entry, entry.getI32Type()));
  // Coming from a shuffle, the warp's number is known to be uniform, and descriptors stay in uniform registers.
  const mlir::Value warp = has_matmuls(kernel) ? shuffle(entry, thread / lanes, number(entry, 0), nvvm::ShflKind::idx)
                                               : (thread / lanes).value();
  const mlir::Value lane = thread % lanes;
  for (mlir::Operation* op : all) {
    op_builder ops = builder_before(op);
    const auto with_index = [&](mlir::Value value) { replace(op, scalar(ops, value).as_index().value()); };
    if (mlir::isa<mlir::gpu::LaneIdOp>(op)) {
      with_index(lane);
    } else if (mlir::isa<mlir::gpu::SubgroupIdOp>(op)) {
      with_index(warp);
    } else if (mlir::isa<mlir::gpu::BlockIdOp>(op)) {
      with_index(nvvm::BlockIdXOp::create(ops, ops.getI32Type()));
    } else if (mlir::isa<mlir::gpu::GridDimOp>(op)) {
      with_index(nvvm::GridDimXOp::create(ops, ops.getI32Type()));
    } else if (auto exchange = mlir::dyn_cast<mlir::gpu::ShuffleOp>(op)) {
      replace(op, {shuffle(ops, exchange.getValue(), exchange.getOffset(), nvvm::ShflKind::bfly),
                   integer_constant(ops, ops.getI1Type(), -1)});
    } else if (mlir::isa<mlir::gpu::ReturnOp>(op)) {
      mlir::LLVM::ReturnOp::create(ops, mlir::ValueRange());
      op->erase();
    }
  }
  make_entry_point(kernel);
}

}  // namespace pantile::detail::nv
