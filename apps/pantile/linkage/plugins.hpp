// The one thing that depends on how the program is linked. A plugin calls into the shared LLVM and MLIR, so it cannot
// share a process with a static copy of them.
#pragma once

namespace apps {

/// Returns only in a process that can load plugins. `words` are those of `main`.
void prepare_for_plugins(char** words);

}  // namespace apps
