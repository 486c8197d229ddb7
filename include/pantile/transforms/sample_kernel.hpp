// Evaluates a small corner of a kernel's IR in double precision, on made-up data. Conversions between floats do not
// round. It serves to tell whether two ways of cutting the kernel into tiles compute the same function.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <llvm/ADT/StringMap.h>

#include <cmath>
#include <map>

namespace pantile::detail {

/// A few positions along a dimension, and how many of them a tile takes.
struct sample_range {
  std::int64_t start = 0;
  std::int64_t count = 1;
  std::int64_t tile = 1;
};

/// The value last stored to each element, by the tensor's position among the parameters and then the indices.
using stored_elements = std::map<std::vector<std::int64_t>, double>;

/// Null for an op that it does not know. A bit cast counts as a conversion. Integers are held as doubles, and truth as
/// 1 and 0.
inline auto* sampled_function(llvm::StringRef op) {
  using operands = const std::array<double, 3>&;
  using function = double (*)(operands);
  static const llvm::StringMap<function> table = [] {
    llvm::StringMap<function> all;
    const auto add = [&](std::initializer_list<const char*> ops, function compute) {
      for (const char* name : ops) all[name] = compute;
    };
    add({"addf", "addi"}, [](operands x) { return x[0] + x[1]; });
    add({"subf", "subi"}, [](operands x) { return x[0] - x[1]; });
    add({"mulf", "muli"}, [](operands x) { return x[0] * x[1]; });
    add({"divf"}, [](operands x) { return x[0] / x[1]; });
    add({"divsi"}, [](operands x) { return std::trunc(x[0] / x[1]); });
    add({"fma"}, [](operands x) { return (x[0] * x[1]) + x[2]; });
    add({"maximumf", "maxsi"}, [](operands x) { return std::isnan(x[1]) ? x[1] : std::max(x[0], x[1]); });
    add({"minimumf", "minsi"}, [](operands x) { return std::isnan(x[1]) ? x[1] : std::min(x[0], x[1]); });
    add({"negf"}, [](operands x) { return -x[0]; });
    add({"absf"}, [](operands x) { return std::abs(x[0]); });
    add({"select"}, [](operands x) { return x[0] != 0 ? x[1] : x[2]; });
    add({"andi"}, [](operands x) { return static_cast<double>(std::llrint(x[0]) & std::llrint(x[1])); });
    add({"ori"}, [](operands x) { return static_cast<double>(std::llrint(x[0]) | std::llrint(x[1])); });
    add({"xori"}, [](operands x) { return static_cast<double>(std::llrint(x[0]) ^ std::llrint(x[1])); });
    add({"fptosi"}, [](operands x) { return std::trunc(x[0]); });
    add({"extf", "truncf", "extsi", "extui", "trunci", "sitofp", "index_cast", "bitcast"},
        [](operands x) { return x[0]; });
    add({"exp"}, [](operands x) { return std::exp(x[0]); });
    add({"exp2"}, [](operands x) { return std::exp2(x[0]); });
    add({"log"}, [](operands x) { return std::log(x[0]); });
    add({"log2"}, [](operands x) { return std::log2(x[0]); });
    add({"log10"}, [](operands x) { return std::log10(x[0]); });
    add({"log1p"}, [](operands x) { return std::log1p(x[0]); });
    add({"expm1"}, [](operands x) { return std::expm1(x[0]); });
    add({"copysign"}, [](operands x) { return std::copysign(x[0], x[1]); });
    add({"floor"}, [](operands x) { return std::floor(x[0]); });
    add({"ceil"}, [](operands x) { return std::ceil(x[0]); });
    add({"roundeven"}, [](operands x) { return std::nearbyint(x[0]); });
    add({"shli"}, [](operands x) { return std::ldexp(x[0], static_cast<int>(x[1])); });
    add({"shrsi", "shrui"}, [](operands x) { return std::floor(std::ldexp(x[0], -static_cast<int>(x[1]))); });
    add({"sqrt"}, [](operands x) { return std::sqrt(x[0]); });
    add({"tanh"}, [](operands x) { return std::tanh(x[0]); });
    add({"erf"}, [](operands x) { return std::erf(x[0]); });
    add({"erfc"}, [](operands x) { return std::erfc(x[0]); });
    add({"powf"}, [](operands x) { return std::pow(x[0], x[1]); });
    add({"sin"}, [](operands x) { return std::sin(x[0]); });
    add({"cos"}, [](operands x) { return std::cos(x[0]); });
    return all;
  }();
  return table.lookup(op);
}

class kernel_sampler {
 public:
  /// `ranges` has each dimension that the kernel loops over. A parallel one is a single tile. An even `seed` draws
  /// positive data, and an odd one data of both signs.
  kernel_sampler(llvm::StringMap<sample_range> ranges, unsigned seed) : ranges_(std::move(ranges)), seed_(seed) {}

  /// Empty if the kernel has an op that it cannot evaluate.
  std::optional<stored_elements> run(kernel_op kernel) {
    kernel_ = kernel;
    for (const llvm::StringRef axis : kernel.parallel()) open_[axis] = ranges_.lookup(axis);
    return run_block(*kernel.getBody()) ? std::optional(std::move(stored_)) : std::nullopt;
  }

 private:
  /// In row-major order over the open part of each axis.
  struct tile_sample {
    names axes;
    llvm::SmallVector<double> values;
  };

  /// Calls `visit` for each element of a tile, with `offsets_` at that element.
  void for_each_element(llvm::ArrayRef<llvm::StringRef> axes, llvm::function_ref<void()> visit) {
    if (axes.empty()) return visit();
    for (std::int64_t offset = 0; offset < open_.lookup(axes.front()).count; ++offset) {
      offsets_[axes.front()] = offset;
      for_each_element(axes.drop_front(), visit);
    }
    offsets_[axes.front()] = 0;
  }

  double at(mlir::Value tile) {
    const tile_sample& known = values_.at(tile);
    std::int64_t position = 0;
    for (const llvm::StringRef axis : known.axes)
      position = (position * open_.lookup(axis).count) + offsets_.lookup(axis);
    return known.values[position];
  }

  bool define(mlir::Value tile, llvm::function_ref<double()> element) {
    tile_sample result{axes_of(tile)};
    for_each_element(result.axes, [&] { result.values.push_back(element()); });
    values_[tile] = std::move(result);
    // A pass may have moved it out of a loop over one of its axes.
    return llvm::all_of(axes_of(tile), [&](llvm::StringRef axis) { return open_.contains(axis); });
  }

  std::int64_t position_of(const affine_index& index) {
    std::int64_t sum = index.constant + (index.computed ? std::llrint(at(index.computed)) : 0);
    for (const auto& [loop, factor] : index.terms)
      sum += factor * (open_.lookup(loop.axis).start + offsets_.lookup(loop.axis));
    return sum;
  }

  std::vector<std::int64_t> element_of(mlir::Value tensor, const index_list& indices) {
    std::vector<std::int64_t> key{kernel_.position_of(tensor)};
    for (const affine_index& index : indices) key.push_back(position_of(index));
    return key;
  }

  double made_up(mlir::Value tensor, const index_list& indices) {
    std::uint64_t bits = seed_;
    for (const std::int64_t part : element_of(tensor, indices)) {
      bits = (bits + part + 1) * 0x9e3779b97f4a7c15;
      bits = (bits ^ (bits >> 29)) * 0xbf58476d1ce4e5b9;
    }
    const double value = (static_cast<double>(bits >> 11) * 0x1p-52) + (seed_ % 2 == 0 ? 0.25 : -1);
    return mlir::getElementTypeOrSelf(tensor).isFloat() ? value : std::round(8 * value);
  }

  static double number_in(mlir::Attribute constant) {
    if (const auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(constant))
      constant = splat.getSplatValue<mlir::Attribute>();
    if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(constant)) return real.getValueAsDouble();
    const auto whole = mlir::dyn_cast<mlir::IntegerAttr>(constant);
    return !whole ? 0 : whole.getValue().roundToDouble(!whole.getType().isInteger(1));
  }

  /// Along `axis`, from `start`.
  double combine(llvm::StringRef axis, llvm::StringRef op, std::optional<double> start,
                 llvm::function_ref<double()> term) {
    for_each_element(axis, [&] { start = start ? sampled_function(op)({*start, term()}) : term(); });
    return start.value_or(0);
  }

  bool run_loop(for_op loop) {
    const auto carry = [&](mlir::ValueRange to, mlir::ValueRange from) {
      const auto copies = llvm::map_to_vector(from, [&](mlir::Value each) { return values_.at(each); });
      for (const auto& [target, copy] : llvm::zip(to, copies)) values_[target] = copy;
    };
    const sample_range whole = ranges_.lookup(loop.axis());
    const std::int64_t step = loop.is_range() ? whole.tile : 1;
    carry(loop.getRegionIterArgs(), loop.getInitArgs());
    for (std::int64_t done = 0; done < whole.count; done += step) {
      open_[loop.axis()] = {whole.start + done, std::min(step, whole.count - done)};
      if (!run_block(*loop.getBody())) return false;
      carry(loop.getRegionIterArgs(), loop.getYieldedValues());
    }
    open_.erase(loop.axis());
    carry(loop.getResults(), loop.getRegionIterArgs());
    return true;
  }

  bool run_block(mlir::Block& block) {
    return llvm::all_of(block.without_terminator(), [&](mlir::Operation& op) {
      if (auto loop = mlir::dyn_cast<for_op>(op)) return run_loop(loop);
      auto store = mlir::dyn_cast<store_op>(op);
      if (!store) return op.getNumResults() == 1 && evaluate(&op, op.getResult(0));
      const index_list indices = store.indices();
      for_each_element(axes_of(store.tile()), [&] {
        double& held = stored_[element_of(store.tensor(), indices)];
        held = at(store.tile()) + (is_atomic_add(store) ? held : 0);
      });
      return true;
    });
  }

  bool evaluate(mlir::Operation* op, mlir::Value result) {
    if (auto load = mlir::dyn_cast<load_op>(op))
      return define(result, [&, indices = load.indices()] { return made_up(load.tensor(), indices); });
    if (auto position = mlir::dyn_cast<coordinate_op>(op))
      return define(result, [&, index = position.index()] { return static_cast<double>(position_of(index)); });
    if (!llvm::all_of(op->getOperands(), [&](mlir::Value each) { return values_.contains(each); })) return false;
    if (auto extent = mlir::dyn_cast<extent_op>(op))
      return define(result, [&] { return static_cast<double>(ranges_.lookup(extent.axis()).count); });
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op))
      return define(result, [&] { return number_in(constant.getValue()); });
    if (mlir::isa<broadcast_op, transpose_op>(op)) return define(result, [&] { return at(op->getOperand(0)); });
    if (auto reduction = mlir::dyn_cast<reduce_op>(op)) {
      const llvm::StringRef how = reduction.kind() == reduce_op::kind_type::ADD
                                      ? "addf"
                                      : mlir::vector::stringifyCombiningKind(reduction.kind());
      return define(
          result, [&] { return combine(reduction.axis(), how, std::nullopt, [&] { return at(reduction.source()); }); });
    }
    if (auto scan = mlir::dyn_cast<scan_op>(op)) {
      return define(result, [&] {
        const std::int64_t own = offsets_.lookup(scan.axis());
        const double sum = combine(scan.axis(), "addf", 0,
                                   [&] { return offsets_.lookup(scan.axis()) <= own ? at(scan.source()) : 0; });
        offsets_[scan.axis()] = own;
        return sum;
      });
    }
    if (auto product = mlir::dyn_cast<mma_op>(op)) {
      return define(result, [&, depth = product.roles().depth] {
        return combine(depth, "addf", at(product.getAcc()),
                       [&] { return at(product.getLhs()) * at(product.getRhs()); });
      });
    }
    return evaluate_elementwise(op, result);
  }

  bool evaluate_elementwise(mlir::Operation* op, mlir::Value result) {
    namespace arith = mlir::arith;
    const auto operand = [&](unsigned number) {
      return number < op->getNumOperands() ? at(op->getOperand(number)) : 0;
    };
    if (auto test = mlir::dyn_cast<arith::CmpFOp>(op)) {
      return define(result, [&] {
        return arith::applyCmpPredicate(test.getPredicate(), llvm::APFloat(operand(0)), llvm::APFloat(operand(1)))
                   ? 1.0
                   : 0.0;
      });
    }
    if (auto test = mlir::dyn_cast<arith::CmpIOp>(op)) {
      const auto whole = [&](unsigned number) { return llvm::APInt(64, std::llrint(operand(number)), true); };
      return define(result,
                    [&] { return arith::applyCmpPredicate(test.getPredicate(), whole(0), whole(1)) ? 1.0 : 0.0; });
    }
    const auto compute = sampled_function(op->getName().stripDialect());
    return compute != nullptr && define(result, [&] { return compute({operand(0), operand(1), operand(2)}); });
  }

  llvm::StringMap<sample_range> ranges_;
  unsigned seed_;
  kernel_op kernel_;
  llvm::StringMap<sample_range> open_;  ///< The present tile of each open loop.
  llvm::StringMap<std::int64_t> offsets_;
  llvm::DenseMap<mlir::Value, tile_sample> values_;
  stored_elements stored_;
};

/// Whether two results of the sampler differ by more than the order of their sums explains.
inline bool differ(double one, double other) {
  constexpr double rounding = 1e-7;
  if (one == other || (std::isnan(one) && std::isnan(other))) return false;
  return !(std::abs(one - other) <= rounding * (1 + std::min(std::abs(one), std::abs(other))));
}

/// The first two positions of each dimension that a kernel loops over, in one tile.
inline llvm::StringMap<sample_range> first_positions(kernel_op kernel) {
  names axes = kernel.parallel();
  for (for_op loop : ops_in<for_op>(kernel)) axes.push_back(loop.axis());
  llvm::StringMap<sample_range> ranges;
  for (const llvm::StringRef axis : axes) {
    const std::int64_t count = extent_of(kernel, axis) == 1 ? 1 : 2;
    ranges[axis] = {0, count, count};
  }
  return ranges;
}

}  // namespace pantile::detail
