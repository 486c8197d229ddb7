// Hopper's barriers, from the PTX ISA's chapter on synchronisation: mbarriers, named barriers and the cluster's.
#pragma once

#include <pantile/sim/gpu/gpu_ops.hpp>

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace pantile::detail::nv_model {

using namespace gpu_model;
namespace nvvm = mlir::NVVM;

inline constexpr int warp_size = 32;

/// Skips the step where the op's optional predicate is false.
inline void emit_predicated(translator& code, mlir::Value predicate, std::function<void(agent&)> action) {
  code.emit([action = std::move(action),
             test = predicate ? std::optional(code.slot_of(predicate)) : std::nullopt](agent& self) {
    if (!test || translator::steering(self[*test]) != 0) action(self);
    return true;
  });
}

/// Makes each member function the handler of the op that it takes.
template <class Model, class... Ops>
void add_handlers(handler_table& handlers, Model* model, void (Model::*... translate)(translator&, Ops)) {
  const auto add = [&]<class Op>(void (Model::*each)(translator&, Op)) {
    handlers.add(Op::getOperationName(),
                 [=](translator& code, mlir::Operation* op) { (model->*each)(code, mlir::cast<Op>(op)); });
  };
  (add(translate), ...);
}

class barrier_ops {
 public:
  explicit barrier_ops(device& gpu) : gpu_(gpu) {
    gpu.on_cluster_start.emplace_back([this] {
      barriers_.clear();
      cluster_ = {};
    });
  }

  /// Runs a copy, whose stores count as done once the barrier's current phase is, and then credits its bytes.
  void copy_for(memory_place where, std::int64_t bytes, const std::function<void()>& copy) {
    mbarrier& barrier = at(where);
    if (!barrier.clock_id)
      barrier.clock_id = gpu_.order.add_clock(fmt::format("the copies for the barrier at byte {}", where.offset));
    const epoch end{*barrier.clock_id, barrier.phase + 1};
    const ordering::background engine(gpu_.order, end);
    copy();
    ordering::learn(barrier.gathered, end);
    barrier.bytes -= bytes;
    barrier.advance();
  }

  void add_to(handler_table& handlers) {
    add_handlers(handlers, this, &barrier_ops::initialise, &barrier_ops::arrive, &barrier_ops::expect,
                 &barrier_ops::wait, &barrier_ops::named, &barrier_ops::pass_named);
    handlers.add("nvvm.cluster.wait", [this](translator& code, mlir::Operation* /*op*/) { wait_for_cluster(code); });
    handlers.add("pantile_nv.cluster_sync", [this](translator& code, mlir::Operation* /*op*/) {
      arrive_at_cluster(code);
      wait_for_cluster(code);
    });
    handlers.add("nvvm.barrier0", barrier_of_all(gpu_));
    handlers.add("nvvm.bar.warp.sync", [this](translator& code, mlir::Operation* /*op*/) {
      gpu_.emit_collective(code, 1, [](std::span<thread> /*team*/) {});
    });
    for (const char* name : {"nvvm.cluster.arrive", "nvvm.cluster.arrive.relaxed"})
      handlers.add(name, [this](translator& code, mlir::Operation* /*op*/) { arrive_at_cluster(code); });
    handlers.add("nvvm.fence.proxy", [this](translator& code, mlir::Operation* /*op*/) {
      emit_predicated(code, nullptr, [this](agent& /*self*/) { gpu_.order.fence(); });
    });
    handlers.add("nvvm.fence.mbarrier.init", ignore);
  }

 private:
  static constexpr lane most_count = (1 << 20) - 1;

  struct mbarrier {
    lane expected = 0;
    lane pending = 0;
    lane bytes = 0;
    std::uint32_t phase = 0;
    vector_clock gathered;
    vector_clock finished;  ///< All that came before the end of the last phase.
    std::optional<int> clock_id;
    std::uint32_t initialisation = 0;

    void advance() {
      if (pending > 0 || bytes != 0) return;
      ++phase;
      pending = expected;
      finished = gathered;
    }
  };

  struct cluster_barrier {
    std::int64_t arrivals = 0;
    vector_clock gathered;
    std::map<const thread*, std::int64_t> arrived;  ///< How often each has.
  };

  mbarrier& at(memory_place where) {
    const auto found = barriers_.find({where.storage, where.offset});
    if (found == barriers_.end())
      fail("byte {} of {} holds no barrier that was initialised", where.offset, where.storage->name);
    if (!gpu_.order.is_over(found->second.initialisation))
      fail("a race: it uses the barrier at byte {} of {}, and no barrier lies between that and {}", where.offset,
           where.storage->name, gpu_.order.describe(found->second.initialisation));
    return found->second;
  }

  void signal(memory_place where, lane count, lane bytes) {
    mbarrier& barrier = at(where);
    if (count < 1 || count > barrier.pending)
      fail("{} arrive at the barrier at byte {} of {}, whose phase lacks {}", count, where.offset, where.storage->name,
           barrier.pending);
    gpu_.order.release(gpu_.order.running_clock, barrier.gathered);
    barrier.bytes += bytes;
    barrier.pending -= count;
    barrier.advance();
  }

  void initialise(translator& code, nvvm::MBarrierInitOp op) {
    emit_predicated(
        code, op.getPredicate(),
        [this, pointer = pointer_operand(code, op.getAddr()), count = code.slot_of(op.getCount())](agent& self) {
          const auto [storage, offset] = pointer(self);
          storage->check_range(offset, sizeof(lane));
          if (offset % sizeof(lane) != 0 || self[count] < 1 || self[count] > most_count)
            fail("no barrier can be at byte {} with a count of {}", offset, self[count]);
          barriers_[{storage, offset}] = {
              .expected = self[count], .pending = self[count], .initialisation = gpu_.order.stamp(self.current_op())};
        });
  }

  void arrive(translator& code, nvvm::MBarrierArriveOp op) {
    if (op.getRes()) filled_with(marked(undefined))(code, op);
    const slot count = op.getCount() ? code.slot_of(op.getCount()) : code.reserve(1);
    if (!op.getCount()) code.initial(count) = 1;
    emit_predicated(code, nullptr, [=, this, pointer = pointer_operand(code, op.getAddr())](agent& self) {
      signal(pointer(self), self[count], 0);
    });
  }

  void expect(translator& code, nvvm::MBarrierArriveExpectTxOp op) {
    if (op.getRes()) filled_with(marked(undefined))(code, op);
    emit_predicated(
        code, op.getPredicate(),
        [this, pointer = pointer_operand(code, op.getAddr()), bytes = code.slot_of(op.getTxcount())](agent& self) {
          if (self[bytes] < 0 || self[bytes] > most_count) fail("a phase cannot count {} bytes", self[bytes]);
          signal(pointer(self), 1, self[bytes]);
        });
  }

  /// It asks for the end of the phase of a parity: the current one, or the one before.
  void wait(translator& code, nvvm::MBarrierTryWaitParityOp op) {
    code.emit([this, pointer = pointer_operand(code, op.getAddr()), parity = code.slot_of(op.getPhase())](agent& self) {
      const mbarrier& barrier = at(pointer(self));
      if (((barrier.phase ^ translator::steering(self[parity])) & 1) == 0) return false;
      gpu_.order.acquire(gpu_.order.running_clock, barrier.finished);
      return true;
    });
  }

  void named(translator& code, nvvm::BarrierOp op) {
    if (op.getRes()) refuse("{}the interpreter does not model a barrier that reduces", place_of(op));
    const slot id = op.getBarrierId() ? code.slot_of(op.getBarrierId()) : code.reserve(1);
    const slot count = op.getNumberOfThreads() ? code.slot_of(op.getNumberOfThreads()) : code.reserve(1);
    if (!op.getNumberOfThreads()) code.initial(count) = gpu_.thread_count();
    code.emit([=, this](agent& self) { return gpu_.synchronise(self.context<thread>(), self[id], self[count]); });
  }

  void pass_named(translator& code, nvvm::BarrierArriveOp op) {
    if (!op.getBarrierId()) refuse("{}the interpreter models an arrival at a barrier that has a number", place_of(op));
    emit_predicated(code, nullptr, [this, from = code.slots_of(op->getOperands())](agent& self) {
      gpu_.arrive(self.context<thread>(), self[from[0]], self[from[1]]);
    });
  }

  void arrive_at_cluster(translator& code) {
    emit_predicated(code, nullptr, [this](agent& self) {
      gpu_.order.release(gpu_.order.running_clock, cluster_.gathered);
      ++cluster_.arrivals;
      ++cluster_.arrived[&self.context<thread>()];
    });
  }

  void wait_for_cluster(translator& code) {
    code.emit([this](agent& self) {
      const std::int64_t rounds = std::max<std::int64_t>(cluster_.arrived[&self.context<thread>()], 1);
      if (cluster_.arrivals < rounds * gpu_.shape.cluster * gpu_.thread_count()) return false;
      gpu_.order.acquire(gpu_.order.running_clock, cluster_.gathered);
      return true;
    });
  }

  device& gpu_;
  std::map<std::pair<const memory*, std::int64_t>, mbarrier> barriers_;
  cluster_barrier cluster_;
};

}  // namespace pantile::detail::nv_model
