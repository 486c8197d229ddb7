// Generates the code of a large program's kernels on several threads. That is most of the time of its compilation.
//
// The module is cut into parts between its functions, and each part is compiled in an LLVM context of its own. The cut
// depends only on the module, so the code is the same for any number of threads.
#pragma once

#include <pantile/driver/llvm_backend.hpp>

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Transforms/Utils/SplitModule.h>

#include <atomic>
#include <future>

namespace pantile::detail {

/// Each part costs a few milliseconds to set up, so a small program stays in one.
inline unsigned count_parts(const llvm::Module& module) {
  constexpr unsigned least_instructions = 1000;
  constexpr unsigned most_parts = 16;
  unsigned instructions = 0;
  unsigned kernels = 0;
  for (const llvm::Function& function : module) {
    instructions += function.getInstructionCount();
    kernels += function.isDeclaration() || function.hasLocalLinkage() ? 0 : 1;
  }
  return std::max(std::min({instructions / least_instructions, kernels, most_parts}), 1U);
}

/// Each part as bitcode, the largest first, so that no thread starts on a long one when the others are nearly done.
inline std::vector<std::string> split_to_bitcode(llvm::Module& module, unsigned count) {
  std::multimap<unsigned, std::string, std::greater<>> by_size;
  const auto add = [&](std::unique_ptr<llvm::Module> part) {
    if (part->getInstructionCount() == 0) return;
    for (llvm::Function& function : llvm::make_early_inc_range(*part)) {
      if (function.isDeclaration() && function.use_empty()) function.eraseFromParent();
    }
    llvm::raw_string_ostream stream(by_size.emplace(part->getInstructionCount(), "")->second);
    llvm::WriteBitcodeToFile(*part, stream);
  };
  llvm::SplitModule(module, count, add, /*PreserveLocals=*/true, /*RoundRobin=*/true);
  std::vector<std::string> parts;
  for (std::string& each : llvm::make_second_range(by_size)) parts.push_back(std::move(each));
  return parts;
}

inline std::string emit_bitcode(const std::string& bitcode, const llvm_machine& machine, LLVMCodeGenFileType kind) {
  llvm::LLVMContext context;
  auto module = llvm::parseBitcodeFile({bitcode, ""}, context);
  if (!module) fail("a part of the module cannot be read back: {}", llvm::toString(module.takeError()));
  return machine.emit(**module, kind);
}

/// The code of each part, for the target to join.
inline std::vector<std::string> emit_in_parts(compilation_unit& unit, machine_factory machine_for,
                                              LLVMCodeGenFileType kind) {
  const unsigned count = count_parts(*unit.llvm);
  if (count == 1) return {machine_for(unit.program()).emit(*unit.llvm, kind)};
  std::vector<std::string> parts = split_to_bitcode(*unit.llvm, count);
  // Making a machine registers its target, which only one thread may do.
  std::vector<llvm_machine> machines;
  std::generate_n(std::back_inserter(machines), parts.size(), [&] { return machine_for(unit.program()); });
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t part = next++; part < parts.size(); part = next++)
      parts[part] = emit_bitcode(parts[part], machines[part], kind);
  };
  // No thread outlives the pass, since the process may fork later.
  std::vector<std::future<void>> helpers(std::min<std::size_t>(unit.threads, parts.size()) - 1);
  for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, work);
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return parts;
}

}  // namespace pantile::detail
