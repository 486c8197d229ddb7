// The seam between pipelines and whoever wants to see the IR after each pass, as `check` does.
#pragma once

#include <pantile/driver/compile.hpp>

namespace pantile::detail {

class pass_observer {
 public:
  pass_observer() = default;
  pass_observer(const pass_observer&) = delete;
  pass_observer& operator=(const pass_observer&) = delete;
  virtual ~pass_observer() = default;

  /// A pipeline starts. If a plan is rejected, another follows.
  virtual void on_start(const request& job) = 0;
  /// `module` is null once the code has left MLIR.
  virtual void on_pass(std::string_view name, mlir::Operation* module, const program& contents) = 0;
  /// The pipeline's IR is about to go.
  virtual void on_end() noexcept = 0;
  virtual void on_package(const program& contents) = 0;
};

}  // namespace pantile::detail
