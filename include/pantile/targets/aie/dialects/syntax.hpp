// What the ops of mlir-aie's dialects share here: a base class, two types, and pieces of their custom syntax.
// Only that syntax is stable across mlir-aie's releases, so the attributes behind it are our own.
#pragma once

#include <llvm/ADT/STLExtras.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>

#include <vector>

namespace pantile::detail::aie {

/// One loop of a DMA's address pattern. A pattern lists them outermost first.
struct pattern_loop {
  std::int64_t size = 1;
  std::int64_t stride = 0;
  bool operator==(const pattern_loop&) const = default;
};
using pattern = std::vector<pattern_loop>;

/// Whether all that a pattern touches from `start` on lies below `size`. Doubles keep absurd numbers from overflowing.
inline bool stays_within(std::int64_t start, const pattern& loops, std::int64_t size) {
  auto first = static_cast<double>(start);
  double last = first;
  for (const pattern_loop& loop : loops)
    (loop.stride < 0 ? first : last) += static_cast<double>(loop.size - 1) * static_cast<double>(loop.stride);
  return first >= 0 && last < static_cast<double>(size);
}

inline mlir::DenseI64ArrayAttr pattern_attribute(mlir::MLIRContext* context, const pattern& loops) {
  llvm::SmallVector<std::int64_t> numbers;
  for (const auto& [size, stride] : loops) numbers.append({size, stride});
  return mlir::DenseI64ArrayAttr::get(context, numbers);
}

inline pattern pattern_in(mlir::Attribute attribute) {
  const llvm::ArrayRef<std::int64_t> numbers = mlir::cast<mlir::DenseI64ArrayAttr>(attribute);
  pattern loops;
  for (std::size_t index = 0; index + 1 < numbers.size(); index += 2)
    loops.push_back({numbers[index], numbers[index + 1]});
  return loops;
}

struct object_storage : mlir::TypeStorage {
  using KeyTy = mlir::MemRefType;
  explicit object_storage(mlir::MemRefType key) : object(key) {}
  bool operator==(const mlir::MemRefType& key) const { return object == key; }
  static object_storage* construct(mlir::TypeStorageAllocator& allocator, const mlir::MemRefType& key) {
    return new (allocator.allocate<object_storage>()) object_storage(key);
  }
  mlir::MemRefType object;
};

struct fifo_type : mlir::Type::TypeBase<fifo_type, mlir::Type, object_storage> {
  using Base::Base;
  static constexpr llvm::StringLiteral name = "aie.objectfifo";
  [[nodiscard]] mlir::MemRefType object() const { return getImpl()->object; }
};

/// What an acquire returns in the older syntax.
struct subview_type : mlir::Type::TypeBase<subview_type, mlir::Type, object_storage> {
  using Base::Base;
  static constexpr llvm::StringLiteral name = "aie.objectfifosubview";
  [[nodiscard]] mlir::MemRefType object() const { return getImpl()->object; }
};

template <class Concrete, template <class> class... Traits>
class custom_op : public mlir::Op<Concrete, Traits...> {
 public:
  using mlir::Op<Concrete, Traits...>::Op;
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }

  static Concrete create(mlir::ImplicitLocOpBuilder& ops, mlir::TypeRange results, mlir::ValueRange operands,
                         llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    mlir::OperationState state(ops.getLoc(), Concrete::getOperationName(), operands, results, attributes);
    if (Concrete::template hasTrait<mlir::OpTrait::OneRegion>()) state.addRegion()->emplaceBlock();
    return mlir::cast<Concrete>(ops.mlir::OpBuilder::create(state));
  }

  template <class Attribute>
  Attribute attribute(llvm::StringRef name) {
    return this->getOperation()->template getAttrOfType<Attribute>(name);
  }

  std::int64_t integer(llvm::StringRef name, std::int64_t otherwise = 0) {
    const auto found = attribute<mlir::IntegerAttr>(name);
    if (!found) return otherwise;
    const llvm::APInt value = found.getValue();
    return value.getBitWidth() == 1 ? value.getBoolValue() : value.trySExtValue().value_or(otherwise);
  }

  std::string text(llvm::StringRef name) {
    if (const auto symbol = attribute<mlir::FlatSymbolRefAttr>(name)) return symbol.getValue().str();
    const auto found = attribute<mlir::StringAttr>(name);
    return found ? found.str() : "";
  }

 protected:
  template <class Attribute>
  bool has(llvm::StringRef name) {
    return static_cast<bool>(attribute<Attribute>(name));
  }

  mlir::LogicalResult require(bool holds, const char* what) {
    return holds ? mlir::success() : mlir::LogicalResult(this->emitOpError("needs ") << what);
  }

  void print_attributes(mlir::OpAsmPrinter& out, llvm::ArrayRef<llvm::StringRef> shown_elsewhere = {}) {
    out.printOptionalAttrDict(this->getOperation()->getAttrs(), shown_elsewhere);
  }
};

/// Reads syntax as a chain of calls. After the first error every call does nothing.
class syntax_reader {
 public:
  syntax_reader(mlir::OpAsmParser& parser, mlir::OperationState& state) : parser(parser), state(state) {}

  mlir::OpAsmParser& parser;
  mlir::OperationState& state;

  operator mlir::ParseResult() const { return mlir::success(is_good_); }
  mlir::Builder& make() { return parser.getBuilder(); }

  syntax_reader& then(llvm::function_ref<mlir::ParseResult()> action) {
    is_good_ = is_good_ && mlir::succeeded(action());
    return *this;
  }

  syntax_reader& check(bool holds, const llvm::Twine& complaint) {
    return then([&] { return holds ? mlir::success() : parser.emitError(parser.getCurrentLocation(), complaint); });
  }

  /// Takes a keyword or a mark if it is next.
  bool takes(llvm::StringRef token) {
    if (!is_good_) return false;
    if (token.size() > 1 && token != "->") return mlir::succeeded(parser.parseOptionalKeyword(token));
    switch (token.front()) {
      case '(': return mlir::succeeded(parser.parseOptionalLParen());
      case ')': return mlir::succeeded(parser.parseOptionalRParen());
      case '[': return mlir::succeeded(parser.parseOptionalLSquare());
      case ']': return mlir::succeeded(parser.parseOptionalRSquare());
      case '{': return mlir::succeeded(parser.parseOptionalLBrace());
      case '}': return mlir::succeeded(parser.parseOptionalRBrace());
      case '<': return mlir::succeeded(parser.parseOptionalLess());
      case '>': return mlir::succeeded(parser.parseOptionalGreater());
      case ',': return mlir::succeeded(parser.parseOptionalComma());
      case ':': return mlir::succeeded(parser.parseOptionalColon());
      case '=': return mlir::succeeded(parser.parseOptionalEqual());
      case '?': return mlir::succeeded(parser.parseOptionalQuestion());
      default: return mlir::succeeded(parser.parseOptionalArrow());
    }
  }

  syntax_reader& expect(llvm::StringRef token) { return check(takes(token), "expected '" + token + "'"); }

  syntax_reader& set(llvm::StringRef name, mlir::Attribute value) {
    if (is_good_) state.addAttribute(name, value);
    return *this;
  }

  std::int64_t number() {
    std::int64_t value = 0;
    then([&] { return parser.parseInteger(value); });
    return value;
  }

  syntax_reader& integer(llvm::StringRef name) { return set(name, make().getI64IntegerAttr(number())); }

  syntax_reader& keyword(llvm::StringRef name) {
    llvm::StringRef word;
    then([&] { return parser.parseKeyword(&word); });
    return set(name, make().getStringAttr(word));
  }

  template <class Attribute = mlir::Attribute>
  syntax_reader& attribute(llvm::StringRef name) {
    Attribute value;
    then([&] { return parser.parseAttribute(value, make().getNoneType()); });
    return set(name, value);
  }

  syntax_reader& optional_symbol() {
    mlir::StringAttr name;
    return is_good_ && mlir::succeeded(parser.parseOptionalSymbolName(name)) ? set("sym_name", name) : *this;
  }

  syntax_reader& attributes() {
    return then([&] { return parser.parseOptionalAttrDict(state.attributes); });
  }

  /// With no type, the next call of `operand_type` gives it one.
  syntax_reader& operand(mlir::Type type = {}) {
    auto& next = operands_.emplace_back(mlir::OpAsmParser::UnresolvedOperand(), type).first;
    return then([&] { return parser.parseOperand(next); });
  }
  syntax_reader& index_operand() { return operand(make().getIndexType()); }

  /// After an error it gives `none`, and never null.
  mlir::Type type() {
    mlir::Type found;
    then([&] { return parser.parseType(found); });
    return found ? found : make().getNoneType();
  }

  /// For the first operand that has none.
  syntax_reader& operand_type(mlir::Type given) {
    for (auto& [name, type] : operands_) {
      if (type) continue;
      type = given;
      break;
    }
    return *this;
  }
  syntax_reader& operand_type() { return operand_type(type()); }

  syntax_reader& result(mlir::Type given) {
    state.addTypes(given);
    return *this;
  }
  syntax_reader& index_result() { return result(make().getIndexType()); }

  /// Items between commas, up to the closing mark.
  syntax_reader& list(llvm::StringRef opening, llvm::StringRef closing, llvm::function_ref<void()> item) {
    if (expect(opening).takes(closing)) return *this;
    for (bool more = is_good_; more; more = takes(",")) item();
    return expect(closing);
  }

  /// A literal, or an operand, for which `kDynamic` stands.
  std::int64_t number_or_operand(mlir::Type type) {
    std::int64_t value = mlir::ShapedType::kDynamic;
    const mlir::OptionalParseResult literal = is_good_ ? parser.parseOptionalInteger(value) : mlir::failure();
    if (!literal.has_value()) operand(type);
    if (literal.has_value()) then([&] { return *literal; }).check(mlir::ShapedType::isStatic(value), "out of range");
    return value;
  }

  /// [<size = 4, stride = 16>, ...]
  pattern loops() {
    pattern found;
    list("[", "]", [&] {
      const std::int64_t size = expect("<").expect("size").expect("=").number();
      found.push_back({size, expect(",").expect("stride").expect("=").number()});
      expect(">");
    });
    return found;
  }

  syntax_reader& region(llvm::ArrayRef<mlir::OpAsmParser::Argument> arguments = {}) {
    mlir::Region& body = *state.addRegion();
    then([&] { return parser.parseRegion(body, arguments); });
    if (body.empty()) body.emplaceBlock();
    return *this;
  }

  /// Ends the chain.
  mlir::ParseResult done() {
    for (const auto& entry : operands_)
      then([&] { return parser.resolveOperand(entry.first, entry.second, state.operands); });
    return *this;
  }

 private:
  llvm::SmallVector<std::pair<mlir::OpAsmParser::UnresolvedOperand, mlir::Type>> operands_;
  bool is_good_ = true;
};

/// Prints numbers of which some stand for the next of `operands`.
inline void print_mixed(mlir::OpAsmPrinter& out, llvm::ArrayRef<std::int64_t> numbers, mlir::ValueRange& operands) {
  llvm::interleaveComma(numbers, out, [&](std::int64_t number) {
    if (mlir::ShapedType::isStatic(number)) {
      out << number;
      return;
    }
    out << operands.front();
    operands = operands.drop_front();
  });
}

inline bool is_plain_memref(mlir::Type type) {
  const auto memref = mlir::dyn_cast<mlir::MemRefType>(type);
  if (!memref || !memref.hasStaticShape() || !memref.getLayout().isIdentity()) return false;
  const mlir::Type element = memref.getElementType();
  if (!element.isIntOrFloat() || !llvm::is_contained({8U, 16U, 32U, 64U}, element.getIntOrFloatBitWidth()))
    return false;
  constexpr double most_elements = 1e12;
  double count = 1;
  for (const std::int64_t size : memref.getShape()) count *= static_cast<double>(size);
  return count >= 1 && count <= most_elements;
}

inline std::int64_t bytes_per_element(mlir::Type shaped) {
  return mlir::cast<mlir::ShapedType>(shaped).getElementTypeBitWidth() / 8;
}

inline std::int64_t bytes_in(mlir::Type shaped) {
  return mlir::cast<mlir::ShapedType>(shaped).getNumElements() * bytes_per_element(shaped);
}

}  // namespace pantile::detail::aie
