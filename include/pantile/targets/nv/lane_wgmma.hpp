// A thread's side of `wgmma_op`: an instruction for each 32 bytes of K, and for each 64 rows and 256 columns.
#pragma once

#include <pantile/simt/lane_memory.hpp>
#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

/// wgmma uses its registers after it is issued. An empty asm keeps LLVM from moving their other uses across it.
inline mlir::Value pinned(op_builder& ops, mlir::Value value) {
  return mlir::LLVM::InlineAsmOp::create(ops, value.getType(), value, "", value.getType().isFloat() ? "=f,0" : "=r,0",
                                         true, false, mlir::LLVM::TailCallKind::None, nullptr, nullptr)
      .getResult(0);
}

class wgmma_writer {
 public:
  wgmma_writer(lane_program& code, wgmma_op op)
      : code_(code),
        ops_(code.ops),
        op_(op),
        held_(layout_of(op->getResult(0))),
        slots_(held_.size(axis::slot) * static_cast<int>(op->getNumResults())),
        k_step_(32 / op.type_of(1).element_bytes()),
        sum_type_(mlir::getElementTypeOrSelf(op->getResult(0))) {
    const int all_columns = held_.without(axis::subgroup).extent(1) * static_cast<int>(op->getNumResults());
    columns_ = all_columns <= widest_wgmma ? all_columns : std::gcd(all_columns, widest_wgmma);
    registers_ =
        mlir::LLVM::LLVMStructType::getLiteral(ops_.getContext(), llvm::SmallVector<mlir::Type>(count(), sum_type_));
  }

  void write() {
    for (int which = op_.has_a_in_registers() ? 1 : 0; which < 2; ++which) locate(which);
    // The first step can ignore what the registers hold, which saves clearing them.
    const bool starts_at_zero = llvm::all_of(op_.accumulators(), is_zero);
    llvm::SmallVector<mlir::Value> sums = starting_sums(starts_at_zero);
    std::map<std::pair<int, int>, llvm::SmallVector<mlir::Value>> lefts;
    for (int step = 0; op_.has_a_in_registers() && step < op_.shape_of(0)[1]; step += k_step_) {
      for (int number = 0; number < std::ssize(sums); ++number) {
        if (auto& left = lefts[{corner_of(number)[0], step}]; left.empty())
          left = left_registers(corner_of(number)[0], step);
      }
    }
    nvvm::WgmmaFenceAlignedOp::create(ops_);
    for (int step = 0; step < op_.shape_of(0)[1]; step += k_step_) {
      const bool adds = step > 0 || !starts_at_zero;
      for (auto [number, sum] : llvm::enumerate(sums)) {
        const coordinates corner = corner_of(static_cast<int>(number));
        const mlir::Value right = descriptor(1, {step, corner[1]});
        sum = op_.has_a_in_registers() ? from_registers(lefts[{corner[0], step}], right, adds ? sum : nullptr)
                                       : from_shared(descriptor(0, {corner[0], step}), right, sum, adds);
      }
    }
    const int each = held_.size(axis::slot);
    for (const mlir::Value result : op_->getResults()) code_.define(result);
    for (int slot = 0; slot < slots_; ++slot) {
      code_.of(op_->getResult(slot / each))
          .set_piece(slot % each, mlir::LLVM::ExtractValueOp::create(ops_, sums[slot / count()], slot % count()));
    }
  }

 private:
  /// The sums that one instruction leaves in a lane.
  [[nodiscard]] int count() const { return columns_ / 2; }
  [[nodiscard]] coordinates corner_of(int instruction) const { return held_.offset(axis::slot, instruction * count()); }

  /// Descriptors differ only in their address, so the rest is added as a constant.
  void locate(int which) {
    shared_tile& tile = tiles_.at(which) = tile_of(op_.type_of(which), op_.is_transposed(which));
    if (which == 1) tile.shape[1] *= static_cast<int>(op_->getNumResults());
    llvm::SmallVector<scalar> corner(2, code_.number(0));
    corner[which] = emit_offset(ops_, held_, axis::subgroup, code_.subgroup / warps_per_group * warps_per_group)[which];
    const scalar own = emit_address(tile.arrangement(false), corner) * tile.element_bytes;
    mlir::Value matrix = op_->getOperand(which);
    const auto low_fields = static_cast<std::uint32_t>(tile.descriptor(1 - which));
    bases_.at(which) = (((code_.mapped(matrix) + own) & 0x3ffff) >> 4) | low_fields;
    // LLVM would work out all its descriptors ahead of the loop, and they would take two registers each.
    if (matrix.getParentBlock() != op_->getBlock()) bases_.at(which) = pinned(ops_, bases_.at(which));
  }

  mlir::Value descriptor(int which, const coordinates& element) {
    return (scalar(ops_, bases_.at(which)) + (tiles_.at(which).byte_offset(element) / 16)).as_i64() |
           (tiles_.at(which).descriptor(1 - which) >> 32U << 32U);
  }

  llvm::SmallVector<mlir::Value> starting_sums(bool are_ignored) {
    const int each = held_.size(axis::slot);
    // A carried sum that is rescaled should be so here, under any wgmma that is running, and not ahead of it.
    auto rescaled = op_.accumulators().front().getDefiningOp<mlir::arith::MulFOp>();
    for (mlir::Value carried : rescaled ? mlir::ValueRange(rescaled->getOperands()) : mlir::ValueRange()) {
      const bool is_own =
          mlir::isa<mlir::BlockArgument>(carried) && carried.hasOneUse() && carried.getParentBlock() == op_->getBlock();
      for (int slot = 0; is_own && slot < each; ++slot)
        code_.of(carried).set_piece(slot, pinned(ops_, code_.of(carried).element(slot)));
    }
    llvm::SmallVector<mlir::Value> sums;
    for (int slot = 0; slot < slots_; ++slot) {
      if (slot % count() == 0) sums.push_back(mlir::LLVM::PoisonOp::create(ops_, registers_));
      if (are_ignored) continue;
      const mlir::Value start = code_.of(op_.accumulators()[slot / each]).element(slot % each);
      sums.back() = mlir::LLVM::InsertValueOp::create(ops_, sums.back(), pinned(ops_, start), slot % count());
    }
    return sums;
  }

  /// The four words of `a` that one instruction takes from each lane.
  llvm::SmallVector<mlir::Value> left_registers(int row, int step) {
    fragment& values = code_.of(op_.getOperand(0));
    const int per_word = k_step_ / 8;
    const llvm::SmallVector<int> slots = values.slots_of(by_quads(per_word).without(axis::subgroup), {row, step});
    llvm::SmallVector<mlir::Value> words;
    for (llvm::ArrayRef<int> rest = slots; !rest.empty(); rest = rest.drop_front(per_word)) {
      const mlir::Value word = values.gather(rest.take_front(per_word));
      words.push_back(pinned(ops_, mlir::LLVM::BitcastOp::create(ops_, ops_.getI32Type(), word)));
    }
    return words;
  }

  nvvm::WGMMATypes type_of(int which) {
    using enum nvvm::WGMMATypes;
    if (const auto narrow = op_.float8_of(which)) return narrow == element::f8e4m3 ? e4m3 : e5m2;
    const mlir::Type type = op_.element_type();
    return type.isF16() ? f16 : type.isBF16() ? bf16 : type.isF32() ? tf32 : op_.is_unsigned(which) ? u8 : s8;
  }

  mlir::Value from_shared(mlir::Value left, mlir::Value right, mlir::Value sum, bool adds) {
    const auto order = [&](int which) {
      return tiles_.at(which).contiguous == 1 ? nvvm::MMALayout::row : nvvm::MMALayout::col;
    };
    return nvvm::WgmmaMmaAsyncOp::create(
        ops_, registers_, sum, left, right,
        nvvm::MMAShapeAttr::get(ops_.getContext(), warp_rows * warps_per_group, columns_, k_step_), type_of(0),
        type_of(1), sum_type_.isFloat() ? nvvm::WGMMATypes::f32 : nvvm::WGMMATypes::s32,
        adds ? nvvm::WGMMAScaleOut::one : nvvm::WGMMAScaleOut::zero, nvvm::WGMMAScaleIn::one, nvvm::WGMMAScaleIn::one,
        order(0), order(1), nullptr);
  }

  /// The NVVM dialect has no op for this form. Its operands are `left`, `right`, and `sum` if that is not null.
  mlir::Value from_registers(llvm::ArrayRef<mlir::Value> left, mlir::Value right, mlir::Value sum) {
    llvm::SmallVector<mlir::Value> operands(left);
    operands.push_back(right);
    std::vector<std::string> results;
    std::string outputs;
    std::string inputs = "r,r,r,r,l";
    for (int number = 0; number < count(); ++number) {
      results.push_back(fmt::format("${}", number));
      outputs += sum_type_.isFloat() ? "=f," : "=r,";
      if (!sum) continue;
      inputs += fmt::format(",{}", number);
      operands.push_back(ops_.createOrFold<mlir::LLVM::ExtractValueOp>(sum, llvm::ArrayRef<std::int64_t>{number}));
    }
    // Floats take a sign for each operand, and those of 16 bits then whether b is transposed.
    const char* modifiers = !sum_type_.isFloat()        ? ""
                            : k_step_ != 16             ? ", 1, 1"
                            : tiles_[1].contiguous == 1 ? ", 1, 1, 1"
                                                        : ", 1, 1, 0";
    const std::string text =
        fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {{{}}}, {{${}, ${}, ${}, ${}}}, ${}, {}{};",
                    columns_, k_step_, sum_type_.isFloat() ? "f32" : "s32", nvvm::stringifyWGMMATypes(type_of(0)).str(),
                    nvvm::stringifyWGMMATypes(type_of(1)).str(), join(results, ", "), count(), count() + 1, count() + 2,
                    count() + 3, count() + 4, sum ? 1 : 0, modifiers);
    return mlir::LLVM::InlineAsmOp::create(ops_, registers_, operands, text, outputs + inputs, true, false,
                                           mlir::LLVM::TailCallKind::None, nullptr, nullptr)
        .getResult(0);
  }

  lane_program& code_;
  op_builder& ops_;
  wgmma_op op_;
  layout held_;
  int slots_;  ///< Of all its results.
  int k_step_;
  mlir::Type sum_type_;
  int columns_ = 0;  ///< Of one instruction.
  mlir::Type registers_;
  std::array<shared_tile, 2> tiles_{};
  std::array<mlir::Value, 2> bases_{};
};

}  // namespace pantile::detail::nv
