// The pieces that CPU code is made of: loops over i64, registers of a few lanes, and their loads and stores.
#pragma once

#include <pantile/loops/vector_loops.hpp>
#include <pantile/runtime/host/processor.hpp>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <pantile/transforms/atomics.hpp>

namespace pantile::detail::cpu {

using loops::position;
using loops::position_visitor;
using loops::registers;

/// Where a register's lanes lie in memory.
struct access {
  mlir::Value pointer;  ///< To the first lane; or, with no `stride`, a vector that points to each.
  mlir::Type type;
  mlir::Value stride;  ///< In elements.
  mlir::Value mask;    ///< This and `guard`, a scalar for all lanes, may be null. What they exclude is never touched.
  mlir::Value guard;
};

/// Narrow floats are held as their bits, since x86 can only convert them.
inline mlir::Type held_as(mlir::Type type) {
  return type.isF16() || type.isBF16() ? mlir::IntegerType::get(type.getContext(), 16) : type;
}

class vector_code {
 public:
  op_builder ops;
  const instruction_set& isa;

  /// The builder starts at the end of the kernel's module.
  vector_code(kernel_op kernel, const instruction_set& chosen)
      : ops(op_builder::atBlockEnd(kernel.getLoc(), program_of(kernel)->getBlock())), isa(chosen) {}

  scalar number(std::int64_t value) { return {ops, ops.getI64Type(), value}; }
  scalar number(mlir::Value value) { return {ops, value}; }
  mlir::Type pointer_type() { return mlir::LLVM::LLVMPointerType::get(ops.getContext()); }

  mlir::Value advance(mlir::Value pointer, mlir::Type type, mlir::Value count) {
    if (mlir::matchPattern(count, mlir::m_Zero()) && !is_tile(count)) return pointer;
    const mlir::Type result = is_tile(count) ? vector_type_of(count).clone(pointer_type()) : pointer_type();
    return mlir::LLVM::GEPOp::create(ops, result, type, pointer, mlir::ValueRange{count});
  }

  mlir::Value splat(mlir::Value value, int lanes) {
    return ops.createOrFold<mlir::vector::BroadcastOp>(mlir::VectorType::get(lanes, value.getType()), value);
  }

  mlir::Value zeros(mlir::Type type, int lanes) {
    return mlir::arith::ConstantOp::create(ops, ops.getZeroAttr(mlir::VectorType::get(lanes, type)));
  }

  /// 0, 1, 2, ...
  mlir::Value counting(mlir::Type type, int lanes) {
    llvm::SmallVector<llvm::APInt> values;
    for (int lane = 0; lane < lanes; ++lane) values.emplace_back(type.getIntOrFloatBitWidth(), lane);
    return mlir::arith::ConstantOp::create(ops,
                                           mlir::DenseElementsAttr::get(mlir::VectorType::get(lanes, type), values));
  }

  /// The mask of the first `count` lanes. `count` may be negative, or beyond the last.
  mlir::Value first_lanes(scalar count, int lanes) {
    return ops.createOrFold<mlir::arith::CmpIOp>(mlir::arith::CmpIPredicate::slt, counting(ops.getI32Type(), lanes),
                                                 splat(count.as_i32(), lanes));
  }

  mlir::Value both(mlir::Value one, mlir::Value other) {
    return one && other ? ops.createOrFold<mlir::arith::AndIOp>(one, other) : one ? one : other;
  }

  mlir::Value first_lane(mlir::Value value) { return mlir::vector::ExtractOp::create(ops, value, 0); }

  /// The same bits, as elements of another type.
  mlir::Value bits_as(mlir::Value value, mlir::Type type) {
    const mlir::VectorType from = vector_type_of(value);
    const std::int64_t lanes = from.getNumElements() * from.getElementTypeBitWidth() / type.getIntOrFloatBitWidth();
    return ops.createOrFold<mlir::vector::BitCastOp>(mlir::VectorType::get(lanes, type), value);
  }

  /// Lane `n` of the result is lane `source(n)` of the two operands, counted on from one to the other.
  mlir::Value shuffle(mlir::Value one, mlir::Value other, int lanes, llvm::function_ref<int(int)> source) {
    llvm::SmallVector<std::int64_t> order;
    for (int lane = 0; lane < lanes; ++lane) order.push_back(source(lane));
    return mlir::vector::ShuffleOp::create(ops, one, other, order).getResult();
  }

  mlir::Value joined(llvm::ArrayRef<mlir::Value> parts) {
    if (parts.size() == 1) return parts[0];
    const mlir::Value low = joined(parts.take_front(parts.size() / 2));
    return shuffle(low, joined(parts.drop_front(parts.size() / 2)), 2 * element_count(low.getType()), std::identity());
  }

  /// Transposes each `block` x `block` part of a square of registers.
  void transpose_blocks(registers& square, int block) {
    const auto lanes = static_cast<int>(square.size());
    const auto exchange = [&](int bit, llvm::function_ref<int(int, int)> source) {
      for (int low = 0; low < lanes; ++low) {
        if ((low & bit) != 0) continue;
        const mlir::Value one = square[low];
        square[low] = shuffle(one, square[low + bit], lanes, [&](int lane) { return source(lane, 0); });
        square[low + bit] = shuffle(one, square[low + bit], lanes, [&](int lane) { return source(lane, 1); });
      }
    };
    // These rounds swap a bit of the register's number with the same bit of the lane's.
    for (int bit = block / 2; bit >= 4; bit /= 2)
      exchange(bit, [&](int lane, int half) { return ((lane & bit) != 0 ? lanes : 0) + (lane & ~bit) + (half * bit); });
    // Within four lanes, interleaving twice does the same in x86's cheapest shuffle.
    for (const int bit : {2, 1})
      exchange(bit, [&](int lane, int half) { return (lane % 2 * lanes) + (lane & ~3) + (2 * half) + (lane % 4 / 2); });
  }

  mlir::Value combine(mlir::vector::CombiningKind kind, mlir::Value one, mlir::Value other) {
    return mlir::vector::makeArithReduction(ops, ops.getLoc(), kind, one, other);
  }

  /// Leaves one lane.
  mlir::Value combine_lanes(mlir::vector::CombiningKind kind, mlir::Value value) {
    for (int half = element_count(value.getType()) / 2; half > 0; half /= 2) {
      const mlir::Value low = shuffle(value, value, half, [](int lane) { return lane; });
      value = combine(kind, low, shuffle(value, value, half, [&](int lane) { return half + lane; }));
    }
    return value;
  }

  registers fold(scalar begin, scalar end, std::int64_t step, const registers& start,
                 llvm::function_ref<registers(scalar, const registers&)> body) {
    return loops::emit_loop(ops, begin, end, step, start, body);
  }

  void repeat(scalar begin, scalar end, std::int64_t step, llvm::function_ref<void(scalar)> body) {
    fold(begin, end, step, {}, [&](scalar index, const registers& none) {
      body(index);
      return none;
    });
  }

  registers branch(mlir::Value condition, llvm::function_ref<registers()> chosen,
                   llvm::function_ref<registers()> otherwise) {
    if (!condition || mlir::matchPattern(condition, mlir::m_One())) return chosen();
    if (mlir::matchPattern(condition, mlir::m_Zero())) return otherwise();
    // The arms come first, since they tell the types of the results.
    mlir::OperationState state(ops.getLoc(), mlir::scf::IfOp::getOperationName(), condition, {});
    for (const auto& arm : {chosen, otherwise}) {
      const mlir::OpBuilder::InsertionGuard guard(ops);
      ops.createBlock(state.addRegion());
      state.types = llvm::to_vector<4>(mlir::scf::YieldOp::create(ops, arm()).getOperandTypes());
    }
    return ops.mlir::OpBuilder::create(state)->getResults();
  }

  void either(mlir::Value condition, llvm::function_ref<void()> chosen, llvm::function_ref<void()> otherwise) {
    const auto arm = [](llvm::function_ref<void()> body) {
      return [body] {
        body();
        return registers{};
      };
    };
    branch(condition, arm(chosen), arm(otherwise));
  }

  /// Lanes that are masked off hold zero.
  mlir::Value load(const access& from, int lanes) {
    const mlir::VectorType type = mlir::VectorType::get(lanes, from.type);
    const unsigned alignment = 1;
    if (from.stride && (lanes == 1 || mlir::isZeroInteger(from.stride))) {
      const auto read = [&] {
        return registers{splat(mlir::LLVM::LoadOp::create(ops, from.type, from.pointer, alignment), lanes)};
      };
      return branch(from.guard, read, [&] { return registers{zeros(from.type, lanes)}; })[0];
    }
    const auto whole = [&] { return registers{mlir::LLVM::LoadOp::create(ops, type, from.pointer, alignment)}; };
    if (from.stride && mlir::isConstantIntValue(from.stride, 2) && can_mask(from.type)) return every_other(from, lanes);
    const mlir::Value mask = mask_of(from, lanes);
    if (!is_contiguous(from)) {
      return mlir::LLVM::masked_gather::create(ops, type, pointers_of(from, lanes), mask, zeros(from.type, lanes),
                                               alignment)
          .getResult();
    }
    if (!from.mask && !from.guard) return whole()[0];
    if (can_mask(from.type)) return masked(from.pointer, mask, zeros(from.type, lanes), false)[0];
    return branch(is_full(mask), whole,
                  [&] { return outlined(from.pointer, mask, zeros(from.type, lanes), false); })[0];
  }

  void store(const access& to, mlir::Value value) {
    const int lanes = element_count(value.getType());
    const unsigned alignment = 1;
    const auto whole = [&] {
      mlir::LLVM::StoreOp::create(ops, value, to.pointer, alignment);
      return registers{};
    };
    const mlir::Value mask = mask_of(to, lanes);
    if (is_contiguous(to) && !to.mask && !to.guard) {
      whole();
    } else if (!is_contiguous(to)) {
      mlir::LLVM::masked_scatter::create(ops, value, pointers_of(to, lanes), mask, ops.getI32IntegerAttr(alignment));
    } else if (can_mask(to.type)) {
      masked(to.pointer, mask, value, true);
    } else {
      branch(is_full(mask), whole, [&] { return outlined(to.pointer, mask, value, true); });
    }
  }

  void add_atomically(const access& to, mlir::Value value) {
    const int lanes = element_count(value.getType());
    const mlir::Value mask = mask_of(to, lanes);
    const mlir::Value pointers = pointers_of(to, lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      const auto own = [&](mlir::Value all) -> mlir::Value {
        return mlir::LLVM::ExtractElementOp::create(ops, all, number(lane));
      };
      only_if(ops, own(mask), [&] { emit_atomic_add(ops, own(pointers), own(value)); });
    }
  }

  mlir::Value call(std::string_view intrinsic, mlir::Type result, mlir::ValueRange operands) {
    return mlir::LLVM::CallIntrinsicOp::create(ops, result, ops.getStringAttr(intrinsic), operands).getResult(0);
  }

  /// Rounds two registers of f32 into one. It flushes subnormals, so it serves only a matmul's operands, where the
  /// product may do that anyway.
  mlir::Value to_bf16(mlir::Value low, mlir::Value high) {
    return call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", mlir::VectorType::get(2 * isa.lanes, ops.getBF16Type()),
                {high, low});
  }

  /// Into the L2 cache. It never faults, so the address may lie outside every tensor.
  void prefetch(mlir::Value pointer) { mlir::LLVM::Prefetch::create(ops, pointer, 0, 2, 1); }

 private:
  static bool is_contiguous(const access& place) { return place.stride && mlir::isOneInteger(place.stride); }
  [[nodiscard]] bool can_mask(mlir::Type type) const { return isa.is_avx512() || type.getIntOrFloatBitWidth() == 32; }

  mlir::Value mask_of(const access& place, int lanes) {
    return both(place.mask, splat(place.guard ? place.guard : integer_constant(ops, ops.getI1Type(), 1), lanes));
  }

  /// Two loads and a shuffle are several times as fast as a gather. The second load ends at the last lane's element.
  mlir::Value every_other(const access& from, int lanes) {
    const auto half = [&](int which) {
      access part{advance(from.pointer, from.type, number(which * (lanes - 1))), from.type, number(1)};
      if (from.mask || from.guard) {
        part.mask = shuffle(mask_of(from, lanes), zeros(ops.getI1Type(), lanes), lanes,
                            [&](int lane) { return lane % 2 == which ? ((which * lanes) + lane) / 2 : lanes; });
      }
      return load(part, lanes);
    };
    const mlir::Value low = half(0);
    return shuffle(low, half(1), lanes, [&](int lane) { return (2 * lane) + (lane < lanes / 2 ? 0 : 1); });
  }

  mlir::Value is_full(mlir::Value mask) {
    return mlir::vector::ReductionOp::create(ops, mlir::vector::CombiningKind::AND, mask);
  }

  mlir::Value pointers_of(const access& place, int lanes) {
    if (!place.stride) return place.pointer;
    const bool is_short =
        std::abs(mlir::getConstantIntValue(place.stride).value_or(largest_extent)) < largest_extent / lanes;
    const mlir::Type integer = ops.getIntegerType(is_short ? 32 : 64);
    return advance(place.pointer, place.type,
                   ops.createOrFold<mlir::arith::MulIOp>(counting(integer, lanes),
                                                         splat(number(place.stride).as(integer), lanes)));
  }

  registers masked(mlir::Value pointer, mlir::Value mask, mlir::Value value, bool stores) {
    if (!stores) return {mlir::LLVM::MaskedLoadOp::create(ops, value.getType(), pointer, mask, value, 1)};
    mlir::LLVM::MaskedStoreOp::create(ops, value, pointer, mask, ops.getI32IntegerAttr(1));
    return {};
  }

  /// AVX2 masks no narrow elements, so LLVM spends a branch on each lane. That is made once for a type, and called.
  registers outlined(mlir::Value pointer, mlir::Value mask, mlir::Value value, bool stores) {
    const std::string name =
        fmt::format("masked.{}.{}x{}", stores ? "store" : "load", element_count(value.getType()), element_bytes(value));
    auto function = module_.lookupSymbol<mlir::LLVM::LLVMFuncOp>(name);
    if (!function) {
      const mlir::OpBuilder::InsertionGuard guard(ops);
      ops.setInsertionPointAfter(find_program(module_));
      const mlir::Type result = stores ? mlir::Type(mlir::LLVM::LLVMVoidType::get(ops.getContext())) : value.getType();
      function = mlir::LLVM::LLVMFuncOp::create(
          ops, name, mlir::LLVM::LLVMFunctionType::get(result, {pointer.getType(), mask.getType(), value.getType()}),
          mlir::LLVM::Linkage::Internal);
      ops.setInsertionPointToStart(function.addEntryBlock(ops));
      mlir::LLVM::ReturnOp::create(
          ops, masked(function.getArgument(0), function.getArgument(1), function.getArgument(2), stores));
    }
    return mlir::LLVM::CallOp::create(ops, function, mlir::ValueRange{pointer, mask, value}).getResults();
  }

  mlir::ModuleOp module_ = mlir::cast<mlir::ModuleOp>(ops.getBlock()->getParentOp());
};

}  // namespace pantile::detail::cpu
