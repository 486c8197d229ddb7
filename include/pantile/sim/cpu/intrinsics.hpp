// The x86 instructions that the CPU target asks for by name, from Intel's Software Developer's Manual.
#pragma once

#include <pantile/sim/interpreter/llvm.hpp>

namespace pantile::detail::cpu_model {

using namespace interpreter;

/// Each 32-bit lane gains the dot product of the narrow integers at the same place in the last two operands. A third
/// operand, before those, has the sums to start from.
inline handler dot_products(int bits, bool is_left_unsigned) {
  return [=](translator& code, mlir::Operation* op) {
    const mlir::ValueRange factors = op->getOperands().take_back(2);
    const std::int64_t count = code.width_of(op->getResult(0));
    code.emit([=, narrow = number_type::integer(bits), given = number_type(factors[0].getType()),
               width = code.width_of(factors[0]), from = code.slots_of(factors), to = code.slot_of(op->getResult(0)),
               start = op->getNumOperands() == 3 ? code.slot_of(op->getOperand(0)) : code.reserve(count)](agent& self) {
      const int group = 32 / bits;
      llvm::SmallVector<lane, 64> left(count * group);
      llvm::SmallVector<lane, 64> right(count * group);
      repack(self.at(from[0]), given, width, left.data(), narrow);
      repack(self.at(from[1]), given, width, right.data(), narrow);
      for (std::int64_t index = 0; index < count; ++index) {
        lane sum = self[start + index];
        for (std::int64_t part = index * group; part < (index + 1) * group; ++part) {
          const bool has_marks = is_marked(sum) || is_marked(left[part]) || is_marked(right[part]);
          const bool vanishes = left[part] == 0 || right[part] == 0;
          if (vanishes) continue;
          sum = has_marks ? computed_from(sum, computed_from(left[part], right[part]))
                          : sum + ((is_left_unsigned ? left[part] & 0xff : left[part]) * right[part]);
        }
        self[to + index] = is_marked(sum) ? sum : static_cast<std::int32_t>(sum);
      }
      return true;
    });
  };
}

inline void add_x86_intrinsics(handler_table& handlers) {
  for (const int width : {128, 256, 512}) {
    handlers.functions[fmt::format("llvm.x86.avx512.vpdpbusd.{}", width)] = dot_products(8, true);
    handlers.functions[fmt::format("llvm.x86.avx512.vpdpwssd.{}", width)] = dot_products(16, false);
  }
  for (const char* name : {"llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx2.pmadd.wd"})
    handlers.functions[name] = dot_products(16, false);
}

}  // namespace pantile::detail::cpu_model
