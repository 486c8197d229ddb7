// Computes, while compiling, the tensors of floats that depend on constants alone, such as the factor
// 1 / sqrt(variance + epsilon) of a batch norm. They get the bits that a kernel would have given them.
#pragma once

#include <pantile/core/mapped_file.hpp>
#include <pantile/import/graph.hpp>

namespace pantile::detail::importer {

class constant_evaluator {
 public:
  explicit constant_evaluator(const graph& all) : all_(all) {}

  [[nodiscard]] bool can_evaluate(formula value) const {
    return std::ranges::all_of(all_.parts_of({value}), [&](formula part) {
      const expression& each = all_[part];
      if (each.type != element::f32 || is_float8(each.narrow)) return false;
      if (each.kind == form::apply) return exact_result(each.what, 1, 1).has_value();
      if (each.kind != form::read) return each.kind == form::constant || each.kind == form::convert;
      const tensor& source = all_.tensors[each.number];
      return source.role == buffer_role::constant &&
             llvm::all_of_zip(each.indices, source.shape, [&](const index& position, size extent) {
               return all_.span_of(position).is_within({0, static_cast<double>(extent.value - 1)});
             });
    });
  }

  /// The elements at each point of `axes`, in row-major order.
  [[nodiscard]] shared_bytes evaluate(formula value, const variables& axes, element type) const {
    constexpr std::int64_t chunk = 4096;
    const std::int64_t count = points_of(axes);
    const std::set<formula> parts = all_.parts_of({value});
    return make_aligned_bytes(count * bytes_of(type), [&](char* bytes) {
      std::map<formula, std::vector<double>> values;
      for (std::int64_t first = 0; first < count; first += chunk) {
        for (const formula part : parts) {
          values[part].resize(std::min(chunk, count - first));
          if (all_[part].kind == form::read) read(all_[part], axes, first, values[part]);
          if (all_[part].kind != form::read) compute(part, values);
        }
        visit_element(type, [&]<class T>(T /*model*/) {
          for (const auto& [offset, number] : llvm::enumerate(values[value])) {
            const auto stored = static_cast<T>(number);
            std::memcpy(bytes + ((first + offset) * sizeof(T)), &stored, sizeof(T));
          }
        });
      }
    });
  }

  [[nodiscard]] std::int64_t points_of(const variables& axes) const {
    std::int64_t count = 1;
    for (const variable axis : axes) count *= all_.extent(axis).value;
    return count;
  }

 private:
  void compute(formula part, std::map<formula, std::vector<double>>& values) const {
    const expression& each = all_[part];
    std::vector<double>& results = values[part];
    if (const auto number = all_.constant_in(part)) return (void)std::ranges::fill(results, *number);
    for (auto [result, a, b] : llvm::zip(results, values[each.operands.front()], values[each.operands.back()])) {
      const double exact = each.kind == form::apply ? exact_result(each.what, a, b).value_or(a) : a;
      result = rounded(rounded(exact, element::f32), each.narrow);
    }
  }

  void read(const expression& access, const variables& axes, std::int64_t first, std::span<double> results) const {
    const tensor& source = all_.tensors[access.number];
    std::vector<std::int64_t> steps(axes.size());
    std::int64_t start = 0;
    for (const auto& [position, extent] : llvm::zip(access.indices, source.shape)) {
      start = (start * extent.value) + position.constant;
      for (auto [step, axis] : llvm::zip(steps, axes)) step = (step * extent.value) + position.factor(axis);
    }
    const std::vector<size> shape = all_.shape_of(axes);
    visit_element(source.type, [&]<class T>(T stored) {
      for (double& result : results) {
        std::int64_t offset = start;
        std::int64_t rest = first++;
        for (std::size_t axis = axes.size(); axis-- > 0; rest /= shape[axis].value)
          offset += rest % shape[axis].value * steps[axis];
        std::memcpy(static_cast<void*>(&stored), source.contents.data() + (offset * sizeof(T)), sizeof(T));
        result = static_cast<float>(stored);
      }
    });
  }

  const graph& all_;
};

/// Makes a computed tensor a constant, if it can be and would take no more memory than what it is made from.
inline bool fold_constant(graph& all, tensor& each) {
  constexpr double negligible_bytes = 1 << 16;
  const constant_evaluator evaluator(all);
  if (each.role != buffer_role::temporary || each.reduced || !evaluator.can_evaluate(each.value)) return false;
  double room = negligible_bytes;
  for (const formula part : all.parts_of({each.value})) {
    if (all[part].kind == form::read)
      room = std::max(room, static_cast<double>(all.tensors[all[part].number].contents.size()));
  }
  for (const size extent : each.shape) room /= static_cast<double>(all.bound(extent));
  if (room < bytes_of(each.type)) return false;
  each.contents = evaluator.evaluate(each.value, each.axes(), each.type);
  each.role = buffer_role::constant;
  each.groups.clear();
  each.value = all.constant(element::f32, 0);
  return true;
}

/// `results` stay as they are. A constant is dropped once all its readers have been folded, so a long chain needs no
/// more memory than a short one.
inline void fold_constants(graph& all, const std::set<std::int64_t>& results) {
  std::vector<std::vector<std::int64_t>> sources(all.tensors.size());
  std::vector<int> readers(all.tensors.size());
  for (std::int64_t number = std::ssize(all.tensors) - 1; number >= 0; --number) {
    const tensor& each = all.tensors[number];
    if (each.role != buffer_role::temporary || (readers[number] == 0 && !results.contains(number))) continue;
    for (const formula part : all.parts_of(graph::roots_of(each.value, each.reduced))) {
      if (all[part].reads_memory()) ++readers[sources[number].emplace_back(all[part].number)];
    }
  }
  for (std::int64_t number = 0; number < std::ssize(all.tensors); ++number) {
    if (sources[number].empty() || results.contains(number) || !fold_constant(all, all.tensors[number])) continue;
    for (const std::int64_t source : sources[number]) {
      if (--readers[source] == 0) all.tensors[source].contents = {};
    }
  }
}

}  // namespace pantile::detail::importer
