// The ops of a GPU kernel whose tiles have layouts, from outline-kernels until its lanes are distributed.
#pragma once

#include <pantile/dialect/tile_ops.hpp>

namespace pantile::detail {

/// `pantile.tensor %pointer, extents..., strides... {parameter}`: the kernel's parameter of that position, in device
/// memory. Strides are i64 and count elements.
struct tensor_op : plain_op<tensor_op, true> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.tensor"; }

  unsigned rank() { return getNumOperands() / 2; }
  int parameter() { return integer("parameter"); }
  mlir::Value pointer() { return getOperand(0); }
  mlir::Value extent(unsigned dimension) { return getOperand(1 + dimension); }
  mlir::Value stride(unsigned dimension) { return getOperand(1 + rank() + dimension); }

  std::string flaw() {
    const bool is_valid = getNumResults() == 1 && is_named_tensor(getResult(0)) &&
                          getNumOperands() == 1 + (2 * axes_of(getResult(0)).size()) &&
                          are_indices(getOperands().slice(1, rank())) && attribute<mlir::IntegerAttr>("parameter");
    return is_valid ? "" : "needs its parameter's position, a pointer, and an extent and a stride for each dimension";
  }
};

/// The same tile in another layout.
struct convert_op : tile_op_base<convert_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.convert"; }

  std::string flaw() {
    const bool is_valid = getNumOperands() == 1 && is_named_tile(getOperand(0)) && is_named_tile(value()) &&
                          same_elements(getOperand(0), value()) && axes_of(getOperand(0)) == axes_of(value()) &&
                          has_axes_of(value(), getOperand(0));
    return is_valid ? "" : "may change only the layout of a tile";
  }
};

/// A tile as a vector, or a vector as a tile. It moves nothing, and lets a tile meet upstream's ops on vectors.
struct cast_op : tile_op_base<cast_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.cast"; }

  std::string flaw() {
    const auto joins = [](mlir::Value tile, mlir::Value vector) {
      const auto type = mlir::dyn_cast<mlir::VectorType>(vector.getType());
      return type && is_named_tile(tile) && same_elements(tile, vector) &&
             mlir::cast<mlir::ShapedType>(tile.getType()).getShape() == type.getShape();
    };
    return getNumOperands() == 1 && (joins(getOperand(0), value()) || joins(value(), getOperand(0)))
               ? ""
               : "is between a tile and a vector of the same shape and elements";
  }
};

/// The only element of a tile, which every lane holds.
struct extract_op : plain_op<extract_op, true> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.extract"; }

  std::string flaw() {
    const bool is_valid = getNumOperands() == 1 && getNumResults() == 1 && axes_of(getOperand(0)) == names{unit_axis} &&
                          mlir::getElementTypeOrSelf(getOperand(0)) == getResult(0).getType();
    return is_valid ? "" : "takes a tile of one element, and gives that";
  }
};

/// `{kind, dimension}`: each subgroup reduces its own part, which leaves one entry per subgroup along `dimension`.
struct partial_reduce_op : tile_op_base<partial_reduce_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.partial_reduce"; }

  std::string flaw() {
    const bool is_valid =
        getNumOperands() == 1 && is_named_tile(value()) && axes_of(getOperand(0)) == axes_of(value()) &&
        attribute<mlir::vector::CombiningKindAttr>("kind") && attribute<mlir::IntegerAttr>("dimension") &&
        integer("dimension") >= 0 && integer("dimension") < getType().getRank();
    return is_valid ? "" : "needs a tile, a kind and one of its dimensions, and keeps the tile's axes";
  }
};

/// What is wrong with an access to shared memory. Its attribute `memory` is the layout there, from `offset` bytes in.
inline std::string shared_access_flaw(mlir::Operation* op, mlir::ValueRange tile, mlir::ValueRange origin) {
  const auto memory = op->getAttrOfType<layout_attribute>("memory");
  const bool is_valid = tile.size() == 1 && is_named_tile(tile.front()) && are_indices(origin) && memory &&
                        op->getAttrOfType<mlir::IntegerAttr>("offset") &&
                        origin.size() == axes_of(tile.front()).size() && memory.value().rank() == std::ssize(origin);
  return is_valid ? "" : "needs a tile, an index for each of its axes, a memory layout of its rank and an offset";
}

/// `pantile.write_shared %tile, origin... {memory, offset}`
struct write_shared_op : plain_op<write_shared_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.write_shared"; }

  std::string flaw() {
    if (getNumOperands() == 0) return "needs a tile";
    return shared_access_flaw(*this, getOperands().take_front(), getOperands().drop_front());
  }
};

/// `pantile.read_shared origin... {memory, offset}`
struct read_shared_op : plain_op<read_shared_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.read_shared"; }
  std::string flaw() { return shared_access_flaw(*this, getResults(), getOperands()); }
};

/// On a matmul that a matrix instruction will compute, and on that instruction's op: its operands' element types.
inline constexpr llvm::StringLiteral operands_attribute = "pantile.operands";

}  // namespace pantile::detail
