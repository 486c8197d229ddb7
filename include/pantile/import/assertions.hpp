// Proves a file's `cf.assert`s. Kernels have no way to fail, so an assertion that is not proved is refused.
#pragma once

#include <pantile/import/values.hpp>

namespace pantile::detail::importer {

inline bool is_assertion(mlir::Operation* op) { return op->getName().getStringRef() == "cf.assert"; }

class assertion_prover {
 public:
  explicit assertion_prover(value_table& values) : values_(values), all_(values.all) {}

  /// Refuses, at the assertion's place, unless `condition` holds for every input and at every point of its loops.
  void require(mlir::Operation* assertion, formula condition) {
    const place outer = all_.where;
    if (values_.locate(assertion->getLoc()).line == 0) all_.where = outer;
    const std::string message = assertion->getAttrOfType<mlir::StringAttr>("msg").str();
    if (all_.constant_in(condition) == 0) refuse_at(all_.where, "this assertion fails: {}", message);
    if (!proves(condition) && !assumes_equal_sizes(condition)) {
      all_.refuse_dynamic(
          fmt::format("this assertion cannot be proved to hold, and kernels do not check at run time: {}", message));
    }
  }

 private:
  /// Comparisons that the ranges of their operands decide are constants already.
  [[nodiscard]] bool proves(formula condition) const {
    using enum operation;
    std::set<formula> proved;
    for (const formula part : all_.parts_of({condition})) {
      const formulas& operands = all_[part].operands;
      const auto is = [&](operation what) { return all_.is_application(part, what); };
      const auto is_proved = [&](formula each) { return proved.contains(each); };
      if (all_[part].type != element::boolean) continue;
      if (all_.constant_in(part) == 1 || (is(both) && std::ranges::all_of(operands, is_proved)) ||
          (is(either) && std::ranges::any_of(operands, is_proved)) ||
          ((is(less) || is(less_equal)) && is_below(operands[0], operands[1])) ||
          ((is(greater) || is(greater_equal)) && is_below(operands[1], operands[0])))
        proved.insert(part);
    }
    return proved.contains(condition);
  }

  /// A loop's index is below the loop's own dynamic size.
  [[nodiscard]] bool is_below(formula position, formula limit) const {
    const std::optional<index> known = all_.index_in(position);
    return known && known->is_plain() && all_[limit].kind == form::extent &&
           all_.same(all_.extent(known->terms.begin()->first), {all_[limit].number});
  }

  /// torch-mlir asserts that dynamic sizes agree. Once two sizes of arguments have one name, the launch checks that.
  /// It has no such check for a size that is worked out from another.
  bool assumes_equal_sizes(formula condition) {
    if (!all_.is_application(condition, operation::equal)) return false;
    const formulas& sides = all_[condition].operands;
    const auto is_size = [&](formula each) { return all_.is_of_sizes(each) || all_.constant_in(each) >= 1; };
    if (!std::ranges::all_of(sides, is_size)) return false;
    const size left = values_.extent_in(sides[0]);
    const size right = values_.extent_in(sides[1]);
    if (all_.is_derived(left) || all_.is_derived(right)) return all_.have_one_rule(left, right);
    all_.unify(left, right);
    return true;
  }

  value_table& values_;
  graph& all_;
};

}  // namespace pantile::detail::importer
