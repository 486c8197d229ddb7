// Shares a core's three DMA channels among a kernel's loads and stores, and counts the memory that this takes.
//
// The first input is either broadcast along each row of cores, or distributed to the cores of a column. The second is
// broadcast down each column. A stream has one object size and one memory-tile layout, those of its main load. Any
// other load is *staged*: it travels padded to whole objects, and the core copies it out. That is how a bias arrives.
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
};

struct route {
  box moved;
  stream_name through = output;
  bool is_staged = false;
  bool is_packed = false;  ///< It is in instruction order where it arrives or leaves.
  int turns = 1;           ///< More if each core of a column picks its own box from the broadcast.
  std::int64_t objects = 1;
};

[[noreturn]] inline void refuse_oversized(const access_info& access) {
  refuse_op(access.op, "padded for this access, the tensor exceeds the 4 GiB that a design can address");
}

class routing {
 public:
  routing(const loop_nest& nest, const storage_plan& storage, const machine& device, core_plan choice)
      : plan(std::move(choice)), nest_(nest), storage_(storage), device_(device) {
    for (int loop = 0; loop < std::ssize(nest.loops); ++loop) steps.push_back(steps_of(loop));
    for (const auto& [access, lifetime] : llvm::zip(nest.accesses, storage.loads)) {
      routes.push_back({box_builder(nest, steps, access, lifetime.loop).build()});
      if (routes.back().moved.is_too_large) oversized = &access;
    }
    if (oversized != nullptr) return;
    for (int access = 0; access < std::ssize(routes); ++access) choose_stream(access);
    size_input(first_input);
    size_input(second_input);
    size_output();
  }

  core_plan plan;
  llvm::SmallVector<loop_steps> steps;
  llvm::SmallVector<route, 4> routes;  ///< By access.
  std::array<stream, 3> streams;
  int buffer_in_output = none;             ///< A sum that accumulates in the output's object.
  std::int64_t memory_bytes = 0;           ///< Of each core.
  const access_info* oversized = nullptr;  ///< An access whose padded tensor is more than a DMA can address.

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

  /// A staged load is copied out a row of the packed matrix, or a vector, at a time.
  [[nodiscard]] std::int64_t staged_bytes(const route& way) const {
    const stream& carrier = streams[way.through];
    const std::int64_t row = carrier.order.height > 0 ? carrier.order.width * carrier.order.element_bytes : word;
    return way.objects > 1 ? way.objects * carrier.object_bytes : round_up(way.moved.bytes(), row);
  }

  /// The loads that arrive just before an op. Staged ones come first, since they give their objects back at once.
  [[nodiscard]] llvm::SmallVector<int> loads_before(mlir::Operation* op) const {
    llvm::SmallVector<int> found;
    for (const bool is_staged : {true, false}) {
      for (int access = 0; access < std::ssize(routes); ++access) {
        if (storage_.loads[access].first == op && routes[access].is_staged == is_staged) found.push_back(access);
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
    result.trips = divide_up(info.extent, result.step);
    return result;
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
    mlir::Type& element = streams[way.through].element;
    const mlir::Type own = access.type.getElementType();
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
    return {height, width, role.strip, register_bits / 8 / moved.element_bytes / role.strip, moved.element_bytes};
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

  void size_input(stream_name name) {
    stream& own = streams[name];
    const auto members = llvm::filter_to_vector(llvm::seq<int>(0, static_cast<int>(routes.size())),
                                                [&](int load) { return routes[load].through == name; });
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
    memory_bytes += own.depth * round_up(own.object_bytes, buffer_alignment);
    for (const int load : members) {
      route& way = routes[load];
      way.objects = divide_up(way.moved.bytes(), own.object_bytes);
      way.is_staged = way.objects > 1 || way.turns > 1 || (own.order.height > 0 && packing_of(load) != own.order) ||
                      llvm::any_of(members, [&](int other) { return is_interrupted(load, other); });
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
      }
    }
    return bytes;
  }

  /// A lone store may leave in the order of the sum that it comes from, or be that sum.
  void shape_only_store(int number) {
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
    if (home != none && storage_.buffers[home].creator->getBlock() == store.op->getBlock() &&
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
    if (stores == 1) shape_only_store(own.main_access);
    memory_bytes += stack_bytes + scratch_bytes();
    const std::int64_t room = core_limits.memory_bytes - memory_bytes;
    const std::int64_t whole = round_up(own.object_bytes, buffer_alignment);
    own.depth = 2 * whole <= room ? 2 : 1;
    if (whole > room && stores == 1 && buffer_in_output == none) cut_into_bands(own.main_access, room);
    memory_bytes += own.depth * round_up(own.object_bytes, buffer_alignment);
  }

  const loop_nest& nest_;
  const storage_plan& storage_;
  const machine& device_;
};

}  // namespace pantile::detail::aie
