// A program's dimensions while it is built: those that the user gave, those that follow from them, and the builder's
// own.
#pragma once

#include <pantile/dialect/program.hpp>
#include <pantile/lang/builder.hpp>

namespace pantile::detail {

class dimension_table {
 public:
  explicit dimension_table(program_op program) : program_(program) {}

  /// Refuses a name that the extents lack.
  dimension_op named(std::string_view name, place where) {
    const dimension_op found = program_.find_dimension(name);
    if (!found) refuse_at(where, "{} has no size; add {}{{...}} to the extents", name, name);
    return found;
  }

  /// `is_in_use` says that a dynamic dimension can no longer become a static one.
  dimension_op derive(std::string_view name, const size_form& size, bool is_in_use, place where) {
    const derivation rule = rule_for(name, size, where);
    dimension_op target = program_.find_dimension(name);
    const bool is_open = !target || target.size() == dynamic;
    if (rule.base.empty()) {
      const std::int64_t value = rule.offset / rule.divisor;
      if (value < 1) refuse_at(where, "{} would have no elements, with {}", name, sizes_in(size));
      if (!is_open && target.size() != value)
        refuse_at(where, "{} is {}, but with {} it must be {}", name, target.size(), sizes_in(size), value);
      if (target && is_open && is_in_use)
        refuse_at(where,
                  "{} is dynamic and in use, and this would fix it; derive it before the first parallel or temporary",
                  name);
      if (!target) target = add(name, where);
      write_record(target, "size", value);
      return target;
    }
    if (!is_open)
      refuse_at(where, "{} follows from the dynamic {}, so make it dynamic or leave it out of the extents", name,
                rule.base);
    const mlir::Attribute record = encode_record(program_.getContext(), rule);
    if (target && target->getAttr("derived") == record) return target;
    if (target && target->hasAttr("derived")) refuse_at(where, "{} has been derived already, by another formula", name);
    // A launch works the sizes out in order.
    if (!target) target = add(name, where);
    if (const dimension_op last = program_.all<dimension_op>().back(); last != target) target->moveAfter(last);
    target->setAttr("derived", record);
    return target;
  }

 private:
  dimension_op add(std::string_view name, place where) {
    const llvm::SmallVector<dimension_op> all = program_.all<dimension_op>();
    if (all.size() == extents().entries.size()) refuse_at(where, "a program has at most {} dimensions", all.size());
    op_builder ops = op_builder::atBlockBegin(program_.getLoc(), program_.getBody());
    if (!all.empty()) ops.setInsertionPointAfter(all.back());
    return dimension_op::create(ops, {}, {}, {{"name", ops.getStringAttr(name)}});
  }

  /// The static terms go into its offset. It has no base if that is all of them.
  derivation rule_for(std::string_view name, const size_form& size, place where) {
    const auto checked = [&](long double number) {
      if (std::fabs(number) > largest_extent)
        refuse_at(where, "the formula for {} has a number beyond {}", name, largest_extent);
      return static_cast<std::int64_t>(number);
    };
    derivation rule{.divisor = checked(size.divisor)};
    long double offset = size.constant;
    for (const auto& [term, factor] : size.terms) {
      if (term == name) refuse_at(where, "{} cannot be derived from itself", name);
      if (const std::int64_t known = named(term, where).size(); known != dynamic) {
        offset += static_cast<long double>(known) * factor;
      } else if (rule.base.empty()) {
        std::tie(rule.base, rule.scale) = std::pair(term, checked(factor));
      } else {
        rule.others.push_back({std::string(term), checked(factor)});
      }
    }
    if (rule.base.empty()) return {.offset = checked(std::floor(offset / rule.divisor))};
    rule.offset = checked(offset);
    return rule;
  }

  std::string sizes_in(const size_form& size) {
    extents sizes;
    for (const auto& term : size.terms) sizes.set(term.first, program_.find_dimension(term.first).size());
    return format_extents(sizes);
  }

  program_op program_;
};

}  // namespace pantile::detail
