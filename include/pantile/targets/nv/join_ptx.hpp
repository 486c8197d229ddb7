// Makes one PTX module of several that were generated from parts of one program.
#pragma once

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include <span>
#include <string>

namespace pantile::detail::nv {

/// Labels and registers belong to their function, so only what a module declares once needs care.
inline std::string join_ptx(std::span<const std::string> parts) {
  std::string text;
  llvm::StringSet<> declared;
  for (const std::string& part : parts) {
    for (const llvm::StringRef line :
         llvm::split(llvm::StringRef(part).drop_back(part.ends_with('\n') ? 1 : 0), '\n')) {
      const llvm::StringRef directive = line.split(' ').first;
      const bool is_once = llvm::is_contained({".version", ".target", ".address_size"}, directive) ||
                           (directive == ".extern" && line.ends_with(";"));
      if (!is_once || declared.insert(line).second) text.append(line).push_back('\n');
    }
  }
  return text;
}

}  // namespace pantile::detail::nv
