// The `pantile` dialect: its list of ops and attributes, and the syntax of the attributes. Only code that makes an
// MLIRContext needs this header. Passes include ir.hpp.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/dialect/verify_program.hpp>

#include <mlir/Dialect/Math/IR/Math.h>

namespace pantile::detail {

/// Reads what `to_string(layout)` writes, after the rank.
class layout_parser {
 public:
  explicit layout_parser(mlir::AsmParser& parser) : parser_(parser) {}

  mlir::Attribute run() {
    if (parser_.parseKeyword("rank") || parser_.parseEqual() || number(rank_, 0, largest_rank)) return {};
    while (!parser_.parseOptionalComma()) {
      if (parse_field()) return {};
    }
    layout result(rank_, mixing_);
    for (const digit& each : digits_) result = result.with(each.along, each.size, each.dimension, each.stride);
    for (int dimension = 0; dimension < rank_; ++dimension) {
      if (covers_once(dimension)) continue;
      parser_.emitError(parser_.getNameLoc(), "the digits must cover each dimension exactly once");
      return {};
    }
    return layout_attribute::get(parser_.getContext(), result);
  }

 private:
  static constexpr int largest = 1 << 28;

  mlir::ParseResult number(int& value, int least, int most) {
    const llvm::SMLoc start = parser_.getCurrentLocation();
    if (parser_.parseInteger(value)) return mlir::failure();
    if (value >= least && value <= most) return mlir::success();
    return parser_.emitError(start, fmt::format("expected a number from {} to {}", least, most));
  }

  mlir::ParseResult parse_field() {
    llvm::StringRef key;
    if (parser_.parseKeyword(&key) || parser_.parseEqual()) return mlir::failure();
    if (key == "swizzle") {
      constexpr int most_bits = 10;
      return mlir::failure(parser_.parseLSquare() || number(mixing_.bits, 0, most_bits) || parser_.parseComma() ||
                           number(mixing_.base, 0, most_bits) || parser_.parseComma() ||
                           number(mixing_.shift, 0, most_bits) || parser_.parseRSquare());
    }
    const auto* found = llvm::find(axis_names, std::string_view(key));
    if (found == axis_names.end())
      return parser_.emitError(parser_.getNameLoc(), "expected swizzle, or one of " + join(axis_names, ", "));
    return parser_.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square,
                                           [&] { return parse_digit(static_cast<axis>(found - axis_names.begin())); });
  }

  /// `16 d1*2` or `4 copies`
  mlir::ParseResult parse_digit(axis along) {
    digit next{.along = along};
    llvm::StringRef word;
    if (number(next.size, 1, largest / places_) || parser_.parseKeyword(&word)) return mlir::failure();
    const bool is_named = word.consume_front("d") && !word.getAsInteger(10, next.dimension) && next.dimension >= 0;
    if ((is_named ? next.dimension >= rank_ : word != "copies") || digits_.size() == layout::most_digits)
      return parser_.emitError(parser_.getNameLoc(), "expected up to 24 digits, such as '16 d1*2' or '4 copies'");
    if (is_named && (parser_.parseStar() || number(next.stride, 1, largest / next.size))) return mlir::failure();
    places_ *= next.size;
    digits_.push_back(next);
    return mlir::success();
  }

  [[nodiscard]] bool covers_once(int dimension) const {
    auto own = llvm::filter_to_vector(digits_,
                                      [&](const digit& each) { return each.dimension == dimension && each.size > 1; });
    std::ranges::sort(own, {}, &digit::stride);
    int covered = 1;
    return llvm::all_of(own,
                        [&](const digit& each) { return each.stride == std::exchange(covered, covered * each.size); });
  }

  mlir::AsmParser& parser_;
  int rank_ = 0;
  int places_ = 1;
  swizzle mixing_;
  llvm::SmallVector<digit> digits_;
};

class pantile_dialect : public mlir::Dialect {
 public:
  explicit pantile_dialect(mlir::MLIRContext* context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<pantile_dialect>()) {
    context->loadDialect<mlir::arith::ArithDialect, mlir::math::MathDialect, mlir::vector::VectorDialect>();
    addAttributes<axes_attribute, layout_attribute, sizes_attribute>();
    addOperations<program_op, dimension_op, buffer_op, kernel_op, launch_op, yield_op>();
    addOperations<for_op, extent_op, broadcast_op, transpose_op, reduce_op, scan_op, mma_op>();
    addOperations<load_op, store_op, coordinate_op>();
    addOperations<read_op, write_op, gather_op, scatter_op, iota_op>();
    addOperations<tensor_op, convert_op, cast_op, extract_op, partial_reduce_op, write_shared_op, read_shared_op>();
    addInterfaces<aliases>();
  }

  static llvm::StringRef getDialectNamespace() { return "pantile"; }

  mlir::Operation* materializeConstant(mlir::OpBuilder& ops, mlir::Attribute value, mlir::Type type,
                                       mlir::Location location) override {
    return mlir::arith::ConstantOp::materialize(ops, value, type, location);
  }

  void printAttribute(mlir::Attribute attribute, mlir::DialectAsmPrinter& printer) const override {
    if (const auto axes = mlir::dyn_cast<axes_attribute>(attribute)) {
      printer << "axes<" << llvm::join(axes.axes(), ", ");
      if (axes.arrangement()) printer << " in " << mlir::Attribute(axes.arrangement());
      for (const char* before = " by "; const mlir::Attribute each : axes.strides()
                                                                         ? axes.strides().getValue()
                                                                         : llvm::ArrayRef<mlir::Attribute>()) {
        const auto name = mlir::dyn_cast<mlir::StringAttr>(each);
        printer << std::exchange(before, ", ")
                << (name ? name.str() : std::to_string(mlir::cast<mlir::IntegerAttr>(each).getInt()));
      }
    } else if (const auto sizes = mlir::dyn_cast<sizes_attribute>(attribute)) {
      printer << "sizes<";
      llvm::interleaveComma(sizes.value(), printer,
                            [&](const named_size& each) { printer << fmt::format("{} = {}", each.name(), each.size); });
    } else {
      const layout& arrangement = mlir::cast<layout_attribute>(attribute).value();
      printer << "layout<rank = " << arrangement.rank() << (arrangement.digits().empty() ? "" : ", ")
              << to_string(arrangement);
    }
    printer << '>';
  }

  mlir::Attribute parseAttribute(mlir::DialectAsmParser& parser, mlir::Type /*type*/) const override {
    llvm::StringRef kind;
    if (parser.parseKeyword(&kind)) return {};
    if (!llvm::is_contained({"axes", "sizes", "layout"}, kind)) {
      parser.emitError(parser.getNameLoc(), "expected axes, sizes or layout");
      return {};
    }
    if (parser.parseLess()) return {};
    if (kind == "layout") {
      const mlir::Attribute result = layout_parser(parser).run();
      return result && !parser.parseGreater() ? result : nullptr;
    }
    return kind == "axes" ? parse_axes(parser) : parse_sizes(parser);
  }

 private:
  static mlir::ParseResult parse_stride(mlir::AsmParser& parser, mlir::Attribute& result) {
    std::int64_t size = 0;
    if (const mlir::OptionalParseResult number = parser.parseOptionalInteger(size); number.has_value()) {
      result = parser.getBuilder().getI64IntegerAttr(size);
      return size >= 0 && size <= largest_extent
                 ? *number
                 : parser.emitError(parser.getNameLoc(), "expected a stride from 0 to 2^30");
    }
    llvm::StringRef name;
    if (parse_axis(parser, name)) return mlir::failure();
    result = parser.getBuilder().getStringAttr(name);
    return mlir::success();
  }

  static mlir::Attribute parse_axes(mlir::AsmParser& parser) {
    names axes;
    layout_attribute arrangement;
    llvm::SmallVector<mlir::Attribute> strides;
    const auto parse_strides = [&] {
      return parser.parseCommaSeparatedList([&] { return parse_stride(parser, strides.emplace_back()); });
    };
    if (parser.parseOptionalGreater() &&
        (parser.parseCommaSeparatedList([&] { return parse_axis(parser, axes.emplace_back()); }) ||
         (!parser.parseOptionalKeyword("in") ? mlir::failed(parser.parseAttribute(arrangement))
                                             : !parser.parseOptionalKeyword("by") && parse_strides()) ||
         parser.parseGreater()))
      return {};
    if (strides.empty()) return axes_attribute::of(parser.getContext(), axes, arrangement);
    if (strides.size() == axes.size())
      return axes_attribute::of(parser.getContext(), axes, parser.getBuilder().getArrayAttr(strides));
    parser.emitError(parser.getNameLoc(), "expected a stride for each axis");
    return {};
  }

  static mlir::Attribute parse_sizes(mlir::AsmParser& parser) {
    extents sizes;
    const auto parse_entry = [&]() -> mlir::ParseResult {
      llvm::StringRef name;
      std::int64_t size = 0;
      if (parse_axis(parser, name) || parser.parseEqual() || parser.parseInteger(size)) return mlir::failure();
      if (name == unit_axis || size < 1 || size > largest_extent || sizes.count == sizes.entries.size())
        return parser.emitError(parser.getNameLoc(), "expected up to 128 dimensions, each with a size from 1 to 2^30");
      sizes.set(name, size);
      return mlir::success();
    };
    if (parser.parseOptionalGreater() && (parser.parseCommaSeparatedList(parse_entry) || parser.parseGreater()))
      return {};
    return sizes_attribute::of(parser.getContext(), sizes);
  }

  /// `#M_K` for axes, `#M_K_laid` for those with a layout, and `#layout`.
  struct aliases : mlir::OpAsmDialectInterface {
    using OpAsmDialectInterface::OpAsmDialectInterface;
    AliasResult getAlias(mlir::Attribute attribute, llvm::raw_ostream& name) const override {
      if (const auto axes = mlir::dyn_cast<axes_attribute>(attribute)) {
        const names all = without_name(axes.axes(), unit_axis);
        name << (all.empty() ? "scalar" : llvm::join(all, "_"))
             << (axes.arrangement() ? "_laid"
                 : axes.strides()   ? "_strided"
                                    : "");
      } else if (mlir::isa<layout_attribute>(attribute)) {
        name << "layout";
      } else {
        return AliasResult::NoAlias;
      }
      return AliasResult::FinalAlias;
    }
  };
};

}  // namespace pantile::detail
