// The parts of a `kernel_summary` that say how much a kernel computes and moves.
#pragma once

#include <pantile/dialect/patterns.hpp>
#include <pantile/dialect/program.hpp>
#include <pantile/transforms/contraction.hpp>
#include <pantile/transforms/kernel_summary.hpp>

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringSwitch.h>

namespace pantile::detail {

inline std::vector<std::string> axis_names_of(mlir::Value tile) {
  const names axes = without_name(axes_of(tile), unit_axis);
  return {axes.begin(), axes.end()};
}

inline std::int64_t likely_extent_of(kernel_op kernel, llvm::StringRef axis) {
  constexpr std::int64_t usual_extent = 4096;
  const std::int64_t extent = extent_of(kernel, axis);
  return extent != dynamic ? extent : guard_of(kernel).up_to.find(axis).value_or(usual_extent);
}

inline repetition repetition_of(mlir::Operation* op) {
  constexpr std::int64_t usual_taps = 3;
  repetition runs;
  for (const loop_index_info& loop : loops_around(op)) {
    if (loop.is_parallel) continue;
    if (loop.is_range) runs.loops.push_back(loop.axis.str());
    const std::int64_t extent = loop.is_range ? 1 : extent_of(op, loop.axis);
    runs.times *= static_cast<double>(extent == dynamic ? usual_taps : extent);
  }
  return runs;
}

/// Whether a copy engine could bring it: each axis of its tile runs along one dimension, a position at a time.
/// Tiles take one position of each `batch` axis, as of the heads in `q[m, head * 64 + d]`.
inline bool is_box(load_op load, llvm::ArrayRef<llvm::StringRef> batch) {
  auto kernel = load->getParentOfType<kernel_op>();
  const auto is_unit = [&](const affine_index& index) {
    const auto ranges = llvm::filter_to_vector(index.terms, [&](const auto& term) {
      return term.loop.is_range && term.loop.axis != kernel.text("parts") &&
             (index.terms.size() == 1 || !llvm::is_contained(batch, term.loop.axis));
    });
    return !index.computed && ranges.size() <= 1 && (ranges.empty() || ranges.front().factor == 1);
  };
  return may_move_boxes(kernel, load.tensor()) && llvm::all_of(without_repeat(load.indices()).first, is_unit);
}

inline mlir::Value without_views(mlir::Value tile) {
  while (is_view(tile.getDefiningOp())) tile = tile.getDefiningOp()->getOperand(0);
  return tile;
}

/// `which` numbers an operand of the op.
inline operand_summary summarise_operand(mma_op product, unsigned which) {
  const mlir::Value operand = without_views(product->getOperand(which));
  const repetition runs = repetition_of(product);
  operand_summary summary{.source = operand.getDefiningOp<load_op>() ? operand_source::box : operand_source::widened,
                          .is_invariant = true};
  const auto at_least = [&](operand_source source) { summary.source = std::max(summary.source, source); };
  // A loop along the depth may turn out to take one step, and then only those around it count.
  const auto varies = [&](mlir::Value index) {
    auto loop = mlir::dyn_cast<for_op>(index.getParentBlock()->getParentOp());
    return loop && !loop.is_whole() && (loop.axis() != product.roles().depth || runs.loops.size() == 1);
  };
  bool is_chained = false;
  llvm::SetVector<mlir::Value> sources(&operand, std::next(&operand));
  for (std::size_t next = 0; next < sources.size(); ++next) {
    const mlir::Value value = sources[next];
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr) summary.is_invariant &= !varies(value);
    if (op == nullptr) continue;
    sources.insert_range(op->getOperands());
    is_chained |= mlir::isa<mma_op>(op) || (mlir::isa<for_op>(op) && !ops_in<mma_op>(op).empty() &&
                                            axes_of(value).size() == axes_of(operand).size());
    auto load = mlir::dyn_cast<load_op>(op);
    if (!load || axes_of(value).size() < axes_of(operand).size()) continue;
    const auto repeat = static_cast<double>(without_repeat(load.indices()).second);
    if (repeat > 1) at_least(operand_source::widened);
    if (!is_box(load, product.roles().batch)) at_least(operand_source::other);
    summary.stored_bytes += element_bytes(value) / repeat;
    summary.runs_along_depth &= llvm::any_of(load.indices().back().terms,
                                             [&](const auto& term) { return term.loop.axis == product.roles().depth; });
  }
  if (is_chained) return {operand_source::chained};
  if (summary.stored_bytes == 0) at_least(operand_source::other);
  if (const auto [bytes, type] = float8_source(operand);
      bytes && summary.source == operand_source::widened && without_views(bytes).getDefiningOp<load_op>())
    summary.float8 = type;
  return summary;
}

/// Roughly what the expansions in `expand_math` take.
inline double instructions_for(mlir::Operation* op) {
  if (!op->hasTrait<mlir::OpTrait::Elementwise>()) return 0;
  // An access counts the widening of what it loads.
  if (mlir::isa<mlir::arith::ExtFOp>(op) && op->getOperand(0).getDefiningOp<load_op>()) return 0;
  if (has_fast_math(op, mlir::arith::FastMathFlags::afn)) return 3;
  if (has_fast_math(op, mlir::arith::FastMathFlags::contract)) return 0.5;
  return llvm::StringSwitch<double>(op->getName().stripDialect())
      .Cases({"exp", "exp2", "divf", "sqrt"}, 9)
      .Cases({"log", "log2", "log10", "log1p", "expm1", "tanh", "erf"}, 25)
      .Cases({"erfc", "sin", "cos", "powf"}, 50)
      .Default(1);
}

/// Gives equal numbers to values that would be equal if every loop took one step.
class value_numbers {
 public:
  /// Returns whether an earlier op had the same number.
  bool add(mlir::Operation* op) {
    if (op->getNumResults() != 1 || op->getNumRegions() > 0) return false;
    llvm::hash_code number = llvm::hash_combine(op->getName(), op->getAttrDictionary(), op->getResult(0).getType());
    for (const mlir::Value operand : op->getOperands()) number = llvm::hash_combine(number, number_of(operand));
    numbers_[op->getResult(0)] = number;
    return !seen_.insert(number).second;
  }

 private:
  [[nodiscard]] llvm::hash_code number_of(mlir::Value value) const {
    if (auto loop = value.getDefiningOp<for_op>())
      return number_of(loop.getYieldedValues()[mlir::cast<mlir::OpResult>(value).getResultNumber()]);
    auto loop = mlir::dyn_cast<for_op>(value.getParentBlock()->getParentOp());
    if (loop && value == loop.getInductionVar()) return llvm::hash_value(loop.axis());
    return numbers_.lookup_or(value, mlir::hash_value(value));
  }

  llvm::DenseMap<mlir::Value, llvm::hash_code> numbers_;
  llvm::DenseSet<llvm::hash_code> seen_;
};

inline void add_arithmetic(kernel_summary& summary, mlir::Operation* op, bool is_repeat) {
  const double instructions = instructions_for(op);
  if (instructions == 0 || !is_tile(op->getResult(0))) return;
  const arithmetic_summary own{axis_names_of(op->getResult(0)), repetition_of(op), instructions, is_repeat};
  for (arithmetic_summary& each : summary.arithmetic) {
    if (each.axes == own.axes && each.runs == own.runs && each.is_repeat == is_repeat)
      return (void)(each.instructions += instructions);
  }
  summary.arithmetic.push_back(own);
}

/// The op that adds a reduction's result to a carried tile, if that is all that the loop does with either.
inline mlir::Operation* accumulation_of(reduce_op reduction) {
  mlir::Operation* user = reduction->hasOneUse() ? *reduction->user_begin() : nullptr;
  const std::string name = mlir::vector::stringifyCombiningKind(reduction.kind()).str();
  if (user == nullptr || user->getBlock() != reduction->getBlock() ||
      !llvm::is_contained({name, name + 'f', name + 'i'}, user->getName().stripDialect()))
    return nullptr;
  const mlir::Value carried = user->getOperand(user->getOperand(0) == reduction.value() ? 1 : 0);
  return only_accumulates(user, carried) &&
                 user->use_begin()->getOperandNumber() + 1 == mlir::cast<mlir::BlockArgument>(carried).getArgNumber()
             ? user
             : nullptr;
}

/// A number of elements that divides the address of every row of a tensor, and the length of each.
inline std::int64_t row_divisor(kernel_op kernel, mlir::Value tensor) {
  const auto type = mlir::cast<mlir::MemRefType>(tensor.getType());
  if (!may_move_boxes(kernel, tensor) || type.isDynamicDim(type.getRank() - 1)) return 1;
  std::int64_t divisor = type.getShape().back();
  const llvm::SmallVector<stride> strides = strides_of(tensor);
  for (const stride& each : llvm::ArrayRef(strides).drop_back(strides.empty() ? 0 : 1))
    divisor = each.size == dynamic ? divisor : std::gcd(divisor, each.size);
  return divisor;
}

/// The index along which a tensor is contiguous, or else its last.
inline const affine_index& contiguous_index(mlir::Value tensor, const index_list& indices) {
  const llvm::SmallVector<stride> strides = strides_of(tensor);
  const auto* unit = std::ranges::find(strides, 1, &stride::size);
  return has_contiguous_rows(tensor) || unit == strides.end() ? indices.back() : indices[unit - strides.begin()];
}

inline extents windows_of(mlir::Operation* op, const index_list& indices) {
  extents windows;
  std::int64_t steps = 1;
  for (auto loop = op->getParentOfType<for_op>(); loop && !loop.is_range(); loop = loop->getParentOfType<for_op>()) {
    steps *= loop.extent();
    if (loop.extent() == dynamic || steps > most_unrolled_steps) break;
    for (const affine_index& index : indices) {
      if (index.terms.size() == 2 && index.terms[0].loop.is_range && index.terms[0].factor == 1 &&
          index.terms[1].loop.index == loop.getInductionVar())
        windows.set(std::string_view(index.terms[0].loop.axis), loop.extent());
    }
  }
  return windows;
}

inline access_summary summarise_access(mlir::Operation* op, mlir::Value tensor, mlir::Value tile,
                                       const index_list& indices) {
  constexpr int widest_bytes = 16;
  auto kernel = op->getParentOfType<kernel_op>();
  access_summary access{.axes = axis_names_of(tile),
                        .runs = repetition_of(op),
                        .element_bytes = element_bytes(tensor),
                        .tensor_bytes = static_cast<double>(element_bytes(tensor)),
                        .is_store = op->getNumResults() == 0,
                        .is_indirect = has_computed(indices),
                        .windows = windows_of(op, indices)};
  for (const llvm::StringRef dimension : dimensions_of_tensor(tensor.getType()))
    access.tensor_bytes *= static_cast<double>(likely_extent_of(kernel, dimension));
  if (indices.empty()) return access;
  const affine_index& last = contiguous_index(tensor, indices);
  std::int64_t span = last.computed || is_atomic_add(op)
                          ? 1
                          : std::gcd(widest_bytes / access.element_bytes, row_divisor(kernel, tensor));
  std::int64_t step = 1;
  if (last.computed && !axis_names_of(last.computed).empty()) access.along = axes_of(last.computed).back().str();
  for (const auto& [loop, factor] : last.terms) {
    if (loop.is_range) std::tie(access.along, step) = std::pair(loop.axis.str(), std::abs(factor));
    if (!loop.is_range) span = std::gcd(span, factor);
  }
  span = std::gcd(span, last.constant - (last.constant % step));
  access.width = static_cast<int>(span % step == 0 ? span / step : 1);
  return access;
}

}  // namespace pantile::detail
