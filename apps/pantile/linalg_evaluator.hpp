// Evaluates a bufferized linalg function on enclosures. Each op is rounded to its type, as it is written. The exception
// is a reduction that only adds to its output: its terms may come in any order, and they and their product are f32.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "scalar_program.hpp"

namespace apps {

/// Calls `visit` at each point of some of the loops, the last of them fastest.
template <class Visit>
void for_each_point(index_list& point, llvm::ArrayRef<unsigned> loops, const index_list& sizes, const Visit& visit) {
  if (loops.empty()) return visit();
  for (std::int64_t& index = point[loops.front()] = 0; index < sizes[loops.front()]; ++index)
    for_each_point(point, loops.drop_front(), sizes, visit);
}

/// One linalg op, read by its indexing maps and its body.
class loop_nest {
 public:
  loop_nest(mlir::linalg::LinalgOp op, scalar_program& program, const bounds::precision& asked)
      : op_(op), program_(program), asked_(asked), sizes_(op.getNumLoops(), 1) {
    op.getParallelDims(parallel_);
    op.getReductionDims(reduced_);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (!mlir::isa<mlir::MemRefType>(operand.get().getType())) continue;
      for (const auto& [expression, size] :
           llvm::zip(op.getMatchingIndexingMap(&operand).getResults(), program.view(operand.get()).sizes)) {
        if (const auto loop = mlir::dyn_cast<mlir::AffineDimExpr>(expression)) sizes_[loop.getPosition()] = size;
      }
    }
    for (mlir::OpOperand& output : op.getDpsInitsMutable()) {
      const mlir::AffineMap map = op.getMatchingIndexingMap(&output);
      const bool is_held = llvm::none_of(reduced_, [&](unsigned loop) { return map.isFunctionOfDim(loop); });
      const mlir::Value yielded = op.getMatchingYieldValue(&output)->get();
      outputs_.push_back(
          {element_of(output), &program.scalar(yielded),
           is_held && !reduced_.empty() ? match_sum(yielded, op.getMatchingBlockArgument(&output)) : std::nullopt});
    }
  }

  /// Roughly in the time of one scalar op. A matmul's terms are much cheaper than that.
  [[nodiscard]] double cost() {
    const double points = count(parallel_) * count(reduced_);
    const auto ops = static_cast<double>(op_.getBlock()->getOperations().size());
    return is_matmul() ? (points / 32) + (ops * count(parallel_)) : points * ops;
  }

  void run() {
    program_.point.assign(sizes_.size(), 0);
    is_matmul() ? run_matmul() : run_body();
  }

 private:
  using steps = std::vector<scalar_program::step>;

  /// output + left * right, or output + left where `right` is null.
  struct sum {
    mlir::Value left;
    mlir::Value right;
    bool subtracts = false;
    bounds::scalar_type type;
  };

  struct output {
    std::function<enclosure&()> element;
    const enclosure* yielded;
    std::optional<sum> terms;
  };

  /// What a value of the body is computed from.
  struct slice {
    llvm::SetVector<mlir::Operation*> ops;
    llvm::SetVector<mlir::OpOperand*> operands;
    llvm::SetVector<unsigned> loops;
  };

  [[nodiscard]] double count(llvm::ArrayRef<unsigned> loops) const {
    double points = 1;
    for (const unsigned loop : loops) points *= static_cast<double>(sizes_[loop]);
    return points;
  }

  static std::int64_t value_of(mlir::AffineExpr expression, const index_list& point) {
    if (const auto loop = mlir::dyn_cast<mlir::AffineDimExpr>(expression)) return point[loop.getPosition()];
    if (const auto constant = mlir::dyn_cast<mlir::AffineConstantExpr>(expression)) return constant.getValue();
    const auto both = mlir::cast<mlir::AffineBinaryOpExpr>(expression);
    const std::int64_t left = value_of(both.getLHS(), point);
    const std::int64_t right = value_of(both.getRHS(), point);
    switch (both.getKind()) {
      case mlir::AffineExprKind::Add: return left + right;
      case mlir::AffineExprKind::Mul: return left * right;
      case mlir::AffineExprKind::Mod: return llvm::mod(left, right);
      case mlir::AffineExprKind::FloorDiv: return llvm::divideFloorSigned(left, right);
      default: return llvm::divideCeilSigned(left, right);
    }
  }

  /// Finds an operand's element at the current point.
  std::function<enclosure&()> element_of(mlir::OpOperand& operand) {
    if (!mlir::isa<mlir::MemRefType>(operand.get().getType()))
      return [&number = program_.scalar(operand.get())]() -> enclosure& { return number; };
    return [&buffer = program_.view(operand.get()), &point = program_.point,
            indices = op_.getMatchingIndexingMap(&operand).getResults()]() -> enclosure& {
      return buffer.at([&](std::size_t dimension) { return value_of(indices[dimension], point); });
    };
  }

  void add_to_slice(mlir::Value value, slice& found) {
    if (value.getParentBlock() != op_.getBlock()) return;
    if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
      mlir::OpOperand* operand = op_.getMatchingOpOperand(argument);
      found.operands.insert(operand);
      for (unsigned loop = 0; loop < sizes_.size(); ++loop) {
        if (op_.getMatchingIndexingMap(operand).isFunctionOfDim(loop)) found.loops.insert(loop);
      }
    } else if (mlir::Operation* op = value.getDefiningOp(); !found.ops.contains(op)) {
      if (auto index = mlir::dyn_cast<mlir::linalg::IndexOp>(op)) found.loops.insert(index.getDim());
      for (const mlir::Value each : op->getOperands()) add_to_slice(each, found);
      found.ops.insert(op);
    }
  }

  slice slice_of(mlir::ValueRange values) {
    slice found;
    for (const mlir::Value each : values) add_to_slice(each, found);
    return found;
  }

  steps steps_of(const slice& part) {
    steps all;
    for (mlir::OpOperand* operand : part.operands) {
      all.emplace_back([&to = program_.scalar(op_.getMatchingBlockArgument(operand)), element = element_of(*operand)] {
        to = element();
      });
    }
    for (mlir::Operation* op : part.ops) all.push_back(program_.translate(op));
    return all;
  }

  std::optional<sum> match_sum(mlir::Value yielded, mlir::Value carried) {
    namespace arith = mlir::arith;
    if (auto narrowing = yielded.getDefiningOp<arith::TruncFOp>()) yielded = narrowing.getIn();
    mlir::Operation* add = yielded.getDefiningOp();
    if (!mlir::isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::AddIOp>(add)) return std::nullopt;
    const bool subtracts = mlir::isa<arith::SubFOp>(add);
    for (unsigned side = 0; side < (subtracts ? 1U : 2U); ++side) {
      auto widening = add->getOperand(side).getDefiningOp<arith::ExtFOp>();
      const mlir::Value term = add->getOperand(1 - side);
      if ((widening ? widening.getIn() : add->getOperand(side)) != carried ||
          llvm::any_of(slice_of(term).operands, [&](mlir::OpOperand* each) { return op_.isDpsInit(each); }))
        continue;
      const bounds::scalar_type type(carried.getType());
      program_.roundoff = std::max(program_.roundoff, type.roundoff());
      mlir::Operation* product = term.getDefiningOp();
      if (mlir::isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product) && product->getBlock() == op_.getBlock())
        return sum{product->getOperand(0), product->getOperand(1), subtracts, type};
      return type.format ? std::optional(sum{term, nullptr, subtracts, type}) : std::nullopt;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_matmul() const {
    return outputs_.size() == 1 && outputs_[0].terms && outputs_[0].terms->right && count(reduced_) > 1;
  }

  static enclosure total_of(const bounds::bounded_sum& terms, const sum& kind) {
    return rounded(terms.total(working_format(*kind.type.format)), *kind.type.format);
  }

  /// Attention divides last, so its weights may all be 1 while it adds up a line of values.
  static bool overflows(const bounds::factor_line& line) {
    double total = 0;
    for (std::size_t k = 0; k < line.size(); ++k) total += line[k].has_numbers() ? line[k].most_magnitude() : 0;
    return total > bounds::f32_format.largest;
  }

  /// Each factor's elements along the reduced loops are gathered once, for all the results that use them.
  void run_matmul() {
    const sum& terms = *outputs_[0].terms;
    const bounds::precision asked = terms.type.format ? asked_ : bounds::precision();
    program_.roundoff = std::max(program_.roundoff, asked.roundoff());
    std::vector<enclosure> elements;
    const auto lines_of = [&](mlir::Value factor, bool negates) {
      const slice part = slice_of(factor);
      const auto own = llvm::filter_to_vector(parallel_, [&](unsigned loop) { return part.loops.contains(loop); });
      const bool is_reused = count(own) < count(parallel_) && count(own) * count(reduced_) <= 1 << 26;
      return [=, this, &elements, &value = program_.scalar(factor), gather = steps_of(part),
              lines = std::vector<std::optional<bounds::factor_line>>(
                  is_reused ? count(own) : 1)]() mutable -> const bounds::factor_line& {
        std::int64_t number = 0;
        for (const unsigned loop : own) number = (number * sizes_[loop]) + program_.point[loop];
        std::optional<bounds::factor_line>& line = lines[is_reused ? number : 0];
        if (line && is_reused) return *line;
        elements.clear();
        for_each_point(program_.point, reduced_, sizes_, [&] {
          for (const auto& each : gather) each();
          elements.push_back(negates ? -value : value);
        });
        return line.emplace(elements, asked);
      };
    };
    auto left = lines_of(terms.left, terms.subtracts);
    auto right = lines_of(terms.right, false);
    for_each_point(program_.point, parallel_, sizes_, [&] {
      enclosure& result = outputs_[0].element();
      if (!terms.type.format) return void(result = integer_dot(left(), right(), result, terms.type.bits));
      bounds::bounded_sum total;
      total.add(result);
      total.add_products(left(), right());
      result = total_of(total, terms);
      if (program_.follows_exponential && (result.may_be_nan || result.most_magnitude() > 0x1p80) && overflows(right()))
        result = bounds::anything(result.value);
    });
  }

  void run_body() {
    slice whole = slice_of(op_.getBlock()->getTerminator()->getOperands());
    for (mlir::cf::AssertOp assertion : op_.getBlock()->getOps<mlir::cf::AssertOp>()) {
      add_to_slice(assertion.getArg(), whole);
      whole.ops.insert(assertion);
    }
    const steps body = steps_of(whole);
    const auto run_once = [&] {
      for (const auto& each : body) each();
      for (const output& each : outputs_) each.element() = *each.yielded;
    };
    const auto sums =
        llvm::filter_to_vector(outputs_, [](const output& each) { return each.terms && each.terms->type.format; });
    if (sums.empty())
      return for_each_point(program_.point, llvm::to_vector(llvm::seq<unsigned>(sizes_.size())), sizes_, run_once);
    std::vector<bounds::bounded_sum> totals;
    for_each_point(program_.point, parallel_, sizes_, [&] {
      totals.assign(sums.size(), {});
      for (auto [total, each] : llvm::zip(totals, sums)) total.add(each.element());
      for_each_point(program_.point, reduced_, sizes_, [&] {
        run_once();
        for (auto [total, each] : llvm::zip(totals, sums)) total.add(term_of(*each.terms));
      });
      for (auto [total, each] : llvm::zip(totals, sums)) {
        enclosure result = total_of(total, *each.terms);
        // A sum of one term may also be taken as the two ops that are written.
        if (count(reduced_) == 1) result.include(each.element());
        each.element() = result;
      }
    });
  }

  enclosure term_of(const sum& terms) {
    enclosure term = program_.scalar(terms.left);
    if (terms.right) {
      const std::array factors{term, program_.scalar(terms.right)};
      term = product_of(bounds::factor_line(std::span(factors).first(1), asked_)[0],
                        bounds::factor_line(std::span(factors).last(1), asked_)[0]);
    }
    return terms.subtracts ? -term : term;
  }

  mlir::linalg::LinalgOp op_;
  scalar_program& program_;
  bounds::precision asked_;
  index_list sizes_;
  llvm::SmallVector<unsigned> parallel_;
  llvm::SmallVector<unsigned> reduced_;
  std::vector<output> outputs_;
};

/// The op does not say whether its steps on halves are rounded, so they may be.
inline void evaluate_softmax(mlir::linalg::SoftmaxOp op, scalar_program& program) {
  const strided_view& source = program.view(op.getInput());
  const strided_view& result = program.view(op.getOutput());
  const bounds::float_format format = bounds::scalar_type(op.getInput().getType()).format.value();
  program.roundoff = std::max(program.roundoff, format.roundoff);
  const auto along = static_cast<unsigned>(op.getDimension());
  const auto others =
      llvm::filter_to_vector(llvm::seq<unsigned>(source.sizes.size()), [&](unsigned each) { return each != along; });
  index_list point(source.sizes.size());
  const auto here = [&](std::size_t dimension) { return point[dimension]; };
  for_each_point(point, others, source.sizes, [&] {
    std::vector<enclosure> row;
    for_each_point(point, along, source.sizes, [&] { row.push_back(source.at(here)); });
    std::vector<enclosure> narrow = row;
    bounds::softmax(row);
    if (format.roundoff > bounds::f32_format.roundoff) bounds::softmax(narrow, format);
    for_each_point(point, along, source.sizes, [&] {
      enclosure& element = result.at(here) = rounded(row[point[along]], format);
      if (format.roundoff > bounds::f32_format.roundoff) element.include(narrow[point[along]]);
    });
  });
}

/// Returns the roundoff of the coarsest float that it computed. Refuses what it does not model, or would take minutes
/// for.
inline double evaluate_function(mlir::func::FuncOp function, llvm::ArrayRef<strided_view> arguments,
                                const bounds::precision& asked) {
  constexpr double most_cost = 0x1p29;
  scalar_program program;
  for (const auto& [argument, given] : llvm::zip(function.getArguments(), arguments)) program.view(argument) = given;
  llvm::DenseMap<mlir::Value, mlir::Operation*> last_users;
  for (mlir::Operation& op : function.front())
    op.walk([&](mlir::Operation* user) {
      llvm::for_each(user->getOperands(), [&](mlir::Value each) { last_users[each] = &op; });
    });
  std::map<mlir::Operation*, std::vector<mlir::Value>> last_uses;
  for (const auto& [value, user] : last_users) last_uses[user].push_back(value);
  const auto is_reduction = [](mlir::Operation& op) {
    auto structured = mlir::dyn_cast<mlir::linalg::LinalgOp>(op);
    return structured && structured.getNumReductionLoops() > 0;
  };
  auto reductions_left = llvm::count_if(function.front(), is_reduction);
  const auto has_exponential = [](mlir::Operation& op) {
    return mlir::isa<mlir::linalg::SoftmaxOp>(op) ||
           op.walk([](mlir::math::ExpOp /*found*/) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
  };
  auto exponentials_left = llvm::count_if(function.front(), has_exponential);
  program.fast_math = asked.fast_math;
  double cost = 0;
  for (mlir::Operation& op : function.front().without_terminator()) {
    program.precedes_sum = reductions_left > 0;
    reductions_left -= is_reduction(op) ? 1 : 0;
    program.precedes_exponential = exponentials_left > 0;
    exponentials_left -= has_exponential(op) ? 1 : 0;
    program.follows_exponential |= has_exponential(op);
    if (auto softmax = mlir::dyn_cast<mlir::linalg::SoftmaxOp>(op)) {
      evaluate_softmax(softmax, program);
    } else if (auto structured = mlir::dyn_cast<mlir::linalg::LinalgOp>(op)) {
      loop_nest nest(structured, program, asked);
      cost += nest.cost();
      if (cost > most_cost) pantile::detail::refuse("it would take too long; use a smaller shape");
      nest.run();
    } else {
      program.translate (&op)();
    }
    for (const mlir::Value each : last_uses[&op]) program.view(each) = {};
  }
  return program.roundoff;
}

}  // namespace apps
