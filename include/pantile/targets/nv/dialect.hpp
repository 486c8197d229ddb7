// The `pantile_nv` dialect: Hopper's ops on whole tiles, and on rings of them. What is the same for all of a warp's
// lanes and has an instruction of its own is written in NVVM from the start.
#pragma once

#include <pantile/targets/nv/dialect/matrix_ops.hpp>
#include <pantile/targets/nv/dialect/ring_ops.hpp>

namespace pantile::detail::nv {

class hopper_dialect : public mlir::Dialect {
 public:
  explicit hopper_dialect(mlir::MLIRContext* context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<hopper_dialect>()) {
    addTypes<shared_type, ring_type>();
    addOperations<fetch_op, view_op, read_matrix_op, wgmma_op, await_op, any_op, staged_store_op, flush_op, send_op,
                  receive_op>();
    addOperations<ring_op, fill_op, acquire_op, advance_op, release_op, drain_op, cluster_sync_op>();
  }

  static llvm::StringRef getDialectNamespace() { return "pantile_nv"; }

  void printType(mlir::Type type, mlir::DialectAsmPrinter& printer) const override {
    if (const auto matrix = mlir::dyn_cast<shared_type>(type)) return matrix.print(printer);
    printer << "ring";
  }

  mlir::Type parseType(mlir::DialectAsmParser& parser) const override {
    if (mlir::succeeded(parser.parseOptionalKeyword("shared"))) return shared_type::parse(parser);
    if (parser.parseKeyword("ring", " or 'shared'")) return {};
    return ring_type::get(getContext());
  }
};

}  // namespace pantile::detail::nv
