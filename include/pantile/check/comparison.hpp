// When two stages count as agreeing. They add in different orders and approximate functions differently, so floats get
// some room, and integers none.
#pragma once

#include <pantile/sim/stage.hpp>

namespace pantile::detail::checking {

using namespace interpreter;

struct tolerance {
  double share_of_largest = 2e-5;  ///< For sums made in f32.
  lane whole = 0;

  /// A rounding inside a kernel may fall either way, and what is computed from it moves as much.
  static tolerance for_kernel(mlir::Operation* kernel) {
    tolerance allowed;
    double coarsest = 0;
    kernel->walk([&](mlir::Operation* op) {
      if (mlir::isa<mlir::arith::FPToSIOp, mlir::arith::FPToUIOp>(op)) allowed.whole = 1;
      const mlir::Type type = op->getNumResults() == 1 ? mlir::getElementTypeOrSelf(op->getResult(0)) : nullptr;
      const bool computes = op->hasTrait<mlir::OpTrait::Elementwise>() || op->getName().stripDialect() == "dpas";
      if (type && (type.isF16() || type.isBF16()) && computes && !is_only_stored(op))
        coarsest = std::max(coarsest, number_type(type).last_place());
    });
    allowed.share_of_largest += 2 * coarsest;
    return allowed;
  }

 private:
  static bool is_only_stored(mlir::Operation* op) {
    return llvm::all_of(op->getUsers(), [](mlir::Operation* user) {
      const bool is_view = mlir::isa<transpose_op, broadcast_op, mlir::vector::TransposeOp, mlir::vector::BroadcastOp,
                                     mlir::vector::ShapeCastOp>(user);
      return is_view ? is_only_stored(user)
                     : user->getNumResults() == 0 && !user->hasTrait<mlir::OpTrait::IsTerminator>();
    });
  }
};

/// The tolerance for one array of expected values.
class comparator {
 public:
  template <class Lanes>
  comparator(number_type type, const Lanes& expected, const tolerance& allowed) : type_(type), whole_(allowed.whole) {
    for (const lane each : expected) {
      if (type.is_real() && std::isfinite(real_of(each))) room_ = std::max(room_, std::abs(real_of(each)));
    }
    constexpr double least_f16 = 0x1p-24;
    room_ = (room_ * allowed.share_of_largest) + (type == number_type(element::f16) ? least_f16 : 0);
  }

  /// A float may also be off by one unit in its last place, for its final rounding.
  [[nodiscard]] bool accepts(lane got, lane wanted) const {
    // Where the reference has garbage, anything will do.
    if (is_marked(wanted)) return state_of(wanted) != never_written || got == wanted;
    if (is_marked(got)) return false;
    if (!type_.is_real()) {
      const lane distance = type_.narrowed(static_cast<lane>(static_cast<std::uint64_t>(got) - wanted));
      return distance >= -whole_ && distance <= whole_;
    }
    const double x = real_of(got);
    const double y = real_of(wanted);
    return x == y || (std::isnan(x) && std::isnan(y)) ||
           (std::isfinite(y) && std::abs(x - y) <= room_ + (type_.last_place() * std::abs(y)));
  }

 private:
  number_type type_;
  lane whole_;
  double room_ = 0;
};

/// At a row-major position. An element that was never written is marked with that state.
inline lane element_at(const tensor& source, std::int64_t position) {
  const std::int64_t start = source.byte_of(position);
  for (const byte_state state : std::span(source.contents.states).subspan(start, source.type.bytes())) {
    if (state != defined) return marked(state);
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, &source.contents.bytes[start], source.type.bytes());
  return source.type.from_bits(bits);
}

inline auto elements_of(const tensor& source) {
  return llvm::map_range(llvm::seq(source.size()),
                         [&source](std::int64_t position) { return element_at(source, position); });
}

inline std::string name_of_element(const tensor& owner, std::int64_t position) {
  llvm::SmallVector<std::int64_t> indices(owner.shape.size());
  for (std::size_t axis = indices.size(); axis-- > 0; position /= owner.shape[axis])
    indices[axis] = position % owner.shape[axis];
  return indices.empty() ? owner.name : fmt::format("{}[{}]", owner.name, detail::join(indices, ", "));
}

inline std::string text_of_number(const tensor& owner, lane value) {
  if (owner.type.is_real()) return fmt::format("{:.7g}", real_of(value));
  return owner.is_unsigned ? std::to_string(owner.type.to_bits(value)) : std::to_string(value);
}

/// What a tensor should hold.
struct expectation {
  tensor model;
  comparator compare;

  expectation(tensor source, const tolerance& allowed)
      : model(std::move(source)), compare(model.type, elements_of(model), allowed) {}

  struct difference {
    std::int64_t position = 0;
    lane got = 0;
    std::string text;
  };

  [[nodiscard]] std::optional<difference> first_difference(const tensor& result) const {
    std::optional<difference> first;
    std::int64_t count = 0;
    for (std::int64_t row = 0; row < model.size(); row += model.row_length()) {
      const auto is_same = [&](auto member) {
        return std::memcmp(&(result.contents.*member)[result.byte_of(row)],
                           &(model.contents.*member)[model.byte_of(row)], model.row_length() * model.type.bytes()) == 0;
      };
      if (is_same(&memory::bytes) && is_same(&memory::states)) continue;
      for (std::int64_t position = row; position < row + model.row_length(); ++position) {
        const lane got = element_at(result, position);
        if (!compare.accepts(got, element_at(model, position)) && count++ == 0) first = difference{position, got};
      }
    }
    if (!first) return std::nullopt;
    const lane wanted = element_at(model, first->position);
    const std::string is = !is_marked(first->got)                  ? "is " + text_of_number(result, first->got)
                           : state_of(first->got) == never_written ? "is never written"
                                                                   : "is garbage";
    first->text =
        fmt::format("{} {}, and should be {}; {} of {} elements differ", name_of_element(result, first->position), is,
                    is_marked(wanted) ? "left alone" : text_of_number(result, wanted), count, model.size());
    return first;
  }
};

}  // namespace pantile::detail::checking
