// build-tile-ir gives every tile the sizes of its kernel's `tile` attribute, and spells out what happens at the edges.
//
//   pantile.for %n in N carrying(%acc = ...) {
//     %v = pantile.load %x[%m, %n] : memref<8x100xf32, #M_N> -> tensor<?x?xf32, #M_N>
//     %r = pantile.reduce maximumf %v along N : tensor<?x?xf32, #M_N> -> tensor<?xf32, #M>
//
// becomes, with tile = <M = 8, N = 64>:
//
//   pantile.for %n in N step 64 carrying(%acc = ...) {
//     %v = pantile.read %x[%m + M, %n + N padded] : memref<8x100xf32, #M_N> -> tensor<8x64xf32, #M_N>
//     %p = arith.select %is_below_100, %v, %minus_infinity
//     %r = pantile.reduce maximumf %p along N from %identity : tensor<8x64xf32, #M_N> -> tensor<8xf32, #M>
#pragma once

#include <pantile/transforms/access_emitter.hpp>

#include <mlir/IR/IRMapping.h>

namespace pantile::detail {

class kernel_tiler {
 public:
  kernel_tiler(kernel_op kernel, program_op program)
      : kernel_(kernel),
        ops_(op_builder::atBlockBegin(kernel.getLoc(), kernel.getBody())),
        emit_(ops_, kernel, program) {}

  void run() {
    const auto old = llvm::to_vector(llvm::make_pointer_range(kernel_.getBody()->without_terminator()));
    for (mlir::Operation* op : old) lower(op);
    for (mlir::Operation* op : llvm::reverse(old)) op->erase();
    erase_dead_ops(kernel_);
    kernel_->setAttr("tiled", ops_.getUnitAttr());
  }

 private:
  /// Returns the tile, for the caller to add what it knows of the padding.
  tile_value& define(mlir::Value old, mlir::Value value) { return tiles_[old] = {value, axes_of(old)}; }
  void define(mlir::Value old, tile_value tile) { tiles_[old] = emit_.arrange(std::move(tile), axes_of(old)); }

  llvm::SmallVector<mlir::Value> values_of(mlir::ValueRange old) {
    return llvm::map_to_vector(
        old, [&](mlir::Value each) { return is_tile(each) ? tiles_.at(each).value : scalar_of(each); });
  }

  mlir::Value scalar_of(mlir::Value old) {
    if (old.getDefiningOp() != nullptr) return scalars_.lookup(old);
    refuse_at(place_in(ops_.getLoc()), "only pantile.load, pantile.store and pantile.coordinate take a loop's index");
  }

  loop_index_info moved(loop_index_info loop) {
    loop.index = scalars_.lookupOrDefault(loop.index);
    return loop;
  }

  index_list moved(index_list indices) {
    for (affine_index& index : indices) {
      for (affine_index::term& term : index.terms) term.loop = moved(term.loop);
    }
    return indices;
  }

  tensor_access access_of(mlir::Operation* op, mlir::Value tensor, const index_list& indices) {
    tensor_access access{.tensor = tensor, .indices = moved(indices), .may_be_box = may_move_boxes(kernel_, tensor)};
    for (const affine_index& index : indices) {
      if (!index.computed) continue;
      access.tiles[index.computed] = tiles_.at(index.computed);
      for (const llvm::StringRef axis : axes_of(index.computed))
        access.computed_along.push_back(moved(loop_along(op, axis)));
    }
    return access;
  }

  void lower(mlir::Operation* op) {
    ops_.setLoc(op->getLoc());
    if (auto loop = mlir::dyn_cast<for_op>(op)) return lower_loop(loop);
    if (auto product = mlir::dyn_cast<mma_op>(op)) return lower_mma(product);
    if (auto store = mlir::dyn_cast<store_op>(op)) return lower_store(store);
    if (auto scan = mlir::dyn_cast<scan_op>(op)) {
      const mlir::Value terms = tiles_.at(scan.source()).value;
      return (void)define(scan, emit_.tile_size(scan.axis()) == 1 ? terms : scan_op::create(ops_, terms, scan.axis()));
    }
    if (auto load = mlir::dyn_cast<load_op>(op)) return lower_load(load);
    if (auto position = mlir::dyn_cast<coordinate_op>(op))
      return define(position.value(), emit_.coordinate(moved(index_list{position.index()}).front(), ops_.getI32Type()));
    if (auto extent = mlir::dyn_cast<extent_op>(op)) return scalars_.map(op->getResult(0), emit_.extent(extent.axis()));
    if (auto reduction = mlir::dyn_cast<reduce_op>(op); reduction && op->getNumOperands() == 1) {
      const tile_value terms = emit_.pad(tiles_.at(reduction.source()), moved(loop_along(op, reduction.axis())),
                                         identity_of(reduction.kind(), reduction.source()));
      return define(reduction.value(), emit_.reduce(reduction.kind(), terms, reduction.axis()));
    }
    if (is_view(op)) return define(op->getResult(0), tiles_.at(op->getOperand(0)));
    if (mlir::SplatElementsAttr splat; mlir::matchPattern(op, mlir::m_Constant(&splat)))
      return define_uniform(op->getResult(0),
                            mlir::arith::ConstantOp::create(ops_, splat.getSplatValue<mlir::TypedAttr>()));
    if (auto broadcast = mlir::dyn_cast<broadcast_op>(op))
      return define_uniform(broadcast.value(), scalar_of(broadcast.source()));
    lower_elementwise(op);
  }

  void lower_load(load_op load) {
    const tile_value tile = emit_.load(access_of(load, load.tensor(), load.indices()), axes_of(load.value()));
    if (llvm::any_of(load.tensor().getUsers(), llvm::IsaPred<store_op>))
      tile.value.getDefiningOp()->setAttr(eager_attribute, ops_.getUnitAttr());
    define(load.value(), tile);
  }

  /// What an atomic addition would add to one element from one tile is summed first.
  void lower_store(store_op store) {
    const tensor_access access = access_of(store, store.tensor(), store.indices());
    names indexed = llvm::map_to_vector<largest_rank>(access.computed_along, std::mem_fn(&loop_index_info::axis));
    for (const affine_index& index : access.indices) {
      for (const affine_index::term& term : index.terms) indexed.push_back(term.loop.axis);
    }
    tile_value tile = tiles_.at(store.tile());
    for (const llvm::StringRef axis : axes_of(store.tile())) {
      if (is_atomic_add(store) && !llvm::is_contained(indexed, axis))
        tile = emit_.reduce(reduce_op::kind_type::ADD, emit_.pad(tile, moved(loop_along(store, axis)), 0), axis);
    }
    emit_.store(access, tile, is_atomic_add(store));
  }

  void define_uniform(mlir::Value old, mlir::Value each) {
    tile_value& tile = define(old, emit_.broadcast(each, emit_.type_for(axes_of(old), each.getType())));
    if (mlir::matchPattern(each, mlir::m_Zero()) || mlir::matchPattern(each, mlir::m_AnyZeroFloat()))
      tile.zero_padded = tile.dimensions;
  }

  void lower_elementwise(mlir::Operation* op) {
    namespace arith = mlir::arith;
    const bool is_scalar = op->getNumResults() == 1 && op->getResult(0).getType().isIntOrIndexOrFloat();
    const bool is_known = llvm::is_contained({"arith", "math"}, op->getName().getDialectNamespace());
    if (!is_known || op->getNumResults() != 1 || !(is_scalar || op->hasTrait<mlir::OpTrait::Elementwise>()))
      refuse_at(place_in(op->getLoc()), "a kernel cannot hold this {}", op->getName().getStringRef().str());
    const mlir::Value old = op->getResult(0);
    llvm::SmallVector<mlir::Value> operands = values_of(op->getOperands());
    for (mlir::Value& operand : operands) {
      // A select may have a scalar condition.
      if (!is_scalar && !is_tile(operand))
        operand = emit_.broadcast(operand, emit_.type_for(axes_of(old), operand.getType()));
    }
    mlir::Operation* copy = ops_.cloneWithoutRegions(*op);
    copy->setOperands(operands);
    if (is_scalar) return scalars_.map(old, emit_.folded(copy));
    copy->getResult(0).setType(emit_.type_for(axes_of(old), mlir::getElementTypeOrSelf(old)));
    const bool widens = mlir::isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op);
    const bool keeps_zero = widens || mlir::isa<arith::TruncFOp, arith::TruncIOp, arith::SIToFPOp, arith::UIToFPOp>(op);
    const mlir::Value source = keeps_zero ? op->getOperand(0) : float8_source(old).first;
    const names zero_padded = source ? tiles_.at(source).zero_padded : names();
    define(old, widens ? emit_.folded(copy) : copy->getResult(0)).zero_padded = zero_padded;
  }

  void lower_loop(for_op loop) {
    // A bound that differs within a tile cannot stop the loop, whose body masks what lies beyond it anyway.
    const bool drops_bound = loop.is_bounded() && !emit_.kept_axes(axes_of(loop.bound())).empty();
    if (drops_bound && loop.is_condition())
      refuse_at(place_in(loop.getLoc()),
                "the condition of when must be the same throughout a tile, so {0} needs a tile of 1, and cannot be a "
                "side of an mma; use select, or drop the schedule's tile for {0}",
                emit_.kept_axes(axes_of(loop.bound())).front().str());
    const std::size_t count = loop.getNumResults() - (drops_bound ? 1 : 0);
    for_op copy = for_op::create(ops_, loop.axis(), loop.is_range(), values_of(loop.getInitArgs().take_front(count)));
    if (loop.is_range()) write_record(copy, "step", emit_.tile_size(loop.axis()));
    if (loop.is_bounded() && !drops_bound) copy->setAttr("bounded", ops_.getUnitAttr());
    if (const auto end = early_end_of(loop); end && !drops_bound) {
      for (const mlir::NamedAttribute& each : write_named_indices(ops_.getContext(), *end))
        copy->setAttr(each.getName(), each.getValue());
    }
    scalars_.map(loop.getInductionVar(), copy.getInductionVar());
    for (const auto& [old, carried] : llvm::zip(loop.getRegionIterArgs(), copy.getRegionIterArgs()))
      define(old, carried);
    ops_.setInsertionPointToStart(copy.getBody());
    for (mlir::Operation& op : loop.getBody()->without_terminator()) lower(&op);
    ops_.setLoc(loop.getBody()->getTerminator()->getLoc());
    yield_op::create(ops_, {}, values_of(loop.getYieldedValues().take_front(count)));
    ops_.setInsertionPointAfter(copy);
    for (const auto& [old, result] : llvm::zip(loop.getResults(), copy.getResults())) define(old, result);
  }

  void lower_mma(mma_op product) {
    const mma_roles roles = product.roles();
    const auto is_matrix_side = [&](llvm::StringRef name) {
      return emit_.is_stacked(name) ? name == roles.rows : emit_.tile_size(name) > 1;
    };
    if (!llvm::all_of(names{roles.rows, roles.columns, roles.depth}, is_matrix_side) ||
        llvm::any_of(roles.batch, is_matrix_side))
      refuse_at(place_in(product.getLoc()),
                "mma needs tiles of 2 or more along {}, {} and {}, and of 1 along any other dimension",
                roles.rows.str(), roles.columns.str(), roles.depth.str());
    std::array types = product.operand_types();
    std::array tiles{tiles_.at(product.getLhs()), tiles_.at(product.getRhs())};
    if (roles.is_swapped) std::swap(types[0], types[1]), std::swap(tiles[0], tiles[1]);
    const loop_index_info along = moved(loop_along(product, roles.depth));
    const auto operand = [&](std::size_t which, const names& order) -> mlir::Value {
      const mlir::Value tile = emit_.arrange(emit_.pad(tiles.at(which), along, 0), order).value;
      if (is_floating(types.at(which)) || element_bytes(tile) == bytes_of(element::i32)) return tile;
      const mlir::Type wide = emit_.type_for(order, ops_.getI32Type());
      return is_unsigned(types.at(which)) ? ops_.createOrFold<mlir::arith::ExtUIOp>(wide, tile)
                                          : ops_.createOrFold<mlir::arith::ExtSIOp>(wide, tile);
    };
    const mlir::Value left = operand(0, {roles.rows, roles.depth});
    const mlir::Value right = operand(1, {roles.depth, roles.columns});
    const names result{roles.rows, roles.columns};
    const mlir::Value start = emit_.arrange(tiles_.at(product.getAcc()), result).value;
    define(product.value(), tile_value{mma_op::create(ops_, left, right, start, types), result});
  }

  kernel_op kernel_;
  op_builder ops_;
  access_emitter emit_;
  llvm::DenseMap<mlir::Value, tile_value> tiles_;
  mlir::IRMapping scalars_;
};

/// `kernel` may be a copy that is not inside `program`.
inline void build_tile_ir(kernel_op kernel, program_op program) {
  if (!kernel.is_tiled()) kernel_tiler(kernel, program).run();
}

}  // namespace pantile::detail
