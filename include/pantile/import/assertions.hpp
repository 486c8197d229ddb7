// A file's `cf.assert`s. One that is not proved becomes a tensor of one element, which says whether it failed anywhere.
// The launch reads that before it goes on.
#pragma once

#include <pantile/import/reductions.hpp>
#include <pantile/import/values.hpp>

namespace pantile::detail::importer {

inline bool is_assertion(mlir::Operation* op) { return op->getName().getStringRef() == "cf.assert"; }

class assertion_prover {
 public:
  explicit assertion_prover(value_table& values) : values_(values), all_(values.all) {}

  /// `condition` must hold for every input and at every point of its loops. Refuses one that is seen to fail.
  void require(mlir::Operation* assertion, formula condition) {
    llvm::SaveAndRestore outer(all_.where);
    if (values_.locate(assertion->getLoc()).line == 0) all_.where = outer.get();
    const std::string failure = fmt::format("{}:{}: this assertion fails: {}", all_.where.file, all_.where.line,
                                            assertion->getAttrOfType<mlir::StringAttr>("msg").str());
    if (fails_at_an_end(condition)) refuse("{}", failure);
    if (proves(condition) || assumes_equal_sizes(condition)) return;
    if (all_.uses_carried(condition))
      refuse_at(all_.where,
                "this assertion cannot be proved to hold, nor checked, since it reads the output of its loops");
    conditions_.push_back(condition);
    failures_.push_back(failure);
    where_ = all_.where;
  }

  /// Adds the tensor for those that are left to the launch.
  void finish() {
    if (conditions_.empty()) return;
    const llvm::SaveAndRestore outer(all_.where, where_);
    scalar failed(all_, all_.constant(element::i32, 0));
    for (const auto [number, condition] : llvm::enumerate(llvm::reverse(conditions_)))
      failed = scalar(all_, condition).choose(failed, static_cast<double>(number + 1));
    const std::set<variable> loops = all_.variables_in({failed.value()});
    const view anywhere =
        reduction_builder(all_, {}, {loops.begin(), loops.end()})
            .combined(operation::maximum, failed.value(), all_.constant(element::i32, 0), element::i32);
    all_.add_computed({}, anywhere.value);
    all_.tensors.back().type = element::i32;
    all_.tensors.back().assertions = failures_;
  }

 private:
  /// Whether it is false where its loops all start or all end, as when more positions are looked up than a table has.
  bool fails_at_an_end(formula condition) {
    return std::ranges::any_of(std::array{false, true}, [&](bool is_last) {
      substitution point;
      for (const variable loop : all_.variables_in({condition})) {
        const size extent = all_.extent(loop);
        point[loop] = {.constant = is_last && extent.is_static() ? extent.value - 1 : 0};
      }
      return all_.constant_in(with_formulas(all_.substitute(condition, point), 0)) == 0;
    });
  }

  /// Puts their own formulas in the place of the last few tensors that a value reads.
  formula with_formulas(formula value, int depth) {
    constexpr int deepest = 4;
    return all_.rewrite(value, {}, [&](formula part) -> std::optional<formula> {
      if (all_[part].kind != form::read || depth == deepest) return std::nullopt;
      const tensor& source = all_.tensors[all_[part].number];
      if (source.role != buffer_role::temporary || source.reduced || source.merges_axes()) return std::nullopt;
      return with_formulas(all_.substitute(source.value, graph::pairing(source.axes(), all_[part].indices)), depth + 1);
    });
  }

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
    if (all_.is_pair(left) || all_.is_pair(right)) return all_.same(left, right);
    if (all_.is_derived(left) || all_.is_derived(right)) return all_.have_one_rule(left, right);
    all_.unify(left, right);
    return true;
  }

  value_table& values_;
  graph& all_;
  formulas conditions_;
  std::vector<std::string> failures_;
  place where_;
};

}  // namespace pantile::detail::importer
