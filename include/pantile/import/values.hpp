// What each SSA value of the function stands for. A memref is a place that holds a tensor value, and a store to it
// replaces that value, so bufferized files become the same graph as files on tensors.
#pragma once

#include <pantile/import/scalar_ops.hpp>

#include <functional>

namespace pantile::detail::importer {

struct memory {
  std::function<view()> get;
  std::function<void(const view&)> set;
  int depth = 0;  ///< Views of views, down to an allocation.
};

class value_table {
 public:
  explicit value_table(graph& all, std::string path) : all(all), path_(std::move(path)) {}

  graph& all;
  /// In a survey, refusals are listed here, and the values that they concern become inputs so that it can go on.
  std::optional<std::vector<std::string>> problems;

  place locate(mlir::Location location) {
    const auto source = location->findInstanceOf<mlir::FileLineColLoc>();
    const std::string& file = *all.files.insert(source ? source.getFilename().str() : path_).first;
    return all.where = {file.c_str(), source ? source.getLine() : 0, source ? source.getColumn() : 0};
  }

  /// Dynamic sizes are checked against the type's static ones, or learnt from them.
  void set(mlir::Value value, const view& contents) {
    agree(contents, value.getType());
    entries_[value] = {.contents = contents};
  }

  void set(mlir::Value value, const memory& place) {
    if (place.depth > most_views) refuse_at(all.where, "memref views nest over {} deep", most_views);
    agree(place.get(), value.getType());
    entries_[value] = {.place = place};
  }

  /// A tensor with no elements has no view. The operations that can do without one test for it.
  void set_empty(mlir::Value value) {
    define(value, [&] { return view{all.add_axes({all.checked_size(0)})}; });
  }

  void set_copy(mlir::Value value, mlir::Value model) {
    const entry copy = entries_.at(model);
    entries_[value] = copy;
  }

  /// Exporters leave dead values of types that cannot be compiled, so an error counts only once the value is used.
  void define(mlir::Value value, llvm::function_ref<view()> make) {
    try {
      set(value, make());
    } catch (const error& problem) {
      if (problem.why() != error::cause::refused) throw;
      entries_[value] = {.problem = problem.what()};
      if (problems && !value.use_empty() && !is_empty(value)) note(value, problem.what());
    }
  }

  /// `step` would make `values`. Outside a survey, a refusal is passed on.
  void attempt(mlir::ValueRange values, llvm::function_ref<void()> step) {
    try {
      step();
    } catch (const error& problem) {
      if (!problems || problem.why() != error::cause::refused) throw;
      note(values, problem.what());
    }
  }

  view operator[](mlir::Value value) {
    const entry& found = entry_of(value);
    return found.place.get ? found.place.get() : found.contents;
  }

  memory memory_of(mlir::Value value) {
    const entry& found = entry_of(value);
    if (!found.place.get) refuse_at(all.where, "only memrefs from arguments, allocations and globals are supported");
    return found.place;
  }

  void store(mlir::Value destination, const view& contents) {
    const memory place = memory_of(destination);
    unify(place.get(), contents);
    place.set(contents);
  }

  static memory allocation(const view& contents) {
    const auto held = std::make_shared<view>(contents);
    return {[held] { return *held; }, [held](const view& next) { *held = next; }};
  }

  void unify(const view& left, const view& right) {
    if (left.axes.size() != right.axes.size()) refuse_at(all.where, "two ranks that must agree here differ");
    for (const auto [one, other] : llvm::zip(left.axes, right.axes)) all.unify(all.extent(one), all.extent(other));
  }

  std::int64_t integer(mlir::OpFoldResult given) {
    const std::optional<index> known = all.index_in(number(given));
    if (!known || !known->terms.empty()) all.refuse_dynamic("an offset, stride or axis here is not a 32-bit constant");
    return known->constant;
  }

  size extent(mlir::OpFoldResult given) { return extent_in(number(given)); }

  size extent_in(formula value) {
    if (all[value].kind == form::extent) return {all[value].number};
    if (const auto number = all.constant_in(value))
      return all.checked_size(std::llround(std::clamp(*number, -0x1p62, 0x1p62)));
    if (const auto product = all.size_product_in(value)) {
      const std::vector<size>& sizes = product->sizes;
      if (sizes.size() < 2) return all.derived(sizes.empty() ? size{1} : sizes[0], product->factor, 0);
      if (sizes.size() == 2 && product->factor == 1) return all.pair_of(sizes[0], sizes[1], false);
    }
    return scaled_extent_in(value);
  }

  /// A size that is another one scaled, offset or divided by constants.
  size scaled_extent_in(formula value) {
    const formulas& operands = all[value].operands;
    for (std::size_t side = 0; operands.size() == 2 && side < 2; ++side) {
      const std::optional<index> other = all.index_in(operands[1 - side]);
      if (!other || !other->terms.empty()) continue;
      const std::int64_t number = other->constant;
      const operation what = all[value].what;
      if (what == operation::add || (what == operation::subtract && side == 0))
        return rule_for(operands[side], 1, what == operation::add ? number : -number, 1);
      if (what == operation::multiply && number > 0) return rule_for(operands[side], number, 0, 1);
      if (what == operation::divide && side == 0 && number > 0) return rule_for(operands[0], 1, 0, number);
    }
    if (all.is_application(value, operation::select) && all.is_application(operands[2], operation::divide)) {
      const scalar dividend(all, all[operands[2]].operands[0]);
      const scalar divisor(all, all[operands[2]].operands[1]);
      const auto number = static_cast<std::int64_t>(divisor.constant().value_or(0));
      for (const bool up : {false, true}) {
        if (number > 0 && functions::rounded_quotient(dividend, divisor, up).value() == value)
          return rule_for(dividend.value(), 1, up ? number - 1 : 0, number);
      }
    }
    all.refuse_dynamic("a size here is not one dynamic size scaled and offset by constants");
  }

  /// `sizes` are the type's dynamic ones, in order.
  std::vector<size> shape(mlir::Type type, mlir::ValueRange sizes) {
    std::vector<size> result;
    for (const std::int64_t length : dimensions_of(all.where, type)) {
      const bool is_dynamic = mlir::ShapedType::isDynamic(length);
      result.push_back(is_dynamic ? extent(sizes.front()) : all.checked_size(length));
      if (is_dynamic) sizes = sizes.drop_front();
    }
    return result;
  }

  formula number(mlir::OpFoldResult given) {
    if (const auto value = mlir::dyn_cast<mlir::Value>(given)) return (*this)[value].value;
    return all.constant(element::i32, number_in(mlir::cast<mlir::Attribute>(given)));
  }

  /// Memory that was never written may hold anything.
  view undefined(mlir::Type type, mlir::ValueRange sizes) {
    return filled(all, shape(type, sizes), all.constant(wide_of(element_for(all.where, type)), 0));
  }

 private:
  static constexpr int most_views = 16;

  struct entry {
    view contents;
    memory place;
    std::string problem;
  };

  void note(mlir::ValueRange values, const std::string& problem) {
    if (problems && noted_.insert(problem).second) problems->push_back(problem);
    for (const mlir::Value value : values) {
      entries_[value] = {.problem = problem};
      const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(value.getType());
      if (mlir::isa<mlir::ShapedType>(value.getType()) && !(tensor && tensor.hasStaticShape())) continue;
      try {
        entries_[value] = {.contents = stored_view(all, buffer_role::input, element_for(all.where, value.getType()),
                                                   shape(value.getType(), {}))};
      } catch (const error& /*unsupported*/) {
        continue;  // Its users then repeat the problem.
      }
    }
  }

  size rule_for(formula from, std::int64_t scale, std::int64_t offset, std::int64_t divisor) {
    return all.derived(extent_in(from), scale, offset, divisor);
  }

  const entry& entry_of(mlir::Value value) {
    const auto found = entries_.find(value);
    if (found == entries_.end()) refuse_at(all.where, "this uses a value from outside its function");
    if (!found->second.problem.empty()) refuse("{}", found->second.problem);
    return found->second;
  }

  void agree(const view& contents, mlir::Type type) {
    const llvm::ArrayRef<std::int64_t> lengths = dimensions_of(all.where, type);
    if (lengths.size() != contents.axes.size()) refuse_at(all.where, "two ranks that must agree here differ");
    for (const auto [axis, length] : llvm::zip(contents.axes, lengths)) {
      if (!mlir::ShapedType::isDynamic(length)) all.unify(all.extent(axis), all.checked_size(length));
    }
  }

  std::string path_;
  std::set<std::string> noted_;
  llvm::DenseMap<mlir::Value, entry> entries_;
};

}  // namespace pantile::detail::importer
