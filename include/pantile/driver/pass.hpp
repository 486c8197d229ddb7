// Passes, and the list of them that a target is.
//
// A pass is a function of the IR: it takes nothing from earlier passes but what they wrote there. So the IR can be
// printed after any pass, edited, parsed again and taken on from there.
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/dialect/program.hpp>
#include <pantile/driver/compile.hpp>

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include <map>
#include <pantile/transforms/add_variants.hpp>

namespace pantile::detail {

/// The IR of one program.
struct compilation_unit {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::unique_ptr<llvm::LLVMContext> llvm_context;
  /// The code, from translate-to-llvm on. `module` then holds only the `pantile.program`.
  std::unique_ptr<llvm::Module> llvm;

  bool wants_attachments = false;

  // What is asked of the last pass, which emits the code and leaves the IR as it is.
  bool is_traced = false;
  int threads = 1;
  bool embeds_constants = false;  ///< The code is for a linker, so no package will carry them.

  // What the last pass gives.
  std::string code;
  std::string model;                               ///< See `program::model`.
  std::string listing;                             ///< The code as text, if it is traced and is not text itself.
  std::map<std::string, std::string> attachments;  ///< JSON for the trace, by kind.

  /// Refuses IR that has none.
  [[nodiscard]] program_op program() const {
    const program_op found = find_program(*module);
    if (!found) refuse("the IR holds no pantile.program; 'pantile compile --emit kernel' writes one");
    return found;
  }
};

struct pass {
  std::string name;
  std::string summary;
  std::function<void(compilation_unit&)> run;

  std::vector<std::string_view> aliases{};  ///< Names that earlier releases had for this point of the pipeline.
  bool is_optional = false;                 ///< Later passes work without it.
  bool may_reject = false;                  ///< It may throw `rejected_plan`.
  std::string_view emits{};                 ///< For the last pass: the language of the code, as a trace names it.
  /// What `--emit` calls the IR after this pass, if it offers it, and how to write that. By default it is the LLVM IR,
  /// or else the MLIR without the `pantile.program`.
  std::string_view stage{};
  std::function<std::string(compilation_unit&)> write_stage{};

  pass&& optional() && { return is_optional = true, std::move(*this); }
  pass&& rejecting() && { return may_reject = true, std::move(*this); }
  pass&& also_named(std::string_view alias) && { return aliases.push_back(alias), std::move(*this); }
  pass&& emitting(std::string_view language) && { return emits = language, std::move(*this); }
  pass&& ending_stage(std::string_view label) && { return stage = label, std::move(*this); }
};

/// All that the driver knows of a target.
struct backend {
  /// Loads the dialects that its passes make, other than `pantile` and those that upstream's passes load themselves.
  void (*load_dialects)(mlir::MLIRContext&) = nullptr;
  /// Writes each kernel's `tile`, and whatever else the target decides with it, from the kernel and the program's
  /// `schedule`. It avoids the plans that the kernel lists as `rejected`, and refuses if none is left.
  void (*plan)(program_op) = nullptr;
  /// Those that follow build-tile-ir.
  std::vector<pass> passes;
  std::vector<std::string_view> tile_ir_aliases{};
  /// Whether `plan` ranks plans, and takes the one that the program's attribute `candidate` numbers, from 0.
  bool ranks_plans = false;
  variant_rules variants{};
  /// Rewrites of the kernel IR. One that adds a kernel names it as a variant of the one that it came from.
  std::vector<pass> before_plan{};
  /// Whatever the code depends on besides the IR, such as the host's caches. It is part of the cache's key.
  std::string (*describe_host)() = nullptr;
};

/// A refusal that another plan may avoid. The driver adds each note to its kernel's attribute `rejected`, and plans
/// that kernel again.
class rejected_plan : public error {
 public:
  struct entry {
    std::string kernel;
    mlir::Attribute note;
  };

  rejected_plan(kernel_op kernel, std::string_view reason, mlir::Attribute note)
      : error(cause::refused, fmt::format("{}:{}: {}", kernel.where().file, kernel.where().line, reason)),
        entries{{kernel.name().str(), note}} {}

  std::vector<entry> entries;
};

/// Runs `action` on every kernel. A rejected plan does not stop it, so that one run finds them all.
inline void for_each_kernel(program_op program, llvm::function_ref<void(kernel_op)> action) {
  std::optional<rejected_plan> all;
  for (const kernel_op kernel : program.kernels()) {
    try {
      action(kernel);
    } catch (const rejected_plan& problem) {
      if (all) llvm::append_range(all->entries, problem.entries);
      if (!all) all = problem;
    }
  }
  if (all) throw rejected_plan(*all);
}

inline pass module_pass(std::string name, std::string summary, std::function<void(mlir::ModuleOp)> action) {
  return {std::move(name), std::move(summary),
          [action = std::move(action)](compilation_unit& unit) { action(*unit.module); }};
}

inline pass program_pass(std::string name, std::string summary, std::function<void(program_op)> action) {
  return {std::move(name), std::move(summary),
          [action = std::move(action)](compilation_unit& unit) { action(unit.program()); }};
}

inline pass kernel_pass(std::string name, std::string summary, std::function<void(kernel_op)> action) {
  return program_pass(std::move(name), std::move(summary),
                      [action = std::move(action)](program_op program) { for_each_kernel(program, action); });
}

/// One of upstream's passes, under its own name. It runs on each op named `root` at the top of the module, or by
/// default on the module.
inline pass upstream_pass(const std::function<std::unique_ptr<mlir::Pass>()>& make, std::string_view root = "") {
  const std::unique_ptr<mlir::Pass> sample = make();
  return module_pass(sample->getArgument().str(), sample->getDescription().str(), [make, root](mlir::ModuleOp module) {
    mlir::PassManager manager(module->getName());
    manager.enableVerifier(false);
    (root.empty() ? manager : manager.nest(root)).addPass(make());
    if (mlir::failed(manager.run(module))) fail("it reported an error");
  });
}

/// Runs `action` with the `pantile.program` taken out of its module, for tools that know only upstream's dialects.
template <class Action>
auto without_program(compilation_unit& unit, const Action& action) {
  const auto put_back = [&unit](mlir::Operation* program) { unit.module->getBody()->push_front(program); };
  const std::unique_ptr<mlir::Operation, decltype(put_back)> taken(unit.program(), put_back);
  taken->remove();
  return action();
}

/// Empties a kernel whose code a target has written anew, or has moved elsewhere.
inline void erase_code(kernel_op kernel) {
  while (kernel.has_code()) kernel.getBody()->getTerminator()->getPrevNode()->erase();
}

}  // namespace pantile::detail
