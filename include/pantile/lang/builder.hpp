// The seam between the typed kernel language and MLIR. Templates check types and then call these plain functions,
// so a file of kernels includes no MLIR header. The builder refers to dimensions by name.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/error.hpp>
#include <pantile/core/shared_bytes.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace pantile::detail {

/// Something the builder made. `build` tells a value kept from another compilation from a live one.
template <class Kind>
struct handle {
  std::uint64_t build = 0;
  std::size_t id = 0;
};
using tile_handle = handle<struct tile_kind>;
using tensor_handle = handle<struct tensor_kind>;
using loop_handle = handle<struct loop_kind>;

using name_list = std::span<const std::string_view>;

/// A constant plus multiples of loop indices, and of tiles of i32.
struct affine_form {
  struct term {
    loop_handle loop;
    std::int64_t factor = 1;
  };
  struct computed_term {
    tile_handle tile;
    std::int64_t factor = 1;
  };
  std::vector<term> terms;
  std::int64_t constant = 0;
  std::vector<computed_term> computed{};
};

enum class loop_step : std::uint8_t { tile, element, whole };

struct loop_options {
  loop_step step = loop_step::tile;
  /// Keeps the positions from this one on out of the loop's reductions and its matmuls.
  std::optional<affine_form> end{};
  /// A tile of bool. The loop then has no dimension, and runs once if this holds.
  std::optional<tile_handle> condition{};
};

/// (constant + multiples of extents) / divisor, rounded down.
struct size_form {
  std::vector<std::pair<std::string_view, std::int64_t>> terms{};
  std::int64_t constant = 0;
  std::int64_t divisor = 1;
};

enum class operation : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  remainder,  ///< Of integers, with the sign of the dividend.
  minimum,
  maximum,
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  both,
  either,
  exclusive_or,
  shift_left,  ///< Shifts take the distance modulo 32, or for i64 modulo 64.
  shift_right,
  shift_right_unsigned,
  select,
  negate,
  absolute,
  floor,
  ceiling,
  round_to_even,
  exponential,
  logarithm,
  square_root,
  hyperbolic_tangent,
  error_function,
  erfc,
  exp2,
  expm1,
  log2,
  log10,
  log1p,
  pow,
  sin,
  cos,
  copysign,
  fma,           ///< a * b + c of f32, rounded once.
  multiply_add,  ///< The same, but a target with no such instruction rounds twice.
  fast_divide,   ///< These two may use a target's approximate instructions.
  fast_exponential,
};

/// Of the dimension along which the bytes of 4-bit elements lie.
inline std::string packed_name(std::string_view dimension) { return fmt::format("{:.17}_bytes", dimension); }

class builder {
 public:
  struct opened_fold {
    loop_handle loop;
    std::vector<tile_handle> carried;
  };

  builder() = default;
  builder(const builder&) = delete;
  builder& operator=(const builder&) = delete;
  virtual ~builder() = default;

  [[nodiscard]] virtual place latest_place() const = 0;

  /// `contents` are the bytes of a constant, and empty for other roles.
  virtual tensor_handle tensor(buffer_role role, element type, name_list dimensions, shared_bytes contents,
                               place where) = 0;

  /// Declares the next argument as a scalar. Its tile may be used in every kernel.
  virtual tile_handle scalar_argument(element type, place where) = 0;

  /// Refuses two dimensions whose sizes are static and differ.
  virtual void require_same_size(std::string_view from, std::string_view to, place where) = 0;

  /// Gives `dimension` this size, or checks that it has it.
  virtual void derive(std::string_view dimension, const size_form& size, place where) = 0;
  /// The dimension of its `packed_name`, which is half as long, rounded up.
  virtual std::string_view halved(std::string_view dimension, place where) = 0;

  virtual std::vector<loop_handle> open_kernel(name_list dimensions, place where) = 0;
  virtual void close_kernel(place where) = 0;
  virtual opened_fold open_fold(std::string_view dimension, const loop_options& options,
                                std::span<const tile_handle> initial, place where) = 0;
  virtual std::vector<tile_handle> close_fold(std::span<const tile_handle> results, place where) = 0;

  virtual tile_handle constant(element type, double value, name_list dimensions, place where) = 0;
  virtual tile_handle extent(std::string_view dimension, place where) = 0;
  virtual tile_handle coordinate(const affine_form& index, name_list dimensions, place where) = 0;
  virtual tile_handle load(tensor_handle tensor, std::span<const affine_form> indices, name_list dimensions,
                           place where) = 0;
  /// `value` has exactly the dimensions of the indices.
  virtual void store(tensor_handle tensor, tile_handle value, std::span<const affine_form> indices, place where) = 0;

  /// `value` has the dimensions of the indices, and perhaps more.
  virtual void atomic_add(tensor_handle tensor, tile_handle value, std::span<const affine_form> indices,
                          place where) = 0;
  /// Broadcasts and transposes `value` to `dimensions`, which include all of its own.
  virtual tile_handle arrange(tile_handle value, name_list dimensions, place where) = 0;
  virtual tile_handle cast(tile_handle value, element type, place where) = 0;
  /// `type` has as many bits as that of `value`.
  virtual tile_handle bit_cast(tile_handle value, element type, place where) = 0;
  /// The operands agree in dimensions and, but for the condition of a `select`, in type.
  virtual tile_handle apply(operation what, std::span<const tile_handle> operands, place where) = 0;
  /// `how` is `add`, `minimum` or `maximum`.
  virtual tile_handle reduce(operation how, tile_handle value, std::string_view dimension, place where) = 0;
  /// Running sums of a tile of f32, i32 or i64.
  virtual tile_handle scan(tile_handle value, std::string_view dimension, place where) = 0;
  virtual tile_handle mma(tile_handle left, tile_handle right, tile_handle accumulator, place where) = 0;
};

inline thread_local builder* active_builder = nullptr;

inline builder& building(place where) {
  if (active_builder == nullptr) refuse_at(where, "kernel code runs only inside compile(); pass the function to it");
  return *active_builder;
}

}  // namespace pantile::detail
