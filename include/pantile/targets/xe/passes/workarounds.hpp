// Steers round faults in MLIR 22's XeVM lowering and in LLVM 22's SPIR-V back end. Each function names its fault.
//
//   xe-lower-typed-dpas   xegpu.dpas of u8                  =>   xevm.mma {types = <d = s32, a = u8, b = u8, c = s32>}
//   xe-repair-builtins    llvm.alloca %c8 x i32, in a loop  =>   llvm.alloca %c1 x !llvm.array<8 x i32>, at the start
//   xe-erase-bf16         llvm.load : vector<8xbf16>        =>   llvm.load : vector<8xi16>
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/simt/passes/outline_kernels.hpp>

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/LLVMIR/XeVMDialect.h>
#include <mlir/Dialect/XeGPU/IR/XeGPU.h>
#include <mlir/IR/AttrTypeSubElements.h>

namespace pantile::detail::xe {

/// `xegpu.dpas` takes all 8-bit operands as signed, and fails on tf32; `xevm.mma` can be told both.
inline void lower_typed_dpas(mlir::Operation* module) {
  using mlir::xevm::ElemType;
  for (auto dpas : ops_in<mlir::xegpu::DpasOp>(module)) {
    if (!uses_matrix_unit(dpas)) continue;
    op_builder ops = builder_before(dpas);
    const auto [left, right] = operand_types(dpas);
    if (left == element::f32) {
      const auto types =
          mlir::xevm::MMATypesAttr::get(ops.getContext(), ElemType::F32, ElemType::TF32, ElemType::TF32, ElemType::F32);
      replace(dpas, mlir::xevm::MMAOp::create(ops, dpas.getType(), dpas.getLhs(), dpas.getRhs(), dpas.getAcc(),
                                              mlir::xevm::MMAShapeAttr::get(ops.getContext(), 8, 16, 8), types)
                        .getResult());
      continue;
    }
    const auto type_of = [](element type) { return type == element::u8 ? ElemType::U8 : ElemType::S8; };
    const auto as_words = [&](mlir::Value bytes, mlir::Type word) {
      return ops.createOrFold<mlir::vector::BitCastOp>(mlir::VectorType::get(8, word), bytes);
    };
    auto product = mlir::xevm::MMAOp::create(
        ops, dpas.getType(), as_words(dpas.getLhs(), ops.getI16Type()), as_words(dpas.getRhs(), ops.getI32Type()),
        dpas.getAcc(), mlir::xevm::MMAShapeAttr::get(ops.getContext(), 8, 16, 32),
        mlir::xevm::MMATypesAttr::get(ops.getContext(), ElemType::S32, type_of(left), type_of(right), ElemType::S32));
    replace(dpas, product.getResult());
  }
}

/// Upstream calls `..._s8_s8_matrix_mad_k32`, where the builtin is spelled with `i8`, and mangles the operands of the
/// `u8` forms as signed. Drivers link by the whole name.
inline void rename_integer_builtins(mlir::Operation* device) {
  for (auto function : ops_in<mlir::LLVM::LLVMFuncOp>(device)) {
    const llvm::StringRef old = function.getName();
    if (!function.isExternal() || !old.contains("8_matrix_mad_k32")) continue;
    const bool left_is_unsigned = old.contains("group_u8_");
    const bool right_is_unsigned = old.contains("_u8_matrix");
    const std::string name = fmt::format("_Z36intel_sub_group_{}_{}_matrix_mad_k32{}{}", left_is_unsigned ? "u8" : "i8",
                                         right_is_unsigned ? "u8" : "i8", left_is_unsigned ? "Dv8_t" : "Dv8_s",
                                         right_is_unsigned ? "Dv8_jDv8_i" : "Dv8_iS0_");
    if (mlir::failed(mlir::SymbolTable(device).rename(function, name))) fail("cannot rename {}", name);
  }
}

/// A block load lands in private memory, which upstream reads back as one vector. The back end dies on vectors of
/// over 16 elements, so each slice that is used is read by itself.
class block_reader {
 public:
  explicit block_reader(mlir::LLVM::LoadOp whole) : ops_(builder_before(whole)), whole_(whole) {}

  void split(mlir::Value value, std::int64_t offset) {
    bool is_used_whole = false;
    for (mlir::Operation* user : llvm::to_vector(value.getUsers())) {
      if (mlir::isa<mlir::LLVM::BitcastOp, mlir::vector::BitCastOp>(user)) {
        split(user->getResult(0), offset);
      } else if (auto slice = mlir::dyn_cast<mlir::vector::ExtractStridedSliceOp>(user)) {
        split(slice, offset + (mlir::cast<mlir::IntegerAttr>(slice.getOffsets()[0]).getInt() * element_bytes(value)));
      } else if (auto element = mlir::dyn_cast<mlir::vector::ExtractOp>(user)) {
        split(element, offset + (element.getStaticPosition()[0] * element_bytes(value)));
      } else {
        is_used_whole = true;
      }
    }
    if (is_used_whole) value.replaceAllUsesWith(read(value, offset));
  }

 private:
  /// Memory is read in the type that it was declared with, which lets the driver keep it in registers.
  mlir::Value read(mlir::Value model, std::int64_t offset) {
    const mlir::Type word = mlir::getElementTypeOrSelf(whole_);
    const int word_bytes = element_bytes(whole_);
    const int bytes = element_count(model.getType()) * element_bytes(model);
    const int words = std::max(bytes / word_bytes, 1);
    const mlir::Value address =
        advance(ops_, whole_.getAddr(), word, scalar(ops_, ops_.getI32Type(), offset / word_bytes));
    mlir::Value bits =
        mlir::LLVM::LoadOp::create(ops_, words == 1 ? word : mlir::VectorType::get(words, word), address, word_bytes);
    if (bytes < word_bytes) bits = (scalar(ops_, bits) >> (offset % word_bytes * 8)).as(ops_.getIntegerType(8 * bytes));
    return ops_.createOrFold<mlir::LLVM::BitcastOp>(model.getType(), bits);
  }

  op_builder ops_;
  mlir::LLVM::LoadOp whole_;
};

/// Upstream also allocates that memory inside the loop, aligned for less than its accesses assume, and by a count,
/// which in SPIR-V needs an extension.
inline void tidy_private_memory(mlir::Operation* device) {
  for (auto memory : ops_in<mlir::LLVM::AllocaOp>(device)) {
    op_builder entry =
        op_builder::atBlockBegin(memory.getLoc(), &memory->getParentOfType<mlir::LLVM::LLVMFuncOp>().front());
    const std::int64_t count = mlir::getConstantIntValue(memory.getArraySize()).value_or(0);
    const mlir::Value one = integer_constant(entry, entry.getI32Type(), 1);
    memory->moveAfter(one.getDefiningOp());
    memory.getArraySizeMutable().assign(one);
    memory.setElemType(mlir::LLVM::LLVMArrayType::get(memory.getElemType(), count));
    memory.setAlignment(64);
    for (mlir::Operation* user : llvm::to_vector(memory->getUsers())) {
      auto load = mlir::dyn_cast<mlir::LLVM::LoadOp>(user);
      if (load && element_count(load.getType()) > 16) block_reader(load).split(load, 0);
    }
  }
  erase_dead_ops(device);
}

/// bf16 in SPIR-V needs an extension that drivers may lack. Its arithmetic has been expanded and all that is left
/// moves bits, so it becomes i16.
inline void erase_bf16(mlir::Operation* device) {
  const mlir::Type bits = mlir::IntegerType::get(device->getContext(), 16);
  using replacement = std::optional<std::pair<mlir::Attribute, mlir::WalkResult>>;
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](mlir::BFloat16Type /*type*/) { return bits; });
  replacer.addReplacement([&](mlir::FloatAttr value) -> replacement {
    if (!value.getType().isBF16()) return std::nullopt;
    return {{mlir::IntegerAttr::get(bits, value.getValue().bitcastToAPInt()), mlir::WalkResult::skip()}};
  });
  replacer.addReplacement([&](mlir::DenseElementsAttr values) -> replacement {
    if (!values.getElementType().isBF16()) return std::nullopt;
    return {{values.bitcast(bits), mlir::WalkResult::skip()}};
  });
  replacer.recursivelyReplaceElementsIn(device, true, false, true);
}

/// The back end turns `zext (trunc x)` into a mask of x, and forgets to convert x if the result has another width.
inline void mask_zero_extensions(llvm::Module& code) {
  for (llvm::Function& function : code) {
    for (llvm::Instruction& each : llvm::make_early_inc_range(llvm::instructions(function))) {
      auto* narrow = llvm::isa<llvm::ZExtInst>(each) ? llvm::dyn_cast<llvm::TruncInst>(each.getOperand(0)) : nullptr;
      if (narrow == nullptr || narrow->getSrcTy() == each.getType()) continue;
      llvm::IRBuilder<> ops(&each);
      const auto mask = llvm::APInt::getLowBitsSet(narrow->getSrcTy()->getScalarSizeInBits(),
                                                   narrow->getType()->getScalarSizeInBits());
      each.replaceAllUsesWith(ops.CreateZExtOrTrunc(ops.CreateAnd(narrow->getOperand(0), mask), each.getType()));
      each.eraseFromParent();
    }
  }
}

}  // namespace pantile::detail::xe
