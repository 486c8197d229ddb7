// pack-constants stores constant weights as a product's right operand loads best: with the columns innermost, and with
// zeros after them where the rows would otherwise be padded at every launch.
//
//   %w = pantile.buffer constant "w" f16 : memref<10x512xf16, #N_K>      pantile.load %w[%n, %k]
//   =>
//   %w = pantile.buffer constant "w" f16 : memref<512x32xf16, #K_N_pad>  pantile.load %w[%k, %n]
//
// A load past the edge gives zero, so the padding changes no value.
#pragma once

#include <pantile/dialect/access_ops.hpp>
#include <pantile/dialect/packed_values.hpp>
#include <pantile/transforms/alike_tensors.hpp>

namespace pantile::detail {

struct packing_rule {
  int row_alignment = 1;  ///< In bytes.
  int least_row_bytes = 1;
  int matrix_alignment = 1;  ///< Of the rows, where there are several matrices.
};

/// The columns of the products that a tile feeds, as it is or through elementwise work; empty unless that is all it
/// does.
inline llvm::StringRef columns_fed_by(mlir::Value tile) {
  llvm::SmallSetVector<llvm::StringRef, 2> found;
  for (mlir::OpOperand& use : tile.getUses()) {
    mlir::Operation* user = use.getOwner();
    if (auto product = mlir::dyn_cast<mma_op>(user)) {
      const mma_roles roles = product.roles();
      const bool is_right = use.getOperandNumber() == (roles.is_swapped ? 0 : 1);
      found.insert(is_right ? roles.columns : "");
    } else {
      const bool passes_on = mlir::isa<transpose_op>(user) ||
                             (user->hasTrait<mlir::OpTrait::Elementwise>() && user->getNumOperands() == 1);
      found.insert(passes_on ? columns_fed_by(user->getResult(0)) : "");
    }
  }
  return found.size() == 1 ? found.front() : "";
}

/// The position of the index that runs along those columns, if the op is such a load.
inline std::optional<std::size_t> column_index(mlir::Operation* op) {
  auto load = mlir::dyn_cast<load_op>(op);
  if (!load || has_computed(load.indices())) return std::nullopt;
  const llvm::StringRef columns = columns_fed_by(load.value());
  const index_list indices = load.indices();
  const auto* found = llvm::find_if(
      indices, [&](const affine_index& each) { return each.plain() != nullptr && each.plain()->axis == columns; });
  return found == indices.end() ? std::nullopt : std::optional(found - indices.begin());
}

/// `tensors` are constants and the parameters that they are given to.
inline void pack_together(program_op program, llvm::ArrayRef<mlir::Value> tensors, const packing_rule& rule) {
  llvm::SmallVector<mlir::Operation*> loads;
  for (const mlir::Value each : tensors) {
    auto buffer = each.getDefiningOp<buffer_op>();
    if (buffer && blob_of(buffer) == nullptr) return;
    if (!buffer) llvm::append_range(loads, each.getUsers());
  }
  const std::optional<std::size_t> inner = loads.empty() ? std::nullopt : column_index(loads.front());
  if (!inner || !llvm::all_of(loads, [&](mlir::Operation* each) { return column_index(each) == inner; })) return;
  const auto to_end = [&](auto list) {
    std::rotate(list.begin() + *inner, list.begin() + *inner + 1, list.end());
    return list;
  };
  const auto type = mlir::cast<mlir::MemRefType>(tensors.front().getType());
  const int bytes = static_cast<int>(type.getElementTypeBitWidth()) / 8;
  const std::int64_t length = type.getDimSize(*inner);
  std::int64_t width = round_up(std::max<std::int64_t>(length * bytes, rule.least_row_bytes),
                                type.getRank() > 2 ? rule.matrix_alignment : rule.row_alignment) /
                       bytes;
  const auto may_pad = [&](mlir::Value each) {
    const std::string name = padded_name(axes_of(each)[*inner]);
    dimension_op known = program.find_dimension(name);
    return known ? known.size() == width
                 : name.size() <= dimension_name::longest &&
                       program.all<dimension_op>().size() + tensors.size() <= extents().entries.size();
  };
  if (!llvm::all_of(tensors, may_pad)) width = length;
  if (type.getRank() < 2 || (width == length && std::cmp_equal(*inner + 1, type.getRank()))) return;

  for (mlir::Value each : tensors) {
    op_builder ops = builder_before(program.all<buffer_op>().front());
    names axes = to_end(axes_of(each));
    if (width != length) axes.back() = ops.getStringAttr(padded_name(axes.back()));
    if (!program.find_dimension(axes.back()))
      dimension_op::create(ops, {}, {},
                           {{"name", ops.getStringAttr(axes.back())}, {"size", ops.getI64IntegerAttr(width)}});
    if (auto buffer = each.getDefiningOp<buffer_op>()) buffer->setAttr("values", packed_values(buffer, *inner, width));
    auto shape = to_end(llvm::to_vector(type.getShape()));
    shape.back() = width;
    each.setType(
        mlir::MemRefType::Builder(type).setShape(shape).setMemorySpace(axes_attribute::of(ops.getContext(), axes)));
  }
  for (mlir::Operation* each : loads) {
    auto load = mlir::cast<load_op>(each);
    op_builder ops = builder_before(load);
    replace(load, load_op::create(ops, load.getType(), load.tensor(), to_end(load.indices())).value());
  }
}

inline void pack_constants(program_op program, const packing_rule& rule) {
  const llvm::EquivalenceClasses<mlir::Value> alike = alike_tensors(program);
  for (const auto* each : alike) {
    if (each->isLeader()) pack_together(program, llvm::to_vector(alike.members(*each)), rule);
  }
}

}  // namespace pantile::detail
