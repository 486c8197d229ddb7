// Loops. Each `parallel` is one kernel of the program; the others run in order inside it.
#pragma once

#include <pantile/lang/index.hpp>
#include <pantile/lang/tile.hpp>

#include <optional>
#include <tuple>
#include <utility>

namespace pantile {
namespace detail {

template <class Index>
Index index_of(loop_handle loop) {
  return {affine_form{.terms = {{.loop = loop, .factor = 1}}, .constant = 0}};
}

template <class Carried, class Result>
tile_handle carry(const Result& result, place where) {
  static_assert(std::is_same_v<value_type_of<Result>, value_type_of<Carried>>,
                "pantile: a fold's body must return tiles of the element types that it carries");
  static_assert(dimensions_of<Result>::template is_within<dimensions_of<Carried>>,
                "pantile: a fold's body returns a dimension that its initial value lacks; reduce it with sum or mma");
  return conform<value_type_of<Carried>, dimensions_of<Carried>>(result, where);
}

template <class Index, any_tile... Carried, class Body>
std::tuple<Carried...> fold_tuple(const std::tuple<Carried...>& initial, const Body& body, const loop_options& options,
                                  place where) {
  return [&]<std::size_t... Each>(std::index_sequence<Each...>) {
    using handles = std::array<tile_handle, sizeof...(Each)>;
    builder& build = building(where);
    const auto opened =
        build.open_fold(Index::axis_type::name, options, handles{access::handle_of(std::get<Each>(initial))...}, where);

    [[maybe_unused]] const auto results =
        body(index_of<Index>(opened.loop), access::wrap<Carried>(opened.carried[Each])...);
    [[maybe_unused]] const auto closed =
        build.close_fold(handles{carry<Carried>(std::get<Each>(results), where)...}, where);
    return std::tuple<Carried...>{access::wrap<Carried>(closed[Each])...};
  }(std::index_sequence_for<Carried...>{});
}

/// How many tiles a fold carries in a `T`, or -1 if that is neither a tile nor a tuple of them.
template <class T>
inline constexpr int carried_count = any_tile<T> ? 1 : -1;
template <any_tile... Tiles>
inline constexpr int carried_count<std::tuple<Tiles...>> = sizeof...(Tiles);

template <any_tile Tile>
std::tuple<Tile> as_tuple(const Tile& tile) {
  return {tile};
}
template <class... Tiles>
std::tuple<Tiles...> as_tuple(const std::tuple<Tiles...>& tiles) {
  return tiles;
}

/// Each mistake gets one sentence, and nothing that depends on it is compiled.
template <class Index, class Body, class... Carried>
constexpr bool is_fold_body(const std::tuple<Carried...>* /*carried*/) {
  if constexpr (!std::is_invocable_v<const Body&, Index, Carried...>) {
    static_assert(std::is_void_v<Body>,
                  "pantile: a fold's body takes the index and then each carried tile, as in [&](auto k, auto acc)");
    return false;
  } else {
    constexpr int count = carried_count<std::remove_cvref_t<std::invoke_result_t<const Body&, Index, Carried...>>>;
    static_assert(count >= 0, "pantile: a fold's body must return the next tile, or a std::tuple of the next tiles");
    static_assert(count < 0 || count == sizeof...(Carried),
                  "pantile: a fold's body must return as many tiles as it carries");
    return count == sizeof...(Carried);
  }
}

template <class Index, class Initial, class Body>
Initial fold_over(const Initial& initial, const Body& body, const loop_options& options, place where) {
  static_assert(carried_count<Initial> >= 0,
                "pantile: a fold starts from a tile, or a std::tuple of tiles, such as zeros<f32>(m)");
  if constexpr (carried_count<Initial> >= 0) {
    if constexpr (is_fold_body<Index, Body>(static_cast<const decltype(as_tuple(initial))*>(nullptr))) {
      const auto wrapped = [&](auto... given) { return as_tuple(body(std::move(given)...)); };
      return std::make_from_tuple<Initial>(fold_tuple<Index>(as_tuple(initial), wrapped, options, where));
    }
  }
  return initial;
}

template <class Dimension, class Body>
void loop_for_stores(const Body& body, loop_step step, place where) {
  if constexpr (std::is_invocable_v<const Body&, const range<Dimension>&>) {
    const auto wrapped = [&](const range<Dimension>& index) {
      body(index);
      return std::tuple{};
    };
    fold_tuple<range<Dimension>>(std::tuple{}, wrapped, {step}, where);
  } else {
    static_assert(std::is_void_v<Body>, "pantile: the body of this loop takes one index, as in [&](auto n)");
  }
}

template <class Condition>
loop_options under_condition(const Condition& condition) {
  static_assert(std::is_same_v<value_type_of<Condition>, bool>, "pantile: when needs a comparison as its condition");
  return {.step = loop_step::element, .condition = access::handle_of(condition)};
}

/// The index that `when` keeps from its body.
using no_position = position<dim<"when">>;

}  // namespace detail

/// Runs `body(range<Dimensions>...)` for every tile, in no particular order.
template <dimension... Dimensions, class Body>
void parallel(const Body& body, std::source_location caller = std::source_location::current()) {
  using namespace detail;
  static_assert(list<Dimensions...>::is_distinct, "pantile: parallel names a dimension twice");
  static_assert(sizeof...(Dimensions) <= largest_rank, "pantile: parallel runs over at most 6 dimensions");
  const place where = here(caller);
  [[maybe_unused]] const auto loops = building(where).open_kernel(list<Dimensions...>::names, where);
  if constexpr (std::is_invocable_v<const Body&, range<Dimensions>...>) {
    [&]<std::size_t... Each>(std::index_sequence<Each...>) {
      body(index_of<range<Dimensions>>(loops[Each])...);
    }(std::index_sequence_for<Dimensions...>{});
  } else {
    static_assert(std::is_void_v<Body>,
                  "pantile: the body of parallel takes an index for each dimension, as in [&](auto m, auto n)");
  }
  building(where).close_kernel(where);
}

/// Threads a tile, or a tuple of tiles, through `body(range<Dimension>, carried...)`, tile by tile.
template <dimension Dimension, class Initial, class Body>
Initial fold(const Initial& initial, const Body& body, std::source_location caller = std::source_location::current()) {
  return detail::fold_over<range<Dimension>>(initial, body, {}, detail::here(caller));
}

/// As `fold`, over the positions below `end` only: the others reach no reduction and no `mma` along `Dimension`. `end`
/// is an index, and may differ from row to row. The loop stops as soon as every row has ended, unless `end` has a
/// loaded part that varies within a tile.
template <dimension Dimension, detail::index_like End, class Initial, class Body>
Initial fold_below(const End& end, const Initial& initial, const Body& body,
                   std::source_location caller = std::source_location::current()) {
  return detail::fold_over<range<Dimension>>(initial, body, {.end = detail::form_of(end)}, detail::here(caller));
}

/// As `fold`, one `position<Dimension>` at a time. It suits the taps of a filter.
template <dimension Dimension, class Initial, class Body>
Initial fold_each(const Initial& initial, const Body& body,
                  std::source_location caller = std::source_location::current()) {
  return detail::fold_over<position<Dimension>>(initial, body, {detail::loop_step::element}, detail::here(caller));
}

/// Runs `body(range<Dimension>)` tile by tile, for its stores.
template <dimension Dimension, class Body>
void sequential(const Body& body, std::source_location caller = std::source_location::current()) {
  detail::loop_for_stores<Dimension>(body, detail::loop_step::tile, detail::here(caller));
}

/// Runs `body(range<Dimension>)` once, on a tile that holds the whole dimension, which must be static. So a reduction
/// along it needs no `fold`, and its result can be stored along it too.
template <dimension Dimension, class Body>
void whole(const Body& body, std::source_location caller = std::source_location::current()) {
  detail::loop_for_stores<Dimension>(body, detail::loop_step::whole, detail::here(caller));
}

/// Runs `body()`, for its stores, only where `condition` holds. Elsewhere none of its work is done. If the condition
/// has dimensions, tiles take those one position at a time.
template <detail::any_tile Condition, class Body>
void when(const Condition& condition, const Body& body, std::source_location caller = std::source_location::current()) {
  using namespace detail;
  if constexpr (std::is_invocable_v<const Body&>) {
    const auto wrapped = [&](const no_position& /*index*/) {
      body();
      return std::tuple{};
    };
    fold_tuple<no_position>(std::tuple{}, wrapped, under_condition(condition), here(caller));
  } else {
    static_assert(std::is_void_v<Body>, "pantile: the body of when takes nothing, as in [&] { ... }");
  }
}

/// Gives `body(tiles...)` where `condition` holds, and elsewhere `tiles`, which is a tile or a tuple of them.
template <detail::any_tile Condition, class Tiles, class Body>
Tiles when(const Condition& condition, const Tiles& tiles, const Body& body,
           std::source_location caller = std::source_location::current()) {
  using namespace detail;
  const auto wrapped = [&](const no_position& /*index*/, const auto&... given) { return body(given...); };
  return fold_over<no_position>(tiles, wrapped, under_condition(condition), here(caller));
}

}  // namespace pantile
