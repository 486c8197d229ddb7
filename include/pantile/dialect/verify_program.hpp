// The rules that hold between the ops of a program. The builder keeps them by construction, and a file of IR must too.
#pragma once

#include <pantile/dialect/layouts.hpp>

#include <llvm/ADT/StringSet.h>

namespace pantile::detail {

class program_verifier {
 public:
  explicit program_verifier(program_op program) : program_(program) {}

  mlir::LogicalResult run() {
    for (mlir::Operation& op : *program_.getBody()) {
      mlir::Operation* current = &op;
      std::string flaw = flaw_of_member(op);
      if (flaw.empty() && mlir::isa<kernel_op>(op)) {
        op.walk([&](mlir::Operation* inner) {
          flaw = flaw_in_kernel(current = inner);
          return flaw.empty() ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
        });
      }
      if (!flaw.empty()) return current->emitOpError(flaw);
    }
    if (launched_.size() == kernels_.size() && !kernels_.empty()) return mlir::success();
    return program_.emitOpError("needs a kernel, and a launch of each kernel");
  }

 private:
  std::string flaw_of_member(mlir::Operation& op) {
    if (auto dimension = mlir::dyn_cast<dimension_op>(op)) {
      if (op.getPrevNode() != nullptr && !mlir::isa<dimension_op>(op.getPrevNode())) return "must come before all else";
      if (sizes_.size() == extents().entries.size()) return fmt::format("is past the limit of {}", sizes_.size());
      return sizes_.try_emplace(dimension.name(), dimension.size()).second ? "" : "repeats an earlier one";
    }
    if (auto buffer = mlir::dyn_cast<buffer_op>(op)) {
      const bool is_argument = buffer.role() == buffer_role::input || buffer.role() == buffer_role::output;
      if (is_argument && has_left_arguments_) return "must come before every temporary and constant";
      has_left_arguments_ = !is_argument;
      return flaw_of_tensor(buffer);
    }
    if (auto kernel = mlir::dyn_cast<kernel_op>(op)) {
      kernels_[kernel.name()] = kernel;
      for (const mlir::Value parameter : kernel.parameters()) {
        if (std::string flaw = flaw_of_tensor(parameter); !flaw.empty()) return flaw;
        if (std::string flaw = update_flaw(parameter); !flaw.empty()) return "is refused: " + flaw;
        const auto is_lazy = [](mlir::Operation* user) {
          return mlir::isa<read_op, gather_op>(user) && !is_eager(user);
        };
        if (is_stored(parameter) && llvm::any_of(parameter.getUsers(), is_lazy))
          return "stores to a tensor, so it may read that only eagerly";
      }
      return flaw_of_names(kernel.parallel());
    }
    auto launch = mlir::dyn_cast<launch_op>(op);
    return launch ? flaw_of_launch(launch) : "does not belong in a pantile.program";
  }

  static bool is_stored(mlir::Value tensor) {
    return llvm::any_of(tensor.getUsers(), llvm::IsaPred<store_op, write_op, scatter_op>);
  }

  [[nodiscard]] std::string flaw_of_names(const names& axes) const {
    for (const llvm::StringRef axis : axes) {
      if (!sizes_.contains(axis)) return fmt::format("names {}, which is no dimension of the program", axis.str());
    }
    return "";
  }

  [[nodiscard]] std::string flaw_of_tensor(mlir::Value tensor) const {
    const mlir::Type type = tensor.getType();
    for (const stride& each : strides_of(tensor)) {
      if (each.size == dynamic && sizes_.lookup(each.dimension) != dynamic)
        return fmt::format("has a tensor with the stride {}, which is no dynamic dimension of the program",
                           each.dimension.str());
    }
    const names axes = axes_of(type);
    if (axes.empty()) return "has a tensor with no axis; give it the axis 1";
    for (const auto& [axis, size] : llvm::zip(axes, mlir::cast<mlir::ShapedType>(type).getShape())) {
      const std::int64_t wanted = axis == unit_axis && axes.size() == 1 ? 1 : sizes_.lookup(axis);
      if (size != (wanted == dynamic ? mlir::ShapedType::kDynamic : wanted) || wanted == 0)
        return fmt::format("has a tensor whose size along {} is not that of a dimension of the program", axis.str());
    }
    return "";
  }

  /// Code that is compiled for a static size does not care what that is called.
  std::string flaw_of_launch(launch_op launch) {
    kernel_op kernel = kernels_.lookup(launch.kernel());
    if (!kernel) return "names no earlier kernel";
    launched_.insert(launch.kernel());
    if (kernel.parameters().size() != launch.getNumOperands()) return "needs a buffer for each parameter of its kernel";
    for (const auto& [parameter, given] : llvm::zip(kernel.parameters(), launch.getOperands())) {
      const auto agree = [&](llvm::StringRef one, llvm::StringRef other) {
        return one == other || (sizes_.lookup(one) != dynamic && sizes_.lookup(one) == sizes_.lookup(other));
      };
      if (!same_elements(parameter, given) ||
          find_axes(parameter.getType()).strides() != find_axes(given.getType()).strides() ||
          !llvm::all_of_zip(axes_of(parameter), axes_of(given), agree))
        return "gives a buffer of another shape, strides or element type than its kernel takes";
      auto buffer = given.getDefiningOp<buffer_op>();
      if (scalars_.try_emplace(parameter, buffer.is_scalar()).first->second != buffer.is_scalar())
        return "gives a scalar where another launch gives a tensor, or the other way round";
      const buffer_role role = buffer.role();
      if (is_stored(parameter) && (role == buffer_role::input || role == buffer_role::constant))
        return "gives an input or a constant to a kernel that stores to it";
    }
    return "";
  }

  [[nodiscard]] std::string flaw_in_kernel(mlir::Operation* op) const {
    if (auto extent = mlir::dyn_cast<extent_op>(op)) return flaw_of_names({extent.axis()});
    if (auto loop = mlir::dyn_cast<for_op>(op))
      return loop_along(op, loop.axis()).index ? "is inside another loop over its dimension"
                                               : flaw_of_names({loop.axis()});
    auto reduction = mlir::dyn_cast<reduce_op>(op);
    auto product = mlir::dyn_cast<mma_op>(op);
    auto scan = mlir::dyn_cast<scan_op>(op);
    if (reduction || product || scan) {
      const loop_index_info loop = loop_along(op, reduction ? reduction.axis()
                                                  : scan    ? scan.axis()
                                                            : product.roles().depth);
      // An atomic addition takes its tile's own sum along a parallel dimension.
      const bool is_partial = reduction && op->getParentOfType<kernel_op>().is_tiled();
      if (!loop.index || (loop.is_parallel && !is_partial) || !loop.is_range)
        return "must be inside a pantile.for over tiles of the dimension that it sums over";
    }
    for (const loop_index_info& loop :
         mlir::isa<store_op>(op) && is_atomic_add(op) ? loops_around(op) : decltype(loops_around(op))()) {
      if (loop.is_parallel && !llvm::is_contained(axes_of(op->getOperand(0)), loop.axis))
        return fmt::format("adds once for each tile along {}, which its tile lacks", loop.axis.str());
    }
    const mlir::Value tile = mlir::isa<store_op>(op) ? op->getOperand(0) : nullptr;
    for (const llvm::StringRef axis : tile ? axes_of(tile) : names()) {
      if (const loop_index_info loop = loop_along(op, axis); !loop.index || !loop.is_range)
        return fmt::format("stores a tile along {} outside a loop over its tiles", axis.str());
    }
    for (const mlir::Value result : op->getResults()) {
      if (!mlir::isa<mlir::TensorType>(result.getType())) continue;
      if (!is_named_tile(result)) return "gives a tensor that does not name each of its axes once";
      if (std::string flaw = flaw_of_names(dimensions_of_tensor(result.getType())); !flaw.empty()) return flaw;
    }
    return "";
  }

  program_op program_;
  llvm::StringMap<std::int64_t> sizes_;
  llvm::StringMap<kernel_op> kernels_;
  llvm::StringSet<> launched_;
  llvm::DenseMap<mlir::Value, bool> scalars_;  ///< Whether each parameter is one.
  bool has_left_arguments_ = false;
};

inline mlir::LogicalResult program_op::verifyRegions() { return program_verifier(*this).run(); }

}  // namespace pantile::detail
