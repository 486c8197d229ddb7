// A linalg file as a verified module, in today's spelling.
#pragma once

#include <pantile/core/safetensors.hpp>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <functional>
#include <string>

namespace pantile::detail::importer {

struct parsed_file {
  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp entry;
};

/// `entry` names the function, and may be empty if only one is public. `on_error` hears the first error at once, since
/// some of MLIR's parsers report one and then crash.
parsed_file parse_file(const std::string& path, const std::string& entry, const safetensors_files& named_weights,
                       const std::function<void(const std::string&)>& on_error = {});

}  // namespace pantile::detail::importer
