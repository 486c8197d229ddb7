// The ops that bring matrices to shared memory, multiply them there, and store results.
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/targets/nv/dialect/syntax.hpp>
#include <pantile/targets/nv/dialect/types.hpp>

#include <mlir/Dialect/LLVMIR/LLVMTypes.h>

namespace pantile::detail::nv {

inline bool is_matrix_tile(mlir::Value value) {
  return is_named_tile(value) && tile_type_of(value).getRank() == 2 && find_layout(value) != nullptr;
}

inline bool is_pointer(mlir::Value value) { return mlir::isa<mlir::LLVM::LLVMPointerType>(value.getType()); }

/// `%a = pantile_nv.fetch %x[%m, %k] along=0 rows=128`: a rectangle of a tensor as TMA would bring it, with zeros past
/// the tensor's edges. Its rows run `along` that dimension, and its columns along the last. Only the first `rows` are
/// defined. With the attribute `stack`, they run through several dimensions, as a read's do. It has no place in shared
/// memory until a `fill_op` gives it one.
struct fetch_op : hopper_op<fetch_op, true> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.fetch"; }
  static constexpr unsigned leading_operands = 1;
  static constexpr std::array fields{field{"along"}, field{"rows"}};

  mlir::Value tensor() { return getOperand(0); }
  shared_type type() { return shared_type_of(getResult(0)); }
  int along() { return integer("along"); }
  int rows() { return integer("rows"); }
  llvm::ArrayRef<int> stack() { return stack_of(*this); }

  std::string flaw() {
    const auto source = mlir::dyn_cast<mlir::MemRefType>(tensor().getType());
    if (!is_named_tensor(tensor()) || source.getRank() != std::ssize(indices()))
      return "needs a memref and an index for each dimension";
    if (getNumResults() != 1 || !mlir::isa<shared_type>(getResult(0).getType()) ||
        type().element_bytes() != element_bytes(tensor()))
      return "needs to give a matrix in shared memory with the tensor's elements";
    if (along() + 1 >= source.getRank()) return "needs its rows along a dimension before the last";
    if (!stack().empty() && (stack().size() + 1 != indices().size() || llvm::product_of(stack()) != rows()))
      return "needs a stack that holds its rows, with a size for each outer dimension";
    return rows() < 1 || rows() > type().rows() ? "needs from one row to all of them" : "";
  }
};

/// `%a = pantile_nv.view %address`: the matrix at an i32 address in shared memory.
struct view_op : hopper_op<view_op, true> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.view"; }

  mlir::Value address() { return getOperand(0); }

  std::string flaw() {
    return has_counts(1, 1) && address().getType().isInteger(32) && mlir::isa<shared_type>(getResult(0).getType())
               ? ""
               : "needs to take an i32 and give a matrix in shared memory";
  }
};

/// `%tile = pantile_nv.read %matrix`: each lane takes its part of a matrix from shared memory. A wider tile repeats
/// each column. The loads may wait until the next `nvvm.bar.warp.sync`.
struct read_matrix_op : hopper_op<read_matrix_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.read"; }

  shared_type type() { return shared_type_of(getOperand(0)); }

  std::string flaw() {
    if (!has_counts(1, 1) || !mlir::isa<shared_type>(getOperand(0).getType()) || !is_matrix_tile(getResult(0)))
      return "needs to take a matrix in shared memory and give a tile";
    const mlir::ShapedType tile = tile_type_of(getResult(0));
    return tile.getDimSize(0) == type().rows() && tile.getDimSize(1) % type().columns() == 0 &&
                   tile.getElementType() == type().element_type()
               ? ""
               : "needs to give a tile of its matrix's shape and elements";
  }
};

/// `%sum = pantile_nv.wgmma %a, %b, %start transpose_b`: starts `start + a * b`. The sum may feed another wgmma at
/// once, and anything else only through an `await_op`. f32 operands are read as tf32. Bytes are floats if their bits of
/// exponent are given, 4 or 5. `%a` may be a tile in registers.
///
/// `%s, %t = pantile_nv.wgmma %a, %b, %c, %s0, %t0` is one wider instruction, for which `%c` must follow `%b` in
/// memory.
struct wgmma_op : hopper_op<wgmma_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.wgmma"; }
  static constexpr std::array fields{
      field{"transpose_a", field::kind::flag},    field{"transpose_b", field::kind::flag},
      field{"unsigned_a", field::kind::flag},     field{"unsigned_b", field::kind::flag},
      field{"exponent_a", field::kind::optional}, field{"exponent_b", field::kind::optional}};

  bool has_a_in_registers() { return is_tile(getOperand(0)); }
  mlir::OperandRange each_b() { return getOperands().slice(1, getNumResults()); }
  /// The operands that are in shared memory.
  mlir::OperandRange matrices() {
    return has_a_in_registers() ? each_b() : getOperands().take_front(1 + getNumResults());
  }
  mlir::Type element_type() { return type_of(1).element_type(); }
  mlir::OperandRange accumulators() { return getOperands().take_back(getNumResults()); }
  /// `which` is 0 for `a` and 1 for `b`.
  shared_type type_of(int which) { return shared_type_of(getOperand(which)); }
  bool is_transposed(int which) { return has(fields.at(which).name); }
  bool is_unsigned(int which) { return has(fields.at(2 + which).name); }

  /// Empty unless the operand holds 8-bit floats.
  std::optional<element> float8_of(int which) {
    const llvm::StringRef name = fields.at(4 + which).name;
    return has(name) ? std::optional(integer(name) == 4 ? element::f8e4m3 : element::f8e5m2) : std::nullopt;
  }

  /// As the matmul sees it: M x K, or K x N.
  std::array<int, 2> shape_of(int which) {
    if (which == 0 && has_a_in_registers())
      return {layout_of(getOperand(0)).extent(0), layout_of(getOperand(0)).extent(1)};
    const shared_type stored = type_of(which);
    return is_transposed(which) ? std::array{stored.columns(), stored.rows()}
                                : std::array{stored.rows(), stored.columns()};
  }

  std::string flaw() {
    if (getNumResults() == 0 || getNumOperands() != 1 + (2 * getNumResults()) ||
        !llvm::all_of(matrices().getTypes(), llvm::IsaPred<shared_type>) || !llvm::all_equal(each_b().getTypes()) ||
        (has_a_in_registers() && (!is_matrix_tile(getOperand(0)) || is_transposed(0))))
      return "needs a matrix a, and for each result a matrix b of one type in shared memory and an accumulator";
    if (!llvm::equal(accumulators().getTypes(), getResultTypes()) || !llvm::all_equal(getResultTypes()) ||
        !is_matrix_tile(getResult(0)))
      return "needs its accumulators and results to be matrices of one type";
    const auto sum = tile_type_of(getResult(0));
    if (shape_of(0)[1] != shape_of(1)[0] || sum.getDimSize(0) != shape_of(0)[0] || sum.getDimSize(1) != shape_of(1)[1])
      return "needs an M x K matrix, a K x N matrix and an M x N accumulator";
    const mlir::Type each =
        has_a_in_registers() ? mlir::getElementTypeOrSelf(getOperand(0)) : type_of(0).element_type();
    const bool is_float = each.isFloat() || (float8_of(0) && float8_of(1) && each.isInteger(8));
    if (each != element_type() ||
        !(is_float ? sum.getElementType().isF32() : each.isInteger(8) && sum.getElementType().isInteger(32)))
      return "needs floats of one type that sum in f32, or bytes that sum in i32";
    const bool is_k_contiguous = !is_transposed(0) && is_transposed(1);
    return is_k_contiguous || type_of(1).element_bytes() == 2 ? "" : "needs rows along K, unless elements have 16 bits";
  }
};

/// `%done = pantile_nv.await %sum`: the same tiles, once all committed groups of wgmma ops have finished,
/// but for the last few that are `pending`.
struct await_op : hopper_op<await_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.await"; }
  static constexpr std::array fields{field{"pending", field::kind::optional}};

  int pending() { return has("pending") ? integer("pending") : 0; }

  std::string flaw() {
    return getNumOperands() > 0 && llvm::equal(getOperandTypes(), getResultTypes()) &&
                   llvm::all_of(getOperands(), is_matrix_tile)
               ? ""
               : "needs to take and give the same tiles";
  }
};

/// `%flag = pantile_nv.any %mask`: whether any of the elements that this thread holds is true.
struct any_op : hopper_op<any_op, true> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.any"; }

  std::string flaw() {
    return has_counts(1, 1) && is_named_tile(getOperand(0)) && find_layout(getOperand(0)) != nullptr &&
                   mlir::getElementTypeOrSelf(getOperand(0)).isInteger(1) && getResult(0).getType().isInteger(1)
               ? ""
               : "needs to take a tile of i1 with a layout, and give an i1";
  }
};

/// `pantile_nv.store %tile, %map[%m, %n] along=0 swizzle=128 buffers=2 offset=0 deferred=1`: each warp stores its part
/// of the tile through TMA, in rounds that take turns among its `buffers`. All the warps' buffers start at `offset` in
/// shared memory. The last `deferred` rounds stay in registers until a `flush_op`.
struct staged_store_op : hopper_op<staged_store_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.store"; }
  static constexpr unsigned leading_operands = 2;
  static constexpr std::array fields{field{"along"}, field{"swizzle"}, field{"buffers", field::kind::optional},
                                     field{"offset", field::kind::optional}, field{"deferred", field::kind::optional}};

  mlir::Value tile() { return getOperand(0); }
  mlir::Value map() { return getOperand(1); }
  int along() { return integer("along"); }
  int swizzle() { return integer("swizzle"); }
  llvm::ArrayRef<int> stack() { return stack_of(*this); }
  int deferred() { return has("deferred") ? integer("deferred") : 0; }

  std::string flaw() {
    if (getNumResults() > 0 || !is_matrix_tile(tile()) || !is_pointer(map())) return "needs a matrix and a tensor map";
    if (along() + 1 >= std::ssize(indices())) return "needs its rows along a dimension before the last";
    if (!stack().empty() && (stack().size() + 1 != indices().size() || std::ranges::min(stack()) < 1))
      return "needs a stack with a size for each outer dimension";
    if (swizzle() != 32 && swizzle() != 64 && swizzle() != 128) return "needs a swizzle of 32, 64 or 128 bytes";
    return has("buffers") != has("offset") || (has("buffers") && integer("buffers") == 0)
               ? "needs an offset and at least one buffer, or neither"
               : "";
  }
};

/// `pantile_nv.flush all`: stores one deferred round, or `all` that are left.
struct flush_op : hopper_op<flush_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.flush"; }
  static constexpr unsigned leading_operands = 0;
  static constexpr std::array fields{field{"all", field::kind::flag}};

  std::string flaw() { return has_counts(0, 0) ? "" : "needs to give nothing"; }
};

/// `pantile_nv.send %tile, %to, %barrier`: each warp writes its registers to another block's shared memory, and counts
/// their bytes at an mbarrier there. Both pointers are the warp's own, in the cluster's address space.
struct send_op : hopper_op<send_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.send"; }

  mlir::Value tile() { return getOperand(0); }
  mlir::Value target() { return getOperand(1); }
  mlir::Value barrier() { return getOperand(2); }

  std::string flaw() {
    return has_counts(3, 0) && is_matrix_tile(tile()) && element_bytes(tile()) == 4 && is_pointer(target()) &&
                   is_pointer(barrier())
               ? ""
               : "needs a matrix of 32-bit elements and two pointers";
  }
};

/// `%tile = pantile_nv.receive %address`: what a `send_op` wrote at the warp's own i32 address.
struct receive_op : hopper_op<receive_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.receive"; }

  mlir::Value address() { return getOperand(0); }

  std::string flaw() {
    return has_counts(1, 1) && address().getType().isInteger(32) && is_matrix_tile(getResult(0)) &&
                   element_bytes(getResult(0)) == 4
               ? ""
               : "needs to take an i32 and give a matrix of 32-bit elements";
  }
};

}  // namespace pantile::detail::nv
