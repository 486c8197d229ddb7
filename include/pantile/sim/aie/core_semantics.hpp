// Where an upstream op means something else on a core, because of the instruction that mlir-aie makes of it. This is
// written from mlir-aie's AIECoreToStandard.cpp, VectorToAIEVecConversions.cpp and AIEVecToLLVM.cpp.
#pragma once

#include <pantile/sim/aie/vector_unit.hpp>

namespace pantile::detail::aie_model {

/// Whether mlir-aie takes an op's result out of an integer accumulator, with srs.
inline bool uses_integer_srs(mlir::Operation* op) {
  if (op->getNumResults() != 1 || !mlir::getElementTypeOrSelf(op->getResult(0)).isInteger()) return false;
  const bool is_vector = mlir::isa<mlir::VectorType>(op->getResult(0).getType());
  return mlir::isa<aie::shift_round_op>(op) ||
         (is_vector && mlir::isa<mlir::arith::TruncIOp, mlir::arith::MulIOp>(op)) ||
         (mlir::isa<mlir::arith::ShRSIOp>(op) && mlir::getElementTypeOrSelf(op->getResult(0)).isInteger(32));
}

/// The code that enters a core sets its mode from the ops that it finds. With none of these, it stays as after a reset.
inline rounding rounding_of(aie::core_op core) {
  bool has_srs = false;
  bool has_bf16_matmul = false;
  const auto look_at = [&](mlir::Operation* op) {
    has_srs |= uses_integer_srs(op);
    has_bf16_matmul |= mlir::isa<aie::matmul_op, aie::matmul_aie2p_op, mlir::vector::ContractionOp>(op) &&
                       mlir::getElementTypeOrSelf(op->getResult(0)).isF32();
  };
  core->walk(look_at);
  for (const mlir::func::FuncOp function : core->getBlock()->getOps<mlir::func::FuncOp>()) function->walk(look_at);
  return has_bf16_matmul ? rounding::half_even : has_srs ? rounding::half_up : rounding::down;
}

/// aiecc drops every alignment, so the hardware ignores an address's low bits. That is reported as a fault.
inline void check_alignment(translator& code, mlir::Operation* op, std::int64_t widest) {
  const bool is_store = op->getNumResults() == 0;
  const auto moved = mlir::cast<mlir::VectorType>(is_store ? op->getOperand(0).getType() : op->getResult(0).getType());
  const mlir::OperandRange rest = op->getOperands().drop_front(is_store ? 1 : 0);
  const memref_operand buffer(code, rest.front());
  code.emit([=, indices = code.slots_of(rest.slice(1, buffer.rank)),
             alignment = std::clamp<std::int64_t>(aie::bytes_in(moved), 1, widest)](agent& self) {
    const lane address = buffer(self).address(fetch(self, indices).data(), buffer.type);
    if (address % alignment != 0)
      fail("it moves a vector at byte {} of {}, which is no multiple of {}", address, buffer(self).storage().name,
           alignment);
    return true;
  });
}

/// `present_core` gives the core whose code is being translated.
inline void add_core_semantics(handler_table& handlers, bool is_aie2p,
                               const std::function<aie::core_op()>& present_core) {
  // The same code turns saturation on. On AIE2P it writes the wrong register.
  const bool saturates = !is_aie2p;
  const auto mode = [present_core, known = std::make_shared<llvm::DenseMap<mlir::Operation*, rounding>>()] {
    const auto [entry, is_new] = known->try_emplace(present_core());
    return is_new ? entry->second = rounding_of(present_core()) : entry->second;
  };
  // `differently` gives the op's meaning on a core, or nothing if that is the usual one.
  const auto change = [&](llvm::StringRef name, const std::function<handler(mlir::Operation*)>& differently) {
    handlers.add(name, [differently, usual = handlers.ops[name]](translator& code, mlir::Operation* op) {
      const bool is_on_core = op->getParentOfType<aie::core_op>() || op->getParentOfType<mlir::func::FuncOp>();
      const handler own = is_on_core ? differently(op) : nullptr;
      own ? own(code, op) : usual(code, op);
    });
  };
  const auto element_of = [](mlir::Value value) { return mlir::getElementTypeOrSelf(value); };
  change(aie::shift_round_op::getOperationName(),
         [=](mlir::Operation*) { return shift_round_saturate(mode(), saturates); });
  change("arith.shrsi", [=](mlir::Operation* op) -> handler {
    if (!uses_integer_srs(op)) return nullptr;
    return lanewise<2>([how = mode()](const operands& in) { return shifted_and_rounded(in.a, in.b & 31, how); });
  });
  change("arith.trunci", [=](mlir::Operation* op) -> handler {
    if (!saturates || !uses_integer_srs(op)) return nullptr;
    return lanewise<1>([](const operands& in) { return saturated(in.a, in.result); });
  });
  change("arith.muli", [=](mlir::Operation* op) -> handler {
    if (!saturates || !uses_integer_srs(op) || element_of(op->getResult(0)).getIntOrFloatBitWidth() > 32)
      return nullptr;
    return lanewise<2>([](const operands& in) { return saturated(in.a * in.b, in.result); }, mark_rule::zero_wins);
  });
  // Every float of 16 bits is a bf16 to Peano.
  change("arith.truncf", [=](mlir::Operation* op) -> handler {
    if (element_of(op->getResult(0)).getIntOrFloatBitWidth() != 16) return nullptr;
    return lanewise<1>([how = mode()](const operands& in) { return narrowed_to_bf16(in, how); }, mark_rule::converts);
  });
  change("arith.extf", [=](mlir::Operation* op) -> handler {
    if (!element_of(op->getOperand(0)).isF16()) return nullptr;
    return lanewise<1>([](const operands& in) { return in.result.from_bits(in.u() << 16U); });
  });
  for (const char* name : {"vector.transfer_read", "vector.transfer_write", "vector.load", "vector.store"}) {
    change(name, [is_aie2p, usual = handlers.ops[name]](mlir::Operation*) -> handler {
      return [&](translator& code, mlir::Operation* op) {
        check_alignment(code, op, is_aie2p ? 64 : 32);
        usual(code, op);
      };
    });
  }
}

}  // namespace pantile::detail::aie_model
