// Reductions and products. Every matrix instruction's model gathers its operands into a `matrix_product`.
#pragma once

#include <pantile/sim/interpreter/vectors.hpp>

namespace pantile::detail::interpreter {

/// How a matrix instruction reads the numbers of an operand, where the IR's type does not tell.
enum class operand_reading : std::uint8_t {
  as_typed,
  unsigned_byte,
  tf32,       ///< The low 13 bits of the fraction are ignored.
  wgmma_f16,  ///< As typed, by a tensor core, whose sums are cut off and not rounded.
  wgmma_bf16,
  e4m3,  ///< Bytes that hold 8-bit floats.
  e5m2,
};

/// Empty for a reading of anything else.
inline std::optional<int> exponent_bits(operand_reading reading) {
  return reading < operand_reading::e4m3 ? std::nullopt : std::optional(reading == operand_reading::e4m3 ? 4 : 5);
}

/// From the OCP's specification. e4m3 has no infinity, and one NaN of each sign.
inline double float8_value(lane byte, int exponent_bits) {
  const int fraction_bits = 7 - exponent_bits;
  const auto exponent = static_cast<int>((byte & 0x7f) >> fraction_bits);
  const lane fraction = byte & ((1 << fraction_bits) - 1);
  double size = std::ldexp(static_cast<double>(fraction + (exponent > 0 ? 1 << fraction_bits : 0)),
                           std::max(exponent, 1) - ((1 << (exponent_bits - 1)) - 1) - fraction_bits);
  if (exponent_bits == 4 ? (byte & 0x7f) == 0x7f : exponent == 31)
    size = fraction == 0 ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  return (byte & 0x80) != 0 ? -size : size;
}

class matrix_product;

/// While one lives, it is asked first about every matmul and reduction on its thread.
class sum_override {
 public:
  sum_override() : outer_(std::exchange(active, this)) {}
  sum_override(const sum_override&) = delete;
  sum_override& operator=(const sum_override&) = delete;
  virtual ~sum_override() { active = outer_; }

  static inline thread_local sum_override* active = nullptr;

  /// These return false, or nothing, to leave the work to the interpreter.
  virtual bool multiply(matrix_product& matmul, number_type type, const std::array<operand_reading, 2>& readings) = 0;
  virtual std::optional<lane> combine(mlir::vector::CombiningKind kind, number_type type, lane left, lane right) = 0;

 private:
  sum_override* outer_;
};

/// sums[rows, columns] += left[rows, depth] * right[columns, depth]. Floats are added as doubles and rounded once,
/// unless their reading names a tensor core.
class matrix_product {
 public:
  matrix_product(std::int64_t row_count, std::int64_t column_count, std::int64_t depth_count, number_type type,
                 std::array<operand_reading, 2> readings = {})
      : rows(row_count),
        columns(column_count),
        depth(depth_count),
        left(rows * depth),
        right(columns * depth),
        sums(rows * columns),
        type_(type),
        readings_(readings) {}

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::vector<lane> left;
  std::vector<lane> right;
  std::vector<lane> sums;

  void run() {
    if (sum_override::active != nullptr && sum_override::active->multiply(*this, type_, readings_)) return;
    const llvm::SmallVector<lane> left_garbage = prepare(left, readings_[0]);
    const llvm::SmallVector<lane> right_garbage = prepare(right, readings_[1]);
    const bool is_cut = readings_[0] >= operand_reading::wgmma_f16;
    const std::array exponents{exponents_of(left, readings_[0]), exponents_of(right, readings_[1])};
    lane* sum = sums.data();
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column, ++sum) {
        const lane garbage = computed_from(*sum, computed_from(left_garbage[row], right_garbage[column]));
        const lane start = is_marked(*sum) ? 0 : *sum;
        const std::array firsts{row * depth, column * depth};
        *sum = garbage != 0 ? garbage
                            : type_.narrowed(is_cut ? lane_of(cut_dot(firsts, exponents, real_of(start)))
                                                    : dot(&left[firsts[0]], &right[firsts[1]], start));
      }
    }
  }

 private:
  /// Leaves only numbers. Returns for each line the garbage in it, or 0.
  [[nodiscard]] llvm::SmallVector<lane> prepare(std::vector<lane>& values, operand_reading reading) const {
    constexpr lane tf32_bits = ~((lane{1} << (52 - 10)) - 1);
    const lane kept = reading == operand_reading::unsigned_byte ? 0xff
                      : reading == operand_reading::tf32        ? tf32_bits
                                                                : -1;
    llvm::SmallVector<lane> garbage(values.size() / depth);
    lane* value = values.data();
    for (lane& line : garbage) {
      for (const lane* const end = value + depth; value != end; ++value) {
        if (is_undefined(*value)) line = *value;
        *value = is_marked(*value) ? 0 : *value & kept;
        if (const auto bits = exponent_bits(reading)) *value = lane_of(float8_value(*value, *bits));
      }
    }
    return garbage;
  }

  /// The exponent that each number is stored with, which for a subnormal is more than its own.
  static std::vector<int> exponents_of(const std::vector<lane>& values, operand_reading reading) {
    if (reading < operand_reading::wgmma_f16) return {};
    const int bits = exponent_bits(reading).value_or(reading == operand_reading::wgmma_f16 ? 5 : 8);
    std::vector<int> exponents(values.size());
    for (auto [exponent, value] : llvm::zip(exponents, values))
      exponent = real_of(value) == 0 ? no_exponent : std::clamp(std::ilogb(real_of(value)), 2 - (1 << (bits - 1)), 128);
    return exponents;
  }

  /// As an H100 does it. It takes 16 products of halves at a time, and cuts them and the sum so far off 25 bits below
  /// the largest exponent among them. It then cuts the new sum to f32. For 8-bit floats it takes 32, and both cuts keep
  /// 13 bits.
  [[nodiscard]] double cut_dot(std::array<std::int64_t, 2> firsts, const std::array<std::vector<int>, 2>& exponents,
                               double sum) const {
    constexpr int least_exponent = -126;
    const bool is_float8 = exponent_bits(readings_[0]).has_value();
    const std::int64_t together = is_float8 ? 32 : 16;
    const auto power = [](int exponent) { return std::bit_cast<double>(std::int64_t{exponent + 1023} << 52U); };
    const auto exponent_of = [&](double x) {
      return std::max(static_cast<int>((std::bit_cast<std::uint64_t>(x) >> 52U) & 0x7ffU) - 1023, least_exponent);
    };
    for (std::int64_t first = 0; first < depth; first += together) {
      const std::int64_t count = std::min(together, depth - first);
      const lane* one = &left[firsts[0] + first];
      const lane* other = &right[firsts[1] + first];
      const int* one_exponent = &exponents[0][firsts[0] + first];
      const int* other_exponent = &exponents[1][firsts[1] + first];
      int top = sum == 0 ? no_exponent : exponent_of(sum);
      double exact = sum;
      for (std::int64_t k = 0; k < count; ++k) {
        exact += real_of(one[k]) * real_of(other[k]);
        top = std::max(top, one_exponent[k] + other_exponent[k]);
      }
      if (!std::isfinite(exact) || top < no_exponent / 2) {
        sum = exact;
        continue;
      }
      const int unit = top - (is_float8 ? 13 : 25);
      const double scale = power(-unit);
      auto units = static_cast<std::int64_t>(sum * scale);
      for (std::int64_t k = 0; k < count; ++k)
        units += static_cast<std::int64_t>(real_of(one[k]) * real_of(other[k]) * scale);
      sum = static_cast<double>(units) * power(unit);
      const int last = exponent_of(sum) - (is_float8 ? 13 : 23);
      sum = std::trunc(sum * power(-last)) * power(last);
    }
    return sum;
  }

  [[nodiscard]] lane dot(const lane* one, const lane* other, lane start) const {
    if (type_.is_real()) {
      return lane_of(std::transform_reduce(one, one + depth, other, real_of(start), std::plus(),
                                           [](lane x, lane y) { return real_of(x) * real_of(y); }));
    }
    return static_cast<lane>(std::transform_reduce(one, one + depth, other, static_cast<std::uint64_t>(start),
                                                   std::plus(),
                                                   [](std::uint64_t x, std::uint64_t y) { return x * y; }));
  }

  static constexpr int no_exponent = -1000;

  number_type type_;
  std::array<operand_reading, 2> readings_;
};

/// One of the vector dialect's kinds of reduction.
class combiner {
 public:
  combiner(mlir::vector::CombiningKind kind, number_type type) : kind_(kind), type_(type) {
    const std::string name = "arith." + mlir::vector::stringifyCombiningKind(kind).str();
    function_ = lane_functions().lookup(name);
    if (function_ == nullptr) function_ = lane_functions().at(name + (type.is_real() ? "f" : "i"));
  }

  lane operator()(lane sum, lane term) const {
    if (is_marked(sum) || is_marked(term)) return computed_from(sum, term);
    if (sum_override::active != nullptr) {
      if (const auto result = sum_override::active->combine(kind_, type_, sum, term)) return *result;
    }
    return type_.narrowed(function_({.a = sum, .b = term, .type = type_}));
  }

 private:
  mlir::vector::CombiningKind kind_;
  number_type type_;
  lane_function function_;
};

/// Starts from `start`, and folds in lane `terms[i]` at lane `targets[i]`.
inline void emit_fold(translator& code, mlir::Value result, mlir::Value start, mlir::vector::CombiningKind kind,
                      std::vector<slot> targets, std::vector<slot> terms) {
  code.emit_copies(result, start);
  code.emit([combine = combiner(kind, number_type(result.getType())), targets = std::move(targets),
             terms = std::move(terms)](agent& self) {
    for (std::size_t index = 0; index < targets.size(); ++index)
      self[targets[index]] = combine(self[targets[index]], self[terms[index]]);
    return true;
  });
}

/// Each element becomes the sum of those up to it along one dimension.
inline void emit_running_sums(translator& code, mlir::Value result, mlir::Value source, std::size_t dimension) {
  const std::int64_t step = mlir::computeStrides(shape_of(source))[dimension];
  std::vector<slot> targets;
  std::vector<slot> terms;
  for (const auto& [position, own] : llvm::enumerate(all_lanes(code, result))) {
    if (static_cast<std::int64_t>(position) / step % shape_of(source)[dimension] == 0) continue;
    targets.push_back(own);
    terms.push_back(own - step);
  }
  emit_fold(code, result, source, mlir::vector::CombiningKind::ADD, std::move(targets), std::move(terms));
}

/// Agents take turns, so nothing comes between the read and the write. Returns what was there.
inline lane add_in_memory(memory& storage, std::int64_t byte, number_type type, lane term) {
  lane before = 0;
  storage.read(byte, type, &before, 1);
  const lane after = combiner(mlir::vector::CombiningKind::ADD, type)(before, term);
  storage.write(byte, type, &after, 1);
  return before;
}

/// `lanes` lists, for each product of a batch, where its left and right operands and its sums are.
inline void emit_products(translator& code, const matrix_product& shape, std::array<std::vector<slot>, 3> lanes) {
  code.emit([product = std::make_shared<matrix_product>(shape), lanes = std::move(lanes)](agent& self) {
    std::array next{lanes[0].data(), lanes[1].data(), lanes[2].data()};
    while (next[2] != lanes[2].data() + lanes[2].size()) {
      const slot* sum = next[2];
      for (lane& each : product->left) each = self[*next[0]++];
      for (lane& each : product->right) each = self[*next[1]++];
      for (lane& each : product->sums) each = self[*next[2]++];
      product->run();
      for (const lane each : product->sums) self[*sum++] = each;
    }
    return true;
  });
}

inline void translate_contraction(translator& code, mlir::Operation* op, std::array<operand_reading, 2> readings) {
  auto product = mlir::cast<mlir::vector::ContractionOp>(op);
  if (product.getKind() != mlir::vector::CombiningKind::ADD)
    refuse("{}the interpreter models contractions that add", place_of(op));
  llvm::SmallVector<std::int64_t> bounds;
  product.getIterationBounds(bounds);
  const auto maps = product.getIndexingMapsArray();
  enum role : std::uint8_t { batch, rows, columns, depth };
  std::array<llvm::SmallVector<unsigned>, 4> loops;
  std::array<std::int64_t, 4> counts{1, 1, 1, 1};
  for (unsigned loop = 0; loop < bounds.size(); ++loop) {
    const role own = !maps[2].isFunctionOfDim(loop)   ? depth
                     : !maps[1].isFunctionOfDim(loop) ? rows
                     : !maps[0].isFunctionOfDim(loop) ? columns
                                                      : batch;
    loops.at(own).push_back(loop);
    counts.at(own) *= bounds[loop];
  }
  const auto lanes_of = [&](mlir::Value value, mlir::AffineMap map, std::array<role, 3> order) {
    const auto own = mlir::computeStrides(shape_of(value));
    llvm::SmallVector<std::int64_t> shape;
    llvm::SmallVector<std::int64_t> strides;
    for (const role each : order) {
      for (const unsigned loop : loops.at(each)) {
        const auto axis = map.getResultPosition(mlir::getAffineDimExpr(loop, op->getContext()));
        shape.push_back(bounds[loop]);
        strides.push_back(axis ? own[*axis] : 0);
      }
    }
    return strided_lanes(code.slot_of(value), shape, strides);
  };
  code.emit_copies(op->getResults(), product.getAcc());
  emit_products(code, {counts[rows], counts[columns], counts[depth], number_type(product.getType()), readings},
                {lanes_of(product.getLhs(), maps[0], {batch, rows, depth}),
                 lanes_of(product.getRhs(), maps[1], {batch, columns, depth}),
                 lanes_of(product.getResult(), maps[2], {batch, rows, columns})});
}

inline void translate_multi_reduction(translator& code, mlir::Operation* op) {
  auto reduction = mlir::cast<mlir::vector::MultiDimReductionOp>(op);
  auto strides = mlir::computeStrides(shape_of(reduction));
  for (const auto& [axis, is_reduced] : llvm::enumerate(reduction.getReductionMask())) {
    if (is_reduced) strides.insert(strides.begin() + axis, 0);
  }
  emit_fold(code, reduction, reduction.getAcc(), reduction.getKind(),
            strided_lanes(code.slot_of(op->getResult(0)), shape_of(op->getOperand(0)), strides),
            all_lanes(code, op->getOperand(0)));
}

inline void emit_reduction(translator& code, mlir::Operation* op, mlir::vector::CombiningKind kind) {
  const mlir::Value result = op->getResult(0);
  std::vector<slot> terms = all_lanes(code, op->getOperands());
  emit_rearrangement(code, result, {terms.back()});
  terms.pop_back();
  emit_fold(code, result, result, kind, std::vector(terms.size(), code.slot_of(result)), terms);
}

inline void add_sums(handler_table& handlers) {
  handlers.add("vector.contract", [](translator& code, mlir::Operation* op) { translate_contraction(code, op, {}); });
  handlers.add("vector.multi_reduction", translate_multi_reduction);
  handlers.add("vector.reduction", [](translator& code, mlir::Operation* op) {
    emit_reduction(code, op, mlir::cast<mlir::vector::ReductionOp>(op).getKind());
  });
}

}  // namespace pantile::detail::interpreter
