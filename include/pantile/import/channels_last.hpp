// Chooses the layout of images for a whole program. A GPU's matmul wants the channels of a pixel side by side, and
// PyTorch puts them a plane apart. So each convolution gets its image and its filter with the channels last, and leaves
// its result so, as does the elementwise work and the pooling that follows.
//
// A temporary just changes its layout, a constant is rearranged while compiling, and an argument is copied once.
#pragma once

#include <pantile/import/constant_folding.hpp>
#include <pantile/import/loop_roles.hpp>

namespace pantile::detail::importer {

class channel_mover {
 public:
  /// `arguments` are the tensors whose layout is the caller's.
  channel_mover(graph& all, std::set<std::int64_t> arguments) : all_(all), fixed_(std::move(arguments)) {}

  std::vector<kernel> run(std::vector<kernel> kernels) {
    for (kernel& each : kernels) {
      if (!plan_convolution(each)) follow_operands(each);
    }
    for (const auto& [number, dimension] : channels_) {
      if (is_movable(number)) all_.tensors[number].shape = moved(all_.tensors[number].shape, dimension);
    }
    for (kernel& each : kernels) {
      all_.where = each.where;
      each.value = relaid(each.value, false);
      if (each.reduced) {
        for (formula& start : each.reduced->starts) start = relaid(start, false);
        for (formula& step : each.reduced->steps) step = relaid(step, each.matmul_rows.has_value());
      }
      store(std::move(each));
    }
    return std::move(done_);
  }

 private:
  static variable loop_of(const index& plain) { return plain.terms.begin()->first; }

  template <class Item>
  static std::vector<Item> moved(std::vector<Item> items, std::size_t dimension) {
    const auto rest = std::span(items).subspan(dimension);
    std::ranges::rotate(rest, rest.begin() + 1);
    return items;
  }

  [[nodiscard]] bool is_movable(std::int64_t number) const {
    return all_.tensors[number].role == buffer_role::temporary && !fixed_.contains(number);
  }

  /// Asks for the dimension that `channel` walks to come last. The first request for a tensor counts.
  void request(std::int64_t number, const index_list& indices, variable channel) {
    const std::size_t dimension = std::ranges::find(indices, all_.at(channel)) - indices.begin();
    if (dimension + 1 < indices.size()) channels_.try_emplace(number, dimension);
  }

  /// A convolution is a matmul with a window, or with several dimensions of pixels behind its channels.
  bool plan_convolution(kernel& each) {
    const loop_roles roles = roles_of(all_, each);
    if (!roles.is_product || each.is_attention()) return false;
    const formulas factors = all_[each.reduced->steps.front()].operands;
    for (const std::size_t side : {0U, 1U}) {
      const expression& image = all_[factors[side]];
      const auto channel = std::ranges::find(image.indices, all_.at(*roles.tiled));
      if (image.kind != form::read || channel == image.indices.end()) continue;
      variables filters = each.loops;
      std::erase_if(filters, [&](variable loop) { return all_.varies_with(factors[side], {loop}); });
      variables pixels;
      for (const index& position : std::ranges::subrange(channel + 1, image.indices.end())) {
        std::ranges::copy_if(each.loops, std::back_inserter(pixels),
                             [&](variable loop) { return position.factor(loop) != 0; });
      }
      if (filters.size() != 1 || pixels.size() < (roles.stepped.empty() ? 2 : 1) ||
          all_.varies_with(factors[1 - side], pixels))
        continue;
      for (const formula part : all_.parts_of(each.reduced->steps)) {
        if (all_[part].kind == form::read) request(all_[part].number, all_[part].indices, *roles.tiled);
      }
      request(each.result, each.stored_at, filters.front());
      put_last(each.loops, filters.front());
      each.matmul_rows = pixels.back();
      return true;
    }
    return false;
  }

  void follow_operands(const kernel& each) {
    for (const formula part : all_.parts_of(each.roots())) {
      const expression& read = all_[part];
      if (read.kind != form::read || !channels_.contains(read.number) || !is_movable(read.number)) continue;
      const index& channel = read.indices[channels_.at(read.number)];
      if (channel.is_plain() && is_movable(each.result) && read.indices.size() == each.stored_at.size())
        request(each.result, each.stored_at, loop_of(channel));
    }
  }

  /// With `may_copy`, an argument or a constant gets its copy here. Later kernels then use that too.
  formula relaid(formula root, bool may_copy) {
    std::map<formula, formula> done;
    for (const formula part : all_.parts_of({root})) {
      expression each = all_[part];
      for (formula& operand : each.operands) operand = done.at(operand);
      if (each.reads_memory() && channels_.contains(each.number)) {
        const std::size_t dimension = channels_.at(each.number);
        if (may_copy && !is_movable(each.number) && !copies_.contains(each.number)) copy(each.number, dimension);
        if (is_movable(each.number) || copies_.contains(each.number)) {
          if (each.kind == form::read) each.indices = moved(each.indices, dimension);
          if (each.kind == form::gather) each.operands = moved(each.operands, dimension);
          if (!is_movable(each.number)) each.number = copies_.at(each.number);
        }
      }
      all_.where = all_.place_of(part);
      done[part] = each == all_[part] ? part : all_.rebuilt(each);
    }
    return done.at(root);
  }

  void copy(std::int64_t number, std::size_t dimension) {
    const variables axes = all_.add_axes(all_.tensors[number].shape);
    std::vector<variables> groups;
    for (const variable axis : moved(axes, dimension)) groups.push_back({axis});
    const formula value = all_.read(number, all_.at(axes));
    const expression& made = all_[all_.add_computed(groups, value)];
    copies_[number] = made.number;
    if (!fold_constant(all_, all_.tensors.back()))
      done_.push_back({made.number, moved(axes, dimension), value, {}, all_.where, made.indices});
  }

  /// A result of the function goes through a temporary, as a transposing kernel is faster than a matmul's stores.
  void store(kernel each) {
    const std::int64_t result = each.result;
    if (!channels_.contains(result) || (!is_movable(result) && !each.matmul_rows)) return done_.push_back(each);
    const std::size_t dimension = channels_.at(result);
    each.stored_at = moved(each.stored_at, dimension);
    if (each.stored_at.back().is_plain()) put_last(each.loops, loop_of(each.stored_at.back()));
    done_.push_back(each);
    if (is_movable(result)) return;
    tensor& between = all_.tensors.emplace_back(all_.tensors[result]);
    const variables axes = all_.add_axes(between.shape);
    between.shape = moved(between.shape, dimension);
    done_.back().result = copies_[result] = std::ssize(all_.tensors) - 1;
    done_.push_back(
        {result, axes, all_.read(copies_[result], moved(all_.at(axes), dimension)), {}, each.where, all_.at(axes)});
  }

  graph& all_;
  std::set<std::int64_t> fixed_;
  std::map<std::int64_t, std::size_t> channels_;  ///< The dimension that each tensor is to have last.
  std::map<std::int64_t, std::int64_t> copies_;
  std::vector<kernel> done_;
};

}  // namespace pantile::detail::importer
