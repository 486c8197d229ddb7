// A pass of your own, checked like pantile's. This one turns "x + y" into "y + x", which is harmless; then a careless
// one does the same to differences, and check() names it.
#include <pantile/check.hpp>
#include <pantile/kernels/stock.hpp>

#include <mlir/IR/Operation.h>

#include "example.hpp"

using namespace pantile;
using namespace pantile::dims;

namespace {

inserted_pass swapping(const std::string& name, const std::vector<llvm::StringRef>& kinds) {
  return {.after = "build-tile-ir", .name = name, .run = [kinds](mlir::Operation* module) {
            module->walk([&](mlir::Operation* op) {
              if (llvm::is_contained(kinds, op->getName().getStringRef()))
                op->setOperands({op->getOperand(1), op->getOperand(0)});
            });
          }};
}

void demonstrate(const target& machine) {
  const check_report report =
      check(kernels::softmax<f32>, extents{M{20}, N{100}}, machine,
            {.argument_names = {"x", "y"},
             .passes = {swapping("swap-sums", {"arith.addf"}), swapping("swap-more", {"arith.subf"})}});
  fmt::print("{}", to_string(report));
  if (report.first_wrong() == nullptr || report.first_wrong()->pass != "swap-more")
    throw std::runtime_error("it went unnoticed");
}

}  // namespace

int main(int count, char** words) { return example::main(count, words, demonstrate); }
