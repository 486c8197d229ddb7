// The `aievec` ops: matrix instructions, shuffles, and moves to and from the accumulators.
#pragma once

#include <pantile/targets/aie/dialects/array_ops.hpp>

namespace pantile::detail::aie {

template <class Concrete, template <class> class Operands>
struct vector_op : custom_op<Concrete, Operands, trait::OneResult, trait::ZeroRegions> {
  using custom_op<Concrete, Operands, trait::OneResult, trait::ZeroRegions>::custom_op;
  mlir::Value value() { return this->getOperation()->getResult(0); }
  /// Null if the operand is no vector of numbers.
  mlir::VectorType type_of(unsigned operand) { return numbers_in(this->getOperation()->getOperand(operand)); }
  mlir::VectorType type() { return numbers_in(value()); }

 private:
  static mlir::VectorType numbers_in(mlir::Value vector) {
    const auto type = mlir::dyn_cast<mlir::VectorType>(vector.getType());
    return type && type.getElementType().isIntOrFloat() ? type : nullptr;
  }
};

/// aievec.matmul %left, %right, %sum : vector<4x8xbf16>, vector<8x4xbf16> into vector<4x4xf32>
template <class Concrete>
struct basic_matmul_op : vector_op<Concrete, trait::NOperands<3>::Impl> {
  using vector_op<Concrete, trait::NOperands<3>::Impl>::vector_op;

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    in.operand().expect(",").operand().expect(",").operand().attributes().expect(":");
    const mlir::Type sum = in.operand_type().expect(",").operand_type().expect("into").type();
    return in.operand_type(sum).result(sum).done();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << ' ' << this->getOperands() << " : " << this->type_of(0) << ", " << this->type_of(1) << " into "
        << this->type();
  }
  mlir::LogicalResult verify() {
    const auto is_matrix = [](mlir::VectorType each) { return each && each.getRank() == 2; };
    const mlir::VectorType left = this->type_of(0);
    const mlir::VectorType right = this->type_of(1);
    const mlir::VectorType sum = this->type_of(2);
    return this->require(is_matrix(left) && is_matrix(right) && is_matrix(sum) && sum == this->type() &&
                             left.getDimSize(1) == right.getDimSize(0) && left.getDimSize(0) == sum.getDimSize(0) &&
                             right.getDimSize(1) == sum.getDimSize(1),
                         "three matrices whose shapes make a matmul");
  }
};

struct matmul_op : basic_matmul_op<matmul_op> {
  using basic_matmul_op::basic_matmul_op;
  static llvm::StringRef getOperationName() { return "aievec.matmul"; }
};

struct matmul_aie2p_op : basic_matmul_op<matmul_aie2p_op> {
  using basic_matmul_op::basic_matmul_op;
  static llvm::StringRef getOperationName() { return "aievec.matmul_aie2p"; }
};

/// aievec.shuffle %x [t16_4x8] : vector<32xbf16>. The modes that end in _lo and _hi take two operands.
struct shuffle_op : vector_op<shuffle_op, trait::AtLeastNOperands<1>::Impl> {
  using vector_op::vector_op;
  static llvm::StringRef getOperationName() { return "aievec.shuffle"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    if (in.operand().takes(",")) in.operand();
    const mlir::Type type = in.expect("[").keyword("mode").expect("]").attributes().expect(":").type();
    return in.operand_type(type).operand_type(type).result(type).done();
  }
  void print(mlir::OpAsmPrinter& out) { out << ' ' << getOperands() << " [" << text("mode") << "] : " << type(); }

  mlir::LogicalResult verify() {
    static constexpr std::array of_one{"t8_8x8",   "t8_16x4", "t8_4x16", "t16_8x4",     "t16_4x8", "t16_16x2",
                                       "t16_2x16", "t32_4x4", "t16_4x4", "t16_4x2",     "t16_2x4", "t16_8x2",
                                       "t16_2x8",  "t8_8x4",  "t8_4x8",  "t16_1x2_flip"};
    static constexpr std::array of_two{"t8_64x2",  "t16_32x2", "t32_16x2", "t64_8x2",  "t128_4x2", "t256_2x2",
                                       "t128_2x4", "t64_2x8",  "t32_2x16", "t16_2x32", "t8_2x64",  "t512_1x2",
                                       "t16_16x4", "t16_4x16", "t32_8x4",  "t32_4x8"};
    const std::string name = text("mode");
    llvm::StringRef mode = name;
    const bool is_half = mode.consume_back("_lo") || mode.consume_back("_hi");
    if (!llvm::is_contained(is_half ? of_two : of_one, mode) || getNumOperands() != (is_half ? 2 : 1))
      return emitOpError("has no mode ") << name << " for " << getNumOperands() << " operands";
    return require(type() && type().getRank() == 1 &&
                       type().getNumElements() * type().getElementTypeBitWidth() == 512 && type_of(0) == type() &&
                       llvm::all_equal(getOperandTypes()),
                   "flat vectors of 512 bits");
  }
};

/// aievec.ups %narrow {shift = 0 : i8} : vector<16xbf16>, vector<16xf32>
struct upshift_op : vector_op<upshift_op, trait::OneOperand> {
  using vector_op::vector_op;
  static llvm::StringRef getOperationName() { return "aievec.ups"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    in.operand().attributes().expect(":").operand_type().expect(",");
    return in.result(in.type()).done();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << ' ' << getOperand();
    print_attributes(out);
    out << " : " << type_of(0) << ", " << type();
  }
  mlir::LogicalResult verify() {
    return require(type() && type_of(0) && type().getShape() == type_of(0).getShape() &&
                       type().getElementTypeBitWidth() > type_of(0).getElementTypeBitWidth(),
                   "a wider result with as many lanes");
  }
};

/// aievec.srs %wide, %shift : vector<16xf32>, i32, vector<16xbf16>
struct shift_round_op : vector_op<shift_round_op, trait::NOperands<2>::Impl> {
  using vector_op::vector_op;
  static llvm::StringRef getOperationName() { return "aievec.srs"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    in.operand().expect(",").operand().attributes().expect(":").operand_type().expect(",").operand_type().expect(",");
    return in.result(in.type()).done();
  }
  void print(mlir::OpAsmPrinter& out) { out << ' ' << getOperands() << " : " << getOperandTypes() << ", " << type(); }
  mlir::LogicalResult verify() {
    return require(type() && type_of(0) && type().getShape() == type_of(0).getShape() &&
                       type().getElementTypeBitWidth() <= type_of(0).getElementTypeBitWidth() &&
                       getOperand(1).getType().isInteger(),
                   "an integer shift, and a result with as many lanes that is no wider");
  }
};

}  // namespace pantile::detail::aie
