// The tensor memory accelerator, and the other ways into shared memory, from the PTX ISA's chapter on data movement. A
// copy moves its bytes at once; the race detector holds it to be running until someone has waited for it.
#pragma once

#include <pantile/sim/nv/barriers.hpp>

namespace pantile::detail::nv_model {

/// With rows of 32, 64 or 128 bytes, the bits of an address that number its 16-byte chunk are XORed with those from 7
/// up.
constexpr lane swizzled(lane address, lane row_bytes) {
  return row_bytes < 32 ? address : address ^ (((address >> 7) & ((row_bytes / 16) - 1)) << 4);
}

/// What the driver encodes in a tensor map. Dimensions are listed innermost first.
struct tensor_map {
  memory* tensor = nullptr;
  number_type type;
  std::vector<lane> sizes;
  std::vector<lane> strides;  ///< In bytes.
  std::vector<lane> box;
  lane swizzle_bytes = 0;
};

class copy_ops {
 public:
  copy_ops(device& gpu, barrier_ops& barriers) : gpu_(gpu), barriers_(barriers) {
    gpu.on_cluster_start.emplace_back([this] { groups_.clear(); });
    gpu.on_workgroup_end.emplace_back([this](workgroup& group) {
      for (const auto& [owner, own] : groups_) {
        if (owner->home != &group || own.read >= own.last_used) continue;
        gpu_.act_as(*owner);
        fail("the workgroup ends while TMA may still be reading its shared memory");
      }
    });
  }

  /// Returns the kernel's argument for it.
  lane add_map(address_space& addresses, tensor_map map) {
    return addresses.address_of(maps_.emplace_back(memory("a tensor map", 0), std::move(map)).first);
  }

  const tensor_map& map_at(memory_place where) const {
    const auto found = std::ranges::find(maps_, where.storage, [](const auto& entry) { return &entry.first; });
    if (found == maps_.end() || where.offset != 0) fail("its operand is no tensor map");
    return found->second;
  }

  void add_to(handler_table& handlers) {
    add_handlers(handlers, this, &copy_ops::load, &copy_ops::store, &copy_ops::commit, &copy_ops::wait,
                 &copy_ops::store_matrices, &copy_ops::map_address);
  }

  /// st.async: (address, barrier, words...).
  void send(translator& code, mlir::Operation* op) {
    emit_predicated(code, nullptr, [this, from = code.slots_of(op->getOperands())](agent& self) {
      const auto place = [&](std::size_t which) {
        return gpu_.resolve_shared(self.context<thread>(), self[from[which]]);
      };
      const auto words = llvm::map_to_vector(llvm::drop_begin(from, 2), [&](slot each) { return self[each]; });
      if (place(0).storage != place(1).storage) fail("its barrier is in another workgroup than its data");
      barriers_.copy_for(place(1), 4 * std::ssize(words), [&] {
        place(0).storage->write(place(0).offset, number_type::integer(32), words.data(), std::ssize(words));
      });
    });
  }

 private:
  static constexpr lane chunk = 16;

  /// A thread's groups of stores, which count from 1.
  struct store_groups {
    int clock_id = 0;
    std::uint32_t committed = 0;
    std::uint32_t last_used = 0;
    std::uint32_t read = 0;
  };

  store_groups& groups_of(const thread& owner) {
    const auto [entry, is_new] = groups_.try_emplace(&owner);
    if (is_new) entry->second.clock_id = gpu_.order.add_clock(fmt::format("the stores of subgroup {}", owner.subgroup));
    return entry->second;
  }

  /// Calls `visit` for each chunk of a box with its offset in shared memory, its offset in the tensor, and how many of
  /// its bytes are inside that.
  static void for_each_chunk(const tensor_map& map, llvm::ArrayRef<lane> origin, memory_place shared,
                             const std::function<void(lane, lane, lane)>& visit) {
    constexpr lane shared_alignment = 128;
    const lane bytes = map.type.bytes();
    const lane row_bytes = map.box[0] * bytes;
    if (origin.size() != map.box.size())
      fail("it gives {} coordinates for {} dimensions", origin.size(), map.box.size());
    if (shared.offset % shared_alignment != 0)
      fail("its box is at byte {} of shared memory, which is no multiple of 128", shared.offset);
    if (origin[0] * bytes % chunk != 0)
      fail("its box starts at byte {} of a row, which is no multiple of 16", origin[0] * bytes);
    if (row_bytes % chunk != 0 || (map.swizzle_bytes != 0 && row_bytes != map.swizzle_bytes) ||
        llvm::any_of(llvm::drop_begin(map.strides), [](lane stride) { return stride % chunk != 0; }) ||
        llvm::any_of(map.box, [](lane size) { return size > 256; }))
      fail("no tensor map has a box of {} with a swizzle of {} bytes on this tensor", format_shape(map.box),
           map.swizzle_bytes);
    const llvm::SmallVector<lane> outer(map.box.rbegin(), std::prev(map.box.rend()));
    lane next = shared.offset;
    shared.storage->check_range(next, mlir::computeProduct(outer) * row_bytes);
    for_each_position(outer, [&](llvm::ArrayRef<lane> position) {
      lane row = 0;
      bool is_inside = true;
      for (std::size_t dimension = 1; dimension < origin.size(); ++dimension) {
        const lane index = origin[dimension] + position[outer.size() - dimension];
        is_inside &= index >= 0 && index < map.sizes[dimension];
        row += index * map.strides[dimension];
      }
      for (lane at = origin[0] * bytes; at < (origin[0] * bytes) + row_bytes; at += chunk, next += chunk) {
        const lane place = swizzled(device::shared_start + next, map.swizzle_bytes) - device::shared_start;
        shared.storage->check_range(place, chunk);
        visit(place, row + at, is_inside && at >= 0 ? std::clamp<lane>((map.sizes[0] * bytes) - at, 0, chunk) : 0);
      }
    });
  }

  /// With a mask, the box goes to the same place in each of those workgroups, and counts at the same barrier there.
  void load(translator& code, nvvm::CpAsyncBulkTensorGlobalToSharedClusterOp op) {
    if (op.getMode() != nvvm::TMALoadMode::TILE) refuse("{}the interpreter models TMA's tile mode", place_of(op));
    emit_predicated(
        code, op.getPredicate(),
        [this, target = pointer_operand(code, op.getDstMem()), described = pointer_operand(code, op.getTmaDescriptor()),
         barrier = pointer_operand(code, op.getMbar()), origin = code.slots_of(op.getCoordinates()),
         mask =
             op.getMulticastMask() ? std::optional(code.slot_of(op.getMulticastMask())) : std::nullopt](agent& self) {
          const tensor_map& map = map_at(described(self));
          if (mask && (self[*mask] & 0xffff) >> gpu_.shape.cluster != 0)
            fail("its mask names a workgroup outside the cluster");
          for (workgroup& group : gpu_.cluster) {
            if (mask ? (self[*mask] >> group.rank & 1) == 0 : &group.shared != target(self).storage) continue;
            if (!group.shared.is_held) fail("it writes to workgroup {}, which has ended", group.number);
            barriers_.copy_for({&group.shared, barrier(self).offset}, mlir::computeProduct(map.box) * map.type.bytes(),
                               [&] {
                                 for_each_chunk(map, fetch(self, origin), {&group.shared, target(self).offset},
                                                [&](lane to, lane from, lane count) {
                                                  if (count > 0) group.shared.copy(to, *map.tensor, from, count);
                                                  if (count < chunk) group.shared.clear(to + count, chunk - count);
                                                });
                               });
          }
        });
  }

  void store(translator& code, nvvm::CpAsyncBulkTensorSharedCTAToGlobalOp op) {
    if (op.getMode() != nvvm::TMAStoreMode::TILE) refuse("{}the interpreter models TMA's tile mode", place_of(op));
    emit_predicated(
        code, op.getPredicate(),
        [this, source = pointer_operand(code, op.getSrcMem()), described = pointer_operand(code, op.getTmaDescriptor()),
         origin = code.slots_of(op.getCoordinates())](agent& self) {
          const tensor_map& map = map_at(described(self));
          store_groups& own = groups_of(self.context<thread>());
          own.last_used = own.committed + 1;
          const ordering::background engine(gpu_.order, {own.clock_id, own.last_used});
          for_each_chunk(map, fetch(self, origin), source(self), [&](lane from, lane to, lane count) {
            if (count > 0) map.tensor->copy(to, *source(self).storage, from, count);
          });
        });
  }

  void commit(translator& code, nvvm::CpAsyncBulkCommitGroupOp /*op*/) {
    emit_predicated(code, nullptr, [this](agent& self) { ++groups_of(self.context<thread>()).committed; });
  }

  void wait(translator& code, nvvm::CpAsyncBulkWaitGroupOp op) {
    emit_predicated(code, nullptr, [this, pending = op.getGroup()](agent& self) {
      const auto found = groups_.find(&self.context<thread>());
      if (found == groups_.end()) return;
      store_groups& own = found->second;
      own.read = std::max(own.read, own.committed - std::min(own.committed, pending));
      gpu_.order.acquire({own.clock_id, own.read});
    });
  }

  /// Lanes 8i to 8i + 7 point at the rows of matrix i. Lane l has columns 2(l % 4) and 2(l % 4) + 1 of row l / 4.
  void store_matrices(translator& code, nvvm::StMatrixOp op) {
    if (op.getLayout() != nvvm::MMALayout::row || op.getEltType() != nvvm::LdStMatrixEltType::B16)
      refuse("{}the interpreter models stmatrix of 16-bit rows", place_of(op));
    gpu_.emit_collective(code, 1,
                         [this, pointer = pointer_operand(code, op.getPtr()),
                          sources = code.slots_of(op.getSources())](std::span<thread> warp) {
                           for (thread& each : warp) {
                             gpu_.act_as(each);
                             for (const auto& [matrix, source] : llvm::enumerate(sources)) {
                               const auto [storage, row] = pointer(warp[(8 * matrix) + (each.lane / 4)].runner);
                               if (row % chunk != 0)
                                 fail("a row is at byte {} of shared memory, which is no multiple of 16", row);
                               storage->write(row + (4 * (each.lane % 4)), number_type::integer(32),
                                              each.runner.at(source), 1);
                             }
                           }
                         });
  }

  void map_address(translator& code, nvvm::MapaOp op) {
    emit_predicated(code, nullptr,
                    [this, from = code.slots_of(op->getOperands()), to = code.slot_of(op.getRes())](agent& self) {
                      const lane rank = self[from[1]];
                      if (rank < 0 || rank >= gpu_.shape.cluster) fail("the cluster has no workgroup of rank {}", rank);
                      self[to] = ((rank + 1) << device::rank_shift) + (self[from[0]] % (1 << device::rank_shift));
                    });
  }

  device& gpu_;
  barrier_ops& barriers_;
  std::deque<std::pair<memory, tensor_map>> maps_;
  std::map<const thread*, store_groups> groups_;
};

}  // namespace pantile::detail::nv_model
