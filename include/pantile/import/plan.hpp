// Gives the kernels their buffers, and every loop and buffer dimension a name. A temporary's memory serves again once
// its last reader has run. The first matrix product's loops are M, N and K, as in the stock kernels.
#pragma once

#include <pantile/import/channels_last.hpp>
#include <pantile/import/merge_matmuls.hpp>
#include <pantile/import/row_groups.hpp>
#include <pantile/lang/source.hpp>

namespace pantile::detail::importer {

/// An argument or a result of the function.
struct parameter {
  std::string name;
  element type = element::f32;
  view contents;
  variables stored_axes;  ///< Of an input: its axes that were not known to be units when it was declared.
  std::int64_t tensor = -1;
  place where;
  std::size_t position = 0;  ///< Of an input, among the function's arguments.
};

struct function_graph {
  graph all;
  std::string name;
  std::vector<parameter> inputs;
  std::vector<parameter> outputs;
};

struct planned_buffer {
  buffer_role role = buffer_role::temporary;
  element type = element::f32;
  std::vector<size> shape;
  std::vector<std::size_t> slots;  ///< Where in `shape` each axis of its tensor is. The others have one element.
  std::int64_t tensor = 0;
  place where;
  std::vector<std::string> dimensions;
};

struct planned_kernel : row_group {
  std::map<variable, std::string> names;
};

class plan {
 public:
  graph all;
  program_source source;  ///< All but `emit`.
  std::vector<planned_buffer> buffers;
  std::map<std::int64_t, std::size_t> homes;  ///< The buffer of each tensor that has one.
  std::vector<planned_kernel> kernels;

  explicit plan(function_graph function) : all(std::move(function.all)) {
    source.name = function.name;
    for (const parameter& input : function.inputs) add_argument(buffer_role::input, input);
    std::set<std::int64_t> results;
    for (parameter& output : function.outputs) {
      all.where = output.where;
      output.stored_axes = all.without_units(output.contents.axes);
      output.tensor = tensor_for(output);
      results.insert(output.tensor);
      add_argument(buffer_role::output, output);
    }
    for (std::int64_t number = 0; number < std::ssize(all.tensors); ++number) {
      if (!all.tensors[number].assertions.empty()) results.insert(number);
    }
    fold_constants(all, results);
    std::vector<kernel> fused = fuser(all, results).run();
    if (all.limits.is_gpu) {
      fused = channel_mover(all, results).run(std::move(fused));
      matmul_merger(all, fused).run();
    }
    for (row_group& each : row_grouper(all, results).run(fused)) kernels.push_back({std::move(each), {}});
    place_tensors();
    for (const bool products : {true, false}) {
      for (planned_kernel& each : kernels) {
        for (const stage& part : each.stages) {
          if (part.roles.is_product == products) name_loops(each, part);
        }
      }
    }
    name_buffer_dimensions();
  }

 private:
  void add_argument(buffer_role role, const parameter& argument) {
    const variables& axes = argument.contents.axes;
    planned_buffer buffer{role, argument.type, all.shape_of(axes), {}, argument.tensor, argument.where};
    for (const variable axis : argument.stored_axes)
      buffer.slots.push_back(std::ranges::find(axes, axis) - axes.begin());
    source.argument_names.push_back(argument.name);
    homes[argument.tensor] = buffers.size();
    buffers.push_back(std::move(buffer));
  }

  /// A result that is a whole computed tensor lives in the output, where later kernels read it. Any other is copied.
  std::int64_t tensor_for(const parameter& output) {
    const expression& value = all[output.contents.value];
    if (value.kind == form::read && !homes.contains(value.number) && value.indices == all.at(output.stored_axes)) {
      const tensor& whole = all.tensors[value.number];
      const bool is_whole = std::ranges::equal(whole.shape, all.shape_of(output.stored_axes),
                                               [&](size left, size right) { return all.same(left, right); });
      if (whole.role == buffer_role::temporary && is_whole) return value.number;
    }
    std::vector<variables> groups;
    for (const variable axis : output.stored_axes) groups.push_back({axis});
    all.add_computed(groups, output.contents.value);
    return std::ssize(all.tensors) - 1;
  }

  /// Those that go to memory.
  [[nodiscard]] formulas reads_in(const row_group& group) const {
    formulas reads;
    for (const stage& each : group.stages) {
      std::ranges::copy_if(all.parts_of(each.roots()), std::back_inserter(reads), [&](formula part) {
        return all[part].reads_memory() && group.source_of(all[part]) == nullptr;
      });
    }
    return reads;
  }

  void place_tensors() {
    std::map<std::int64_t, const row_group*> last_reader;
    for (const row_group& each : kernels) {
      for (const formula read : reads_in(each)) last_reader[all[read].number] = &each;
    }
    std::multimap<std::vector<std::int64_t>, std::size_t> unused;
    const auto kind_of = [&](std::int64_t number) {
      std::vector kind{static_cast<std::int64_t>(all.tensors[number].type)};
      for (const size each : all.tensors[number].shape) kind.push_back(all.resolved(each).value);
      return kind;
    };
    for (const row_group& each : kernels) {
      for (const stage& part : each.stages) {
        if (!part.is_stored) continue;
        const std::vector<std::string>& assertions = all.tensors[part.result].assertions;
        if (!assertions.empty()) source.assertions[buffers.size()] = assertions;
        const auto spare =
            homes.contains(part.result) || !assertions.empty() ? unused.end() : unused.find(kind_of(part.result));
        if (spare != unused.end()) homes[part.result] = unused.extract(spare).mapped();
        give_home(part.result);
      }
      for (const formula read : reads_in(each)) {
        const std::int64_t number = all[read].number;
        give_home(number);
        if (buffers[homes[number]].role != buffer_role::temporary || last_reader[number] != &each) continue;
        last_reader[number] = nullptr;
        unused.emplace(kind_of(number), homes[number]);
      }
    }
  }

  void give_home(std::int64_t number) {
    if (!homes.try_emplace(number, buffers.size()).second) return;
    const tensor& each = all.tensors[number];
    buffers.push_back({each.role, each.type, each.shape, {}, number, each.where});
    for (std::size_t slot = 0; slot < each.shape.size(); ++slot) buffers.back().slots.push_back(slot);
  }

  /// A name for `extent` that is not `taken`: `stem`, or that with a number. With `any_stem`, a known name is
  /// preferred.
  std::string name_for(size extent, std::string stem, const std::set<std::string>& taken, bool any_stem) {
    extent = all.resolved(extent);
    if (all.is_pair(extent)) all.refuse_pair();
    if (!extent.is_static()) stem = all.spelled(extent);
    const std::int64_t length = extent.is_static() ? extent.value : dynamic;
    for (const named_size& known : source.sizes) {
      const std::string name(known.name());
      if (any_stem && extent.is_static() && known.size == length && !taken.contains(name)) return name;
    }
    for (int number = 1;; ++number) {
      std::string name = number == 1 ? stem : fmt::format("{}{}{}", stem, extent.is_static() ? "" : "_", number);
      if (taken.contains(name) || source.sizes.find(name).value_or(length) != length) continue;
      if (!extent.is_static() && !source.sizes.find(name))
        derive(name, number > 1 ? size_rule{extent.value} : all.rule_of(extent));
      if (source.sizes.count == source.sizes.entries.size() && !source.sizes.find(name))
        refuse_at(all.where, "the function needs over {} differently sized dimensions", source.sizes.count);
      source.sizes.set(name, length);
      return name;
    }
  }

  void derive(const std::string& name, const size_rule& rule) {
    if (name == all.spelled({rule.base})) return;
    source.derived[name] = {name_for({rule.base}, "S", {}, true), rule.scale, rule.offset, rule.divisor};
  }

  void name_loops(planned_kernel& group, const stage& each) {
    all.where = each.where;
    for (const formula part : all.parts_of(each.roots())) {
      const bool has_size = all[part].kind == form::extent || all[part].kind == form::inside;
      if (has_size && !all.resolved({all[part].number}).is_static()) name_for({all[part].number}, "S", {}, true);
    }
    std::set<std::string> taken;
    for (const auto& entry : group.names) taken.insert(entry.second);
    const auto name = [&](variable loop, const char* stem, bool any_stem) {
      if (!group.names.contains(loop))
        taken.insert(group.names[loop] = name_for(all.extent(loop), stem, taken, any_stem));
    };
    const bool is_product = each.roles.is_product;
    const variables& main = is_product ? each.roles.accumulator : each.loops;
    if (main.size() > 1) name(main[main.size() - 2], "M", !is_product);
    if (!main.empty()) name(main.back(), "N", !is_product);
    if (each.roles.tiled) name(*each.roles.tiled, "K", !is_product);
    for (const variable loop : each.loops) name(loop, "B", !is_product);
    if (each.is_attention()) name(each.reduced->depth.front(), "R", true);
    for (const variable loop : each.roles.stepped) name(loop, "R", true);
  }

  void name_buffer_dimensions() {
    for (planned_buffer& buffer : buffers) buffer.dimensions.resize(buffer.shape.size());
    // For the reader's sake, a dimension is named after the first loop that walks it.
    const auto follow = [&](const planned_kernel& each, std::int64_t number, const index_list& indices) {
      planned_buffer& buffer = buffers[homes.at(number)];
      for (std::size_t axis = 0; axis < indices.size(); ++axis) {
        std::string& name = buffer.dimensions[buffer.slots[axis]];
        if (!name.empty() || !indices[axis].is_plain()) continue;
        const variable loop = indices[axis].terms.begin()->first;
        if (all.extent(loop).is_static() && all.same(all.extent(loop), buffer.shape[buffer.slots[axis]]))
          name = each.names.at(loop);
      }
    };
    for (const planned_kernel& each : kernels) {
      for (const formula read : reads_in(each)) follow(each, all[read].number, all[read].indices);
      for (const stage& part : each.stages) {
        if (part.is_stored) follow(each, part.result, part.stored_at);
      }
    }
    for (planned_buffer& buffer : buffers) {
      all.where = buffer.where;
      for (std::size_t axis = 0; axis < buffer.shape.size(); ++axis) {
        if (buffer.dimensions[axis].empty()) buffer.dimensions[axis] = name_for(buffer.shape[axis], "S", {}, true);
      }
    }
  }
};

}  // namespace pantile::detail::importer
