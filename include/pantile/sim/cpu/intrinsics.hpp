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

/// The bf16 instructions take a subnormal operand as zero, and flush a subnormal result.
inline float flushed(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
}

inline float flushing_fma(float one, float other, float sum) {
  return flushed(std::fma(flushed(one), flushed(other), flushed(sum)));
}

/// The lower or the upper half of a word.
inline float bf16_in(lane word, int half) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(word >> (16 * half)) << 16U);
}

/// An instruction whose lane `n` is `compute` of the lanes that `sources(n, first lane of each operand)` lists.
template <class Sources, class Compute>
handler lane_by_lane(Sources sources, Compute compute) {
  return [=](translator& code, mlir::Operation* op) {
    code.emit([=, from = code.slots_of(op->getOperands()), to = code.slot_of(op->getResult(0)),
               count = code.width_of(op->getResult(0)), type = number_type(op->getResult(0).getType())](agent& self) {
      for (std::int64_t index = 0; index < count; ++index) {
        llvm::SmallVector<float> values;
        std::optional<lane> mark;
        for (const slot each : sources(index, from)) {
          if (is_marked(self[each])) mark = computed_from(mark.value_or(0), self[each]);
          values.push_back(static_cast<float>(real_of(self[each])));
        }
        self[to + index] = mark ? *mark : type.narrowed(lane_of(compute(values)));
      }
      return true;
    });
  };
}

/// VPERMPS and VPERMW: each lane of the second operand picks one of the first, by its low bits.
inline void translate_permutation(translator& code, mlir::Operation* op) {
  code.emit([from = code.slots_of(op->getOperands()), to = code.slot_of(op->getResult(0)),
             count = code.width_of(op->getResult(0))](agent& self) {
    for (std::int64_t index = 0; index < count; ++index) {
      const lane choice = self[from[1] + index];
      self[to + index] = is_marked(choice) ? computed_from(choice, 0) : self[from[0] + (choice & (count - 1))];
    }
    return true;
  });
}

inline void add_float_intrinsics(handler_table& handlers) {
  using slots = const std::vector<slot>&;
  using floats = llvm::ArrayRef<float>;
  // VDPBF16PS adds the product of the upper halves first.
  handlers.functions["llvm.x86.avx512bf16.dpbf16ps.512"] = lane_by_lane(
      [](slot n, slots from) {
        return std::array{from[0] + n, from[1] + (2 * n), from[2] + (2 * n), from[1] + (2 * n) + 1,
                          from[2] + (2 * n) + 1};
      },
      [](floats x) { return flushing_fma(x[1], x[2], flushing_fma(x[3], x[4], x[0])); });
  // VCVTNE2PS2BF16 fills its lower half from the second operand.
  handlers.functions["llvm.x86.avx512bf16.cvtne2ps2bf16.512"] =
      lane_by_lane([](slot n, slots from) { return std::array{from[n < 16 ? 1 : 0] + (n % 16)}; },
                   [](floats x) { return flushed(x[0]); });
  const handler scale = lane_by_lane([](slot n, slots from) { return std::array{from[0] + n, from[1] + n}; },
                                     [](floats x) { return x[0] * std::exp2(std::floor(double{x[1]})); });
  handlers.functions["llvm.x86.avx512.mask.scalef.ps.512"] = [scale](translator& code, mlir::Operation* op) {
    if (llvm::APInt mask; !mlir::matchPattern(op->getOperand(3), mlir::m_ConstantInt(&mask)) || !mask.isAllOnes())
      refuse("{}the interpreter models vscalefps only with no mask", place_of(op));
    scale(code, op);
  };
  for (const char* name : {"llvm.x86.avx512.permvar.sf.512", "llvm.x86.avx512.permvar.hi.512", "llvm.x86.avx2.permps"})
    handlers.functions[name] = translate_permutation;
}

inline void add_x86_intrinsics(handler_table& handlers) {
  add_float_intrinsics(handlers);
  for (const int width : {128, 256, 512}) {
    handlers.functions[fmt::format("llvm.x86.avx512.vpdpbusd.{}", width)] = dot_products(8, true);
    handlers.functions[fmt::format("llvm.x86.avx512.vpdpwssd.{}", width)] = dot_products(16, false);
  }
  for (const char* name : {"llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx2.pmadd.wd"})
    handlers.functions[name] = dot_products(16, false);
}

}  // namespace pantile::detail::cpu_model
