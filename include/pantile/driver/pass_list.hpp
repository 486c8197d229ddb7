// A target's whole pipeline: the passes on the kernel IR that all targets share, and then its own.
#pragma once

#include <pantile/driver/ir_text.hpp>
#include <pantile/driver/plan_attachments.hpp>
#include <pantile/transforms/build_tile_ir.hpp>
#include <pantile/transforms/check_tiling.hpp>
#include <pantile/transforms/convert_to_upstream.hpp>
#include <pantile/transforms/merge_kernels.hpp>

namespace pantile::detail {

class pass_list {
 public:
  explicit pass_list(const backend& target) {
    // The front end has done its work by the time that there is IR to run passes on.
    add(module_pass("build-kernel-ir", "Run the kernel function, import the linalg file or read the IR",
                    [](mlir::ModuleOp /*module*/) {})
            .optional()
            .ending_stage("kernel"))
        .write_stage = [](compilation_unit& unit) {
      for (const char* name : {"target", "schedule", "after"}) unit.program()->removeAttr(name);
      return write_unit(unit);
    };
    add(program_pass("merge-kernels", "Drop repeated work, and keep one of each set of equal kernels", merge_kernels)
            .optional());
    for (const pass& each : target.before_plan) add(each);
    plan_position = passes_.size();
    add({"plan", "Choose each kernel's variants and tile sizes; plan{SCHEDULE} fixes some",
         [&target](compilation_unit& unit) {
           add_variants(unit.program(), target.variants);
           target.plan(unit.program());
           attach_plans(unit);
         }});
    add(kernel_pass("check-tiling", "Refuse a kernel whose result would depend on its tile sizes", check_tiling)
            .optional());
    pass& tiling = add(kernel_pass("build-tile-ir", "Give tiles their sizes, and spell out what happens at the edges",
                                   [](kernel_op kernel) { build_tile_ir(kernel, program_of(kernel)); })
                           .ending_stage("tile"));
    tiling.aliases = target.tile_ir_aliases;
    tiling.write_stage = [](compilation_unit& unit) {
      convert_to_upstream(*unit.module);
      return text_of(*unit.module);
    };
    for (const pass& each : target.passes) add(each);
  }

  std::size_t plan_position = 0;

  [[nodiscard]] std::size_t size() const { return passes_.size(); }
  const pass& operator[](std::size_t position) const { return passes_[position]; }
  /// Its name, with "#2" after the second of one name.
  [[nodiscard]] const std::string& label(std::size_t position) const { return labels_[position]; }

  /// How many passes have run once the last that may reject a plan has.
  [[nodiscard]] std::size_t settled_after() const {
    return passes_.rend() - llvm::find_if(llvm::reverse(passes_), std::mem_fn(&pass::may_reject));
  }

  /// How many passes leave the code in MLIR.
  [[nodiscard]] std::size_t mlir_passes() const { return find("translate-to-llvm").value_or(size() - 1); }

  /// By its label, an alias, or its position from 1.
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const {
    if (name.ends_with("#1")) name.remove_suffix(2);
    for (std::size_t position = 0; position < size(); ++position) {
      if (labels_[position] == name || llvm::is_contained(passes_[position].aliases, name) ||
          std::to_string(position + 1) == name)
        return position;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::size_t> find_stage(std::string_view stage) const {
    const auto found = std::ranges::find(passes_, stage, &pass::stage);
    return stage.empty() || found == passes_.end() ? std::nullopt : std::optional(found - passes_.begin());
  }

  /// The labels from `first` up to `end`, for a message.
  [[nodiscard]] std::string choices(std::size_t first, std::size_t end) const {
    return join(std::span(labels_).subspan(first, std::max(end, first) - first), ", ");
  }

 private:
  pass& add(pass next) {
    const auto earlier = std::ranges::count(passes_, next.name, &pass::name);
    labels_.push_back(earlier == 0 ? next.name : fmt::format("{}#{}", next.name, earlier + 1));
    return passes_.emplace_back(std::move(next));
  }

  std::vector<pass> passes_;
  std::vector<std::string> labels_;
};

}  // namespace pantile::detail
