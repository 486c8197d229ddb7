// Hopper's ops on whole tiles, between nv-select-wgmma and nv-distribute-lanes.
#pragma once

#include <pantile/sim/gpu/fragments.hpp>
#include <pantile/sim/nv/rings.hpp>

#include <set>

namespace pantile::detail::nv_model {

/// wgmma leaves each sum in a fixed lane and register of a fixed warp of the four.
inline void require_accumulator_layout(mlir::Operation* op) {
  constexpr int least_registers = 4;
  const layout& held = layout_of(op->getResult(0));
  for (int warp = 0; warp < 4; ++warp) {
    for (int lane = 0; lane < warp_size; ++lane) {
      for (int number = 0; number < least_registers; ++number) {
        coordinates fixed = accumulator_element(lane, number);
        fixed[0] += 16 * warp;
        if (held.at(warp, lane, number) == fixed) continue;
        throw op_fault(
            op, fmt::format("wgmma leaves C{} in subgroup {}, lane {}, register {}, and the layout puts C{} there",
                            text_of(fixed, 2), warp, lane, number, text_of(held.at(warp, lane, number), 2)));
      }
    }
  }
}

class tile_ops {
 public:
  tile_ops(device& gpu, barrier_ops& barriers, copy_ops& copies, wgmma_ops& matmuls, ring_ops& rings)
      : gpu_(gpu), barriers_(barriers), copies_(copies), matmuls_(matmuls), rings_(rings) {
    gpu.on_workgroup_end.emplace_back([this](workgroup& group) {
      for (const thread& each : group.threads) require_flushed(each);
    });
  }

  void add_to(handler_table& handlers) {
    add_handlers(handlers, this, &tile_ops::any, &tile_ops::read, &tile_ops::multiply, &tile_ops::await,
                 &tile_ops::store, &tile_ops::flush, &tile_ops::send, &tile_ops::receive);
  }

 private:
  /// In shared memory, a matrix's columns are cut into panels as wide as its swizzle, which lie one after another.
  wgmma_operand operand_at(thread& leader, slot first, nv::shared_type stored, bool is_k_contiguous,
                           bool is_for_wgmma = true) {
    const matrix_value matrix = matrix_value::read(leader.runner, first);
    const number_type type(stored.element_type());
    const auto place = [=](lane line, lane step) {
      return is_k_contiguous ? std::pair(line, step) : std::pair(step, line);
    };
    if (matrix.tensor != nullptr) {
      rings_.note_read(leader, matrix, is_for_wgmma);
      return {type, is_k_contiguous, [=](lane line, lane step, lane* values) {
                const auto [row, column] = place(line, step);
                matrix.read_row(type, row, column, values, 16 / type.bytes());
              }};
    }
    return shared_operand(gpu_, leader, type, is_k_contiguous, stored.swizzle(),
                          [=, rows = stored.rows(), panel = stored.swizzle()](lane line, lane step) {
                            const auto [row, column] = place(line, step);
                            const lane byte = column * type.bytes();
                            return matrix.address + (byte / panel * rows * panel) + (row * panel) + (byte % panel);
                          });
  }

  /// A warp has only what its own lanes hold. The rest is garbage.
  static wgmma_operand operand_in(std::span<thread> warp, slot first, mlir::Value tile) {
    const layout& held = layout_of(tile);
    std::vector<lane> values(std::size_t{1} * held.extent(0) * held.extent(1), marked(undefined));
    for (thread& each : warp) {
      for (int number = 0; number < held.size(axis::slot); ++number) {
        const coordinates at = held.at(each.subgroup, each.lane, number);
        values[(at[0] * held.extent(1)) + at[1]] = each.runner[first + number];
      }
    }
    return gathered_operand(number_type(tile.getType()), std::move(values), 0, held.extent(1));
  }

  // NOLINTNEXTLINE(*-convert-member-functions-to-static): handlers are members.
  void any(translator& code, nv::any_op op) {
    emit_predicated(
        code, nullptr,
        [from = code.slot_of(op.getOperand(0)), count = code.width_of(op.getOperand(0)),
         to = code.slot_of(op.getResult(0))](agent& self) {
          self[to] = std::any_of(self.at(from), self.at(from) + count, [](lane each) { return each != 0; }) ? -1 : 0;
        });
  }

  void read(translator& code, nv::read_matrix_op op) {
    emit_predicated(code, nullptr,
                    [this, held = spread_of(code, op.getResult(0)), from = code.slot_of(op.getOperand(0)),
                     to = code.slot_of(op.getResult(0)), stored = op.type(),
                     repeat = layout_of(op.getResult(0)).extent(1) / op.type().columns()](agent& self) {
                      const wgmma_operand rows = operand_at(self.context<thread>(), from, stored, true, false);
                      const int per_chunk = 16 / stored.element_bytes();
                      std::array<lane, 16> chunk{};
                      held.for_each(self, [&](std::size_t number, const coordinates& at) {
                        const int column = at[1] / repeat;
                        rows.read_chunk(at[0], column - (column % per_chunk), chunk.data());
                        self[to + number] = chunk.at(column % per_chunk);
                      });
                    });
  }

  static operand_reading reading_of(nv::wgmma_op op, int which) {
    if (const auto type = op.float8_of(which))
      return type == element::f8e4m3 ? operand_reading::e4m3 : operand_reading::e5m2;
    return op.element_type().isF32() ? operand_reading::tf32
           : op.is_unsigned(which)   ? operand_reading::unsigned_byte
                                     : operand_reading::as_typed;
  }

  /// The lines that one warp's sums lie in, along a dimension.
  static std::vector<int> lines_of(const layout& part, int dimension) {
    std::set<int> lines;
    for (int lane = 0; lane < warp_size; ++lane) {
      for (int number = 0; number < part.size(axis::slot); ++number)
        lines.insert(part.at(0, lane, number).at(dimension));
    }
    return {lines.begin(), lines.end()};
  }

  void multiply(translator& code, nv::wgmma_op op) {
    require_accumulator_layout(op);
    const layout held = layout_of(op->getResult(0));
    const std::array lines{lines_of(held, 0), lines_of(held, 1)};
    std::vector<std::size_t> positions;
    for (int lane = 0; lane < warp_size; ++lane) {
      for (int number = 0; number < held.size(axis::slot); ++number) {
        const auto index = [&](int which) {
          return llvm::lower_bound(lines.at(which), held.at(0, lane, number).at(which)) - lines.at(which).begin();
        };
        positions.push_back((index(0) * lines[1].size()) + index(1));
      }
    }
    const auto matmul = std::make_shared<matrix_product>(std::ssize(lines[0]), std::ssize(lines[1]), op.shape_of(0)[1],
                                                         number_type(op.getResult(0).getType()),
                                                         std::array{reading_of(op, 0), reading_of(op, 1)});
    for (const auto& [result, b, start] : llvm::zip(op.getResults(), op.each_b(), op.accumulators())) {
      code.emit_copies(result, start);
      gpu_.emit_collective(
          code, 1,
          [=, this, a = op.getOperand(0), matrices = code.slots_of({op.getOperand(0), b}), sums = code.slot_of(result),
           types = std::array{op.has_a_in_registers() ? nullptr : op.type_of(0), op.type_of(1)},
           is_k_contiguous = std::array{!op.is_transposed(0), op.is_transposed(1)}](std::span<thread> warp) {
            thread& leader = warp.front();
            const coordinates origin = held.offset(axis::subgroup, leader.subgroup);
            std::array own = lines;
            for (int& line : own[0]) line += origin[0];
            for (int& line : own[1]) line += origin[1];
            matmuls_.start(leader, op,
                           {types[0] ? operand_at(leader, matrices[0], types[0], is_k_contiguous[0])
                                     : operand_in(warp, matrices[0], a),
                            operand_at(leader, matrices[1], types[1], is_k_contiguous[1])},
                           {own[0], own[1]}, *matmul);
            const std::size_t count = positions.size() / warp_size;
            const auto sum_at = [&](std::size_t index) -> lane& {
              return warp[index / count].runner[sums + (index % count)];
            };
            for (const auto& [index, position] : llvm::enumerate(positions)) matmul->sums[position] = sum_at(index);
            matmul->run();
            for (const auto& [index, position] : llvm::enumerate(positions)) sum_at(index) = matmul->sums[position];
          });
    }
  }

  void await(translator& code, nv::await_op op) {
    matmuls_.emit_wait(code, op.pending());
    code.emit_copies(op->getResults(), op->getOperands());
  }

  void require_flushed(const thread& owner) {
    if (deferred_[&owner] == 0) return;
    gpu_.act_as(owner);
    fail("{} deferred rounds of a store are never flushed", deferred_[&owner]);
  }

  /// The way through staging memory is left to the next stage: here the tile goes straight to the tensor.
  void store(translator& code, nv::staged_store_op op) {
    emit_predicated(code, nullptr,
                    [this, held = spread_of(code, op.tile()), data = code.slot_of(op.tile()),
                     described = pointer_operand(code, op.map()), origin = code.slots_of(op.indices()),
                     stack = op.stack(), rows = op.along(), deferred = op.deferred()](agent& self) {
                      const tensor_map& map = copies_.map_at(described(self));
                      const std::int64_t last = std::ssize(origin) - 1;
                      if (origin.size() != map.sizes.size())
                        fail("it gives {} indices for {} dimensions", origin.size(), map.sizes.size());
                      window part{map.tensor, 0, map.type};
                      const auto add_edge = [&](std::int64_t dimension) {
                        part.edges.push_back({self[origin.at(dimension)], map.sizes[last - dimension],
                                              map.strides[last - dimension], window::guard::both});
                      };
                      if (stack.empty()) add_edge(rows), add_edge(last);
                      for (std::int64_t dimension = 0; dimension <= last; ++dimension) {
                        if (!stack.empty() || (dimension != rows && dimension != last)) add_edge(dimension);
                      }
                      require_flushed(self.context<thread>());
                      deferred_[&self.context<thread>()] = deferred;
                      stack.empty() ? part.store(self, held, self.at(data))
                                    : move_stacked(self, part, stack, 1, held, self.at(data), false);
                    });
  }

  void flush(translator& code, nv::flush_op op) {
    emit_predicated(code, nullptr, [this, takes_all = op.has("all")](agent& self) {
      lane& left = deferred_[&self.context<thread>()];
      left = takes_all ? 0 : std::max<lane>(left - 1, 0);
    });
  }

  void send(translator& code, nv::send_op op) {
    const mlir::Value tile = op.tile();
    emit_predicated(
        code, nullptr,
        [this, data = code.slot_of(tile), count = code.width_of(tile), type = number_type(tile.getType()),
         target = pointer_operand(code, op.target()), barrier = pointer_operand(code, op.barrier())](agent& self) {
          const lane bytes = count * type.bytes();
          barriers_.copy_for(barrier(self), bytes, [&] {
            target(self).storage->write(target(self).offset + (self.context<thread>().lane * bytes), type,
                                        self.at(data), count);
          });
        });
  }

  void receive(translator& code, nv::receive_op op) {
    const mlir::Value tile = op->getResult(0);
    emit_predicated(code, nullptr,
                    [data = code.slot_of(tile), count = code.width_of(tile), type = number_type(tile.getType()),
                     source = pointer_operand(code, op.address())](agent& self) {
                      const auto [storage, offset] = source(self);
                      storage->read(offset + (self.context<thread>().lane * count * type.bytes()), type, self.at(data),
                                    count);
                    });
  }

  device& gpu_;
  barrier_ops& barriers_;
  copy_ops& copies_;
  wgmma_ops& matmuls_;
  ring_ops& rings_;
  std::map<const thread*, lane> deferred_;
};

}  // namespace pantile::detail::nv_model
