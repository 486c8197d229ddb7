// Hopper's ops on whole tiles, between nv-specialise and nv-distribute-lanes.
#pragma once

#include <pantile/sim/gpu/fragments.hpp>
#include <pantile/sim/nv/wgmma.hpp>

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
  tile_ops(device& gpu, barrier_ops& barriers, copy_ops& copies, product_ops& products)
      : gpu_(gpu), barriers_(barriers), copies_(copies), products_(products) {
    gpu.on_workgroup_end.emplace_back([this](workgroup& group) {
      for (const thread& each : group.threads) require_flushed(each);
    });
  }

  void add_to(handler_table& handlers) {
    const auto add = [&](const char* name, void (tile_ops::*translate)(translator&, mlir::Operation*)) {
      handlers.add(fmt::format("pantile_nv.{}", name), std::bind_front(translate, this));
    };
    add("wgmma", &tile_ops::multiply);
    add("await", &tile_ops::await);
    add("store", &tile_ops::store);
    add("flush", &tile_ops::flush);
    add("send", &tile_ops::send);
    add("receive", &tile_ops::receive);
  }

 private:
  /// The attribute holds the rows, the columns, the contiguous dimension, an element's bytes and a panel's. Panels are
  /// cut along the contiguous dimension, and lie one after another.
  static shared_operand operand_at(lane start, llvm::ArrayRef<int> fields, number_type type, int depth_dimension) {
    const bool is_depth_contiguous = fields[2] == depth_dimension;
    const auto address = [=, rows = fields[1 - fields[2]], panel = fields[4]](lane line, lane step) {
      const lane along = (is_depth_contiguous ? step : line) * type.bytes();
      return start + (along / panel * rows * panel) + ((is_depth_contiguous ? line : step) * panel) + (along % panel);
    };
    return {type, is_depth_contiguous, address, fields[4]};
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

  void multiply(translator& code, mlir::Operation* op) {
    require_accumulator_layout(op);
    const layout held = layout_of(op->getResult(0));
    const std::array fields{op->getAttrOfType<mlir::DenseI32ArrayAttr>("a").asArrayRef(),
                            op->getAttrOfType<mlir::DenseI32ArrayAttr>("b").asArrayRef()};
    const auto name = mlir::cast<mlir::StringAttr>(op->getAttrOfType<mlir::ArrayAttr>(operands_attribute)[0]);
    const number_type type(element_named(name.getValue()).value_or(element::f32));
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
    const auto product = std::make_shared<matrix_product>(std::ssize(lines[0]), std::ssize(lines[1]), fields[0][1],
                                                          number_type(op->getResult(0).getType()), readings_of(op));
    for (const mlir::OpResult result : op->getResults()) {
      code.emit_copies(result, op->getOperand(2 + result.getResultNumber()));
      gpu_.emit_collective(
          code, 1,
          [=, this, addresses = code.slots_of(op->getOperands().take_front(2)), sums = code.slot_of(result),
           beside = static_cast<int>(result.getResultNumber()) * held.extent(1)](std::span<thread> warp) {
            thread& leader = warp.front();
            const coordinates origin = held.offset(axis::subgroup, leader.subgroup);
            std::array own = lines;
            for (int& line : own[0]) line += origin[0];
            for (int& line : own[1]) line += origin[1] + beside;
            products_.start(leader, op,
                            {operand_at(leader.runner[addresses[0]], fields[0], type, 1),
                             operand_at(leader.runner[addresses[1]], fields[1], type, 0)},
                            {own[0], own[1]}, *product);
            const std::size_t count = positions.size() / warp_size;
            const auto sum_at = [&](std::size_t index) -> lane& {
              return warp[index / count].runner[sums + (index % count)];
            };
            for (const auto& [index, position] : llvm::enumerate(positions)) product->sums[position] = sum_at(index);
            product->run();
            for (const auto& [index, position] : llvm::enumerate(positions)) sum_at(index) = product->sums[position];
          });
    }
  }

  void await(translator& code, mlir::Operation* op) {
    products_.emit_wait(code, 0);
    code.emit_copies(op->getResults(), op->getOperands());
  }

  void require_flushed(const thread& owner) {
    if (deferred_[&owner] == 0) return;
    gpu_.act_as(owner);
    fail("{} deferred rounds of a store are never flushed", deferred_[&owner]);
  }

  /// The way through staging memory is left to the next stage: here the tile goes straight to the tensor.
  void store(translator& code, mlir::Operation* op) {
    const mlir::Value tile = op->getOperand(0);
    const auto field = [&](llvm::StringRef name) { return op->getAttrOfType<mlir::IntegerAttr>(name).getInt(); };
    emit_predicated(
        code, nullptr,
        [this, held = spread_of(code, tile), data = code.slot_of(tile),
         described = pointer_operand(code, op->getOperand(1)), origin = code.slots_of(op->getOperands().drop_front(3)),
         rows = field("rows"), deferred = field("deferred")](agent& self) {
          const tensor_map& map = copies_.map_at(described(self));
          const std::int64_t last = std::ssize(origin) - 1;
          if (origin.size() != map.sizes.size())
            fail("it gives {} indices for {} dimensions", origin.size(), map.sizes.size());
          window part{map.tensor, 0, map.type};
          const auto add_edge = [&](std::int64_t dimension) {
            part.edges.push_back({self[origin.at(dimension)], map.sizes[last - dimension],
                                  map.strides[last - dimension], window::guard::both});
          };
          add_edge(rows);
          add_edge(last);
          for (std::int64_t dimension = 0; dimension < last; ++dimension) {
            if (dimension != rows) add_edge(dimension);
          }
          require_flushed(self.context<thread>());
          deferred_[&self.context<thread>()] = deferred;
          part.store(self, held, self.at(data));
        });
  }

  void flush(translator& code, mlir::Operation* op) {
    emit_predicated(code, nullptr, [this, takes_all = op->hasAttr("all")](agent& self) {
      lane& left = deferred_[&self.context<thread>()];
      left = takes_all ? 0 : std::max<lane>(left - 1, 0);
    });
  }

  void send(translator& code, mlir::Operation* op) {
    const mlir::Value tile = op->getOperand(0);
    emit_predicated(code, nullptr,
                    [this, data = code.slot_of(tile), count = code.width_of(tile), type = number_type(tile.getType()),
                     target = pointer_operand(code, op->getOperand(1)),
                     barrier = pointer_operand(code, op->getOperand(2))](agent& self) {
                      const lane bytes = count * type.bytes();
                      barriers_.copy_for(barrier(self), bytes, [&] {
                        target(self).storage->write(target(self).offset + (self.context<thread>().lane * bytes), type,
                                                    self.at(data), count);
                      });
                    });
  }

  void receive(translator& code, mlir::Operation* op) {
    const mlir::Value tile = op->getResult(0);
    emit_predicated(code, nullptr,
                    [data = code.slot_of(tile), count = code.width_of(tile), type = number_type(tile.getType()),
                     source = pointer_operand(code, op->getOperand(0))](agent& self) {
                      const auto [storage, offset] = source(self);
                      storage->read(offset + (self.context<thread>().lane * count * type.bytes()), type, self.at(data),
                                    count);
                    });
  }

  device& gpu_;
  barrier_ops& barriers_;
  copy_ops& copies_;
  product_ops& products_;
  std::map<const thread*, lane> deferred_;
};

}  // namespace pantile::detail::nv_model
