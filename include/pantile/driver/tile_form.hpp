// Keeps tile IR in the form that the targets take, across a pass that a user inserts. Each kernel is one `scf.forall`
// that holds all its work, every tile axis has its loop even if that runs once, and no two ops share a constant, since
// targets tell axes apart by what is connected.
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/runtime/package.hpp>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/IR/IRMapping.h>

namespace pantile::detail {

class tile_form {
 public:
  /// Kernels that have left tile IR are of no concern.
  tile_form(mlir::ModuleOp module, const program& contents) : module_(module) {
    for (const kernel_info& info : contents.kernels) {
      auto function = module.lookupSymbol<mlir::func::FuncOp>(info.name);
      if (function && has_grid(function, info)) kernels_.push_back(&info);
    }
  }

  /// Upstream's folders remove a loop that they can tell runs once, so such bounds are hidden until `restore`.
  void hide_single_trips() const {
    for (const kernel_info* info : kernels_) {
      for (auto loop : ops_in<mlir::LoopLikeOpInterface>(function_of(*info))) {
        op_builder ops = builder_before(loop);
        const auto steps = *loop.getLoopSteps();
        llvm::SmallVector<mlir::OpFoldResult> bounds = *loop.getLoopUpperBounds();
        for (auto [bound, step] : llvm::zip(bounds, steps)) {
          const auto known = mlir::getConstantIntValue(bound);
          if (!known || known > mlir::getConstantIntValue(step)) continue;
          auto hidden = mlir::UnrealizedConversionCastOp::create(ops, ops.getIndexType(), mlir::ValueRange());
          hidden->setDiscardableAttr(bound_attribute, ops.getIndexAttr(*known));
          bound = hidden.getResult(0);
        }
        if (auto grid = mlir::dyn_cast<mlir::scf::ForallOp>(*loop)) set_bounds(grid, bounds);
        if (const auto value = mlir::dyn_cast<mlir::Value>(bounds.front()); mlir::isa<mlir::scf::ForOp>(*loop))
          mlir::cast<mlir::scf::ForOp>(*loop).setUpperBound(value);
      }
    }
  }

  /// Throws if the pass left what the targets cannot take.
  void restore() const {
    for (auto hidden : ops_in<mlir::UnrealizedConversionCastOp>(module_)) {
      const auto bound = hidden->getAttrOfType<mlir::IntegerAttr>(bound_attribute);
      op_builder ops = builder_before(hidden);
      if (bound) replace(hidden, integer_constant(ops, ops.getIndexType(), bound.getInt()));
    }
    for (const kernel_info* info : kernels_) {
      mlir::func::FuncOp function = function_of(*info);
      if (!function || !has_grid(function, *info))
        fail("{} must stay a function with one scf.forall over its tiles", info->name);
      auto grid = *function.getOps<mlir::scf::ForallOp>().begin();
      llvm::SmallVector<mlir::OpFoldResult> bounds = grid.getMixedUpperBound();
      (void)mlir::foldDynamicIndexList(bounds);
      set_bounds(grid, bounds);
      unshare_invariants(grid);
      erase_dead_ops(function);
      for (mlir::Operation* op : ops_in(function)) {
        if (op != grid && op != &function.front().back() && (!grid->isProperAncestor(op) || !belongs(op)))
          fail("the targets do not take the {} that it leaves in {}", op->getName().getStringRef().str(), info->name);
      }
    }
  }

 private:
  static constexpr llvm::StringLiteral bound_attribute = "pantile.bound";

  [[nodiscard]] mlir::func::FuncOp function_of(const kernel_info& info) const {
    return mlir::ModuleOp(module_).lookupSymbol<mlir::func::FuncOp>(info.name);
  }

  static bool has_grid(mlir::func::FuncOp function, const kernel_info& info) {
    auto grids = function.getOps<mlir::scf::ForallOp>();
    // The AIE's loops over its cores are marked, and come after tile IR.
    return llvm::hasSingleElement(grids) && (*grids.begin())->getDiscardableAttrs().empty() &&
           (*grids.begin()).getRank() == std::max<std::int64_t>(std::ssize(info.grid), 1);
  }

  static void set_bounds(mlir::scf::ForallOp grid, llvm::ArrayRef<mlir::OpFoldResult> bounds) {
    const auto [fixed, given] = mlir::decomposeMixedValues(bounds);
    grid.getDynamicUpperBoundMutable().assign(given);
    grid.setStaticUpperBound(fixed);
  }

  static bool belongs(mlir::Operation* op) {
    namespace vector = mlir::vector;
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op))
      return !is_tile(constant) || mlir::isa<mlir::SplatElementsAttr>(constant.getValue());
    return op->hasTrait<mlir::OpTrait::Elementwise>() || op->hasTrait<mlir::OpTrait::IsTerminator>() ||
           mlir::isa<mlir::scf::ForOp, mlir::scf::IfOp, mlir::memref::CollapseShapeOp, vector::BroadcastOp,
                     vector::ContractionOp, vector::ExtractOp, vector::GatherOp, vector::MultiDimReductionOp,
                     vector::ScatterOp, vector::StepOp, vector::TransferReadOp, vector::TransferWriteOp,
                     vector::TransposeOp>(op);
  }

  /// Gives each op in the grid its own copy of whatever it uses that depends on no loop and no load.
  static void unshare_invariants(mlir::scf::ForallOp grid) {
    llvm::DenseSet<mlir::Value> invariant(llvm::from_range, grid->getBlock()->getArguments());
    for (mlir::Operation* op : ops_in(grid->getParentOp())) {
      const auto is_invariant = [&](mlir::Value each) { return invariant.contains(each); };
      if (op->getNumResults() == 1 && op->getNumRegions() == 0 && mlir::isPure(op) &&
          llvm::all_of(op->getOperands(), is_invariant)) {
        invariant.insert(op->getResult(0));
        continue;
      }
      if (!grid->isProperAncestor(op)) continue;
      op_builder ops = builder_before(op);
      for (mlir::OpOperand& operand : op->getOpOperands()) {
        mlir::IRMapping copies;
        if (is_invariant(operand.get())) operand.set(copy_of(ops, operand.get(), copies));
      }
    }
  }

  static mlir::Value copy_of(op_builder& ops, mlir::Value value, mlir::IRMapping& copies) {
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr || copies.contains(value)) return copies.lookupOrDefault(value);
    for (const mlir::Value operand : op->getOperands()) copy_of(ops, operand, copies);
    mlir::Operation* copy = ops.clone(*op, copies);
    // Constants that upstream has merged have no place.
    if (mlir::isa<mlir::UnknownLoc>(copy->getLoc())) copy->setLoc(ops.getLoc());
    return copy->getResult(0);
  }

  mlir::ModuleOp module_;
  std::vector<const kernel_info*> kernels_;
};

}  // namespace pantile::detail
