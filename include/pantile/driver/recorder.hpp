// The seam between pipelines and the trace file, which keeps JSON out of the targets' translation units.
#pragma once

#include <pantile/driver/compile.hpp>

#include <mlir/IR/Operation.h>

#include <memory>

namespace pantile::detail {

struct pass_outcome {
  std::string_view name;
  double seconds = 0;
  std::string_view failure;
};

class pass_recorder {
 public:
  pass_recorder() = default;
  pass_recorder(const pass_recorder&) = delete;
  pass_recorder& operator=(const pass_recorder&) = delete;
  virtual ~pass_recorder() = default;

  virtual void begin(std::string_view pass) = 0;
  virtual void attach(std::string_view kind, std::string_view json) = 0;
  virtual void finish(const pass_outcome& outcome, mlir::Operation* module) = 0;
  virtual void finish(const pass_outcome& outcome, std::string_view language, std::string text) = 0;
};

/// Null if the request asks for no trace.
std::unique_ptr<pass_recorder> open_recorder(const request& job);

}  // namespace pantile::detail
