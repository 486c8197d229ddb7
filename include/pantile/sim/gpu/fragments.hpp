// Tile IR whose values have layouts. Each lane holds just the registers that the layout gives it, and elementwise ops
// pair registers by number, as the distributed code will. So a wrong layout is wrong in the pass that set it.
#pragma once

#include <pantile/sim/gpu/gpu_ops.hpp>
#include <pantile/sim/tiles.hpp>

namespace pantile::detail::gpu_model {

inline std::string text_of(const coordinates& element, int rank) {
  return fmt::format("[{}]", join(std::span(element).first(rank), ", "));
}

inline spread spread_from(const layout& arrangement) {
  spread held{arrangement.rank()};
  for (int number = 0; number < arrangement.size(axis::slot); ++number)
    held.add(arrangement.offset(axis::slot, number));
  std::vector<coordinates> origins;
  for (int subgroup = 0; subgroup < arrangement.size(axis::subgroup); ++subgroup) {
    for (int lane = 0; lane < arrangement.size(axis::lane); ++lane)
      origins.push_back(arrangement.at(subgroup, lane, 0));
  }
  held.origin = [origins = std::move(origins), lanes = arrangement.size(axis::lane)](agent& self) {
    const auto& own = self.context<thread>();
    return origins[((own.subgroup * lanes) + own.lane) % origins.size()];
  };
  return held;
}

/// A value's fragments put together in row-major order, or dealt out again.
class whole_tile {
 public:
  whole_tile(translator& code, mlir::Value tile, bool is_transposed = false)
      : first_(code.slot_of(tile)), held_(spread_from(layout_of(tile))) {
    const auto shape = interpreter::shape_of(tile);
    count_ = mlir::computeProduct(shape);
    std::ranges::copy(is_transposed ? llvm::SmallVector<std::int64_t>{1, shape[0]} : mlir::computeStrides(shape),
                      strides_.begin());
  }

  /// What none of the team holds is left as it is.
  void collect(std::span<thread> team, lane* whole) const {
    visit(team, [&](lane& own, std::int64_t position) { whole[position] = own; });
  }
  void deal(std::span<thread> team, const lane* whole) const {
    visit(team, [&](lane& own, std::int64_t position) { own = whole[position]; });
  }

  /// Numbers the elements as those of a tile with one element along `dimension`.
  void collapse(int dimension) {
    const std::int64_t size = (dimension == 0 ? count_ : strides_.at(dimension - 1)) / strides_.at(dimension);
    for (int outer = 0; outer < dimension; ++outer) strides_.at(outer) /= size;
    strides_.at(dimension) = 0;
    count_ /= size;
  }

  [[nodiscard]] std::int64_t count() const { return count_; }

 private:
  template <class Visit>
  void visit(std::span<thread> team, const Visit& action) const {
    for (thread& each : team) {
      held_.for_each(each.runner, [&](std::size_t number, const coordinates& element) {
        action(each.runner[first_ + number], std::inner_product(element.begin(), element.end(), strides_.begin(), 0L));
      });
    }
  }

  slot first_;
  spread held_;
  std::int64_t count_ = 1;
  std::array<std::int64_t, largest_rank> strides_{};
};

/// Throws unless each place along a hardware axis starts at the same element in an operand as in the result.
/// `dimensions` gives the result's dimension for each of the operand's; along -1 every place needs all of the operand.
inline void require_same_owners(mlir::Operation* op, unsigned operand, axis along,
                                llvm::ArrayRef<std::optional<int>> dimensions) {
  const layout& source = layout_of(op->getOperand(operand));
  const layout& result = layout_of(op->getResult(0));
  for (int place = 0; place < result.size(along); ++place) {
    const coordinates held = source.offset(along, place);
    coordinates needed = held;
    for (const auto& [own, other] : llvm::enumerate(dimensions)) {
      if (other) needed.at(own) = *other < 0 ? 0 : result.offset(along, place).at(*other);
    }
    if (held == needed) continue;
    throw op_fault(op, fmt::format("{} {} needs operand {} from element {} on, and its layout starts there at {}",
                                   axis_names.at(static_cast<std::size_t>(along)), place, operand,
                                   text_of(needed, source.rank()), text_of(held, source.rank())));
  }
}

class fragment_ops {
 public:
  explicit fragment_ops(device& gpu) : gpu_(gpu) {}

  /// Throws if the layouts of a product do not suit the target's matrix instruction.
  std::function<void(mlir::Operation*)> require_instruction_layouts;

  void add_to(handler_table& handlers) {
    handlers.part_width = [](mlir::Value tile) { return layout_of(tile).size(axis::slot); };
    handlers.part_spread = [](mlir::Value tile) { return spread_from(layout_of(tile)); };
    handlers.before.emplace_back([this](translator& /*code*/, mlir::Operation* op) { require_layouts(op); });
    const auto add = [&](llvm::StringRef name, void (fragment_ops::*translate)(translator&, mlir::Operation*)) {
      handlers.add(name, std::bind_front(translate, this));
    };
    add(broadcast_op::getOperationName(), &fragment_ops::view);
    add(transpose_op::getOperationName(), &fragment_ops::view);
    add(mma_op::getOperationName(), &fragment_ops::product);
    add("xegpu.dpas", &fragment_ops::product);
    add(reduce_op::getOperationName(), &fragment_ops::reduction);
    add(partial_reduce_op::getOperationName(), &fragment_ops::reduction);
    add(scan_op::getOperationName(), &fragment_ops::scan);
    add(convert_op::getOperationName(), &fragment_ops::conversion);
    handlers.add(scatter_op::getOperationName(), &fragment_ops::scatter);
    add(write_shared_op::getOperationName(), &fragment_ops::shared_access);
    add(read_shared_op::getOperationName(), &fragment_ops::shared_access);
    // Nothing says which registers these would take.
    for (const llvm::StringRef name : llvm::to_vector(handlers.ops.keys())) {
      if (name.starts_with("vector.")) handlers.ops.erase(name);
    }
  }

 private:
  static int subgroups_of(mlir::Value tile) { return layout_of(tile).size(axis::subgroup); }

  void require_layouts(mlir::Operation* op) const {
    const auto is_vector = [](mlir::Value value) { return has_lanes(value.getType()); };
    for (const mlir::OpResult result : llvm::make_filter_range(op->getResults(), is_vector)) {
      if (find_layout(result) == nullptr) throw op_fault(op, "its tile has no layout");
      const layout& own = layout_of(result);
      if (llvm::ArrayRef(detail::shape_of(own)) != interpreter::shape_of(result) ||
          own.size(axis::lane) != gpu_.shape.subgroup_size || own.size(axis::subgroup) > gpu_.subgroup_count())
        throw op_fault(op, fmt::format("the layout {} does not fit its tile and its workgroup", to_string(own)));
    }
    // Types keep the layouts of other ops' operands and results the same.
    if (mlir::isa<cast_op>(op) &&
        layout_of(op->getOperand(0)).size(axis::slot) != layout_of(op->getResult(0)).size(axis::slot))
      throw op_fault(op, "its operand and its result take different numbers of registers");
  }

  /// A lane finds the elements among its own registers.
  void view(translator& code, mlir::Operation* op) {
    const mlir::Value source = op->getOperand(0);
    const layout& result = layout_of(op->getResult(0));
    std::vector<slot> lanes(result.size(axis::slot), code.slot_of(source));
    if (!has_lanes(source.getType())) return emit_rearrangement(code, op->getResult(0), lanes);
    const layout& held = layout_of(source);
    llvm::SmallVector<std::optional<int>> dimensions(held.rank());
    const names axes = axes_of(op->getResult(0));
    for (auto [name, other] : llvm::zip(axes_of(source), dimensions))
      other = llvm::is_contained(axes, name) ? static_cast<int>(llvm::find(axes, name) - axes.begin()) : -1;
    for (const axis along : {axis::subgroup, axis::lane}) require_same_owners(op, 0, along, dimensions);
    for (auto [number, each] : llvm::enumerate(lanes)) {
      coordinates element{};
      for (const auto& [own, other] : llvm::enumerate(dimensions))
        element.at(own) = *other < 0 ? 0 : result.offset(axis::slot, static_cast<int>(number)).at(*other);
      const int found = held.position(axis::slot, element);
      if (held.offset(axis::slot, found) != element)
        throw op_fault(op, fmt::format("lane 0 needs element {} of its operand, and does not hold it",
                                       text_of(element, held.rank())));
      each += found;
    }
    emit_rearrangement(code, op->getResult(0), lanes);
  }

  void conversion(translator& code, mlir::Operation* op) {
    gpu_.emit_collective(
        code, subgroups_of(op->getResult(0)),
        [from = whole_tile(code, op->getOperand(0)), to = whole_tile(code, op->getResult(0))](std::span<thread> team) {
          std::vector<lane> whole(from.count(), marked(undefined));
          from.collect(team, whole.data());
          to.deal(team, whole.data());
        });
  }

  void product(translator& code, mlir::Operation* op) {
    const mlir::Value result = op->getResult(0);
    if (!is_plain_product(op)) refuse("{}the interpreter models laid-out products of two matrices", place_of(op));
    if (op->hasAttr(operands_attribute)) require_instruction_layouts(op);
    for (const axis along : {axis::subgroup, axis::lane}) {
      require_same_owners(op, 2, along, {0, 1});
      if (op->hasAttr(operands_attribute)) continue;
      require_same_owners(op, 0, along, {0, -1});
      require_same_owners(op, 1, along, {-1, 1});
    }
    const auto shape = interpreter::shape_of(result);
    gpu_.emit_collective(
        code, subgroups_of(result),
        [sum = std::make_shared<matrix_product>(shape[0], shape[1], interpreter::shape_of(op->getOperand(0))[1],
                                                number_type(result.getType()), readings_of(op)),
         left = whole_tile(code, op->getOperand(0)), right = whole_tile(code, op->getOperand(1), true),
         start = whole_tile(code, op->getOperand(2)), to = whole_tile(code, result)](std::span<thread> team) {
          left.collect(team, sum->left.data());
          right.collect(team, sum->right.data());
          start.collect(team, sum->sums.data());
          sum->run();
          to.deal(team, sum->sums.data());
        });
  }

  static bool is_plain_product(mlir::Operation* op) {
    auto named = mlir::dyn_cast<mma_op>(op);
    const auto is_matrix = [](mlir::Value tile) { return interpreter::shape_of(tile).size() == 2; };
    return op->getNumOperands() == 3 && llvm::all_of(op->getOperands(), is_matrix) &&
           (!named || (axes_of(named.getLhs()).back() == named.roles().depth &&
                       axes_of(named.getRhs()).back() == named.roles().columns));
  }

  /// A partial one is each subgroup's own, over the elements that it holds.
  void reduction(translator& code, mlir::Operation* op) {
    auto full = mlir::dyn_cast<reduce_op>(op);
    const mlir::Value source = op->getOperand(0);
    const mlir::Value result = op->getResult(0);
    const int dimension = full ? full.dimension() : mlir::cast<partial_reduce_op>(op).integer("dimension");
    const auto shape = interpreter::shape_of(source);
    llvm::SmallVector<std::optional<int>> dimensions(shape.size());
    for (int own = 0; own < std::ssize(shape); ++own) {
      if (own != dimension) dimensions[own] = own - int{full && own > dimension};
    }
    require_same_owners(op, 0, axis::subgroup, dimensions);
    // Lanes that all lie along the dimension share every result, and may divide them as they like.
    const auto is_across = [&](const digit& each) { return each.along == axis::lane && each.dimension != dimension; };
    if (!full || llvm::any_of(layout_of(source).digits(), is_across))
      require_same_owners(op, 0, axis::lane, dimensions);
    whole_tile to(code, result);
    if (!full) to.collapse(dimension);
    gpu_.emit_collective(
        code, full ? subgroups_of(source) : 1,
        [to, from = whole_tile(code, source),
         start = full ? std::optional(whole_tile(code, full.start())) : std::nullopt,
         combine = combiner(op->getAttrOfType<mlir::vector::CombiningKindAttr>("kind").getValue(),
                            number_type(result.getType())),
         inner = mlir::computeStrides(shape)[dimension], size = shape[dimension]](std::span<thread> team) {
          constexpr lane absent = marked(undefined, 0);
          std::vector<lane> terms(from.count(), absent);
          std::vector<lane> sums(to.count(), absent);
          from.collect(team, terms.data());
          if (start) start->collect(team, sums.data());
          for (const auto& [position, term] : llvm::enumerate(terms)) {
            lane& sum = sums[(position / inner / size * inner) + (position % inner)];
            if (term != absent) sum = sum == absent ? term : combine(sum, term);
          }
          to.deal(team, sums.data());
        });
  }

  /// Each subgroup's own, so a subgroup that lacks part of the dimension gets garbage.
  void scan(translator& code, mlir::Operation* op) {
    auto sums = mlir::cast<scan_op>(op);
    const auto shape = interpreter::shape_of(sums);
    gpu_.emit_collective(code, 1,
                         [from = whole_tile(code, sums.source()), to = whole_tile(code, sums),
                          add = combiner(mlir::vector::CombiningKind::ADD, number_type(sums.getType())),
                          inner = mlir::computeStrides(shape)[sums.dimension()],
                          size = shape[sums.dimension()]](std::span<thread> team) {
                           std::vector<lane> whole(from.count(), marked(undefined));
                           from.collect(team, whole.data());
                           for (std::int64_t position = 0; position < from.count(); ++position) {
                             if (position / inner % size != 0)
                               whole[position] = add(whole[position - inner], whole[position]);
                           }
                           to.deal(team, whole.data());
                         });
  }

  /// An element that several lanes hold is stored by the first of them, since an addition must count once.
  static void scatter(translator& code, mlir::Operation* op) {
    auto store = mlir::cast<scatter_op>(op);
    const layout& held = layout_of(store.tile());
    scattered_access access{store.tensor(), {},      store.offsets(),  store.mask(),
                            store.tile(),   nullptr, is_atomic_add(op)};
    access.takes_part = [held](agent& self) {
      const auto& own = self.context<thread>();
      const auto is_first = [&](axis along, int place) {
        return held.position(along, held.offset(along, place)) == place;
      };
      return is_first(axis::subgroup, own.subgroup % held.size(axis::subgroup)) && is_first(axis::lane, own.lane);
    };
    emit_scattered_access(code, access);
  }

  void shared_access(translator& code, mlir::Operation* op) {
    const bool is_read = op->getNumResults() == 1;
    const mlir::Value tile = is_read ? op->getResult(0) : op->getOperand(0);
    code.emit([is_read, held = spread_from(layout_of(tile)), data = code.slot_of(tile),
               type = number_type(tile.getType()),
               origin = code.slots_of(op->getOperands().drop_front(is_read ? 0 : 1)),
               stored = op->getAttrOfType<layout_attribute>("memory").value(),
               offset = op->getAttrOfType<mlir::IntegerAttr>("offset").getInt()](agent& self) {
      memory& shared = self.context<thread>().home->shared;
      held.for_each(self, [&](std::size_t number, coordinates element) {
        for (int dimension = 0; dimension < held.rank; ++dimension) {
          const lane index = element.at(dimension) + self[origin[dimension]];
          if (index < 0 || index >= stored.extent(dimension))
            fail("index {} is outside dimension {} of the tile in shared memory", index, dimension);
          element.at(dimension) = static_cast<int>(index);
        }
        const lane address = offset + (lane{stored.position(axis::address, element)} * type.bytes());
        is_read ? shared.read(address, type, self.at(data + number), 1)
                : shared.write(address, type, self.at(data + number), 1);
      });
      return true;
    });
  }

  device& gpu_;
};

}  // namespace pantile::detail::gpu_model
