// What an `aie.device` means once mlir-aie has lowered its FIFOs: pools of buffers on tiles, and the DMA channels and
// cores at their ends. The verifier counts these, and the simulator runs them.
#pragma once

#include <pantile/targets/aie/dialects.hpp>

#include <map>

namespace pantile::detail::aie {

enum class tile_kind : std::uint8_t { shim, memory, core };

struct design_tile {
  int column = 0;
  int row = 0;
  mlir::Operation* op = nullptr;
  core_op core;
  std::vector<buffer_op> buffers;

  [[nodiscard]] tile_kind kind() const { return static_cast<tile_kind>(std::min(row, 2)); }
  [[nodiscard]] std::string name() const {
    return fmt::format("{} ({}, {})", std::array{"shim tile", "memory tile", "core tile"}.at(std::min(row, 2)), column,
                       row);
  }
};

/// `depth` objects. A join or a distribute cuts each into segments, which are filled and drained separately.
struct pool {
  std::string name;
  int tile = 0;
  std::int64_t depth = 0;
  std::vector<std::int64_t> cuts;  ///< In bytes, from 0 to the object's size.
  std::int64_t repeats = 1;        ///< How often each object is drained before it is filled again.

  /// For a DMA that moves so many of the segments. One that drains has a copy of each for each repeat, unless it has
  /// only one.
  [[nodiscard]] std::int64_t descriptors_for(int moved, bool drains) const {
    return depth * moved * (drains && depth * moved > 1 ? repeats : 1);
  }
  [[nodiscard]] int segments() const { return static_cast<int>(cuts.size()) - 1; }
  [[nodiscard]] std::int64_t segment_bytes(int segment) const { return cuts[segment + 1] - cuts[segment]; }
};

struct fifo_end {
  int tile = 0;
  int pool = -1;  ///< A shim has none.
  int first_segment = 0;
  int segments = 1;
  int channel = -1;  ///< None where the ends share memory.
  bool is_linked = false;
  pattern layout;
};

struct design_fifo {
  std::string name;
  fifo_op op;
  mlir::MemRefType object;
  std::vector<fifo_end> ends;  ///< The producer comes first.
};

struct end_name {
  int fifo = 0;
  int end = 0;
  bool operator==(const end_name&) const = default;
};

class design {
 public:
  explicit design(device_op device) : op(device), device_name(device.text("device")) {
    read_geometry();
    for (const tile_op tile : device.body().getOps<tile_op>()) add_tile(tile, true);
    for (const logical_tile_op tile : device.body().getOps<logical_tile_op>()) add_tile(tile, false);
    for (mlir::Operation& each : device.body()) read_top_level(&each);
    for (const link_op link : device.body().getOps<link_op>()) add_link(link);
    std::map<std::pair<int, bool>, int> channels;
    for (design_fifo& fifo : fifos) add_pools(fifo, channels);
  }

  device_op op;
  std::string device_name;
  bool is_aie2p = false;
  int columns = 0;
  int rows = 6;
  std::vector<design_tile> tiles;
  std::vector<design_fifo> fifos;
  std::vector<pool> pools;
  std::vector<mlir::Operation*> sequences;

  [[nodiscard]] int fifo_named(mlir::Operation* user, const std::string& name) const {
    const auto found = fifo_numbers_.find(name);
    if (found == fifo_numbers_.end()) refuse_op(user, "there is no FIFO @{}", name);
    return found->second;
  }

  /// The end that an acquire or a release on a tile uses.
  template <class PortOp>
  [[nodiscard]] end_name end_for(PortOp user, int tile) const {
    const int number = fifo_named(user, user.fifo());
    for (int end = 0; end < std::ssize(fifos[number].ends); ++end) {
      const fifo_end& found = fifos[number].ends[end];
      if (found.tile == tile && (end == 0) == user.produces() && !found.is_linked) return {number, end};
    }
    refuse_op(user, "{} does not {} @{}", tiles[tile].name(), user.produces() ? "produce" : "consume", user.fifo());
  }

  [[nodiscard]] end_name shim_end(mlir::Operation* user, const std::string& name) const {
    const int number = fifo_named(user, name);
    for (int end = 0; end < std::ssize(fifos[number].ends); ++end) {
      if (tiles[fifos[number].ends[end].tile].kind() == tile_kind::shim) return {number, end};
    }
    refuse_op(user, "@{} has no end on a shim tile, so the host cannot reach it", name);
  }

  [[nodiscard]] end_name shim_end(sync_op wait) const {
    for (int number = 0; number < std::ssize(fifos); ++number) {
      for (int end = 0; end < std::ssize(fifos[number].ends); ++end) {
        const fifo_end& each = fifos[number].ends[end];
        if (tiles[each.tile].row == 0 && tiles[each.tile].column == wait.integer("column") &&
            each.channel == wait.integer("channel") && (end == 0) == (wait.integer("direction") == 1)) {
          return {number, end};
        }
      }
    }
    refuse_op(wait, "no FIFO uses the channel that this waits for");
  }

  [[nodiscard]] const fifo_end& operator[](end_name name) const { return fifos[name.fifo].ends[name.end]; }

 private:
  void read_geometry() {
    is_aie2p = device_name.starts_with("npu2");
    const int widest = is_aie2p ? 8 : 4;
    for (int width = 1; width <= widest; ++width) {
      if (device_name == fmt::format("npu{}_{}col", is_aie2p ? 2 : 1, width)) columns = width;
    }
    if (device_name == "npu1" || device_name == "npu2") columns = widest;
    if (device_name == "xcve2302") std::tie(columns, rows) = std::pair{17, 4};
    if (columns == 0)
      refuse_op(op, "the device {} is not modelled; npu1, npu2, their narrower forms and xcve2302 are", device_name);
  }

  template <class TileOp>
  void add_tile(TileOp tile, bool is_placed) {
    const std::string kind = tile.text("kind");
    for (int position = 0; position < columns * rows; ++position) {
      design_tile next{position / rows, position % rows, tile};
      const char* own_kind = std::array{"ShimNOCTile", "MemTile", "CoreTile"}.at(std::min(next.row, 2));
      if (tile.integer("col", next.column) != next.column || tile.integer("row", next.row) != next.row) continue;
      const auto same =
          llvm::find_if(tiles, [&](auto& each) { return each.column == next.column && each.row == next.row; });
      if (!is_placed && (kind != own_kind || same != tiles.end())) continue;
      tile_numbers_[tile->getResult(0)] = static_cast<int>(same - tiles.begin());
      if (same == tiles.end()) tiles.push_back(next);
      return;
    }
    if (!is_placed) refuse_op(tile, "{} has no free {} for this", device_name, kind);
    refuse_op(tile, "tile ({}, {}) is outside {}, which has {} columns and {} rows", tile.integer("col"),
              tile.integer("row"), device_name, columns, rows);
  }

  [[nodiscard]] int tile_of(mlir::Operation* user, unsigned operand) const {
    const auto found = tile_numbers_.find(user->getOperand(operand));
    if (found == tile_numbers_.end()) refuse_op(user, "operand {} is not a tile", operand);
    return found->second;
  }

  void read_top_level(mlir::Operation* each) {
    if (mlir::isa<sequence_op, older_sequence_op>(each)) sequences.push_back(each);
    if (const auto buffer = mlir::dyn_cast<buffer_op>(each)) tiles[tile_of(each, 0)].buffers.push_back(buffer);
    if (const auto core = mlir::dyn_cast<core_op>(each)) {
      design_tile& tile = tiles[tile_of(each, 0)];
      if (tile.kind() != tile_kind::core || tile.core) refuse_op(each, "{} has no free core", tile.name());
      tile.core = core;
    }
    if (auto fifo = mlir::dyn_cast<fifo_op>(each)) {
      fifo_numbers_[fifo.text("sym_name")] = static_cast<int>(fifos.size());
      design_fifo& next = fifos.emplace_back(design_fifo{fifo.text("sym_name"), fifo, fifo.object()});
      for (unsigned end = 0; end < fifo.getNumOperands(); ++end)
        next.ends.push_back({.tile = tile_of(each, end), .layout = fifo.layout(end)});
    }
  }

  void add_link(link_op link) {
    const auto fifos_in = [&](llvm::StringRef side) {
      return llvm::map_to_vector(link.attribute<mlir::ArrayAttr>(side), [&](mlir::Attribute name) {
        return &fifos[fifo_named(link, mlir::cast<mlir::FlatSymbolRefAttr>(name).getValue().str())];
      });
    };
    const auto sources = fifos_in("fifoIns");
    const auto sinks = fifos_in("fifoOuts");
    if (sources.size() > 1 && sinks.size() > 1) refuse_op(link, "one link cannot both join and distribute");
    const int tile = sinks.front()->ends.front().tile;
    const std::size_t parts = std::max(sources.size(), sinks.size());
    const bool sink_is_whole =
        sources.size() > 1 || (parts == 1 && bytes_in(sinks.front()->object) > bytes_in(sources.front()->object));
    design_fifo& whole = *(sink_is_whole ? sinks : sources).front();
    if (tiles[tile].kind() == tile_kind::shim || (parts > 1 && tiles[tile].kind() != tile_kind::memory))
      refuse_op(link, "this link needs a memory tile, and is on {}", tiles[tile].name());

    pool shared{"@" + whole.name, tile, 0, {}};
    for (const std::int64_t offset : link.offsets(sink_is_whole ? "src_offsets" : "dst_offsets"))
      shared.cuts.push_back(std::clamp<std::int64_t>(offset, -1, whole.object.getNumElements()) *
                            bytes_per_element(whole.object));
    if (parts == 1) shared.cuts = {0};
    shared.cuts.push_back(bytes_in(whole.object));
    if (shared.cuts.size() != parts + 1 || shared.cuts.front() != 0 ||
        std::ranges::adjacent_find(shared.cuts, std::greater_equal()) != shared.cuts.end()) {
      refuse_op(link, "this link needs {} offsets that rise from 0 and stay inside @{}", parts, whole.name);
    }
    const auto attach = [&](design_fifo& fifo, bool is_sink, int part) {
      const auto end =
          std::find_if(fifo.ends.begin() + (is_sink ? 0 : 1), is_sink ? fifo.ends.begin() + 1 : fifo.ends.end(),
                       [&](const fifo_end& each) { return each.tile == tile; });
      if (end == (is_sink ? fifo.ends.begin() + 1 : fifo.ends.end()))
        refuse_op(link, "@{} does not pass through {}", fifo.name, tiles[tile].name());
      if (llvm::any_of(fifo.ends, [](const fifo_end& each) { return each.is_linked; }))
        refuse_op(link, "@{} is in more than one link", fifo.name);
      const bool is_whole = &fifo == &whole;
      *end = {
          tile,       static_cast<int>(pools.size()), is_whole ? 0 : part, is_whole ? shared.segments() : 1, -1, true,
          end->layout};
      if (is_whole) shared.depth = fifo.op.depth(end - fifo.ends.begin());
    };
    for (const auto& [part, fifo] : llvm::enumerate(sources)) attach(*fifo, false, part);
    for (const auto& [part, fifo] : llvm::enumerate(sinks)) attach(*fifo, true, part);
    shared.repeats = sinks.front()->op.repeat_count();
    pools.push_back(shared);
  }

  bool shares_memory(design_fifo& fifo) const {
    const design_tile& from = tiles[fifo.ends.front().tile];
    const design_tile& to = tiles[fifo.ends.back().tile];
    return fifo.ends.size() == 2 && from.kind() == tile_kind::core && to.kind() == tile_kind::core &&
           std::abs(from.column - to.column) + std::abs(from.row - to.row) <= 1 && fifo.op.integer("via_DMA") == 0 &&
           fifo.op.repeat_count() == 1 &&
           llvm::all_of(fifo.ends, [](const fifo_end& end) { return end.layout.empty() && !end.is_linked; });
  }

  /// On a core tile, mlir-aie makes room for one object more than the core ever holds.
  std::int64_t depth_of(design_fifo& fifo, unsigned end) const {
    const core_op core = tiles[fifo.ends[end].tile].core;
    if (!core || (end > 0 && fifo.op.has_depth_per_end())) return fifo.op.depth(end);
    std::int64_t most = 0;
    core->walk([&](acquire_op acquire) { most = std::max(most, acquire.fifo() == fifo.name ? acquire.count() : 0); });
    return most == 0 || (most == 1 && fifo.op.depth(0) == 1) ? fifo.op.depth(0) : most + 1;
  }

  void add_pools(design_fifo& fifo, std::map<std::pair<int, bool>, int>& channels) {
    const bool is_shared = shares_memory(fifo);
    for (auto [number, end] : llvm::enumerate(fifo.ends)) {
      if (!is_shared) end.channel = channels[{end.tile, number == 0}]++;
      if (end.is_linked || tiles[end.tile].kind() == tile_kind::shim) continue;
      if (number == 0 || !is_shared) {
        pools.push_back({"@" + fifo.name,
                         end.tile,
                         is_shared ? fifo.op.depth(0) : depth_of(fifo, number),
                         {0, bytes_in(fifo.object)},
                         number == 0 ? fifo.op.repeat_count() : 1});
      }
      end.pool = static_cast<int>(pools.size()) - 1;
    }
  }

  llvm::DenseMap<mlir::Value, int> tile_numbers_;
  std::map<std::string, int> fifo_numbers_;
};

}  // namespace pantile::detail::aie
