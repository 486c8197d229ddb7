// What the inspector draws of an AIE design: the array, its DMA patterns and a simulated run. Each is an attachment
// of a pass record, under its `kind`:
//
//   flow.attach(array_picture::kind, [&] { return encode_picture(array); });
#pragma once

#include <pantile/trace/attachments.hpp>

namespace pantile::detail {

struct array_picture {
  static constexpr std::string_view kind = "aie.array";

  struct allocation {
    std::string name;
    std::int64_t bytes = 0;  ///< For a FIFO, of all its objects on this tile.
  };
  struct tile {
    int column = 0;
    int row = 0;  ///< 0 is the shim, 1 the memory tiles, and the rest are cores.
    bool has_program = false;
    std::int64_t capacity = 0;  ///< Bytes of data memory.
    std::vector<allocation> allocations;
  };
  struct fifo {
    std::string name;
    std::string object;  ///< Its type, as "memref<64x64xbf16>".
    int depth = 0;
    int producer = 0;  ///< Ends are positions in `tiles`.
    std::vector<int> consumers;
  };

  std::string device;
  int columns = 0;
  int rows = 0;
  std::vector<tile> tiles;  ///< Only those that the design uses.
  std::vector<fifo> fifos;
};

struct dma_picture {
  static constexpr std::string_view kind = "aie.dma";

  /// A loop nest over a buffer, outermost first. Everything counts elements.
  struct pattern {
    std::string name;
    std::string fifo;
    bool is_write = false;            ///< It fills the buffer from the stream.
    std::vector<std::int64_t> shape;  ///< The buffer's, row-major.
    std::int64_t offset = 0;
    std::vector<std::int64_t> sizes;
    std::vector<std::int64_t> strides;
  };

  std::vector<pattern> patterns;
};

struct timeline_picture {
  static constexpr std::string_view kind = "aie.timeline";

  struct span {
    std::int64_t start = 0;
    std::int64_t end = 0;
    int activity = 0;  ///< A position in `activities`.
  };
  struct activity {
    std::string name;
    bool is_waiting = false;
  };
  struct track {
    std::string name;
    std::vector<span> spans;  ///< In order, and not overlapping.
  };

  std::string unit;  ///< Of time, as "modelled cycles".
  std::vector<activity> activities;
  std::vector<track> tracks;
};

/// A run has many spans, so each is a bare triple.
inline void to_json(nlohmann::json& record, const timeline_picture::span& span) {
  record = {span.start, span.end, span.activity};
}

inline void from_json(const nlohmann::json& record, timeline_picture::span& span) {
  span = {record.at(0), record.at(1), record.at(2)};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(array_picture::allocation, name, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(array_picture::tile, column, row, has_program, capacity, allocations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(array_picture::fifo, name, object, depth, producer, consumers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(array_picture, device, columns, rows, tiles, fifos)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(dma_picture::pattern, name, fifo, is_write, shape, offset, sizes, strides)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(dma_picture, patterns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(timeline_picture::activity, name, is_waiting)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(timeline_picture::track, name, spans)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(timeline_picture, unit, activities, tracks)

/// No size, address or time in a picture is larger, so sums of them cannot overflow.
inline constexpr std::int64_t largest_in_picture = std::int64_t{1} << 40;

constexpr bool is_below(std::int64_t number, std::int64_t limit = largest_in_picture) {
  return number >= 0 && number < limit;
}

inline void check_picture(const array_picture& array) {
  constexpr int widest = 64;
  if (array.columns < 1 || array.columns > widest || array.rows < 1 || array.rows > widest)
    refuse("the array is {}x{}; each side must be from 1 to {}", array.columns, array.rows, widest);
  for (const auto& tile : array.tiles) {
    if (!is_below(tile.column, array.columns) || !is_below(tile.row, array.rows))
      refuse("tile ({}, {}) is outside the array", tile.column, tile.row);
    if (!is_below(tile.capacity) ||
        !std::ranges::all_of(tile.allocations, [](const auto& each) { return is_below(each.bytes); })) {
      refuse("tile ({}, {}) has an impossible number of bytes", tile.column, tile.row);
    }
  }
  const auto is_tile = [&](int number) { return is_below(number, std::ssize(array.tiles)); };
  for (const auto& fifo : array.fifos) {
    if (!is_tile(fifo.producer) || !std::ranges::all_of(fifo.consumers, is_tile))
      refuse("an end of the FIFO {} names no tile", fifo.name);
  }
}

inline void check_picture(const dma_picture& transfers) {
  constexpr std::size_t deepest = 8;
  for (const auto& pattern : transfers.patterns) {
    const auto product = [&](const std::vector<std::int64_t>& sizes) {
      std::int64_t result = 1;
      for (const std::int64_t size : sizes) {
        if (size < 1 || size > largest_in_picture / result) refuse("{} has an impossible size", pattern.name);
        result *= size;
      }
      return result;
    };
    if (pattern.shape.empty() || pattern.sizes.size() > deepest || pattern.sizes.size() != pattern.strides.size())
      refuse("{} needs a shape, and a stride for each of up to {} sizes", pattern.name, deepest);
    product(pattern.sizes);
    std::int64_t room = is_below(pattern.offset) ? product(pattern.shape) - 1 - pattern.offset : -1;
    for (std::size_t loop = 0; loop < pattern.sizes.size() && room >= 0; ++loop) {
      const std::int64_t steps = pattern.sizes[loop] - 1;
      const std::int64_t stride = pattern.strides[loop];
      room = is_below(stride) && (steps == 0 || stride <= room / steps) ? room - (stride * steps) : -1;
    }
    if (room < 0) refuse("{} reaches outside its buffer", pattern.name);
  }
}

inline void check_picture(const timeline_picture& timeline) {
  for (const auto& track : timeline.tracks) {
    std::int64_t now = 0;
    for (const auto& span : track.spans) {
      if (span.start < now || span.end < span.start || !is_below(span.end))
        refuse("the spans of {} are out of order", track.name);
      if (!is_below(span.activity, std::ssize(timeline.activities))) refuse("a span of {} has no activity", track.name);
      now = span.end;
    }
  }
}

}  // namespace pantile::detail
