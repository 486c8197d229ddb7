// Which tiles of a kernel live in a core's memory, and for how long.
//
// Fusion and the buffers of kept tiles come from loops/. This adds what is particular to the AIE: how long each load
// is held, and the strips in which a matrix instruction wants its operands and its sums.
#pragma once

#include <pantile/loops/storage.hpp>
#include <pantile/targets/aie/hardware.hpp>
#include <pantile/targets/aie/loop_nest.hpp>
#include <pantile/targets/aie/split_matmul.hpp>

namespace pantile::detail::aie {

/// A core's memory is small, so only what cannot be recomputed is kept.
inline constexpr loops::fusion_policy fusion_policy{.has_dma = true};

/// Whether a value is a tile in the core's memory: a load, a loop-carried tile, a matmul or a reduction.
inline bool is_leaf(mlir::Value value) { return is_tile(value) && fusion_policy.is_always_in_memory(value); }

/// The instruction for a matmul, if its operands have one.
inline std::optional<instruction> instruction_of(mlir::Operation* matmul, const machine& device) {
  const mlir::Type left = mlir::getElementTypeOrSelf(narrow_source(matmul->getOperand(0)));
  if (left.isFloat()) return device.instruction_for(element::bf16);
  if (left != mlir::getElementTypeOrSelf(narrow_source(matmul->getOperand(1)))) return std::nullopt;
  return device.instruction_for(left.isInteger(8) ? element::i8 : left.isInteger(16) ? element::i16 : element::i32);
}

/// How a matrix instruction wants a loaded matrix: in strips of `strip` columns, after any transpose.
struct operand_role {
  int strip = 0;  ///< 0 if the load is anything but an operand.
  int rows = 0;   ///< Of one instruction's operand; 0 if the load is first split into parts.
  bool is_transposed = false;
  bool is_read_transposed = false;  ///< The instruction takes it transposed as it is.
  bool operator==(const operand_role&) const = default;
};

struct load_lifetime {
  int loop = none;  ///< It is fetched once for each trip of this loop, with all that the loops inside will read.
  mlir::Operation* first = nullptr;  ///< Its first and last consumers, or the ops around them, in that loop's body.
  mlir::Operation* last = nullptr;
  operand_role role;
};

struct local_buffer {
  mlir::Value model;                   ///< A tile of its shape and type.
  mlir::Operation* creator = nullptr;  ///< The first op that writes it.
  int strip = 0;                       ///< It is cut into strips of so many columns, if it is a matmul's sum.
};

class storage_plan {
 public:
  storage_plan(const loop_nest& nest, const machine& device)
      : nest_(nest),
        device_(device),
        assignment_({nest.body->getParentOp(), fusion_policy}, loops::indexing::by_position) {
    for (const access_info& access : nest.accesses)
      loads.push_back(access.is_store ? load_lifetime{access.loop} : lifetime_of(access));
    for (const auto& buffer : assignment_.buffers()) buffers.push_back({buffer.model, buffer.creator});
    staging = assignment_.staging();
    for (mlir::Operation* op : assignment_.fusion().nests()) {
      if (!inputs_of(op).empty()) consumers.push_back(op);
      if (loops::is_store(op)) stored_leaves = assignment_.fusion().leaves_of(loops::stored_tile(op));
      const auto unit = mlir::isa<mma_op>(op) ? instruction_of(op, device_) : std::nullopt;
      if (unit) buffers[home_of(op->getResult(0))].strip = unit->columns;
    }
  }

  std::vector<mlir::Operation*> consumers;
  std::vector<load_lifetime> loads;  ///< By access.
  std::vector<local_buffer> buffers;
  llvm::SmallVector<mlir::Value> stored_leaves;  ///< Those of the last store.
  /// Yielded values that go through a second buffer, because their own is still to be read.
  llvm::DenseMap<mlir::OpOperand*, int> staging;

  /// The tiles that an op consumes; none if it is computed inside its own consumers.
  [[nodiscard]] llvm::SmallVector<mlir::Value> inputs_of(mlir::Operation* op) const {
    return assignment_.fusion().inputs_of(op);
  }

  /// The tiles behind a tile, down to the leaves, each after those that it uses.
  static llvm::SetVector<mlir::Value> expression_of(mlir::Value root) { return loops::expression_of(root, is_leaf); }

  /// The load that an operand of a matmul is, if it is no more than widened and transposed.
  [[nodiscard]] std::pair<int, bool> loaded_operand(mlir::Value operand) const {
    operand = narrow_source(operand);
    const mlir::Value load = loops::through_transposes(operand);
    return {nest_.access_of(load.getDefiningOp()), axes_of(load) != axes_of(operand)};
  }

  /// A position in `buffers`, or `none` if the tile has no buffer.
  [[nodiscard]] int home_of(mlir::Value leaf) const { return assignment_.home_of(leaf); }

  /// Whether nothing reads a buffer after this op, which is in the block that fills it.
  [[nodiscard]] bool is_last_use(mlir::Operation* op, int buffer) const { return assignment_.is_last_use(op, buffer); }

  /// An op that computes with the position along a parallel loop, and not merely addresses a tensor by it; or null.
  [[nodiscard]] mlir::Operation* user_of_position(int loop) const {
    return first_scalar_user([&](mlir::Value number) { return number == nest_.loops[loop].counter; });
  }

  [[nodiscard]] mlir::Operation* user_of_dynamic_extent(program_op program) const {
    return first_scalar_user([&](mlir::Value number) {
      auto size = number.getDefiningOp<extent_op>();
      return size && program.find_dimension(size.axis()).size() == dynamic;
    });
  }

 private:
  [[nodiscard]] mlir::Operation* first_scalar_user(llvm::function_ref<bool(mlir::Value)> is_sought) const {
    for (mlir::Operation* consumer : consumers) {
      for (const mlir::Value tile : loops::expression_of(inputs_of(consumer), is_leaf)) {
        if (is_leaf(tile)) continue;
        llvm::SetVector<mlir::Value> numbers;
        numbers.insert_range(llvm::make_filter_range(tile.getDefiningOp()->getOperands(), std::not_fn(is_tile)));
        for (std::size_t next = 0; next < numbers.size(); ++next) {
          if (is_sought(numbers[next])) return tile.getDefiningOp();
          if (mlir::Operation* op = numbers[next].getDefiningOp()) numbers.insert_range(op->getOperands());
        }
      }
    }
    return nullptr;
  }

  static_assert(none == loops::no_buffer, "home_of() hands on the shared assignment's answer");
  using use = loops::fusion_plan::read;

  [[nodiscard]] operand_role role_in(const use& each) const {
    mlir::Operation* op = each.nest;
    const auto unit = mlir::isa<mma_op>(op) ? instruction_of(op, device_) : std::nullopt;
    const auto [load, is_transposed] = loaded_operand(each.input);
    if (!unit || load == none || llvm::count(op->getOperands(), each.input) > 1 || each.input == op->getOperand(2))
      return {};
    const bool is_left = each.input == op->getOperand(0);
    if (is_split(op)) return {is_left ? unit->k : unit->columns, 0, is_transposed};
    if (is_left) return {unit->k, unit->rows, is_transposed};
    const bool is_bfp16 = device_.uses_bfp16 && mlir::getElementTypeOrSelf(each.input).isFloat();
    return {unit->columns, unit->k, is_transposed, is_transposed && is_bfp16};
  }

  [[nodiscard]] load_lifetime lifetime_of(const access_info& access) const {
    // The taps of a filter overlap, so one window for all of them is much less to move.
    constexpr std::int64_t most_taps = 256;
    load_lifetime result{access.loop};
    for (std::int64_t taps = 1; result.loop >= nest_.parallel_loops; result.loop = nest_.loops[result.loop].parent) {
      if (!access.depends_on(result.loop)) continue;
      taps *= nest_.loops[result.loop].extent;
      if (nest_.loops[result.loop].dimension != none || taps > most_taps) break;
    }
    const llvm::ArrayRef<use> uses = assignment_.fusion().reads_of(access.tile());
    if (uses.empty())
      refuse_op(access.op, "nothing is computed from this tile, or only an address is, which a DMA cannot take");
    result.first = nest_.body_of(result.loop)->findAncestorOpInBlock(*uses.front().nest);
    result.last = nest_.body_of(result.loop)->findAncestorOpInBlock(*uses.back().nest);
    if (llvm::all_of(uses, [&](const use& each) { return role_in(each) == role_in(uses.front()); }))
      result.role = role_in(uses.front());
    return result;
  }

  const loop_nest& nest_;
  machine device_;
  loops::buffer_assignment assignment_;
};

}  // namespace pantile::detail::aie
