// Shares a core's three DMA channels among a kernel's loads and stores, and counts the memory that this takes.
//
// The first input is either broadcast along each row of cores, or distributed to the cores of a column. The second is
// broadcast down each column. A stream has one object size and one memory-tile layout, those of its main load. Any
// other load is *staged*: it travels padded to whole objects, and the core copies it out. That is how a bias arrives.
//
// For a matmul, the memory tiles save DRAM traffic in two ways. They take the operands of several trips along K at
// once, as a *batch*, so that each row is one long run. And where the second input's whole K fits, it is *resident*: it
// is fetched once, and sent again for every round of the rows.
#pragma once

#include <pantile/targets/aie/boxes.hpp>
#include <pantile/targets/aie/core_plan.hpp>

namespace pantile::detail::aie {

/// Cuts a row-major matrix into row-major blocks, a strip of columns at a time.
struct packing {
  std::int64_t height = 0;  ///< 0 for no packing.
  std::int64_t width = 0;
  std::int64_t block_height = 0;
  std::int64_t block_width = 0;
  std::int64_t element_bytes = 0;
  bool operator==(const packing&) const = default;
};

struct stream {
  std::int64_t object_bytes = 0;  ///< 0 if it is unused.
  mlir::Type element;             ///< Bytes, if its accesses differ.
  packing order;
  int depth = 2;
  int main_access = none;
  std::int64_t trips = 1;      ///< Of the batched loop, whose loads the memory tile takes at once.
  std::int64_t loads = 1;      ///< In each of those trips.
  std::int64_t run_bytes = 0;  ///< If not 0, the trips' rows lie side by side in DRAM, and are so long.
  std::int64_t reuse = 1;

  [[nodiscard]] std::int64_t batch() const { return trips * loads; }
};

struct route {
  box moved;
  stream_name through = output;
  bool is_staged = false;
  bool is_packed = false;  ///< It is in instruction order where it arrives or leaves.
  int turns = 1;           ///< More if each core of a column picks its own box from the broadcast.
  std::int64_t objects = 1;
  bool is_batched = false;  ///< It is one of its stream's `loads`.
  bool is_hoisted = false;  ///< It is fetched before the rounds of the rows, and kept for all of them.
  int shares = 1;           ///< More if the boxes of all columns travel together, and each core reads its own.

  [[nodiscard]] std::int64_t bytes() const { return moved.bytes() * shares; }
};

[[noreturn]] inline void refuse_oversized(const access_info& access) {
  refuse_op(access.op, "padded for this access, the tensor exceeds the 4 GiB that a design can address");
}

class routing {
 public:
  /// With the second input resident if it can be, and if everything then fits.
  static routing best(const loop_nest& nest, const storage_plan& storage, const machine& device,
                      const core_plan& plan) {
    routing resident(nest, storage, device, plan, true);
    return !resident.is_resident() || resident.excess(core_limits.memory_bytes) == 0
               ? resident
               : routing(nest, storage, device, plan, false);
  }

  routing(const loop_nest& nest, const storage_plan& storage, const machine& device, core_plan choice,
          bool may_be_resident)
      : plan(std::move(choice)), nest_(nest), storage_(storage), device_(device) {
    for (int loop = 0; loop < std::ssize(nest.loops); ++loop) steps.push_back(steps_of(loop));
    order_rounds();
    for (const auto& [access, lifetime] : llvm::zip(nest.accesses, storage.loads)) {
      routes.push_back({box_builder(nest, steps, access, lifetime.loop).build()});
      if (routes.back().moved.is_too_large) oversized = &access;
    }
    if (oversized != nullptr) return;
    for (int access = 0; access < std::ssize(routes); ++access) choose_stream(access);
    shape_input(second_input);
    shape_input(first_input);
    if (may_be_resident) make_resident();
    choose_batches();
    for (int access = 0; access < std::ssize(routes); ++access) choose_element(access);
    size_input(first_input);
    size_input(second_input);
    size_output();
  }

  core_plan plan;
  llvm::SmallVector<loop_steps> steps;
  llvm::SmallVector<route, 4> routes;  ///< By access.
  std::array<stream, 3> streams;
  llvm::SmallVector<int> rounds;  ///< The parallel loops, outermost first, but for `row_rounds`.
  int row_rounds = none;          ///< The loop of a matmul's rows, if it has several trips. It is innermost.
  int batched_loop = none;
  std::int64_t batched_trips = 1;          ///< For each stream that is batched and not resident.
  std::int64_t memory_tile_bytes = 0;      ///< Of the fullest.
  int buffer_in_output = none;             ///< A sum that accumulates in the output's object.
  std::int64_t memory_bytes = 0;           ///< Of each core.
  const access_info* oversized = nullptr;  ///< An access whose padded tensor is more than a DMA can address.

  [[nodiscard]] bool is_resident() const { return streams[second_input].reuse > 1; }

  /// By how many bytes it overflows a core that has so much room, or a memory tile.
  [[nodiscard]] std::int64_t excess(std::int64_t room) const {
    return std::max<std::int64_t>(memory_bytes - room, 0) +
           std::max<std::int64_t>(memory_tile_bytes - memory_tile_limits.memory_bytes, 0);
  }

  /// For an `excess`. What the room lacks of a core's memory counts as needed.
  [[nodiscard]] std::string describe_overflow(std::int64_t room) const {
    if (memory_bytes <= room)
      return fmt::format("a memory tile needs {} bytes, and the limit is {}", memory_tile_bytes,
                         memory_tile_limits.memory_bytes);
    return fmt::format("core tile (0, {}) needs {} bytes, and the limit is {}", first_core_row,
                       memory_bytes + core_limits.memory_bytes - room, core_limits.memory_bytes);
  }

  [[nodiscard]] llvm::SmallVector<int> host_loops() const {
    return llvm::filter_to_vector(llvm::seq(nest_.parallel_loops), [&](int loop) { return steps[loop].is_on_host; });
  }

  /// How often a core gets an access's box.
  [[nodiscard]] double arrivals_of(int access) const {
    return runs_of(storage_.loads[access].loop) /
           static_cast<double>(routes[access].is_hoisted ? steps[row_rounds].trips : 1);
  }

  [[nodiscard]] std::int64_t elements_of(mlir::Value tile) const {
    std::int64_t count = 1;
    for (const std::int64_t size : nest_.shape_of(tile, plan.tile)) count = std::min(count * size, largest_extent);
    return count;
  }

  /// How often a core runs a loop's body.
  [[nodiscard]] double runs_of(int loop) const {
    return loop == none ? 1 : static_cast<double>(steps[loop].trips) * runs_of(nest_.loops[loop].parent);
  }

  /// Whether each core of a column has an object of its own, which the memory tile distributes or joins.
  [[nodiscard]] bool is_per_core(stream_name name) const {
    return name == output || (name == first_input && !plan.broadcasts_rows);
  }
  [[nodiscard]] int channels_of(stream_name name) const {
    return name == first_input && plan.broadcasts_rows ? plan.rows : plan.columns;
  }

  /// A staged load is copied out a row of the packed matrix or of the batch, or a vector, at a time.
  [[nodiscard]] std::int64_t staged_bytes(const route& way) const {
    const stream& carrier = streams[way.through];
    if (carrier.batch() > 1) return round_up(way.bytes(), carrier.trips * carrier.run_bytes);
    const std::int64_t row = carrier.order.height > 0 ? carrier.order.width * carrier.order.element_bytes : word;
    return way.objects > 1 ? way.objects * carrier.object_bytes : round_up(way.bytes(), row);
  }

  [[nodiscard]] llvm::SmallVector<int> hoisted_loads() const {
    return llvm::filter_to_vector(llvm::seq(static_cast<int>(routes.size())),
                                  [&](int load) { return routes[load].is_hoisted; });
  }

  /// The loads that arrive just before an op. Staged ones come first, since they give their objects back at once.
  [[nodiscard]] llvm::SmallVector<int> loads_before(mlir::Operation* op) const {
    llvm::SmallVector<int> found;
    for (const bool is_staged : {true, false}) {
      for (int access = 0; access < std::ssize(routes); ++access) {
        if (storage_.loads[access].first == op && routes[access].is_staged == is_staged && !routes[access].is_hoisted)
          found.push_back(access);
      }
    }
    return found;
  }

  [[nodiscard]] bool arrives_packed(mlir::Value operand) const {
    const int load = storage_.loaded_operand(operand).first;
    return load != none && routes[load].is_packed;
  }

 private:
  [[nodiscard]] loop_steps steps_of(int loop) const {
    const loop_info& info = nest_.loops[loop];
    loop_steps result{.tile = info.dimension == none ? 1 : plan.tile[info.dimension]};
    result.step = result.tile;
    if (loop == plan.row_loop) result.row_step = std::exchange(result.step, result.step * plan.rows);
    if (loop == plan.column_loop) result.column_step = std::exchange(result.step, result.step * plan.columns);
    result.is_on_host = info.is_dynamic || llvm::is_contained(plan.host_loops, loop);
    result.trips = result.is_on_host ? 1 : divide_up(info.extent, result.step);
    return result;
  }

  void order_rounds() {
    if (plan.broadcasts_rows && steps[plan.row_loop].trips > 1) row_rounds = plan.row_loop;
    rounds = llvm::filter_to_vector(llvm::seq(nest_.parallel_loops), [&](int loop) { return loop != row_rounds; });
  }

  [[nodiscard]] llvm::SmallVector<int> members_of(stream_name name) const {
    return llvm::filter_to_vector(llvm::seq(static_cast<int>(routes.size())),
                                  [&](int load) { return routes[load].through == name; });
  }

  /// Whether a load is the same in every round of the rows, and is made once in each.
  [[nodiscard]] bool can_hoist(int load) const {
    return row_rounds != none && storage_.loads[load].loop == nest_.parallel_loops - 1 &&
           !nest_.accesses[load].depends_on(row_rounds);
  }

  void choose_stream(int number) {
    const access_info& access = nest_.accesses[number];
    route& way = routes[number];
    if (!access.is_store) {
      const bool by_row = access.depends_on(plan.row_loop);
      const bool by_both = by_row && plan.broadcasts_rows && access.depends_on(plan.column_loop);
      way.through = by_row && !by_both ? first_input : second_input;
      way.turns = by_both ? plan.rows : 1;
    }
  }

  void choose_element(int access) {
    mlir::Type& element = streams[routes[access].through].element;
    const mlir::Type own = nest_.accesses[access].type.getElementType();
    element = !element || element == own ? own : mlir::IntegerType::get(own.getContext(), 8);
  }

  [[nodiscard]] packing packing_of(int load) const {
    const operand_role& role = storage_.loads[load].role;
    const auto& axes = nest_.accesses[load].axes;
    const box& moved = routes[load].moved;
    if (role.strip == 0 || routes[load].turns > 1 || !moved.is_matrix(axes, steps)) return {};
    const std::int64_t height = steps[axes[0]].tile;
    const std::int64_t width = steps[axes[1]].tile;
    if (!role.is_transposed) return {height, width, height, role.strip, moved.element_bytes};
    // A DMA cannot transpose within a word, so it cuts blocks that one shuffle can.
    const int bits = static_cast<int>(moved.element_bytes) * 8;
    const std::int64_t columns = role.is_read_transposed ? role.rows : register_bits / bits / role.strip;
    const bool has_shuffle = llvm::is_contained(transposing_modes, mode_for(bits, role.strip, columns));
    if (width % columns != 0 || (!has_shuffle && !role.is_read_transposed)) return {};
    return {height, width, role.strip, columns, moved.element_bytes};
  }

  /// Whether another load needs the stream while this one holds an object.
  [[nodiscard]] bool is_interrupted(int load, int other) const {
    const load_lifetime& held = storage_.loads[load];
    mlir::Operation* arrival = storage_.loads[other].first;
    if (other == load || routes[other].through != routes[load].through) return false;
    if (arrival == held.first) return other < load && !routes[other].is_staged;
    arrival = held.first->getBlock()->findAncestorOpInBlock(*arrival);
    return arrival != nullptr && !arrival->isBeforeInBlock(held.first) && !held.last->isBeforeInBlock(arrival);
  }

  void shape_input(stream_name name) {
    stream& own = streams[name];
    const llvm::SmallVector<int> members = members_of(name);
    if (members.empty()) return;
    // What is distributed cannot be cut into several objects, so there the largest load sets the size.
    const auto weight = [&](int load) {
      const auto bytes = static_cast<double>(routes[load].moved.bytes());
      const bool is_packed = packing_of(load).height > 0;
      return is_per_core(name) ? std::pair(bytes, is_packed ? 1.0 : 0.0)
                               : std::pair(is_packed ? 1.0 : 0.0, bytes * runs_of(storage_.loads[load].loop));
    };
    own.main_access = *llvm::max_element(members, [&](int left, int right) { return weight(left) < weight(right); });
    own.object_bytes = routes[own.main_access].moved.bytes();
    own.order = packing_of(own.main_access);
    for (const int load : members) {
      route& way = routes[load];
      way.is_staged =
          way.bytes() > own.object_bytes || way.turns > 1 || (own.order.height > 0 && packing_of(load) != own.order);
      way.is_hoisted = way.is_staged && can_hoist(load);
      way.is_staged |= llvm::any_of(members, [&](int other) { return is_interrupted(load, other); });
    }
  }

  /// The loads that share a loop with a stream's main one. Empty unless each fills one object as it arrives, and no
  /// other load of the stream comes between them.
  [[nodiscard]] llvm::SmallVector<int> batchable_loads(stream_name name) const {
    const stream& own = streams[name];
    if (!plan.broadcasts_rows || own.main_access == none) return {};
    const int loop = storage_.loads[own.main_access].loop;
    llvm::SmallVector<int> found;
    for (const int load : members_of(name)) {
      const route& way = routes[load];
      if (loop < nest_.parallel_loops ? way.is_staged : !nest_.is_within(storage_.loads[load].loop, loop)) continue;
      if (storage_.loads[load].loop != loop || way.is_staged || way.bytes() != own.object_bytes) return {};
      found.push_back(load);
    }
    return found;
  }

  /// The stream with so many trips in a batch; nothing if a memory tile's DMA could not follow it.
  [[nodiscard]] std::optional<stream> batched(stream_name name, std::int64_t trips) const {
    stream result = streams[name];
    const llvm::SmallVector<int> loads = batchable_loads(name);
    if (loads.empty()) return std::nullopt;
    const int loop = storage_.loads[result.main_access].loop;
    const box& main = routes[result.main_access].moved;
    const auto continues = [&](int load) {
      const box& moved = routes[load].moved;
      return moved.rows_continue_along(loop, steps[loop]) && moved.element_bytes == main.element_bytes;
    };
    std::tie(result.trips, result.loads) = std::pair(trips, std::ssize(loads));
    if (trips > 1 && llvm::all_of(loads, continues)) result.run_bytes = steps[loop].step * main.element_bytes;
    if (trips > 1 && result.run_bytes == 0 && (result.loads > 1 || main.host_strides[loop] < 0)) return std::nullopt;
    const packing& order = result.order;
    // Only the outermost of four loops may be of any length.
    const bool is_four_deep = order.block_height > 1 && order.width > order.block_width;
    const std::int64_t blocks =
        order.height == 0 || is_four_deep ? 1 : result.batch() * order.height / order.block_height;
    const std::int64_t rows = result.run_bytes == 0 ? 1 : result.loads * result.object_bytes / result.run_bytes;
    if (std::max({blocks, rows, result.run_bytes == 0 ? 1 : trips, result.run_bytes / word}) >
        memory_tile_limits.largest_size)
      return std::nullopt;
    return result;
  }

  void adopt_batch(stream_name name, const stream& choice) {
    const llvm::SmallVector<int> loads = batchable_loads(name);
    for (const int load : members_of(name)) {
      route& way = routes[load];
      way.is_batched = llvm::is_contained(loads, load);
      way.is_staged = !way.is_batched;
      way.is_hoisted = way.is_staged && can_hoist(load);
    }
    streams[name] = choice;
  }

  /// Whatever else was on the second input moves to the first, since the memory tile can only repeat one thing.
  void make_resident() {
    const int main = streams[second_input].main_access;
    if (row_rounds == none || main == none || streams[first_input].main_access == none) return;
    const int loop = storage_.loads[main].loop;
    const bool is_in_loop = loop >= nest_.parallel_loops;
    if (steps[row_rounds].trips > largest_lock_value ||
        (is_in_loop && nest_.loops[loop].parent >= nest_.parallel_loops))
      return;
    std::optional<stream> whole = batched(second_input, is_in_loop ? steps[loop].trips : 1);
    const llvm::SmallVector<int> kept = batchable_loads(second_input);
    const auto others =
        llvm::filter_to_vector(members_of(second_input), [&](int load) { return !llvm::is_contained(kept, load); });
    const auto can_move = [&](int load) {
      return can_hoist(load) && routes[load].moved.host_strides[plan.column_loop] >= 0;
    };
    if (!whole || !llvm::all_of(others, can_move)) return;
    for (const int load : others) {
      route& way = routes[load];
      way.through = first_input;
      way.is_staged = way.is_hoisted = true;
      way.shares = nest_.accesses[load].depends_on(plan.column_loop) ? plan.columns : 1;
    }
    whole->reuse = steps[row_rounds].trips;
    adopt_batch(second_input, *whole);
    if (is_in_loop) batched_loop = loop;
  }

  [[nodiscard]] static std::int64_t bytes_in_memory_tile(const stream& each) {
    return memory_tile_depth(each.reuse) * round_up(each.batch() * each.object_bytes, buffer_alignment);
  }

  /// What batching saves of a channel's DRAM traffic, with each run charged for. Any other load is padded to a batch,
  /// and must lie within the objects of one of its `loads`.
  [[nodiscard]] double bytes_saved(stream_name name, const stream& choice) const {
    const llvm::SmallVector<int> loads = batchable_loads(name);
    const auto trips = static_cast<double>(choice.trips);
    double saved = 0;
    for (const int load : members_of(name)) {
      const route& way = routes[load];
      const std::int64_t padding = (choice.batch() * choice.object_bytes) - round_up(way.bytes(), choice.object_bytes);
      if (llvm::is_contained(loads, load)) {
        saved += arrivals_of(load) * static_cast<double>(way.bytes()) / static_cast<double>(choice.run_bytes) *
                 bytes_per_run * (1 - (1 / trips));
      } else if (way.bytes() <= choice.trips * choice.object_bytes) {
        saved -= arrivals_of(load) * way.turns * static_cast<double>(padding);
      } else {
        return 0;
      }
    }
    return saved * channels_of(name);
  }

  /// Both inputs take the same number of trips, so that their transfers nest.
  void choose_batches() {
    constexpr std::int64_t longest_run = 1024;
    for (const stream_name name : {second_input, first_input}) {
      const int loop = batchable_loads(name).empty() ? none : storage_.loads[streams[name].main_access].loop;
      if (batched_loop == none && loop >= nest_.parallel_loops) batched_loop = loop;
    }
    if (batched_loop == none) return;
    // The output is left a quarter of what a resident input leaves.
    const std::int64_t free =
        memory_tile_limits.memory_bytes - (is_resident() ? bytes_in_memory_tile(streams[second_input]) : 0);
    const std::int64_t room = is_resident() ? free * 3 / 4 : free / 4;
    std::array<std::optional<stream>, 2> best;
    double most_saved = 0;
    for (std::int64_t trips = 2; trips <= std::min(steps[batched_loop].trips, longest_run / matmul_granule); ++trips) {
      if (steps[batched_loop].trips % trips != 0) continue;
      std::array<std::optional<stream>, 2> choices;
      double saved = 0;
      for (const stream_name name : {first_input, second_input}) {
        const stream& own = streams[name];
        if (own.reuse > 1 || own.main_access == none || storage_.loads[own.main_access].loop != batched_loop) continue;
        const std::optional<stream> choice = batched(name, trips);
        if (!choice || choice->run_bytes == 0 || choice->run_bytes * trips > longest_run ||
            bytes_in_memory_tile(*choice) > room)
          continue;
        if (const double own_saving = bytes_saved(name, *choice); own_saving > 0)
          choices.at(name) = choice, saved += own_saving;
      }
      if (saved > most_saved) std::tie(best, most_saved, batched_trips) = std::tuple(choices, saved, trips);
    }
    for (const stream_name name : {first_input, second_input}) {
      if (const std::optional<stream>& choice = best.at(name)) adopt_batch(name, *choice);
    }
  }

  void size_input(stream_name name) {
    const stream& own = streams[name];
    memory_bytes += own.depth * round_up(own.object_bytes, buffer_alignment);
    memory_tile_bytes += bytes_in_memory_tile(own) * (is_per_core(name) ? plan.rows : 1);
    for (const int load : members_of(name)) {
      route& way = routes[load];
      way.objects = way.is_batched ? own.trips : round_up(divide_up(way.bytes(), own.object_bytes), own.batch());
      way.is_packed = !way.is_staged && own.order.height > 0;
      if (way.is_staged) memory_bytes += round_up(staged_bytes(way), buffer_alignment);
    }
  }

  [[nodiscard]] std::int64_t scratch_bytes() const {
    std::int64_t bytes = 0;
    const auto add = [&](mlir::Value tile) {
      bytes += round_up(elements_of(tile) * element_bytes(tile), buffer_alignment);
    };
    for (const auto& [number, buffer] : llvm::enumerate(storage_.buffers)) {
      if (std::cmp_not_equal(number, buffer_in_output)) add(buffer.model);
    }
    for (mlir::Operation* op : storage_.consumers) {
      if (!mlir::isa<mma_op>(op) || !instruction_of(op, device_)) continue;
      for (const mlir::Value operand : op->getOperands().take_front(2)) {
        if (!arrives_packed(operand)) add(narrow_source(operand));
        if (is_split(op)) bytes += (parts_of(operand) + 1) * elements_of(operand) * 2;
      }
      if (is_split(op)) add(op->getResult(0));
    }
    return bytes;
  }

  /// A lone store may leave in the order of the sum that it comes from. If it `leaves_whole`, it may be that sum.
  void shape_only_store(int number, bool leaves_whole) {
    const access_info& store = nest_.accesses[number];
    route& way = routes[number];
    int strip = 0;
    for (const mlir::Value leaf : storage_.stored_leaves) {
      const int home = storage_.home_of(leaf);
      if (home != none && find_axes(leaf.getType()) == find_axes(store.tile().getType()))
        strip = std::max(strip, storage_.buffers[home].strip);
    }
    way.is_packed = strip > 0 && way.moved.is_matrix(store.axes, steps);
    if (way.is_packed) {
      const std::int64_t height = steps[store.axes[0]].tile;
      streams[output].order = {height, steps[store.axes[1]].tile, height, strip, way.moved.element_bytes};
    }
    const int home = storage_.home_of(store.tile());
    if (leaves_whole && home != none && storage_.buffers[home].creator->getBlock() == store.op->getBlock() &&
        store.tile().getParentBlock() == store.op->getBlock() && (strip == 0 || way.is_packed) &&
        storage_.is_last_use(store.op, home)) {
      buffer_in_output = home;
    }
  }

  /// Sends a tile that would not fit otherwise in bands of rows.
  void cut_into_bands(int number, std::int64_t room) {
    const access_info& store = nest_.accesses[number];
    route& way = routes[number];
    stream& own = streams[output];
    if (store.axes.size() < 2 ||
        way.moved.local_strides[store.axes[0]] * steps[store.axes[0]].tile != way.moved.elements)
      return;
    const std::int64_t height = steps[store.axes[0]].tile;
    const std::int64_t least = way.is_packed ? vector_lanes / own.order.block_width : 1;
    for (std::int64_t band = height / 2; band >= least; --band) {
      const std::int64_t bytes = way.moved.bytes() / height * band;
      if (height % band != 0 || band % least != 0 || bytes % word != 0 || 2 * round_up(bytes, buffer_alignment) > room)
        continue;
      way.objects = height / band;
      own.object_bytes = bytes;
      own.depth = 2;
      if (way.is_packed) own.order.height = own.order.block_height = band;
      return;
    }
  }

  void size_output() {
    stream& own = streams[output];
    int stores = 0;
    for (int number = 0; number < std::ssize(routes); ++number) {
      if (routes[number].through != output) continue;
      ++stores;
      if (routes[number].moved.bytes() > own.object_bytes) own.main_access = number;
      own.object_bytes = routes[own.main_access].moved.bytes();
    }
    const std::int64_t whole = round_up(own.object_bytes, buffer_alignment);
    // The memory tile has two objects of each core of its column.
    const std::int64_t share = (memory_tile_limits.memory_bytes - memory_tile_bytes) / (2 * plan.rows);
    if (stores == 1) shape_only_store(own.main_access, whole <= share);
    memory_bytes += reserved_bytes + scratch_bytes();
    const std::int64_t room = core_limits.memory_bytes - memory_bytes;
    own.depth = 2 * whole <= room ? 2 : 1;
    if (whole > std::min(room, share) && stores == 1 && buffer_in_output == none)
      cut_into_bands(own.main_access, std::min(room, 2 * share));
    memory_bytes += own.depth * round_up(own.object_bytes, buffer_alignment);
    memory_tile_bytes += 2 * round_up(plan.rows * own.object_bytes, buffer_alignment);
  }

  const loop_nest& nest_;
  const storage_plan& storage_;
  const machine& device_;
};

}  // namespace pantile::detail::aie
