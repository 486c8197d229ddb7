// The base of the `pantile_aie` ops. Each lists its attributes in a table, from which it is printed, parsed and checked
// for form:
//
//   static constexpr std::array fields{field{"name", field::symbol}, field{"depth", field::number, 1}};
//
// gives `pantile_aie.stream @first depth 2`.
#pragma once

#include <pantile/core/extents.hpp>
#include <pantile/targets/aie/dialects/array_ops.hpp>

namespace pantile::detail::aie {

/// No number is larger than `largest_tensor_bytes`, so sums of a few of them cannot overflow.
struct field {
  /// A symbol or a word stands alone, and a type follows a colon. The rest follow their names.
  enum kind : std::uint8_t { symbol, word, type, number, list, table };

  llvm::StringLiteral name;
  kind holds = number;
  std::int64_t least = -largest_tensor_bytes;
  bool is_optional = false;  ///< A number that is left out is `least`, and a list is empty.
};

template <class Concrete, template <class> class... Traits>
class keyword_op : public custom_op<Concrete, Traits...> {
 public:
  using custom_op<Concrete, Traits...>::custom_op;

  std::int64_t number(llvm::StringRef name) {
    return this->integer(name, std::ranges::find(Concrete::fields, name, &field::name)->least);
  }
  llvm::ArrayRef<std::int64_t> list(llvm::StringRef name) {
    const auto found = this->template attribute<mlir::DenseI64ArrayAttr>(name);
    return found ? found.asArrayRef() : llvm::ArrayRef<std::int64_t>();
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    read_fields(in);
    return Concrete::template hasTrait<trait::OneRegion>() ? in.region() : in;
  }
  void print(mlir::OpAsmPrinter& out) {
    print_fields(out);
    for (mlir::Region& body : this->getOperation()->getRegions()) out << ' ', out.printRegion(body);
  }
  mlir::LogicalResult verify() {
    for (const field& each : Concrete::fields) {
      const mlir::Attribute value = this->getOperation()->getAttr(each.name);
      if (value ? is_well_formed(each, value) : each.is_optional) continue;
      auto complaint = this->emitOpError("needs a well-formed '") << each.name << "'";
      if (each.holds >= field::number) complaint << ", from " << each.least << " to " << largest_tensor_bytes;
      return complaint;
    }
    if (llvm::any_of(this->getOperation()->getRegions(), [](mlir::Region& body) { return !body.hasOneBlock(); }))
      return this->require(false, "a body of one block");
    return static_cast<Concrete*>(this)->verify_values();
  }
  /// An op hides this to check what its fields, which are well-formed by then, mean together.
  static mlir::LogicalResult verify_values() { return mlir::success(); }

 protected:
  static void read_fields(syntax_reader& in) {
    const auto read_list = [&] {
      llvm::SmallVector<std::int64_t> numbers;
      in.list("[", "]", [&] { numbers.push_back(in.number()); });
      return in.make().getDenseI64ArrayAttr(numbers);
    };
    for (const field& each : Concrete::fields) {
      if (each.is_optional && !in.takes(each.name)) continue;
      if (!each.is_optional && each.holds >= field::number) in.expect(each.name);
      llvm::SmallVector<mlir::Attribute> rows;
      switch (each.holds) {
        case field::symbol: in.attribute<mlir::FlatSymbolRefAttr>(each.name); break;
        case field::word: in.keyword(each.name); break;
        case field::type: in.set(each.name, mlir::TypeAttr::get(in.expect(":").type())); break;
        case field::number: in.integer(each.name); break;
        case field::list: in.set(each.name, read_list()); break;
        case field::table:
          in.list("[", "]", [&] { rows.push_back(read_list()); });
          in.set(each.name, in.make().getArrayAttr(rows));
      }
    }
    in.then([&] { return in.parser.parseOptionalAttrDictWithKeyword(in.state.attributes); });
  }

  void print_fields(mlir::OpAsmPrinter& out) {
    const auto print_list = [&](mlir::Attribute numbers) {
      out << '[';
      llvm::interleaveComma(mlir::cast<mlir::DenseI64ArrayAttr>(numbers).asArrayRef(), out);
      out << ']';
    };
    llvm::SmallVector<llvm::StringRef> names;
    for (const field& each : Concrete::fields) {
      names.push_back(each.name);
      const mlir::Attribute value = this->getOperation()->getAttr(each.name);
      if (!value ||
          (each.is_optional && (each.holds == field::list ? list(each.name).empty() : number(each.name) == each.least)))
        continue;
      out << ' ';
      if (each.holds >= field::number) out << each.name << ' ';
      switch (each.holds) {
        case field::symbol: out << value; break;
        case field::word: out << this->text(each.name); break;
        case field::type: out << ": " << value; break;
        case field::number: out << this->integer(each.name); break;
        case field::list: print_list(value); break;
        case field::table:
          out << '[';
          llvm::interleaveComma(mlir::cast<mlir::ArrayAttr>(value), out, print_list);
          out << ']';
      }
    }
    out.printOptionalAttrDictWithKeyword(this->getOperation()->getAttrs(), names);
  }

 private:
  static bool is_well_formed(const field& form, mlir::Attribute value) {
    const auto is_in_range = [&](std::int64_t each) { return each >= form.least && each <= largest_tensor_bytes; };
    const auto is_list = [&](mlir::Attribute each) {
      const auto numbers = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(each);
      return numbers && llvm::all_of(numbers.asArrayRef(), is_in_range);
    };
    const auto one = mlir::dyn_cast<mlir::IntegerAttr>(value);
    const auto type = mlir::dyn_cast<mlir::TypeAttr>(value);
    switch (form.holds) {
      case field::symbol: return mlir::isa<mlir::FlatSymbolRefAttr>(value);
      case field::word: return mlir::isa<mlir::StringAttr>(value);
      case field::type: return type && is_plain_memref(type.getValue());
      case field::number: return one && one.getType().isSignlessInteger(64) && is_in_range(one.getInt());
      case field::list: return is_list(value);
      default: return mlir::isa<mlir::ArrayAttr>(value) && llvm::all_of(mlir::cast<mlir::ArrayAttr>(value), is_list);
    }
  }
};

}  // namespace pantile::detail::aie
