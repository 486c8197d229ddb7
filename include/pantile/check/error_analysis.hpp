// A running error analysis of one stage: the interpreter runs it with an enclosure in place of each inexact number.
//
// A lane then holds either an exact number, as always, or a handle to an enclosure. Ops that only move lanes need to
// know nothing of that. Elementwise ops are computed again after their usual step, matmuls and reductions come here
// through `sum_override`, and memory has a shadow that keeps the enclosures.
#pragma once

#include <pantile/check/bounds/scalar_ops.hpp>
#include <pantile/sim/stage.hpp>

namespace pantile::detail::checking {

using namespace interpreter;
using bounds::enclosure;

inline double number_in(lane value, number_type type) {
  return type.is_real() ? real_of(value) : static_cast<double>(value);
}

class error_analysis final : public sum_override {
 public:
  explicit error_analysis(const bounds::precision& asked) : asked_(asked) {}

  /// Of the coarsest float that was computed.
  double roundoff = 0;

  void add_to(handler_table& handlers) {
    handlers.after.emplace_back([this](translator& code, mlir::Operation* op) {
      const llvm::StringRef dialect = op->getName().getDialectNamespace();
      const bool is_elementwise = dialect == "arith" || dialect == "math" || mlir::isa<mlir::vector::FMAOp>(op);
      if (is_elementwise && op->getNumResults() == 1 && op->getNumOperands() > 0 &&
          mlir::getElementTypeOrSelf(op->getResult(0)).isIntOrIndexOrFloat() &&
          !mlir::isa<mlir::MemRefType>(op->getResult(0).getType()))
        emit_elementwise(code, op);
    });
  }

  /// Says that the element at a byte is not exact to begin with.
  void assume(const memory& storage, std::int64_t byte, const enclosure& element) {
    shadows_[&storage][byte] = {element};
  }

  /// Nothing if the element at a byte is exact.
  [[nodiscard]] std::optional<enclosure> enclosure_at(const memory& storage, std::int64_t byte) const {
    const auto shadow = shadows_.find(&storage);
    if (shadow == shadows_.end()) return std::nullopt;
    const auto found = shadow->second.find(byte);
    return found == shadow->second.end() ? std::nullopt : std::optional(found->second.element);
  }

  void on_read(const memory& source, const traffic& moved) {
    const auto shadow = shadows_.find(&source);
    if (shadow == shadows_.end() || shadow->second.empty()) return;
    // These are the reader's own lanes.
    lane* const lanes = const_cast<lane*>(moved.values.data());
    for (std::int64_t index = 0; index < std::ssize(moved.values); ++index) {
      const auto found = shadow->second.find(moved.start + (index * moved.type.bytes()));
      if (found != shadow->second.end() && !is_marked(lanes[index])) lanes[index] = handle_for(found->second);
    }
  }

  void on_write(const memory& target, const traffic& moved) {
    auto& shadow = shadows_[&target];
    for (const auto& [index, value] : llvm::enumerate(moved.values)) {
      const std::int64_t byte = moved.start + (static_cast<std::int64_t>(index) * moved.type.bytes());
      if (is_handle(value)) shadow[byte] = entry_of(value, moved.type);
      if (!is_handle(value)) shadow.erase(byte);
    }
  }

  bool multiply(matrix_product& matmul, number_type type, const std::array<operand_reading, 2>& readings) override {
    const auto has_handle = [&](const std::vector<lane>& lanes) {
      return llvm::any_of(lanes, [&](lane each) { return is_handle(each); });
    };
    if (!type.is_real() && !has_handle(matmul.left) && !has_handle(matmul.right) && !has_handle(matmul.sums))
      return false;
    const auto left = lines_of(matmul.left, matmul.depth, type, readings[0]);
    const auto right = lines_of(matmul.right, matmul.depth, type, readings[1]);
    lane* result = matmul.sums.data();
    for (const bounds::factor_line& row : left) {
      for (const bounds::factor_line& column : right) {
        const entry start = entry_of(*result, type);
        if (type.is_real()) {
          bounds::bounded_sum sum = start.as_sum();
          sum.add_products(row, column);
          *result++ = handle_for({sum.total(format_of(type)), sum});
        } else {
          *result++ = lane_for(bounds::integer_dot(row, column, start.element, type.bits()), type);
        }
      }
    }
    return true;
  }

  std::optional<lane> combine(mlir::vector::CombiningKind kind, number_type type, lane left, lane right) override {
    using enum mlir::vector::CombiningKind;
    if (type.is_real() && kind == ADD) return add(left, right, type);
    if (!is_handle(left) && !is_handle(right) && (kind != MUL || !type.is_real())) return std::nullopt;
    const enclosure x = entry_of(left, type).element;
    const enclosure y = entry_of(right, type).element;
    switch (kind) {
      case ADD: return lane_for(bounds::wrapped(bounds::sum_of(x, y), type.bits()), type);
      case MAXSI:
      case MAXIMUMF: return lane_for(bounds::maximum(x, y), type);
      case MINSI:
      case MINIMUMF: return lane_for(bounds::minimum(x, y), type);
      case MAXNUMF: return lane_for(bounds::maximum_of_numbers(x, y), type);
      case MINNUMF: return lane_for(-bounds::maximum_of_numbers(-x, -y), type);
      default: return lane_for(unknown(type), type);
    }
  }

  static enclosure unknown(number_type type) {
    return type.is_real() ? bounds::anything() : bounds::any_integer(type.bits());
  }

 private:
  /// A sum keeps what is known of its terms, since a later stage may add them to the next ones in any order.
  struct entry {
    enclosure element;
    std::optional<bounds::bounded_sum> terms{};

    [[nodiscard]] bounds::bounded_sum as_sum() const {
      bounds::bounded_sum sum = terms.value_or(bounds::bounded_sum());
      if (!terms) sum.add(element);
      return sum;
    }
  };

  /// Handles count up from a signalling NaN. Only the latest entries are kept; an older one says nothing.
  static constexpr lane first_handle = lane{0x7ff6} << 48;
  static constexpr lane kept_entries = 1 << 20;

  static bounds::float_format format_of(number_type type) {
    return type.bits() == 64                    ? bounds::f64_format
           : type == number_type(element::f16)  ? bounds::f16_format
           : type == number_type(element::bf16) ? bounds::bf16_format
                                                : bounds::f32_format;
  }

  [[nodiscard]] bool is_handle(lane value) const { return value >= first_handle && value < next_handle_; }

  lane handle_for(const entry& added) {
    if (std::ssize(entries_) < kept_entries) entries_.emplace_back();
    entries_[next_handle_ % kept_entries] = added;
    return next_handle_++;
  }

  lane lane_for(const enclosure& element, number_type type) {
    if (!type.is_real() && element.low == element.high && std::fabs(element.low) < 0x1p53)
      return static_cast<lane>(element.low);
    return type.is_real() && element.is_exact() ? lane_of(element.value) : handle_for({element});
  }

  [[nodiscard]] entry entry_of(lane value, number_type type) const {
    if (is_handle(value) && next_handle_ - value <= kept_entries) return entries_[value % kept_entries];
    return {is_handle(value) || is_marked(value) ? unknown(type) : bounds::exactly(number_in(value, type))};
  }

  lane add(lane left, lane right, number_type type) {
    const entry x = entry_of(left, type);
    const entry y = entry_of(right, type);
    bounds::bounded_sum sum = x.as_sum();
    sum.add(y.as_sum());
    // Two terms have only one order.
    return handle_for({x.terms || y.terms ? sum.total(format_of(type))
                                          : bounds::rounded(bounds::sum_of(x.element, y.element), format_of(type)),
                       sum});
  }

  std::vector<bounds::factor_line> lines_of(std::span<const lane> lanes, std::int64_t length, number_type type,
                                            operand_reading reading) const {
    bounds::precision asked = type.is_real() ? asked_ : bounds::precision();
    asked.tf32 |= reading == operand_reading::tf32;
    std::vector<bounds::factor_line> lines;
    std::vector<enclosure> elements(length);
    for (; !lanes.empty(); lanes = lanes.subspan(length)) {
      for (std::int64_t k = 0; k < length; ++k) {
        elements[k] = entry_of(lanes[k], type).element;
        if (reading == operand_reading::unsigned_byte) elements[k] = bounds::as_unsigned(elements[k], 8);
      }
      lines.emplace_back(elements, asked);
    }
    return lines;
  }

  void emit_elementwise(translator& code, mlir::Operation* op) {
    const number_type type(op->getResult(0).getType());
    const std::int64_t count = code.width_of(op->getResult(0));
    struct operand {
      slot first;
      std::int64_t stride;  ///< A select may have one condition for a whole vector.
      number_type type;
    };
    llvm::SmallVector<operand, 3> operands;
    for (const mlir::Value each : op->getOperands().take_front(3))
      operands.push_back({code.slot_of(each), code.width_of(each) == count ? 1 : 0, number_type(each.getType())});
    const bool is_select = mlir::isa<mlir::arith::SelectOp>(op);
    const bool rounds = type.is_real() && !is_select && !mlir::isa<mlir::arith::BitcastOp>(op);
    if (rounds) roundoff = std::max(roundoff, format_of(type).roundoff);
    code.emit([=, this, function = bounds::scalar_function_of(op, asked_.fast_math),
               is_sum = mlir::isa<mlir::arith::AddFOp>(op), to = code.slot_of(op->getResult(0))](agent& self) {
      for (std::int64_t index = 0; index < count; ++index) {
        std::array<lane, 3> lanes{};
        for (std::size_t each = 0; each < operands.size(); ++each)
          lanes[each] = self[operands[each].first + (index * operands[each].stride)];
        const bool is_uncertain = is_handle(lanes[0]) || (!is_select && is_handle(lanes[1]));
        // The usual step has rounded the chosen lane, which a handle does not survive.
        if (is_select && !is_uncertain && !is_marked(lanes[0])) self[to + index] = lanes[lanes[0] != 0 ? 1 : 2];
        if ((!rounds && !is_uncertain) || (!is_select && is_marked(self[to + index]))) continue;
        const auto element = [&](std::size_t each) {
          each = std::min(each, operands.size() - 1);
          return entry_of(lanes[each], operands[each].type).element;
        };
        self[to + index] = is_sum     ? add(lanes[0], lanes[1], type)
                           : function ? lane_for(function(element(0), element(1), element(2)), type)
                                      : lane_for(unknown(type), type);
      }
      return true;
    });
  }

  bounds::precision asked_;
  std::vector<entry> entries_;
  lane next_handle_ = first_handle;
  std::map<const memory*, std::unordered_map<std::int64_t, entry>> shadows_;
};

}  // namespace pantile::detail::checking
