// Estimates how long a core computes between its FIFO operations. A core issues two loads, a store, a move, a vector
// op and a scalar op in each cycle, so a block takes as long as its busiest slot. That assumes perfect software
// pipelining and no bank conflicts: real code is slower.
#pragma once

#include <pantile/sim/aie/vector_unit.hpp>
#include <pantile/targets/aie/vector_rules.hpp>

namespace pantile::detail::aie_model {

struct effort {
  double cycles = 0;
  double multiply_adds = 0;
  double peak_cycles = 0;  ///< What those would take with the device's fastest instruction for their type.

  void add(const effort& other, double times = 1) {
    cycles += other.cycles * times;
    multiply_adds += other.multiply_adds * times;
    peak_cycles += other.peak_cycles * times;
  }
};

/// Marks where time passes. Its attribute `effort` holds the three figures.
inline constexpr llvm::StringLiteral busy_op_name = "pantile_model.busy";

class cycle_estimator {
 public:
  explicit cycle_estimator(bool is_aie2p) : is_aie2p_(is_aie2p) {}

  /// Puts a mark before each op that may wait, for the work since the last. Returns the ops whose time is so counted.
  std::vector<mlir::Operation*> mark(mlir::Block& block) {
    std::vector<mlir::Operation*> counted;
    std::vector<mlir::Operation*> stretch;
    for (mlir::Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (is_static(op) && op != &block.back()) {
        stretch.push_back(op);
        continue;
      }
      effort work = effort_of(stretch);
      work.cycles += mlir::isa<aie::acquire_op, aie::release_op>(op) ? lock_cycles : 0;
      mlir::OpBuilder ops(op);
      mlir::OperationState state(op->getLoc(), busy_op_name);
      state.addAttribute("effort", ops.getDenseF64ArrayAttr({work.cycles, work.multiply_adds, work.peak_cycles}));
      if (work.cycles > 0) ops.create(state);
      llvm::append_range(counted, std::exchange(stretch, {}));
      for (mlir::Region& region : op->getRegions()) {
        if (!region.empty()) llvm::append_range(counted, mark(region.front()));
      }
    }
    return counted;
  }

 private:
  static constexpr double lock_cycles = 8;
  static constexpr double call_cycles = 12;  ///< The delay slots of a jump and of a return.
  static constexpr double loop_cycles = 8;   ///< To fill and drain the pipeline.

  static std::optional<double> trips_of(mlir::scf::ForOp loop) {
    const auto lower = mlir::getConstantIntValue(loop.getLowerBound());
    const auto upper = mlir::getConstantIntValue(loop.getUpperBound());
    const auto stride = mlir::getConstantIntValue(loop.getStep());
    if (!lower || !upper || !stride || *stride < 1) return std::nullopt;
    return std::max(
        std::ceil((static_cast<double>(*upper) - static_cast<double>(*lower)) / static_cast<double>(*stride)), 0.0);
  }

  /// Whether an op never waits, and takes the same time whenever it runs.
  bool is_static(mlir::Operation* op) {
    const auto is_dynamic = [&](mlir::Operation* each) {
      const auto loop = mlir::dyn_cast<mlir::scf::ForOp>(each);
      auto call = mlir::dyn_cast<mlir::func::CallOp>(each);
      auto callee =
          call ? mlir::SymbolTable::lookupNearestSymbolFrom<mlir::func::FuncOp>(each, call.getCalleeAttr()) : nullptr;
      const bool varies =
          loop ? !trips_of(loop)
               : each->getNumRegions() > 0 || (callee && !callee.isExternal() && !effort_of_call(callee));
      return varies || mlir::isa<aie::acquire_op, aie::release_op>(each) ? mlir::WalkResult::interrupt()
                                                                         : mlir::WalkResult::advance();
    };
    return !op->walk(is_dynamic).wasInterrupted();
  }

  /// Nothing unless the function is static, as one that calls itself is not.
  std::optional<effort> effort_of_call(mlir::func::FuncOp callee) {
    if (const auto [known, is_new] = calls_.try_emplace(callee); !is_new) return known->second;
    const auto body = llvm::to_vector(llvm::make_pointer_range(callee.front()));
    if (!callee.getBody().hasOneBlock() || !llvm::all_of(body, [&](mlir::Operation* op) { return is_static(op); }))
      return std::nullopt;
    effort work = effort_of(body);
    work.cycles += call_cycles;
    return calls_[callee] = work;
  }

  [[nodiscard]] effort effort_of_product(mlir::Operation* op) const {
    const auto left = mlir::cast<mlir::VectorType>(aie::narrow_source(op->getOperand(0)).getType());
    const auto sum = shape_of(op->getResult(0));
    const auto count = static_cast<double>(left.getNumElements() * (sum.empty() ? 1 : sum.back()));
    const bool is_real = mlir::isa<mlir::FloatType>(left.getElementType());
    const double peak =
        is_real ? (is_aie2p_ ? 512 : 128) : (left.getElementType().isInteger(8) ? 256 : 64) * (is_aie2p_ ? 2 : 1);
    // Without bfp16, AIE2P multiplies bf16 element by element.
    return {count / (is_real && is_aie2p_ && !is_bfp16(op) ? 32 : peak), count, count / peak};
  }

  /// Scalar floats are emulated in software.
  static double scalar_cycles(mlir::Operation* op) {
    const auto is_real = [](mlir::Type type) { return mlir::isa<mlir::FloatType>(type); };
    if (mlir::isa<mlir::math::MathDialect>(op->getDialect()) ||
        mlir::isa<mlir::arith::DivFOp, mlir::arith::DivSIOp>(op))
      return 60;
    if (mlir::isa<mlir::arith::SelectOp, mlir::arith::ExtFOp>(op)) return 1;
    return llvm::any_of(op->getOperandTypes(), is_real) || llvm::any_of(op->getResultTypes(), is_real) ? 20 : 1;
  }

  effort effort_of(llvm::ArrayRef<mlir::Operation*> ops) {
    namespace vector = mlir::vector;
    const auto registers = [](mlir::Value value, double bits) {
      const auto type = mlir::dyn_cast<mlir::VectorType>(value.getType());
      return type && type.getElementType().isIntOrFloat()
                 ? std::ceil(static_cast<double>(type.getNumElements() * type.getElementTypeBitWidth()) / bits)
                 : 1;
    };
    const double port_bits = is_aie2p_ ? 512 : 256;
    effort loops;
    effort vectors;
    double loads = 0;
    double stores = 0;
    double moves = 0;
    double scalars = 0;
    for (mlir::Operation* op : ops) {
      if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op)) {
        effort trip = effort_of(llvm::to_vector(llvm::make_pointer_range(loop.getBody()->without_terminator())));
        trip.cycles = std::max(trip.cycles, 1.0);
        loops.add(trip, trips_of(loop).value_or(1));
        loops.cycles += loop_cycles;
      } else if (auto call = mlir::dyn_cast<mlir::func::CallOp>(op)) {
        auto callee = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::func::FuncOp>(op, call.getCalleeAttr());
        if (callee && !callee.isExternal()) loops.add(effort_of_call(callee).value_or(effort()));
      } else if (mlir::isa<vector::ReductionOp>(op)) {
        // Four rounds, each of which waits for a shift and then for an add.
        loops.cycles += 32;
      } else if (mlir::isa<vector::TransferReadOp, vector::LoadOp, mlir::memref::LoadOp>(op)) {
        loads += registers(op->getResult(0), port_bits) / 2;
      } else if (mlir::isa<vector::TransferWriteOp, vector::StoreOp, mlir::memref::StoreOp>(op)) {
        stores += registers(op->getOperand(0), port_bits);
      } else if (mlir::isa<aie::matmul_op, aie::matmul_aie2p_op, vector::ContractionOp>(op)) {
        vectors.add(effort_of_product(op));
      } else if (mlir::isa<aie::shuffle_op, vector::BroadcastOp, vector::TransposeOp, vector::FromElementsOp,
                           vector::ExtractOp>(op)) {
        moves += op->getNumOperands();
      } else if (!is_free(op)) {
        const bool is_vector = mlir::isa<mlir::VectorType>(op->getResult(0).getType());
        // A product of i32 is made of four of 16 bits.
        const double passes = mlir::isa<mlir::arith::MulIOp>(op) ? 4 : 1;
        (is_vector ? vectors.cycles : scalars) +=
            is_vector ? passes * registers(op->getResult(0), 512) : scalar_cycles(op);
      }
    }
    vectors.cycles = std::max({vectors.cycles, loads, stores, moves, scalars});
    vectors.add(loops);
    return vectors;
  }

  /// Addresses come from the address generators, and a matrix instruction widens its own operands.
  static bool is_free(mlir::Operation* op) {
    return op->getNumResults() != 1 || mlir::isa<mlir::IndexType, mlir::MemRefType>(op->getResult(0).getType()) ||
           mlir::isa<mlir::arith::ConstantOp, mlir::arith::BitcastOp, mlir::vector::ShapeCastOp>(op) ||
           (mlir::isa<mlir::arith::ExtSIOp, mlir::arith::ExtUIOp, mlir::arith::ExtFOp>(op) &&
            llvm::all_of(op->getUsers(), llvm::IsaPred<mlir::vector::ContractionOp>));
  }

  bool is_aie2p_;
  llvm::DenseMap<mlir::Operation*, std::optional<effort>> calls_;
};

}  // namespace pantile::detail::aie_model
