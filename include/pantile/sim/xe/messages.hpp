// Xe's block messages and its matrix instruction for the interpreter, at the level of lanes. XeGPU's SIMT form, XeVM
// and the OpenCL builtins all come down to these. Sources: cl_intel_subgroup_2d_block_io and
// cl_intel_subgroup_matrix_multiply_accumulate.
#pragma once

#include <pantile/sim/gpu/gpu_ops.hpp>

namespace pantile::detail::xe_model {

using namespace gpu_model;

inline constexpr int lanes_in_subgroup = 16;

/// Where a lane's element lies in a block `width` wide. A block wider than the subgroup gives each lane adjacent
/// columns, and a narrower one is taken several rows at a time.
constexpr coordinates element_of_lane(int width, int lane, int index) {
  const int adjacent = std::max(width / lanes_in_subgroup, 1);
  const int linear = (index / adjacent * adjacent * lanes_in_subgroup) + (lane * adjacent) + (index % adjacent);
  return {linear / width, linear % width};
}

constexpr bool suits_lanes(std::int64_t width) {
  return width > 0 && (width % lanes_in_subgroup == 0 || lanes_in_subgroup % width == 0);
}

struct block_shape {
  int rows = 1;
  int columns = 1;
  int count = 1;  ///< Blocks side by side.
  bool is_transposed = false;
  number_type type;

  [[nodiscard]] int per_block() const { return std::max(rows * columns / lanes_in_subgroup, 1); }
  [[nodiscard]] int per_lane() const { return per_block() * count; }
};

/// The surface in which a block starts, as a window with an edge for its rows and one for its columns.
using surface_finder = std::function<window(agent&)>;
/// Takes a lane's elements from a load, or gives them to a store.
using lane_mover = std::function<void(agent&, lane* elements)>;

/// A mover for a value, whose elements may be wider or narrower than the block's.
inline lane_mover registers_of(translator& code, mlir::Operation* op, mlir::Value value, const block_shape& block,
                               bool is_store) {
  const number_type type(value.getType());
  if (code.width_of(value) * type.bits() != std::int64_t{block.per_lane()} * block.type.bits())
    throw op_fault(op, fmt::format("a lane's share of the block is {} elements of {} bits, which is not the size of {}",
                                   block.per_lane(), block.type.bits(), text_of(value.getType())));
  return [=, first = code.slot_of(value), width = code.width_of(value)](agent& self, lane* elements) {
    if (type == block.type) {
      is_store ? std::copy_n(self.at(first), width, elements) : std::copy_n(elements, width, self.at(first));
    } else {
      is_store ? repack(self.at(first), type, width, elements, block.type)
               : repack(elements, block.type, block.per_lane(), self.at(first), type);
    }
  };
}

/// `direct` is the value that is moved, if there is one; where its elements are the block's, they are moved in place.
inline void emit_block_message(device& gpu, translator& code, mlir::Operation* op, const block_shape& block,
                               bool is_store, surface_finder find, lane_mover move, mlir::Value direct = nullptr) {
  const int width = block.is_transposed ? block.rows : block.columns;
  if (!suits_lanes(width) || block.rows < 1 || block.count < 1 ||
      std::int64_t{block.rows} * block.columns * block.count > 1 << 16)
    refuse("{}the interpreter does not model a block of {} by {} in lanes", place_of(op), block.rows, block.columns);
  const auto oriented = [block](coordinates element) {
    if (block.is_transposed) std::swap(element[0], element[1]);
    return element;
  };
  spread held{2, {}, [=](agent& self) { return oriented(element_of_lane(width, self.context<thread>().lane, 0)); }};
  for (int index = 0; index < block.per_lane(); ++index) {
    coordinates element = oriented(element_of_lane(width, 0, index % block.per_block()));
    element[1] += index / block.per_block() * block.columns;
    held.add(element);
  }
  const bool is_in_place = direct && number_type(direct.getType()) == block.type;
  gpu.emit_collective(code, 1,
                      [=, &gpu, find = std::move(find), move = std::move(move),
                       own = is_in_place ? std::optional(code.slot_of(direct)) : std::nullopt](std::span<thread> team) {
                        window surface = find(team.front().runner);
                        const auto place = [](const window& each) {
                          return std::tuple(each.storage, each.base, each.edges[0].start, each.edges[1].start);
                        };
                        surface.edges[0].size = std::min(surface.edges[0].size, surface.edges[0].start + block.rows);
                        llvm::SmallVector<lane, 64> elements(block.per_lane());
                        for (thread& each : team) {
                          gpu.act_as(each);
                          if (place(find(each.runner)) != place(surface))
                            fail("lanes 0 and {} give different places for one block", each.lane);
                          lane* values = own ? each.runner.at(*own) : elements.data();
                          if (is_store && !own) move(each.runner, values);
                          is_store ? surface.store(each.runner, held, values) : surface.load(each.runner, held, values);
                          if (!is_store && !own) move(each.runner, values);
                        }
                      });
}

struct dpas_shape {
  int rows = 8;
  int depth = 16;
  std::array<number_type, 2> types;
  std::array<operand_reading, 2> readings{};
};

/// The op's operands are A, B and perhaps the sums to start from. A and B may be packed into wider integers.
inline void emit_dpas(device& gpu, translator& code, mlir::Operation* op, const dpas_shape& shape) {
  if (shape.rows < 1 || !suits_lanes(shape.depth) || shape.depth > 64 || code.width_of(op->getResult(0)) != shape.rows)
    throw op_fault(op, fmt::format("there is no instruction for {} rows and a depth of {}", shape.rows, shape.depth));
  const block_shape left{.rows = shape.rows, .columns = shape.depth, .type = shape.types[0]};
  const block_shape right{.rows = shape.depth, .columns = lanes_in_subgroup, .type = shape.types[1]};
  const number_type type(op->getResult(0).getType());
  gpu.emit_collective(
      code, 1,
      [left,
       product = std::make_shared<matrix_product>(shape.rows, lanes_in_subgroup, shape.depth, type, shape.readings),
       give_left = registers_of(code, op, op->getOperand(0), left, true),
       give_right = registers_of(code, op, op->getOperand(1), right, true), to = code.slot_of(op->getResult(0)),
       start = op->getNumOperands() > 2 ? code.slot_of(op->getOperand(2))
                                        : code.reserve(shape.rows)](std::span<thread> team) {
        llvm::SmallVector<lane, 32> elements(left.per_lane());
        for (thread& each : team) {
          give_left(each.runner, elements.data());
          for (int index = 0; index < left.per_lane(); ++index) {
            const coordinates at = element_of_lane(left.columns, each.lane, index);
            if (at[0] < left.rows) product->left[(at[0] * left.columns) + at[1]] = elements[index];
          }
          give_right(each.runner, &product->right[each.lane * product->depth]);
          for (int row = 0; row < left.rows; ++row)
            product->sums[(row * lanes_in_subgroup) + each.lane] = each.runner[start + row];
        }
        product->run();
        for (thread& each : team) {
          for (int row = 0; row < left.rows; ++row)
            each.runner[to + row] = product->sums[(row * lanes_in_subgroup) + each.lane];
        }
      });
}

}  // namespace pantile::detail::xe_model
