// The first step of `plan`: a kernel is copied for each schedule that it needs, and each copy gets a guard.
//
//   pantile.launch @linear_0(%x, %w, %y)
//   =>
//   pantile.kernel @linear_0_v1(...) attributes {guard = {up_to = #pantile.sizes<M = 16>}, schedule = "..."}
//   pantile.kernel @linear_0_v2(...) attributes {guard = {alternative = true}, schedule = "..."}
//   pantile.launch @linear_0_v1(%x, %w, %y)
//   pantile.launch @linear_0_v2(%x, %w, %y)
#pragma once

#include <pantile/transforms/schedule_sections.hpp>
#include <pantile/transforms/summarise.hpp>

namespace pantile::detail {

/// What a target wants variants for.
struct variant_rules {
  /// What its boxes need of a strided tensor, in bytes; 0 for nothing.
  int strided_alignment = 0;
  /// A large product with a dynamic side and no schedule gets variants for few rows.
  bool proposes_sizes = false;
};

/// A copy takes its `rejected` plans from the original's attribute `rejected_v1` and so on.
inline constexpr llvm::StringLiteral variant_infix = "_v";

class variant_adder {
 public:
  variant_adder(program_op program, const variant_rules& rules)
      : program_(program), rules_(rules), kernels_(program), sections_(parse_sections(program.schedule())) {}

  void run() {
    const llvm::SmallVector<launch_op> launches = program_.all<launch_op>();
    check_sections(launches.size());
    llvm::DenseSet<mlir::Operation*> unused;
    for (const kernel_op kernel : program_.kernels()) unused.insert(kernel);
    for (auto [position, original] : llvm::enumerate(launches)) {
      launch_op launch = original;
      const auto kernel = kernels_.lookup<kernel_op>(launch.kernel());
      const std::vector<variant> variants = variants_for(kernel, static_cast<int>(position));
      if (kernel->hasAttr("guard") || kernel->hasAttr("schedule") || (variants.size() == 1 && sections_.size() == 1)) {
        unused.erase(kernel);
        continue;
      }
      for (const kernel_op copy : copies_of(kernel, variants))
        builder_before(launch).clone(*launch)->setAttr("kernel", mlir::FlatSymbolRefAttr::get(copy));
      launch.erase();
    }
    for (mlir::Operation* kernel : unused) kernel->erase();
  }

 private:
  struct variant {
    variant_guard guard;
    std::string schedule;
    bool is_proposed = false;
  };

  void check_sections(std::size_t launches) {
    if (program_->hasAttr("partial")) return;
    for (const auto& [kernel, up_to, schedule] : sections_) {
      if (kernel && std::cmp_greater_equal(*kernel, launches))
        refuse("the schedule has a section for kernel {}, but those of {} are numbered from 0 to {}", *kernel,
               program_.name().str(), launches - 1);
      for (const named_size& limit : up_to) {
        if (!program_.find_dimension(limit.name()) || limit.size == dynamic)
          refuse("the schedule's up_to needs a size for a dimension of {}, not {}", program_.name().str(),
                 format_extents(up_to));
      }
    }
  }

  /// The dynamic side of a product whose other operand is large; empty if there is none.
  static std::string thin_side_of(kernel_op kernel) {
    constexpr std::int64_t large = 1 << 20;
    for (mma_op product : ops_in<mma_op>(kernel)) {
      const mma_roles roles = product.roles();
      for (const auto& [side, other] : {std::pair(roles.rows, roles.columns), std::pair(roles.columns, roles.rows)}) {
        const std::int64_t depth = extent_of(kernel, roles.depth);
        if (extent_of(kernel, side) == dynamic && loop_along(product, side).is_parallel && depth != dynamic &&
            depth * extent_of(kernel, other) >= large)
          return side.str();
      }
    }
    return "";
  }

  /// In the order in which a launch tries them.
  std::vector<variant> variants_for(kernel_op kernel, int position) {
    std::vector<variant> variants;
    for (const auto& [own, up_to, schedule] : sections_) {
      variant next{.schedule = schedule.text};
      bool may_hold = own.value_or(position) == position;
      for (const named_size& limit : up_to) {
        const std::int64_t size = extent_of(kernel, limit.name());
        if (size == dynamic) next.guard.up_to.set(limit.name(), limit.size);
        may_hold &= size <= limit.size;
      }
      if (may_hold) variants.push_back(next);
      if (may_hold && next.guard.up_to.count == 0) break;
    }
    const bool is_free = rules_.proposes_sizes && variants.size() == 1 && variants.front().schedule.empty();
    if (const std::string side = is_free ? thin_side_of(kernel) : ""; !side.empty()) {
      for (const std::int64_t most : {16, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048, 3072})
        variants.insert(std::prev(variants.end()), {.is_proposed = true})->guard.up_to.set(side, most);
    }
    const auto has_strided_rows = [](mlir::Value tensor) {
      return !strides_of(tensor).empty() && has_contiguous_rows(tensor);
    };
    if (rules_.strided_alignment > 0 && llvm::any_of(kernel.parameters(), has_strided_rows)) {
      for (variant& each : variants) each.guard.strided_alignment = rules_.strided_alignment;
      // Tiles that were chosen for a copy engine would not suit it.
      const bool is_tf32 = variants.back().schedule.find("tf32=1") != std::string::npos;
      variants.push_back({{.is_unaligned = true}, is_tf32 ? "tf32=1" : ""});
    }
    for (variant& each : llvm::drop_begin(variants)) each.guard.is_alternative = true;
    return variants;
  }

  /// Launches that need the same variants of a kernel share them.
  llvm::ArrayRef<kernel_op> copies_of(kernel_op kernel, const std::vector<variant>& variants) {
    std::string key = kernel.name().str();
    for (const variant& each : variants) key += fmt::format("|{}|{}", format_extents(each.guard.up_to), each.schedule);
    std::vector<kernel_op>& copies = copies_[key];
    for (const variant& each : llvm::drop_begin(variants, copies.size())) {
      const std::string suffix = fmt::format("{}{}", variant_infix.str(), ++counts_[kernel.name()]);
      kernel_op copy = copies.emplace_back(mlir::cast<kernel_op>(builder_before(kernel).clone(*kernel)));
      for (const mlir::NamedAttribute note : kernel->getAttrs()) {
        if (note.getName().strref().starts_with("rejected")) copy->removeAttr(note.getName());
      }
      if (const mlir::Attribute rejected = kernel->getAttr("rejected" + suffix)) copy->setAttr("rejected", rejected);
      write_record(copy, "sym_name", kernel.name().str() + suffix);
      write_record(copy, "schedule", each.schedule);
      if (variants.size() > 1) write_record(copy, "guard", each.guard);
      if (each.is_proposed) copy->setAttr("proposed", mlir::UnitAttr::get(copy.getContext()));
    }
    return copies;
  }

  program_op program_;
  const variant_rules& rules_;
  mlir::SymbolTable kernels_;
  std::vector<kernel_schedule> sections_;
  std::map<std::string, std::vector<kernel_op>> copies_;
  llvm::StringMap<int> counts_;
};

/// A kernel that has a guard or a schedule already is left as it is.
inline void add_variants(program_op program, const variant_rules& rules) { variant_adder(program, rules).run(); }

}  // namespace pantile::detail
