// The types of the `pantile_nv` dialect.
#pragma once

#include <pantile/core/extents.hpp>

#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/DialectImplementation.h>

namespace pantile::detail::nv {

struct shared_storage : mlir::TypeStorage {
  using KeyTy = std::tuple<int, int, mlir::Type, int>;
  explicit shared_storage(KeyTy key) : fields(std::move(key)) {}
  bool operator==(const KeyTy& key) const { return fields == key; }

  static shared_storage* construct(mlir::TypeStorageAllocator& allocator, const KeyTy& key) {
    return new (allocator.allocate<shared_storage>()) shared_storage(key);
  }

  KeyTy fields;
};

/// `!pantile_nv.shared<128x64xf16, swizzle=128>`: a row-major matrix in shared memory, as TMA writes it and wgmma reads
/// it. Its columns are cut into panels of `swizzle` bytes, which lie one after another.
class shared_type : public mlir::Type::TypeBase<shared_type, mlir::Type, shared_storage> {
 public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "pantile_nv.shared";
  /// The widest swizzle repeats every eight rows of 128 bytes, and a matrix starts where it does.
  static constexpr int alignment = 1024;

  [[nodiscard]] int rows() const { return std::get<0>(getImpl()->fields); }
  [[nodiscard]] int columns() const { return std::get<1>(getImpl()->fields); }
  [[nodiscard]] mlir::Type element_type() const { return std::get<2>(getImpl()->fields); }
  [[nodiscard]] int swizzle() const { return std::get<3>(getImpl()->fields); }
  [[nodiscard]] int element_bytes() const { return static_cast<int>(element_type().getIntOrFloatBitWidth()) / 8; }
  /// The room that it takes, up to where the next matrix can start.
  [[nodiscard]] int bytes() const {
    return static_cast<int>(round_up(std::int64_t{rows()} * columns() * element_bytes(), alignment));
  }

  void print(mlir::AsmPrinter& printer) const {
    printer << "shared<" << rows() << 'x' << columns() << 'x' << element_type() << ", swizzle=" << swizzle() << '>';
  }

  /// Parses what follows the keyword. Returns null after reporting an error.
  static mlir::Type parse(mlir::AsmParser& parser) {
    constexpr std::int64_t longest = 1 << 14;
    const llvm::SMLoc start = parser.getCurrentLocation();
    llvm::SmallVector<std::int64_t> shape;
    mlir::Type element;
    int swizzle = 0;
    if (parser.parseLess() || parser.parseDimensionList(shape, false) || parser.parseType(element) ||
        parser.parseComma() || parser.parseKeyword("swizzle") || parser.parseEqual() || parser.parseInteger(swizzle) ||
        parser.parseGreater())
      return {};
    const auto reject = [&](const char* rule) { return parser.emitError(start, rule), mlir::Type(); };
    if (shape.size() != 2 || std::ranges::min(shape) < 1 || std::ranges::max(shape) > longest)
      return reject("a matrix in shared memory has two sizes, each from 1 to 16384");
    if (!element.isIntOrFloat() || !llvm::is_contained({8U, 16U, 32U}, element.getIntOrFloatBitWidth()))
      return reject("TMA moves elements of 8, 16 and 32 bits");
    if ((swizzle != 32 && swizzle != 64 && swizzle != 128) ||
        shape[1] * element.getIntOrFloatBitWidth() / 8 % swizzle != 0)
      return reject("the swizzle must be 32, 64 or 128 bytes, and divide a row");
    return get(parser.getContext(), static_cast<int>(shape[0]), static_cast<int>(shape[1]), element, swizzle);
  }
};

/// `!pantile_nv.ring`: see `ring_op`.
class ring_type : public mlir::Type::TypeBase<ring_type, mlir::Type, mlir::TypeStorage> {
 public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "pantile_nv.ring";
};

inline shared_type shared_type_of(mlir::Value matrix) { return mlir::cast<shared_type>(matrix.getType()); }

}  // namespace pantile::detail::nv
