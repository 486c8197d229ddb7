// The interpreter's model of Hopper: the NVVM ops that pantile emits, and its own ops on whole tiles.
#pragma once

#include <pantile/sim/nv/special_functions.hpp>
#include <pantile/sim/nv/tile_ops.hpp>

namespace pantile::detail::nv_model {

class hopper {
 public:
  explicit hopper(device& gpu)
      : barriers(gpu),
        copies(gpu, barriers),
        matmuls(gpu),
        rings_(gpu, matmuls),
        tiles_(gpu, barriers, copies, matmuls, rings_),
        gpu_(gpu) {}

  barrier_ops barriers;
  copy_ops copies;
  wgmma_ops matmuls;

  void add_to(handler_table& handlers, mlir::Operation* kernel) {
    barriers.add_to(handlers);
    copies.add_to(handlers);
    matmuls.add_to(handlers, kernel);
    rings_.add_to(handlers);
    tiles_.add_to(handlers);
    add_registers(handlers);
    add_intrinsics(handlers);
    for (const char* name : {"nvvm.setmaxregister", "nvvm.griddepcontrol", "nvvm.prefetch"}) handlers.add(name, ignore);
    handlers.add("nvvm.shfl.sync", [this](translator& code, mlir::Operation* op) {
      using enum mlir::gpu::ShuffleMode;
      auto shuffle = mlir::cast<nvvm::ShflOp>(op);
      if (shuffle.getReturnValueAndIsValid() || mlir::getConstantIntValue(shuffle.getThreadMask()) != -1)
        refuse("{}the interpreter models plain shuffles of a whole warp", place_of(op));
      const mlir::gpu::ShuffleMode mode =
          std::array{XOR, UP, DOWN, IDX}.at(static_cast<std::size_t>(shuffle.getKind()));
      emit_shuffle(gpu_, code, op, mode, shuffle.getVal(), shuffle.getOffset());
    });
    handlers.add("llvm.inline_asm", [this](translator& code, mlir::Operation* op) {
      const llvm::StringRef text = mlir::cast<mlir::LLVM::InlineAsmOp>(op).getAsmString();
      if (text.empty() && op->getNumResults() == 1 && op->getNumOperands() == 1) return pass_on(code, op);
      if (wgmma_ops::is_wgmma(op)) return matmuls.multiply_from_registers(code, op);
      if (!text.starts_with("st.async.") || !text.contains(".b32 [$0], {$2") || op->getNumOperands() < 3)
        refuse("the interpreter does not read PTX");
      copies.send(code, op);
    });
  }

 private:
  void add_registers(handler_table& handlers) {
    for (const auto& [name, meaning] :
         {std::pair{"tid", "thread_id"}, {"ntid", "block_dim"}, {"ctaid", "block_id"}, {"nctaid", "grid_dim"}}) {
      for (const int along : {0, 1, 2})
        handlers.add(fmt::format("nvvm.read.ptx.sreg.{}.{}", name, "xyz"[along]), answer(gpu_, meaning, along));
    }
    handlers.add("nvvm.read.ptx.sreg.laneid", answer(gpu_, "lane_id"));
  }

  /// The reciprocal of f64 loses its low words as the hardware's does. Its last bits reach no result, as they are
  /// refined.
  static void add_intrinsics(handler_table& handlers) {
    static constexpr lane upper_word = ~lane{0xffffffff};
    handlers.functions["llvm.nvvm.ex2.approx.ftz"] =
        lanewise([](const operands& in) { return lane_of(approximate_exp2(in.x())); });
    handlers.functions["llvm.nvvm.rcp.approx.ftz.f"] =
        lanewise([](const operands& in) { return lane_of(approximate_reciprocal(in.x())); });
    handlers.functions["llvm.nvvm.e4m3x2.to.f16x2.rn"] = [](translator& code, mlir::Operation* op) {
      emit_predicated(
          code, nullptr, [from = code.slot_of(op->getOperand(0)), to = code.slot_of(op->getResult(0))](agent& self) {
            for (const int half : {0, 1})
              self[to + half] =
                  is_marked(self[from]) ? marked(undefined) : lane_of(float8_value(self[from] >> (8 * half), 4));
          });
    };
    handlers.functions["llvm.nvvm.rcp.approx.ftz.d"] =
        lanewise([](const operands& in) { return lane_of(1 / real_of(in.a & upper_word)) & upper_word; });
  }

  ring_ops rings_;
  tile_ops tiles_;
  device& gpu_;
};

}  // namespace pantile::detail::nv_model
