// Some of MLIR's own parsers crash on bad text, which an isolated compilation survives. To fuzz past those, run this
// with -fork=1 -ignore_crashes=1.
#include <pantile/dialect/dialect.hpp>
#include <pantile/import/implementation.hpp>
#include <pantile/lang/implementation.hpp>

#include "fuzzer.hpp"

void read_input(std::string_view bytes) {
  using namespace pantile::detail;
  // Bytecode goes straight to MLIR's own reader.
  if (bytes.starts_with("ML")) return;
  const program_source source = import_linalg({path_to(bytes)});
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<pantile_dialect>();
  if (mlir::failed(mlir::verify(*build_kernel_ir(context, source)))) fail("the kernel IR is invalid");
}
