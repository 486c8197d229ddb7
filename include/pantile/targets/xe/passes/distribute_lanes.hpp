// xe-distribute-lanes goes from subgroup level to lane level: XeGPU's SIMT form, with one op for each hardware message
// or instruction, on 1-D vectors.
//
//   %c = xegpu.dpas %a, %b, %acc : vector<16x16xf16>, vector<16x16xf16>, vector<16x16xf32> -> vector<16x16xf32>
//   =>
//   %c0 = xegpu.dpas %a0, %b, %acc0 : vector<8xf16>, vector<16xf16>, vector<8xf32> -> vector<8xf32>
//   %c1 = xegpu.dpas %a1, %b, %acc1 : vector<8xf16>, vector<16xf16>, vector<8xf32> -> vector<8xf32>
#pragma once

#include <pantile/simt/passes/distribute.hpp>
#include <pantile/targets/xe/hardware.hpp>

#include <mlir/Dialect/XeGPU/IR/XeGPU.h>

namespace pantile::detail::xe {

class lane_distributor final : public distributor {
 public:
  using distributor::distributor;

 protected:
  bool lower_for_target(mlir::Operation* op) override {
    if (auto load = mlir::dyn_cast<mlir::xegpu::LoadNdOp>(op)) {
      lower_load(load);
    } else if (auto store = mlir::dyn_cast<mlir::xegpu::StoreNdOp>(op)) {
      fragment& values = code_.of(store.getValue());
      const block_message message = message_for(store, values.arrangement(), block_use::store);
      for (const coordinates& origin : origins(values.arrangement(), message.arrangement())) {
        const mlir::Value block = values.gather(values.slots_of(message.arrangement(), origin));
        const block_address to = address(store, message, origin);
        mlir::xegpu::StoreNdOp::create(ops_, block, to.descriptor, to.offsets, nullptr, nullptr, nullptr, nullptr);
      }
    } else if (auto prefetch = mlir::dyn_cast<mlir::xegpu::PrefetchNdOp>(op)) {
      const layout part = layouts_of(op).front();
      const block_message message = message_for(prefetch, part, block_use::prefetch);
      for (const coordinates& origin : origins(part, message.arrangement())) {
        const block_address from = address(prefetch, message, origin);
        mlir::xegpu::PrefetchNdOp::create(ops_, from.descriptor, from.offsets, prefetch.getL1HintAttr(),
                                          prefetch.getL2HintAttr(), prefetch.getL3HintAttr(), nullptr);
      }
    } else if (auto dpas = mlir::dyn_cast<mlir::xegpu::DpasOp>(op)) {
      lower_dpas(dpas);
    } else {
      return mlir::isa<mlir::xegpu::CreateNdDescOp>(op);
    }
    return true;
  }

 private:
  /// Where a message goes.
  struct block_address {
    mlir::Value descriptor;
    llvm::SmallVector<mlir::OpFoldResult, 2> offsets;
  };

  static std::vector<coordinates> origins(const layout& whole, const layout& part) {
    std::vector<coordinates> result;
    for (int row = 0; row < whole.extent(0); row += part.extent(0)) {
      for (int column = 0; column < whole.extent(1); column += part.extent(1)) result.push_back({row, column});
    }
    return result;
  }

  static int bytes_in(auto op) { return static_cast<int>(op.getTensorDescType().getElementTypeBitWidth()) / 8; }

  static block_message message_for(auto op, const layout& part, block_use use) {
    const auto message = fitting_message(part, use, bytes_in(op));
    if (!message) fail("no block message fits {}", to_string(part));
    return *message;
  }

  scalar mapped(mlir::OpFoldResult old) {
    const auto constant = mlir::getConstantIntValue(old);
    return constant ? code_.number(*constant) : code_.mapped(mlir::cast<mlir::Value>(old));
  }

  block_address address(auto op, const block_message& message, const coordinates& origin) {
    auto surface = op.getTensorDesc().template getDefiningOp<mlir::xegpu::CreateNdDescOp>();
    // A transposed load sees the surface as dwords.
    const int per_unit = message.is_transposed ? 4 / bytes_in(op) : 1;
    const mlir::Type unit = message.is_transposed ? ops_.getI32Type() : op.getTensorDescType().getElementType();
    const auto index = [](scalar value) { return mlir::getAsOpFoldResult(value.as_index().value()); };
    const auto type =
        mlir::xegpu::TensorDescType::get({message.rows, message.columns / per_unit}, unit, message.count, true);
    const auto sizes = surface.getMixedSizes();
    const auto offsets = op.getMixedOffsets();
    const mlir::Value descriptor = mlir::xegpu::CreateNdDescOp::create(
        ops_, type, code_.mapped(surface.getSource()).value(),
        {index(mapped(sizes[0])), index(mapped(sizes[1]) / per_unit)},
        {index(mapped(surface.getMixedStrides()[0]) / per_unit), ops_.getIndexAttr(1)});
    return {descriptor,
            {index(shifted(offsets[0], 1, origin[0], op)), index(shifted(offsets[1], per_unit, origin[1], op))}};
  }

  /// The rows of one parity, as a surface of dwords. The odd rows' base is rounded down to what a surface needs.
  block_address address_of_rows(mlir::xegpu::LoadNdOp load, const coordinates& origin, int parity) {
    auto surface = load.getTensorDesc().getDefiningOp<mlir::xegpu::CreateNdDescOp>();
    const auto index = [](scalar value) { return mlir::getAsOpFoldResult(value.as_index().value()); };
    const scalar height = (mapped(surface.getMixedSizes()[0]) + (1 - parity)) / 2;
    const scalar pitch = mapped(surface.getMixedStrides()[0]);
    // A matrix of one row has no odd rows. They are read below its only row, which gives zeros.
    const scalar is_empty = height.equals(0);
    const scalar start = is_empty.choose(code_.number(0), pitch * parity);
    const scalar before = start % surface_alignment;
    const mlir::Value descriptor = mlir::xegpu::CreateNdDescOp::create(
        ops_, mlir::xegpu::TensorDescType::get({lanes, 8}, ops_.getI32Type(), 1, true),
        (code_.mapped(surface.getSource()) + (start - before).as_i64()).value(),
        {index(height + is_empty.as_i32()), index((mapped(surface.getMixedSizes()[1]) + before) / 4)},
        {index(pitch / 2), ops_.getIndexAttr(1)});
    const auto offsets = load.getMixedOffsets();
    return {descriptor,
            {index(((mapped(offsets[0]) + origin[0]) / 2) + is_empty.as_i32()),
             index((mapped(offsets[1]) + before + origin[1]) / 4)}};
  }

  static bool moves_with(mlir::scf::ForOp loop, mlir::Value index) {
    if (index == loop.getInductionVar()) return true;
    mlir::Operation* op = index.getDefiningOp();
    return op != nullptr && loop->isProperAncestor(op) &&
           llvm::any_of(op->getOperands(), [&](mlir::Value operand) { return moves_with(loop, operand); });
  }

  /// PVC's messages take no immediate offsets, and Intel's compiler adds a constant one again in every step of a loop.
  /// It hoists a sum that it cannot see through, so a constant that stays put is hidden behind a zero.
  scalar shifted(mlir::OpFoldResult offset, int per_unit, int shift, mlir::Operation* message) {
    // A guarded read may start before its tensor.
    const scalar start(ops_, ops_.createOrFold<mlir::arith::ShRSIOp>(
                                 mapped(offset), code_.number(std::countr_zero<unsigned>(per_unit))));
    auto loop = message->getParentOfType<mlir::scf::ForOp>();
    const auto value = mlir::dyn_cast<mlir::Value>(offset);
    if (shift == 0 || code_.kernel.contents.target != "xe-pvc" || !loop || !value || moves_with(loop, value))
      return start + (shift / per_unit);
    const scalar zero = scalar(ops_, mlir::gpu::BlockIdOp::create(ops_, mlir::gpu::Dimension::y)).as_i32();
    return start + (zero + (shift / per_unit));
  }

  static bool feeds_b(mlir::Operation* op) {
    return llvm::any_of(op->getUses(), [](mlir::OpOperand& use) {
      if (mlir::isa<cast_op>(use.getOwner())) return feeds_b(use.getOwner());
      return mlir::isa<mlir::xegpu::DpasOp>(use.getOwner()) && use.getOperandNumber() == 1;
    });
  }

  mlir::Value send(mlir::xegpu::LoadNdOp load, const block_message& message, const block_address& from) {
    const auto type =
        mlir::VectorType::get(message.rows * message.columns * message.count / lanes, load.getType().getElementType());
    const mlir::Value block = mlir::xegpu::LoadNdOp::create(
        ops_, message.is_transposed ? mlir::VectorType::get(8, ops_.getI32Type()) : type, from.descriptor, from.offsets,
        message.is_packed ? ops_.getUnitAttr() : nullptr,
        message.is_transposed ? ops_.getDenseI64ArrayAttr({1, 0}) : nullptr, nullptr, nullptr, nullptr, nullptr);
    return ops_.createOrFold<mlir::vector::BitCastOp>(type, block);
  }

  /// A dpas takes a lane's two rows of a column as one word. They are joined four columns at a time, since Intel's
  /// compiler takes several moves for each byte that is picked out.
  void interleave(fragment& values, llvm::ArrayRef<int> slots, mlir::Value even, mlir::Value odd) {
    constexpr int low_bytes = 0x00ff00ff;
    const auto dword = [&](mlir::Value bytes, std::int64_t number) {
      const mlir::Value dwords =
          ops_.createOrFold<mlir::vector::BitCastOp>(mlir::VectorType::get(8, ops_.getI32Type()), bytes);
      return scalar(ops_, mlir::vector::ExtractOp::create(ops_, dwords, number));
    };
    const auto joined = [&](scalar low, scalar high) -> mlir::Value {
      return mlir::LLVM::BitcastOp::create(ops_, mlir::VectorType::get(2, ops_.getI16Type()),
                                           ((low & low_bytes) | (high & ~low_bytes)).value());
    };
    for (int first = 0; first < std::ssize(slots) / 2; first += 8) {
      llvm::SmallVector<mlir::Value> words;
      for (const int number : {first / 4, (first / 4) + 1}) {
        const std::array pairs{joined(dword(even, number), dword(odd, number) << 8),
                               joined(dword(even, number) >> 8, dword(odd, number))};
        for (const int column : {0, 1, 2, 3})
          words.push_back(mlir::vector::ExtractOp::create(ops_, pairs.at(column % 2), std::int64_t{column / 2}));
      }
      const mlir::Value bytes = mlir::vector::BitCastOp::create(
          ops_, mlir::VectorType::get(16, ops_.getI8Type()),
          mlir::vector::FromElementsOp::create(ops_, mlir::VectorType::get(8, ops_.getI16Type()), words));
      for (int index = 0; index < 16; ++index)
        values.set(slots[(slots.size() / 2 * (index % 2)) + first + (index / 2)], {bytes, index});
    }
  }

  void lower_load(mlir::xegpu::LoadNdOp load) {
    const block_message message =
        message_for(load, layout_of(load), feeds_b(load) ? block_use::packed_load : block_use::load);
    code_.define(load, [this, load, message](fragment& values, int slot) mutable {
      const layout one = message.arrangement();
      coordinates origin = values.offset_of(slot);
      for (const int dimension : {0, 1}) origin.at(dimension) -= origin.at(dimension) % one.extent(dimension);
      const llvm::SmallVector<int> slots = values.slots_of(one, origin);
      if (!message.takes_row_pairs)
        return values.scatter(slots, as_fragment(send(load, message, address(load, message, origin)), one, 0));
      const mlir::Value even = send(load, message, address_of_rows(load, origin, 0));
      interleave(values, slots, even, send(load, message, address_of_rows(load, origin, 1)));
    });
  }

  /// SPIR-V has no vector longer than 16, so 32 bytes are joined as dwords; the last cast folds into the builtin's.
  mlir::Value operand(fragment& values, llvm::ArrayRef<int> slots) {
    constexpr int longest = 16;
    if (slots.size() <= longest) return values.gather(slots);
    const auto half = [&](llvm::ArrayRef<int> part) {
      return mlir::vector::BitCastOp::create(ops_, mlir::VectorType::get(4, ops_.getI32Type()), values.gather(part));
    };
    const mlir::Value low = half(slots.take_front(longest));
    const mlir::Value high = half(slots.drop_front(longest));
    const mlir::Value dwords =
        mlir::vector::ShuffleOp::create(ops_, low, high, llvm::to_vector(llvm::seq<std::int64_t>(8)));
    return as_fragment(mlir::vector::BitCastOp::create(ops_, mlir::VectorType::get(32, ops_.getI8Type()), dwords),
                       values.arrangement(), slots.front());
  }

  /// Loads are emitted when first needed, so a wide product is taken one message's columns at a time.
  void lower_dpas(mlir::xegpu::DpasOp dpas) {
    constexpr int most_columns = 64;
    const int depth = layout_of(dpas.getRhs()).extent(0);
    const int columns = layout_of(dpas.getRhs()).extent(1);
    const int deep = 2 * instruction_of(dpas, code_.kernel.machine).depth();
    const int wide = columns > most_columns ? 2 * lanes : columns;
    code_.define(dpas);
    for (int first = 0; first < depth; first += deep) {
      for (int column = 0; column < columns; column += wide)
        multiply(dpas, {first, std::min(first + deep, depth)}, {column, std::min(column + wide, columns)});
    }
  }

  /// Consecutive instructions share B, which the hardware then keeps, and never wait on each other's result.
  void multiply(mlir::xegpu::DpasOp dpas, std::pair<int, int> depths, std::pair<int, int> across) {
    const matrix_instruction one = instruction_of(dpas, code_.kernel.machine);
    fragment& left = code_.of(dpas.getLhs());
    fragment& right = code_.of(dpas.getRhs());
    fragment& start = code_.of(dpas.getAcc());
    fragment& result = code_.of(dpas);
    for (int depth = depths.first; depth < depths.second; depth += one.depth()) {
      llvm::SmallVector<mlir::Value> rows;
      for (int row = 0; row < left.arrangement().extent(0); row += one.rows())
        rows.push_back(operand(left, left.slots_of(one.a, {row, depth})));
      llvm::SmallVector<std::pair<int, mlir::Value>> columns;
      for (int column = across.first; column < across.second; column += one.columns())
        columns.emplace_back(column, operand(right, right.slots_of(one.b, {depth, column})));
      for (const auto& [column, b] : columns) {
        for (const auto& [number, a] : llvm::enumerate(rows)) {
          const llvm::SmallVector<int> slots = result.slots_of(one.c, {static_cast<int>(number) * one.rows(), column});
          const mlir::Value sum = (depth == 0 ? start : result).gather(slots);
          auto step = mlir::xegpu::DpasOp::create(ops_, sum.getType(), a, b, sum, nullptr, nullptr, nullptr);
          if (element_bytes(a) != 2) step->setDiscardableAttr(operands_attribute, dpas->getAttr(operands_attribute));
          result.set_piece(slots.front(), step);
        }
      }
    }
  }
};

}  // namespace pantile::detail::xe
