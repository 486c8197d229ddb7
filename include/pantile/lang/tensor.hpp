// Tensors are arrays in device memory, and `load` and `store` move tiles out of and into them.
// A load past either edge gives zero; a store there is dropped.
#pragma once

#include <pantile/lang/index.hpp>
#include <pantile/lang/tile.hpp>

#include <span>
#include <tuple>

namespace pantile {

/// Integers of 4 bits, for inputs. Along the last dimension a byte holds two, the first in its low bits, and each row
/// starts a new byte. The caller passes those bytes as u8, and `load` gives a tile of i8 or u8.
struct i4 {};
struct u4 {};

namespace detail {

template <class T>
concept packed_element = std::same_as<T, i4> || std::same_as<T, u4>;

/// The element type of a tensor's memory.
template <class T>
inline constexpr element held_element = element_of<std::conditional_t<packed_element<T>, u8, T>>;

/// Declares a tensor to the builder.
template <class T, class... Dimensions>
tensor_handle declare_tensor(buffer_role role, shared_bytes contents, place where) {
  std::array names = list<Dimensions...>::names;
  if constexpr (packed_element<T>) names.back() = building(where).halved(names.back(), where);
  return building(where).tensor(role, held_element<T>, names, std::move(contents), where);
}

template <buffer_role Role, class T, class... Dimensions>
class basic_tensor {
  static_assert(storable_element<T> || packed_element<T> || std::is_same_v<T, bool>,
                "pantile: a tensor holds f8e4m3, f8e5m2, f16, bf16, f32, i4, u4, i8, u8, i16, i32, i64 or bool");
  static_assert(
      !packed_element<T> || (Role == buffer_role::input && sizeof...(Dimensions) > 0),
      "pantile: i4 and u4 are for inputs with a dimension; to write them, store bytes of u8 as low | high << 4");
  static_assert((dimension<Dimensions> && ...), "pantile: a tensor's dimensions are types such as dim<\"M\">");
  static_assert(sizeof...(Dimensions) <= largest_rank, "pantile: a tensor has at most 6 dimensions");

 public:
  using value_type = T;

  /// A temporary or an `inout` can be handed to a function written for inputs and outputs.
  template <buffer_role Other>
    requires((Other == buffer_role::temporary || Other == buffer_role::updated) && Role != Other)
  basic_tensor(const basic_tensor<Other, T, Dimensions...>& other) : handle_(access::handle_of(other)) {}

 private:
  friend access;
  explicit basic_tensor(tensor_handle handle) : handle_(handle) {}
  tensor_handle handle_;
};

template <class... Dimensions, class... Indices>
constexpr void check_indices(list<Dimensions...> /*tensor*/, const Indices&... /*indices*/) {
  constexpr std::size_t given = (0 + ... + std::size_t{index_like<Indices>});
  static_assert(given == sizeof...(Dimensions), "pantile: give one index for each dimension of the tensor");
  constexpr bool axes_agree = []<std::size_t... Each>(std::index_sequence<Each...>) {
    using axes = std::tuple<typename index_traits<Indices>::axis_type*...>;
    return ((std::is_same_v<std::tuple_element_t<Each, axes>, void*> ||
             std::is_same_v<std::tuple_element_t<Each, axes>, Dimensions*>) &&
            ...);
  }(std::index_sequence_for<Dimensions...>{});
  static_assert(axes_agree,
                "pantile: an index is on the wrong axis; each must run along the tensor's dimension in that position");
}

/// `Along` lists the tile's dimensions along which the last index varies, and `row` is the tensor's last dimension.
template <class T, class Dimensions, class Along>
auto load_packed(tensor_handle tensor, std::vector<affine_form> forms, std::string_view row, place where) {
  using enum operation;
  builder& build = building(where);
  const auto position = access::wrap<tile_of<i32, Along>>(build.coordinate(forms.back(), Along::names, where));
  forms.back() = form_of(on_bits<shift_right>(position, 1, where));
  const auto bytes = access::wrap<tile_of<u8, Dimensions>>(build.load(tensor, forms, Dimensions::names, where));
  // The last byte of a row of odd length is half padding.
  const auto is_inside = binary<less>(position, access::wrap<tile<i32>>(build.extent(row, where)), where);
  const auto mask =
      binary<multiply>(access::wrap<tile_of<i32, Along>>(conform<i32, Along>(is_inside, where)), 15, where);
  auto bits = on_bits<both>(
      on_bits<shift_right>(bytes, on_bits<shift_left>(on_bits<both>(position, 1, where), 2, where), where), mask,
      where);
  if constexpr (std::is_same_v<T, i4>) bits = binary<subtract>(on_bits<exclusive_or>(bits, 8, where), 8, where);
  using type = std::conditional_t<std::is_same_v<T, i4>, i8, u8>;
  return access::wrap<tile_of<type, Dimensions>>(conform<type, Dimensions>(bits, where));
}

}  // namespace detail

template <class T, class... Dimensions>
using in = detail::basic_tensor<detail::buffer_role::input, T, Dimensions...>;
template <class T, class... Dimensions>
using out = detail::basic_tensor<detail::buffer_role::output, T, Dimensions...>;
/// An output that may be loaded too, and starts with what the caller left in it.
template <class T, class... Dimensions>
using inout = detail::basic_tensor<detail::buffer_role::updated, T, Dimensions...>;

/// Memory that one kernel of a program stores and later ones load. It starts as zeros.
template <class T, dimension... Dimensions>
auto temporary(std::source_location caller = std::source_location::current()) {
  using namespace detail;
  const place where = here(caller);
  return access::wrap<basic_tensor<buffer_role::temporary, T, Dimensions...>>(
      declare_tensor<T, Dimensions...>(buffer_role::temporary, {}, where));
}

/// Values, in row-major order, that are saved in the package. Those of 4 bits are given as their bytes.
template <class T, dimension... Dimensions>
in<T, Dimensions...> constant(std::span<const std::conditional_t<detail::packed_element<T>, u8, T>> values,
                              std::source_location caller = std::source_location::current()) {
  using namespace detail;
  const place where = here(caller);
  return access::wrap<in<T, Dimensions...>>(declare_tensor<T, Dimensions...>(
      buffer_role::constant,
      shared_bytes(std::string(reinterpret_cast<const char*>(values.data()), values.size_bytes())), where));
}

/// The same tensor, indexed along `To` where it had `From`. For x * transpose(x): load(rename<M, N>(x), n, k).
/// The two must have the same size. If either is dynamic that is not checked, and a load past the edge gives zero.
template <dimension From, dimension To, detail::buffer_role Role, class T, class... Dimensions>
auto rename(const detail::basic_tensor<Role, T, Dimensions...>& tensor,
            std::source_location caller = std::source_location::current()) {
  using namespace detail;
  static_assert(list<Dimensions...>::template has<From>, "pantile: the tensor lacks the dimension to be renamed");
  building(here(caller)).require_same_size(From::name, To::name, here(caller));
  return access::wrap<basic_tensor<Role, T, std::conditional_t<std::is_same_v<Dimensions, From>, To, Dimensions>...>>(
      access::handle_of(tensor));
}

// Up to six indices, then the caller's position.
#define PANTILE_INDEX_TYPES                                                                                      \
  detail::optional_index I0 = detail::absent, detail::optional_index I1 = detail::absent,                        \
                         detail::optional_index I2 = detail::absent, detail::optional_index I3 = detail::absent, \
                         detail::optional_index I4 = detail::absent, detail::optional_index I5 = detail::absent
#define PANTILE_INDEX_PARAMETERS                                                                                    \
  const I0 &i0 = {}, const I1 &i1 = {}, const I2 &i2 = {}, const I3 &i3 = {}, const I4 &i4 = {}, const I5 &i5 = {}, \
           std::source_location caller = std::source_location::current()

/// The tile has the dimensions of the ranges in its indices, in order of first use.
template <detail::buffer_role Role, class T, class... Dimensions, PANTILE_INDEX_TYPES>
auto load(const detail::basic_tensor<Role, T, Dimensions...>& tensor, PANTILE_INDEX_PARAMETERS) {
  using namespace detail;
  static_assert(Role != buffer_role::output,
                "pantile: an out tensor cannot be loaded; declare it as inout, or use a temporary");
  check_indices(list<Dimensions...>{}, i0, i1, i2, i3, i4, i5);
  using dimensions = spanned_by<I0, I1, I2, I3, I4, I5>;
  const place where = here(caller);
  std::vector<affine_form> forms = forms_of(i0, i1, i2, i3, i4, i5);
  if constexpr (packed_element<T>) {
    using along = spanned_by<std::tuple_element_t<sizeof...(Dimensions) - 1, std::tuple<I0, I1, I2, I3, I4, I5>>>;
    return load_packed<T, dimensions, along>(access::handle_of(tensor), std::move(forms),
                                             list<Dimensions...>::names.back(), where);
  } else {
    return access::wrap<tile_of<T, dimensions>>(
        building(where).load(access::handle_of(tensor), forms, dimensions::names, where));
  }
}

/// As `load`, but an index past an edge gives `outside`, such as minus infinity for a maximum.
template <detail::number Number, detail::buffer_role Role, class T, class... Dimensions, PANTILE_INDEX_TYPES>
auto load_or(Number outside, const detail::basic_tensor<Role, T, Dimensions...>& tensor, PANTILE_INDEX_PARAMETERS) {
  using namespace detail;
  using dimensions = spanned_by<I0, I1, I2, I3, I4, I5>;
  const place where = here(caller);
  builder& build = building(where);
  const auto loaded = load(tensor, i0, i1, i2, i3, i4, i5, caller);
  using type = decltype(loaded)::value_type;
  tile_handle result = access::handle_of(loaded);
  const std::vector<affine_form> forms = forms_of(i0, i1, i2, i3, i4, i5);
  for (std::size_t axis = 0; axis < forms.size(); ++axis) {
    const auto position =
        access::wrap<tile_of<i32, dimensions>>(build.coordinate(forms[axis], dimensions::names, where));
    const auto size = access::wrap<tile<i32>>(build.extent(list<Dimensions...>::names[axis], where));
    const auto is_from_zero = binary<operation::greater_equal>(position, 0, where);
    const auto is_inside = binary<operation::both>(is_from_zero, binary<operation::less>(position, size, where), where);
    result =
        build.apply(operation::select,
                    std::array{access::handle_of(is_inside), result, conform<type, dimensions>(outside, where)}, where);
  }
  return access::wrap<tile_of<type, dimensions>>(result);
}

/// `value` is broadcast and transposed to the dimensions of the indices.
template <detail::buffer_role Role, class T, class... Dimensions, detail::any_tile Tile, PANTILE_INDEX_TYPES>
void store(const detail::basic_tensor<Role, T, Dimensions...>& tensor, const Tile& value, PANTILE_INDEX_PARAMETERS) {
  using namespace detail;
  using dimensions = spanned_by<I0, I1, I2, I3, I4, I5>;
  static_assert(Role != buffer_role::input, "pantile: an in tensor cannot be stored to; declare it as out");
  static_assert(std::is_same_v<value_type_of<Tile>, T>,
                "pantile: the tile's element type differs from the tensor's; convert it with cast<T>()");
  static_assert(dimensions_of<Tile>::template is_within<dimensions>,
                "pantile: the tile has a dimension that the store's indices lack; index it or reduce it");
  check_indices(list<Dimensions...>{}, i0, i1, i2, i3, i4, i5);
  const place where = here(caller);
  building(where).store(access::handle_of(tensor), conform<T, dimensions>(value, where),
                        forms_of(i0, i1, i2, i3, i4, i5), where);
}

/// Adds each element of `value` to the tensor's, in no particular order, so indices may meet. `value` has every
/// dimension of the `parallel`, and may have some that the indices lack.
template <detail::buffer_role Role, class T, class... Dimensions, detail::any_tile Tile, PANTILE_INDEX_TYPES>
void atomic_add(const detail::basic_tensor<Role, T, Dimensions...>& tensor, const Tile& value,
                PANTILE_INDEX_PARAMETERS) {
  using namespace detail;
  static_assert(Role == buffer_role::updated || Role == buffer_role::temporary,
                "pantile: atomic_add needs an inout tensor, or a temporary");
  static_assert((std::is_same_v<T, f32> || std::is_same_v<T, i32>) && widens_to<value_type_of<Tile>, T>,
                "pantile: atomic_add adds floats to a tensor of f32, or integers to one of i32");
  check_indices(list<Dimensions...>{}, i0, i1, i2, i3, i4, i5);
  using dimensions = joined<spanned_by<I0, I1, I2, I3, I4, I5>, dimensions_of<Tile>>;
  const place where = here(caller);
  building(where).atomic_add(access::handle_of(tensor), conform<T, dimensions>(value, where),
                             forms_of(i0, i1, i2, i3, i4, i5), where);
}

/// A tile of one value, over the given ranges.
template <class T, detail::number Number, PANTILE_INDEX_TYPES>
auto full(Number value, PANTILE_INDEX_PARAMETERS) {
  using namespace detail;
  using dimensions = decltype(spanned_list(i0, i1, i2, i3, i4, i5));
  return access::wrap<tile_of<T, dimensions>>(conform<T, dimensions>(value, here(caller)));
}

template <class T, PANTILE_INDEX_TYPES>
auto zeros(PANTILE_INDEX_PARAMETERS) {
  return full<T>(0, i0, i1, i2, i3, i4, i5, caller);
}

/// Repeats `value` so that it has the dimensions of the given ranges, in their order.
template <detail::any_tile Tile, PANTILE_INDEX_TYPES>
auto broadcast(const Tile& value, PANTILE_INDEX_PARAMETERS) {
  using namespace detail;
  using dimensions = decltype(spanned_list(i0, i1, i2, i3, i4, i5));
  using type = value_type_of<Tile>;
  static_assert(dimensions_of<Tile>::template is_within<dimensions>,
                "pantile: broadcast needs a range for each dimension that the tile already has");
  return access::wrap<tile_of<type, dimensions>>(conform<type, dimensions>(value, here(caller)));
}

#undef PANTILE_INDEX_TYPES
#undef PANTILE_INDEX_PARAMETERS

}  // namespace pantile
