// Matrices and rings as the `pantile_nv` dialect describes them, before they become mbarriers and TMA copies. A fetched
// matrix takes no shared memory here: it stands for a rectangle of its tensor, which no kernel both loads and stores.
#pragma once

#include <pantile/sim/nv/wgmma.hpp>
#include <pantile/sim/tiles.hpp>
#include <pantile/targets/nv/dialect.hpp>

#include <bit>

namespace pantile::detail::nv_model {

struct ring_state;

/// What the lanes of a `!pantile_nv.shared` value hold.
struct matrix_value {
  struct side {
    lane start = 0;
    lane size = 0;  ///< Of the tensor.
  };

  memory* tensor = nullptr;  ///< Null for a view of shared memory.
  lane address = 0;          ///< Of the view, or of row 0 and column 0 of the tensor.
  lane row_bytes = 0;
  side rows;
  side columns;
  lane defined_rows = 0;
  ring_state* ring = nullptr;  ///< The one that it was acquired from, if any.
  lane stage = 0;              ///< Counted from the kernel's start, so it does not wrap.
  /// If its rows are stacked: the address of each, or -1 for one outside the tensor.
  const std::vector<lane>* stacked = nullptr;

  static constexpr std::size_t width = 11;
  using lanes = std::array<lane, width>;

  static matrix_value read(agent& self, slot first) {
    lanes held{};
    std::copy_n(self.at(first), width, held.begin());
    return std::bit_cast<matrix_value>(held);
  }
  void write(agent& self, slot first) const { std::ranges::copy(std::bit_cast<lanes>(*this), self.at(first)); }

  /// Some neighbours in a row of a fetched matrix.
  void read_row(number_type type, lane row, lane column, lane* values, lane count) const {
    std::fill_n(values, count, row < defined_rows ? 0 : marked(undefined));
    const bool is_inside = row < defined_rows && row + rows.start >= 0 && row + rows.start < rows.size;
    const lane start = stacked != nullptr ? stacked->at(row)
                       : is_inside        ? address + ((row + rows.start) * row_bytes)
                                          : -1;
    column += columns.start;
    const lane first = std::max<lane>(column, 0);
    const lane last = std::min(column + count, columns.size);
    if (start >= 0 && first < last)
      tensor->read(start + (first * type.bytes()), type, values + (first - column), last - first);
  }
};

struct ring_state {
  struct stage {
    std::vector<matrix_value> matrices;
    std::vector<mlir::Type> types;
    int releases = 0;
  };

  struct consumer {
    lane cursor = 0;
    lane released = -1;                     ///< The last stage that it has.
    std::map<lane, std::uint32_t> readers;  ///< For a stage, the last group of wgmma ops that reads it.
  };

  int capacity = 0;
  int consumer_count = 0;
  std::vector<stage> stages;                ///< All that were ever filled.
  std::map<int, consumer> consumers;        ///< By warp.
  std::map<const thread*, lane> fills_run;  ///< The first thread to run a fill does it.

  [[nodiscard]] bool is_free(const stage& each) const { return each.releases >= consumer_count; }
};

class ring_ops {
 public:
  ring_ops(device& gpu, wgmma_ops& matmuls) : gpu_(gpu), matmuls_(matmuls) {
    gpu.on_cluster_start.emplace_back([this] { rings_.clear(), stacks_.clear(); });
  }

  void add_to(handler_table& handlers) {
    handlers.foreign_width = [](mlir::Type type) { return mlir::isa<nv::shared_type>(type) ? matrix_value::width : 1; };
    add_handlers(handlers, this, &ring_ops::fetch, &ring_ops::view, &ring_ops::declare, &ring_ops::fill,
                 &ring_ops::acquire, &ring_ops::advance, &ring_ops::release, &ring_ops::drain);
  }

  /// Notes that a warp reads a matrix, or that the wgmma which it is starting does.
  void note_read(const thread& leader, const matrix_value& matrix, bool is_for_wgmma) {
    if (matrix.ring == nullptr) return;
    ring_state::consumer& own = matrix.ring->consumers[leader.subgroup];
    if (matrix.stage <= own.released) fail("a race: it reads a stage that its warp has released");
    if (is_for_wgmma) own.readers[matrix.stage] = matmuls_.open_group(leader);
  }

 private:
  /// The lane of a ring holds the address of its state.
  static auto ring_operand(translator& code, mlir::Operation* op) {
    return [at = code.slot_of(op->getOperand(0))](agent& self) -> ring_state& {
      return *reinterpret_cast<ring_state*>(self[at]);
    };
  }

  void fetch(translator& code, nv::fetch_op op) {
    emit_predicated(code, nullptr,
                    [this, declared = op.getOperation(), stack = op.stack(), source = memref_operand(code, op.tensor()),
                     at = code.slots_of(op.indices()), along = op.along(), rows = op.rows(),
                     to = code.slot_of(op.getResult(0))](agent& self) {
                      const memref_lanes tensor = source(self);
                      const llvm::SmallVector<lane> origin = interpreter::fetch(self, at);
                      const lane last = source.rank - 1;
                      matrix_value matrix{.tensor = &tensor.storage(),
                                          .address = tensor.offset(),
                                          .row_bytes = tensor.stride(along) * source.type.bytes(),
                                          .rows = {origin[along], tensor.size(along)},
                                          .columns = {origin[last], tensor.size(last)},
                                          .defined_rows = rows};
                      for (lane other = 0; other < last; ++other) {
                        if (other == along) continue;
                        matrix.address += origin[other] * tensor.stride(other) * source.type.bytes();
                        if (origin[other] < 0 || origin[other] >= tensor.size(other)) matrix.rows.size = 0;
                      }
                      if (!stack.empty()) {
                        std::vector<lane>& known = stacks_[{declared, {origin.begin(), origin.end()}}];
                        for (lane row = std::ssize(known); row < rows; ++row)
                          known.push_back(row_address(tensor, origin, unstacked(row, stack), source.type));
                        matrix.stacked = &known;
                      }
                      matrix.write(self, to);
                    });
  }

  static lane row_address(const memref_lanes& tensor, llvm::ArrayRef<lane> origin, llvm::ArrayRef<lane> within,
                          number_type type) {
    lane address = tensor.offset();
    for (lane dimension = 0; dimension < std::ssize(within); ++dimension) {
      const lane index = origin[dimension] + within[dimension];
      if (index < 0 || index >= tensor.size(dimension)) return -1;
      address += index * tensor.stride(dimension) * type.bytes();
    }
    return address;
  }

  void view(translator& code, nv::view_op op) {
    emit_predicated(code, nullptr,
                    [from = code.slot_of(op.address()), to = code.slot_of(op.getResult(0))](agent& self) {
                      matrix_value{.address = translator::steering(self[from])}.write(self, to);
                    });
  }

  void declare(translator& code, nv::ring_op op) {
    const lane offset = op.has("offset") ? op.integer("offset") : -1;
    emit_predicated(code, nullptr,
                    [this, offset, declared = op.getOperation(), stages = op.stages(), bytes = op.stage_bytes(),
                     consumers = op.consumers(), to = code.slot_of(op.getResult(0))](agent& self) {
                      workgroup* home = self.context<thread>().home;
                      if (offset >= 0) home->shared.check_range(offset, lane{stages} * bytes);
                      ring_state& ring = rings_[{home, declared}];
                      std::tie(ring.capacity, ring.consumer_count) = std::pair(stages, consumers);
                      self[to] = reinterpret_cast<lane>(&ring);
                    });
  }

  void fill(translator& code, nv::fill_op op) {
    code.emit([ring_of = ring_operand(code, op), from = code.slots_of(op.matrices()),
               types = llvm::to_vector(op.matrices().getTypes())](agent& self) {
      ring_state& ring = ring_of(self);
      lane& number = ring.fills_run[&self.context<thread>()];
      if (number == std::ssize(ring.stages)) {
        if (number >= ring.capacity && !ring.is_free(ring.stages[number - ring.capacity])) return false;
        ring_state::stage& next = ring.stages.emplace_back();
        next.types.assign(types.begin(), types.end());
        for (const slot each : from) next.matrices.push_back(matrix_value::read(self, each));
      }
      ++number;
      return true;
    });
  }

  void acquire(translator& code, nv::acquire_op op) {
    code.emit([ring_of = ring_operand(code, op), to = code.slots_of(op.getResults()),
               types = llvm::to_vector(op.getResultTypes())](agent& self) {
      ring_state& ring = ring_of(self);
      const lane cursor = ring.consumers[self.context<thread>().subgroup].cursor;
      if (cursor >= std::ssize(ring.stages)) return false;
      if (!llvm::equal(types, ring.stages[cursor].types)) fail("the stage was filled with other types of matrices");
      for (const auto& [result, filled] : llvm::zip(to, ring.stages[cursor].matrices)) {
        matrix_value matrix = filled;
        std::tie(matrix.ring, matrix.stage) = std::pair(&ring, cursor);
        matrix.write(self, result);
      }
      return true;
    });
  }

  void advance(translator& code, nv::advance_op op) {
    gpu_.emit_collective(code, 1, [ring_of = ring_operand(code, op)](std::span<thread> warp) {
      ++ring_of(warp.front().runner).consumers[warp.front().subgroup].cursor;
    });
  }

  void release(translator& code, nv::release_op op) {
    gpu_.emit_collective(code, 1, [this, ring_of = ring_operand(code, op)](std::span<thread> warp) {
      ring_state& ring = ring_of(warp.front().runner);
      ring_state::consumer& own = ring.consumers[warp.front().subgroup];
      const lane stage = own.cursor - 1;
      if (stage <= own.released || stage >= std::ssize(ring.stages)) fail("it releases a stage that it does not hold");
      if (!matmuls_.has_finished(warp.front(), own.readers[stage]))
        fail("a race: it releases a stage that a wgmma may still be reading");
      own.readers.erase(stage);
      own.released = stage;
      ++ring.stages[stage].releases;
    });
  }

  void drain(translator& code, nv::drain_op op) {
    code.emit([ring_of = ring_operand(code, op)](agent& self) {
      const ring_state& ring = ring_of(self);
      return llvm::all_of(ring.stages, [&](const ring_state::stage& each) { return ring.is_free(each); });
    });
  }

  device& gpu_;
  wgmma_ops& matmuls_;
  std::map<std::pair<const workgroup*, mlir::Operation*>, ring_state> rings_;
  std::map<std::pair<mlir::Operation*, std::vector<lane>>, std::vector<lane>> stacks_;  ///< By a fetch and its origin.
};

}  // namespace pantile::detail::nv_model
