// Replays a plan through the builder, with the calls that the same kernel written as a template would make.
#pragma once

#include <pantile/import/plan.hpp>

namespace pantile::detail::importer {

class kernel_emitter {
 public:
  kernel_emitter(const plan& program, const planned_kernel& each, std::span<const tensor_handle> buffers)
      : plan_(program),
        all_(program.all),
        kernel_(each),
        buffers_(buffers),
        build_(building(each.stages.front().where)) {}

  void emit() {
    where_ = kernel_.stages.front().where;
    const std::vector<loop_handle> opened = build_.open_kernel(names_of(kernel_.rows), where_);
    for (std::size_t number = 0; number < opened.size(); ++number) loops_[kernel_.rows[number]] = opened[number];
    if (kernel_.held) open_loop(*kernel_.held, loop_step::whole);
    for (const stage& each : kernel_.stages) emit_stage(each);
    if (kernel_.held) build_.close_fold({}, where_);
    build_.close_kernel(where_);
  }

 private:
  /// It stays in the type that it was loaded or converted in until a user needs another. A constant is made by each
  /// user, in the shape that it needs.
  struct tile {
    tile_handle handle;
    element type = element::f32;
    variables axes;
    std::optional<double> constant;
  };
  using tiles = std::vector<tile>;

  void open_loop(variable loop, loop_step step) {
    loops_[loop] = build_.open_fold(kernel_.names.at(loop), {step}, {}, where_).loop;
  }

  void emit_stage(const stage& each) {
    stage_ = &each;
    where_ = each.where;
    const variables inner = each.is_attention() ? each.reduced->depth : kernel_.inner_loops(each);
    for (const variable loop : inner) open_loop(loop, each.is_attention() ? loop_step::whole : loop_step::tile);
    const tile value = results_[each.result] =
        evaluate({each.value}, each.reduced ? reduce_once(inner.empty()) : tiles{}).front();
    where_ = all_.tensors[each.result].where;
    if (each.is_stored) {
      const std::size_t home = plan_.homes.at(each.result);
      build_.store(buffers_[home], conformed(value, plan_.buffers[home].type, each.loops),
                   forms_in(plan_.buffers[home], each.stored_at), where_);
    }
    for (std::size_t level = 0; level < inner.size(); ++level) build_.close_fold({}, where_);
  }

  /// Merged matmuls have one reduction, and torch-mlir's layer norm takes its mean twice.
  tiles reduce_once(bool is_outermost) {
    const reduction& reduced = *stage_->reduced;
    if (reduced.is_attention()) return attend();
    if (!reduced.combiner || !is_outermost) return reduce();
    tiles& known = reductions_[{*reduced.combiner, reduced.steps, reduced.loops}];
    return known.empty() ? known = reduce() : known;
  }

  [[nodiscard]] std::vector<std::string_view> names_of(const variables& loops) const {
    std::vector<std::string_view> names;
    for (const variable loop : loops) names.emplace_back(kernel_.names.at(loop));
    return names;
  }

  [[nodiscard]] affine_form form_of(const index& position) const {
    affine_form result{.constant = position.constant};
    for (const auto& [loop, factor] : position.terms) result.terms.push_back({loops_.at(loop), factor});
    return result;
  }

  [[nodiscard]] std::vector<affine_form> forms_in(const planned_buffer& buffer, const index_list& indices) const {
    std::vector<affine_form> forms(buffer.shape.size());
    for (std::size_t axis = 0; axis < indices.size(); ++axis) forms[buffer.slots[axis]] = form_of(indices[axis]);
    return forms;
  }

  /// The tiled loops that move the indices, in the order of memory.
  [[nodiscard]] variables axes_of(const index_list& indices) const {
    variables axes;
    for (const index& position : indices) {
      std::multimap<std::int64_t, variable> by_step;
      for (const auto& [loop, factor] : position.terms) by_step.emplace(-std::abs(factor), loop);
      for (const auto& [step, loop] : by_step) {
        if (!has(axes, loop) && !has(stage_->roles.stepped, loop)) axes.push_back(loop);
      }
    }
    return axes;
  }

  tile_handle conformed(const tile& value, element type, const variables& axes) {
    if (value.constant) return build_.constant(type, *value.constant, names_of(axes), where_);
    const tile_handle cast = value.type == type ? value.handle : build_.cast(value.handle, type, where_);
    return value.axes == axes ? cast : build_.arrange(cast, names_of(axes), where_);
  }

  /// The order of the first operand that has every axis, so that it need not be transposed.
  [[nodiscard]] variables common_axes(const tiles& operands) const {
    variables axes = stage_->loops;
    if (stage_->roles.tiled) axes.push_back(*stage_->roles.tiled);
    std::erase_if(axes, [&](variable axis) {
      return std::ranges::none_of(operands, [&](const tile& operand) { return has(operand.axes, axis); });
    });
    const auto widest = std::ranges::find(operands, axes.size(), [](const tile& each) { return each.axes.size(); });
    return widest == operands.end() ? axes : widest->axes;
  }

  tile applied(operation what, const tiles& operands) {
    const variables axes = common_axes(operands);
    std::vector<tile_handle> handles;
    element type = element::boolean;
    for (const tile& operand : operands) {
      type = operand.type == element::boolean ? operand.type : accumulator_of(operand.type);
      handles.push_back(conformed(operand, type, axes));
    }
    const bool compares = what >= operation::less && what <= operation::not_equal;
    return {build_.apply(what, handles, where_), compares ? element::boolean : type, axes};
  }

  static tile number(element type, double value) { return {.type = type, .constant = value}; }

  tile length(size extent) {
    extent = all_.resolved(extent);
    if (extent.is_static()) return number(element::i32, static_cast<double>(extent.value));
    return {build_.extent(all_.spelled(extent), where_), element::i32};
  }

  tile coordinate(const index& position) {
    const variables axes = axes_of({position});
    return {build_.coordinate(form_of(position), names_of(axes), where_), element::i32, axes};
  }

  tile restored(const tile& stored, element type) {
    return type == element::boolean ? applied(operation::not_equal, {stored, number(element::i32, 0)}) : stored;
  }

  /// An i64 stops at the ends of the range of i32, since wrapping could bring it back into the tensor.
  tile as_position(const tile& value) {
    if (value.type != element::i64) return value;
    const interval ends = values_of(element::i32);
    return applied(operation::minimum, {applied(operation::maximum, {value, number(element::i64, ends.least)}),
                                        number(element::i64, ends.most)});
  }

  tile gathered(const expression& read, const tiles& positions) {
    const std::size_t home = plan_.homes.at(read.number);
    const planned_buffer& buffer = plan_.buffers[home];
    std::vector<affine_form> forms(buffer.shape.size());
    variables axes;
    for (std::size_t axis = 0; axis < positions.size(); ++axis) {
      const tile position = as_position(positions[axis]);
      const std::optional<index> affine = all_.index_in(read.operands[axis]);
      forms[buffer.slots[axis]] =
          affine ? form_of(*affine) : affine_form{.computed = {{conformed(position, element::i32, position.axes)}}};
      std::ranges::copy_if(position.axes, std::back_inserter(axes), [&](variable each) { return !has(axes, each); });
    }
    return restored({build_.load(buffers_[home], forms, names_of(axes), where_), buffer.type, axes}, read.type);
  }

  tile loaded(const expression& read) {
    const std::size_t home = plan_.homes.at(read.number);
    const planned_buffer& buffer = plan_.buffers[home];
    const variables axes = axes_of(read.indices);
    const tile value{build_.load(buffers_[home], forms_in(buffer, read.indices), names_of(axes), where_), buffer.type,
                     axes};
    return restored(value, read.type);
  }

  tile made(formula part, const tiles& operands, const tiles& carried) {
    const expression& each = all_[part];
    switch (each.kind) {
      case form::constant: return number(each.type, *all_.constant_in(part));
      case form::position: return coordinate(each.indices.front());
      case form::extent: return length({each.number});
      case form::inside: {
        const tile position = coordinate(each.indices.front());
        const tile limit = length({each.number});
        return applied(operation::both, {applied(operation::greater_equal, {position, number(element::i32, 0)}),
                                         applied(operation::less, {position, limit})});
      }
      case form::read: return results_.contains(each.number) ? results_.at(each.number) : loaded(each);
      case form::gather: return gathered(each, operands);
      case form::bit_cast:
        return {build_.bit_cast(conformed(operands.front(), static_cast<element>(each.number), operands.front().axes),
                                each.narrow, where_),
                each.narrow, operands.front().axes};
      case form::carried: return carried.at(each.number);
      case form::across: return reduced(each.what, operands.front(), each.type, static_cast<variable>(each.number));
      case form::matmul: {
        // The scores have the keys where the result has its columns.
        variables axes = stage_->roles.accumulator;
        if (static_cast<variable>(each.number) != stage_->roles.tiled) axes.back() = *stage_->roles.tiled;
        return multiplied(each.operands, operands, {conformed(operands.back(), each.type, axes), each.type, axes});
      }
      case form::convert: {
        const tile& source = operands.front();
        return {build_.cast(conformed(source, source.type, source.axes), each.narrow, where_), each.narrow,
                source.axes};
      }
      default: break;
    }
    tile result = applied(each.what, operands);
    if (each.narrow == each.type || all_.stays_within(each, each.narrow)) return result;
    return {build_.cast(result.handle, each.narrow, where_), each.narrow, result.axes};
  }

  tiles evaluate(const formulas& roots, const tiles& carried) {
    std::map<formula, tile> values;
    const auto values_for = [&](const formulas& wanted) {
      tiles found;
      for (const formula each : wanted) found.push_back(values.at(each));
      return found;
    };
    for (const formula part : all_.parts_of(roots)) {
      where_ = all_.place_of(part);
      // Stages share a formula of their accumulator alone, and it has the line of the first that needed it.
      if (all_.uses_carried(part) && where_.line < stage_->where.line) where_ = all_.tensors[stage_->result].where;
      values[part] = made(part, values_for(all_[part].operands), carried);
    }
    where_ = stage_->where;
    return values_for(roots);
  }

  tiles attend() {
    const reduction& reduced = *stage_->reduced;
    const variables& result = stage_->roles.accumulator;
    tiles carried = evaluate(reduced.starts, {});
    for (int pass = 0; pass <= std::ranges::max(reduced.passes); ++pass) {
      std::vector<std::size_t> slots;
      formulas steps;
      std::vector<tile_handle> handles;
      for (std::size_t slot = 0; slot < carried.size(); ++slot) {
        if (reduced.passes[slot] != pass) continue;
        const variables axes(result.begin(), result.end() - (slot + 1 < carried.size() ? 1 : 0));
        carried[slot] = {conformed(carried[slot], carried[slot].type, axes), carried[slot].type, axes};
        slots.push_back(slot), steps.push_back(reduced.steps[slot]), handles.push_back(carried[slot].handle);
      }
      const builder::opened_fold opened = build_.open_fold(kernel_.names.at(reduced.loops[0]), {}, handles, where_);
      loops_[reduced.loops[0]] = opened.loop;
      for (const auto& [slot, handle] : llvm::zip(slots, opened.carried)) carried[slot].handle = handle;
      for (auto [slot, handle, next] : llvm::zip(slots, handles, evaluate(steps, carried)))
        handle = conformed(next, carried[slot].type, carried[slot].axes);
      for (const auto& [slot, handle] : llvm::zip(slots, build_.close_fold(handles, where_)))
        carried[slot].handle = handle;
    }
    return carried;
  }

  tiles reduce() {
    const reduction& reduced = *stage_->reduced;
    const variables& axes = stage_->roles.accumulator;
    tiles carried = evaluate(reduced.starts, {});
    if (reduced.combiner) {
      const element type = all_[reduced.steps.front()].type;
      carried.assign(reduced.steps.size(), number(type, identity_of(*reduced.combiner, type)));
    }
    // A target may keep what a loop carries in memory, where there are no booleans.
    const auto handles_of = [&](const tiles& values) {
      std::vector<tile_handle> handles(values.size());
      for (std::size_t slot = 0; slot < values.size(); ++slot)
        handles[slot] = conformed(values[slot], accumulator_of(all_[reduced.steps[slot]].type), axes);
      return handles;
    };
    const auto adopt = [&](const std::vector<tile_handle>& handles) {
      for (std::size_t slot = 0; slot < handles.size(); ++slot) {
        const element type = all_[reduced.steps[slot]].type;
        carried[slot] = restored({handles[slot], accumulator_of(type), axes}, type);
      }
    };
    // With no loop around it, the accumulator is made here.
    if (stage_->roles.tiled && stage_->roles.tiled == kernel_.held) adopt(handles_of(carried));
    variables nest = stage_->roles.stepped;
    if (stage_->roles.tiled && stage_->roles.tiled != kernel_.held) nest.push_back(*stage_->roles.tiled);
    for (const variable loop : nest) {
      const loop_step step = loop == stage_->roles.tiled ? loop_step::tile : loop_step::element;
      const builder::opened_fold opened = build_.open_fold(kernel_.names.at(loop), {step}, handles_of(carried), where_);
      loops_[loop] = opened.loop;
      adopt(opened.carried);
    }
    carried = !reduced.combiner          ? evaluate(reduced.steps, carried)
              : stage_->roles.is_product ? with_products(carried)
                                         : tiles{combined(carried.front())};
    for (std::size_t level = 0; level < nest.size(); ++level) adopt(build_.close_fold(handles_of(carried), where_));
    return carried;
  }

  tile combined(const tile& sum) {
    const operation combiner = *stage_->reduced->combiner;
    tile term = evaluate(stage_->reduced->steps, {}).front();
    if (stage_->roles.tiled) term = reduced(combiner, term, sum.type, *stage_->roles.tiled);
    return applied(combiner, {sum, term});
  }

  tile reduced(operation combiner, const tile& term, element type, variable along) {
    variables axes = term.axes;
    if (!has(axes, along)) axes.push_back(along);
    const tile_handle total = build_.reduce(combiner, conformed(term, type, axes), kernel_.names.at(along), where_);
    std::erase(axes, along);
    return {total, type, axes};
  }

  tiles with_products(tiles sums) {
    formulas factors;
    for (const formula step : stage_->reduced->steps) llvm::append_range(factors, all_[step].operands);
    const tiles values = evaluate(factors, {});
    for (std::size_t slot = 0; slot < sums.size(); ++slot)
      sums[slot] = multiplied(std::span(factors).subspan(2 * slot), std::span(values).subspan(2 * slot), sums[slot]);
    return sums;
  }

  /// Adds the product of the first two `values`, in the narrowest type that holds their formulas.
  tile multiplied(std::span<const formula> factors, std::span<const tile> values, const tile& sum) {
    std::array types{all_.narrowest(factors[0]), all_.narrowest(factors[1])};
    for (const element half : {element::f16, element::bf16}) {
      if (all_.fits(factors[0], half) && all_.fits(factors[1], half)) types.fill(half);
    }
    const int bytes = std::max(bytes_of(types[0]), bytes_of(types[1]));
    // Only signed and unsigned bytes mix.
    if (types[0] != types[1] && bytes > 1) types.fill(sum.type == element::i32 && bytes == 2 ? element::i16 : sum.type);
    const tile_handle left = conformed(values[0], types[0], values[0].axes);
    const tile_handle right = conformed(values[1], types[1], values[1].axes);
    return {build_.mma(left, right, sum.handle, where_), sum.type, sum.axes};
  }

  const plan& plan_;
  const graph& all_;
  const planned_kernel& kernel_;
  std::span<const tensor_handle> buffers_;
  builder& build_;
  place where_;
  std::map<variable, loop_handle> loops_;
  const stage* stage_ = nullptr;
  std::map<std::int64_t, tile> results_;  ///< Of the stages so far, by their tensors.
  std::map<std::tuple<operation, formulas, variables>, tiles> reductions_;
};

inline void emit_program(const plan& program) {
  std::vector<tensor_handle> handles;
  for (const planned_buffer& buffer : program.buffers) {
    const std::vector<std::string_view> dimensions(buffer.dimensions.begin(), buffer.dimensions.end());
    const shared_bytes& contents = program.all.tensors[buffer.tensor].contents;
    handles.push_back(building(buffer.where).tensor(buffer.role, buffer.type, dimensions, contents, buffer.where));
  }
  for (const planned_kernel& each : program.kernels) kernel_emitter(program, each, handles).emit();
}

}  // namespace pantile::detail::importer
