// convert-to-upstream rewrites tile IR in upstream dialects alone, for `--emit tile`. Each kernel becomes a function
// that holds one `scf.forall`, and one more function calls them in order. No target's pipeline goes this way.
//
//   %a = pantile.read %x[%m + M, %k + K padded] : memref<512x500xf16, #M_K> -> tensor<128x32xf16, #M_K>
//   =>  %a = vector.transfer_read %x[%m, %k], %zero {in_bounds = [true, false]} : memref<512x500xf16>,
//   vector<128x32xf16>
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/dialect/program.hpp>

#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/IR/IRMapping.h>

namespace pantile::detail {

class upstream_converter {
 public:
  explicit upstream_converter(program_op program) : program_(program), ops_(builder_before(program)) {
    program.getContext()->loadDialect<mlir::func::FuncDialect, mlir::memref::MemRefDialect, mlir::scf::SCFDialect>();
  }

  void run() {
    for (const kernel_op kernel : program_.kernels()) convert_kernel(kernel);
    write_entry();
    program_.erase();
  }

 private:
  static mlir::Type plain(mlir::Type type) {
    const auto shaped = mlir::dyn_cast<mlir::ShapedType>(type);
    if (!shaped) return type;
    if (!mlir::isa<mlir::MemRefType>(type)) return mlir::VectorType::get(shaped.getShape(), shaped.getElementType());
    const mlir::ArrayAttr strides = find_axes(type).strides();
    if (!strides) return mlir::MemRefType::get(shaped.getShape(), shaped.getElementType());
    const auto known = llvm::map_to_vector(strides, [](mlir::Attribute each) {
      return mlir::getConstantIntValue(each).value_or(mlir::ShapedType::kDynamic);
    });
    return mlir::MemRefType::get(shaped.getShape(), shaped.getElementType(),
                                 mlir::StridedLayoutAttr::get(type.getContext(), 0, known));
  }

  /// It takes the dynamic extents, and then `tensors`. The builder is left before its return.
  mlir::func::FuncOp open_function(llvm::StringRef name, mlir::ValueRange tensors) {
    ops_.setInsertionPoint(program_);
    auto function = mlir::func::FuncOp::create(ops_, name, ops_.getFunctionType({}, {}));
    mlir::Block* body = function.addEntryBlock();
    for (dimension_op dimension : program_.all<dimension_op>()) {
      if (dimension.size() == dynamic) sizes_[dimension.name()] = body->addArgument(ops_.getIndexType(), ops_.getLoc());
    }
    for (const mlir::Value tensor : tensors)
      values_.map(tensor, body->addArgument(plain(tensor.getType()), ops_.getLoc()));
    function.setType(ops_.getFunctionType(body->getArgumentTypes(), {}));
    ops_.setInsertionPointToEnd(body);
    ops_.setInsertionPoint(mlir::func::ReturnOp::create(ops_));
    return function;
  }

  mlir::OpFoldResult extent(llvm::StringRef dimension) {
    if (const mlir::Value given = sizes_.lookup(dimension)) return given;
    return ops_.getIndexAttr(extent_of(program_, dimension));
  }

  mlir::Value index(std::int64_t value) { return mlir::arith::ConstantIndexOp::create(ops_, value); }
  mlir::Value index(mlir::OpFoldResult value) {
    const auto constant = mlir::getConstantIntValue(value);
    return constant ? index(*constant) : mlir::cast<mlir::Value>(value);
  }

  llvm::SmallVector<mlir::Value> mapped(mlir::ValueRange old) {
    return llvm::map_to_vector(old, [&](mlir::Value each) { return values_.lookup(each); });
  }

  void convert_kernel(kernel_op kernel) {
    ops_.setLoc(kernel.getLoc());
    open_function(kernel.name(), kernel.parameters()).setPrivate();
    llvm::SmallVector<mlir::OpFoldResult> upper;
    llvm::SmallVector<mlir::OpFoldResult> steps;
    for (const llvm::StringRef axis : kernel.parallel().empty() ? names{unit_axis} : kernel.parallel()) {
      upper.push_back(extent(axis));
      steps.push_back(ops_.getIndexAttr(kernel.tile().find(axis).value_or(1)));
    }
    const llvm::SmallVector<mlir::OpFoldResult> lower(upper.size(), ops_.getIndexAttr(0));
    auto grid = mlir::scf::ForallOp::create(ops_, lower, upper, steps, mlir::ValueRange(), std::nullopt);
    values_.map(kernel.origins(), grid.getInductionVars());
    ops_.setInsertionPointToStart(grid.getBody());
    convert_block(*kernel.getBody());
  }

  void convert_block(mlir::Block& block) {
    for (mlir::Operation& op : block.without_terminator()) {
      ops_.setLoc(op.getLoc());
      auto loop = mlir::dyn_cast<for_op>(op);
      values_.map(op.getResults(), (loop ? convert_loop(loop) : convert(&op, mapped(op.getOperands())))->getResults());
      if (auto size = mlir::dyn_cast<extent_op>(op)) values_.map(op.getResult(0), index(extent(size.axis())));
    }
  }

  mlir::Operation* convert_loop(for_op loop) {
    const mlir::Value lower = index(0);
    mlir::Value upper = index(extent(loop.axis()));
    if (loop.is_condition())
      upper = mlir::arith::MinSIOp::create(
          ops_, upper, scalar(ops_, mlir::vector::ExtractOp::create(ops_, values_.lookup(loop.bound()), 0)).as_index());
    auto copy = mlir::scf::ForOp::create(ops_, lower, upper, index(loop.step()), mapped(loop.getInitArgs()));
    const mlir::OpBuilder::InsertionGuard guard(ops_);
    copy.getBody()->clear();
    ops_.setInsertionPointToStart(copy.getBody());
    values_.map(loop.getBody()->getArguments(), copy.getBody()->getArguments());
    convert_block(*loop.getBody());
    mlir::scf::YieldOp::create(ops_, mapped(loop.getYieldedValues()));
    return copy;
  }

  mlir::Operation* convert_transfer(transfer_view transfer, mlir::ValueRange operands) {
    llvm::SmallVector<bool> in_bounds;
    llvm::SmallVector<mlir::AffineExpr> along;
    for (const auto& [axis, dimension] : llvm::enumerate(transfer.dimensions())) {
      in_bounds.push_back(!transfer.is_padded(axis));
      along.push_back(ops_.getAffineDimExpr(dimension));
    }
    const auto map = mlir::AffineMap::get(transfer.origin().size(), 0, along, ops_.getContext());
    if (transfer->getNumResults() == 0)
      return mlir::vector::TransferWriteOp::create(ops_, operands[0], operands[1], operands.drop_front(2),
                                                   mlir::AffineMapAttr::get(map), ops_.getBoolArrayAttr(in_bounds));
    const auto type = mlir::cast<mlir::VectorType>(plain(transfer.tile().getType()));
    const mlir::Value zero = mlir::arith::ConstantOp::create(ops_, ops_.getZeroAttr(type.getElementType()));
    return mlir::vector::TransferReadOp::create(ops_, type, operands[0], operands.drop_front(), zero, map,
                                                llvm::ArrayRef<bool>(in_bounds));
  }

  /// All the memory from a tensor's first element to its last.
  mlir::Value flattened(mlir::Value tensor) {
    const auto type = mlir::cast<mlir::MemRefType>(tensor.getType());
    if (type.getLayout().isIdentity()) {
      const mlir::ReassociationIndices all = llvm::to_vector<2>(llvm::seq(type.getRank()));
      return type.getRank() == 1
                 ? tensor
                 : mlir::memref::CollapseShapeOp::create(ops_, tensor, llvm::ArrayRef<mlir::ReassociationIndices>(all));
    }
    auto parts = mlir::memref::ExtractStridedMetadataOp::create(ops_, tensor);
    scalar span(ops_, index(1));
    for (const auto& [size, distance] : llvm::zip(parts.getSizes(), parts.getStrides()))
      span = span + ((scalar(ops_, size) - 1) * distance);
    return mlir::memref::ReinterpretCastOp::create(
        ops_, mlir::MemRefType::get(mlir::ShapedType::kDynamic, type.getElementType()), tensor, ops_.getIndexAttr(0),
        llvm::ArrayRef<mlir::OpFoldResult>{span.value()}, llvm::ArrayRef<mlir::OpFoldResult>{ops_.getIndexAttr(1)});
  }

  /// Upstream's atomics take one element at a time.
  mlir::Operation* convert_atomic(mlir::Value flat, mlir::ValueRange tiles) {
    const std::int64_t count = vector_type_of(tiles[0]).getNumElements();
    auto loop = mlir::scf::ForOp::create(ops_, index(0), index(count), index(1));
    const mlir::OpBuilder::InsertionGuard guard(ops_);
    ops_.setInsertionPointToStart(loop.getBody());
    const auto own = llvm::map_to_vector(tiles, [&](mlir::Value tile) -> mlir::Value {
      return mlir::vector::ExtractOp::create(
          ops_,
          mlir::vector::ShapeCastOp::create(ops_, mlir::VectorType::get(count, mlir::getElementTypeOrSelf(tile)), tile),
          loop.getInductionVar());
    });
    const auto kind = own[2].getType().isFloat() ? mlir::arith::AtomicRMWKind::addf : mlir::arith::AtomicRMWKind::addi;
    only_if(ops_, own[1], [&] {
      mlir::memref::AtomicRMWOp::create(ops_, kind, own[2], flat, scalar(ops_, own[0]).as_index().value());
    });
    return loop;
  }

  mlir::Operation* convert_scan(scan_op scan, mlir::Value terms) {
    const mlir::VectorType kept = mlir::VectorType::Builder(vector_type_of(terms)).dropDim(scan.dimension());
    return mlir::vector::ScanOp::create(ops_, mlir::vector::CombiningKind::ADD, terms,
                                        mlir::arith::ConstantOp::create(ops_, ops_.getZeroAttr(kept)), scan.dimension(),
                                        true);
  }

  mlir::Operation* convert_scattered(mlir::ValueRange operands, mlir::Type result) {
    const mlir::Value flat = flattened(operands[0]);
    const mlir::Value start = index(0);
    if (!result)
      return mlir::vector::ScatterOp::create(ops_, mlir::Type(), flat, start, operands[1], operands[2], operands[3]);
    const mlir::Value zeros = mlir::arith::ConstantOp::create(ops_, ops_.getZeroAttr(result));
    return mlir::vector::GatherOp::create(ops_, mlir::cast<mlir::VectorType>(result), flat, start, operands[1],
                                          operands[2], zeros);
  }

  mlir::Operation* convert(mlir::Operation* op, mlir::ValueRange operands) {
    namespace vector = mlir::vector;
    const mlir::Type type = op->getNumResults() == 1 ? plain(op->getResult(0).getType()) : nullptr;
    if (const transfer_view transfer = op) return convert_transfer(transfer, operands);
    if (is_atomic_add(op)) return convert_atomic(flattened(operands[0]), operands.drop_front());
    if (auto scan = mlir::dyn_cast<scan_op>(op)) return convert_scan(scan, operands[0]);
    if (mlir::isa<gather_op, scatter_op>(op)) return convert_scattered(operands, type);
    if (mlir::isa<extent_op>(op)) return index(0).getDefiningOp();
    if (mlir::isa<iota_op>(op)) return vector::StepOp::create(ops_, mlir::cast<mlir::VectorType>(type));
    if (mlir::isa<broadcast_op>(op)) return vector::BroadcastOp::create(ops_, type, operands[0]);
    if (mlir::isa<transpose_op>(op))
      return vector::TransposeOp::create(ops_, operands[0], llvm::to_vector_of<std::int64_t>(source_dimensions(op)));
    if (auto reduction = mlir::dyn_cast<reduce_op>(op))
      return vector::MultiDimReductionOp::create(ops_, reduction.kind(), operands[0], operands[1],
                                                 llvm::ArrayRef<std::int64_t>{reduction.dimension()});
    if (auto product = mlir::dyn_cast<mma_op>(op)) {
      mlir::AffineExpr m;
      mlir::AffineExpr n;
      mlir::AffineExpr k;
      mlir::bindDims(ops_.getContext(), m, n, k);
      using enum vector::IteratorType;
      auto contraction = vector::ContractionOp::create(ops_, operands[0], operands[1], operands[2],
                                                       {{m, k}, {k, n}, {m, n}}, {parallel, parallel, reduction});
      const mma_roles roles = product.roles();
      contraction->setDiscardableAttr("pantile.dimensions",
                                      ops_.getStrArrayAttr({roles.rows, roles.columns, roles.depth}));
      return contraction;
    }
    if (mlir::SplatElementsAttr splat; mlir::matchPattern(op, mlir::m_Constant(&splat)))
      return mlir::arith::ConstantOp::create(ops_, splat.resizeSplat(mlir::cast<mlir::ShapedType>(type)));
    mlir::Operation* copy = ops_.clone(*op, values_);
    for (mlir::Value result : copy->getResults()) result.setType(plain(result.getType()));
    return copy;
  }

  mlir::Value provide(buffer_op buffer) {
    const auto type = mlir::cast<mlir::MemRefType>(plain(buffer.getType()));
    if (buffer.role() == buffer_role::temporary) {
      llvm::SmallVector<mlir::Value> sizes;
      for (const llvm::StringRef axis : axes_of(buffer.getType())) {
        if (sizes_.contains(axis)) sizes.push_back(sizes_.lookup(axis));
      }
      return mlir::memref::AllocOp::create(ops_, type, sizes).getResult();
    }
    const std::string symbol = fmt::format("{}_{}", program_.name().str(), buffer.name().str());
    op_builder top = op_builder::atBlockBegin(ops_.getLoc(), program_->getBlock());
    mlir::memref::GlobalOp::create(top, symbol, top.getStringAttr("private"), type, buffer.values(), true, nullptr);
    return mlir::memref::GetGlobalOp::create(ops_, type, symbol).getResult();
  }

  void write_entry() {
    llvm::SmallVector<mlir::Value> arguments;
    llvm::SmallVector<buffer_op> own;
    for (buffer_op buffer : program_.all<buffer_op>()) {
      const bool is_argument = buffer.role() == buffer_role::input || buffer.role() == buffer_role::output;
      is_argument ? arguments.push_back(buffer) : own.push_back(buffer);
    }
    const mlir::ValueRange extents =
        open_function(program_.name(), arguments).getArguments().drop_back(arguments.size());
    for (buffer_op buffer : own) values_.map(buffer->getResult(0), provide(buffer));
    const mlir::SymbolTable kernels(program_);
    for (launch_op launch : program_.all<launch_op>()) {
      // The last variant of a kernel serves every launch.
      const variant_guard guard = guard_of(kernels.lookup<kernel_op>(launch.kernel()));
      if (guard.up_to.count > 0 || guard.strided_alignment > 0) continue;
      llvm::SmallVector<mlir::Value> operands = extents;
      operands.append(mapped(launch.getOperands()));
      mlir::func::CallOp::create(ops_, launch.kernel(), mlir::TypeRange(), operands);
    }
    for (buffer_op buffer : own) {
      if (buffer.role() == buffer_role::temporary)
        mlir::memref::DeallocOp::create(ops_, values_.lookup(buffer->getResult(0)));
    }
  }

  program_op program_;
  op_builder ops_;
  llvm::StringMap<mlir::Value> sizes_;  ///< The open function's dynamic extents.
  mlir::IRMapping values_;
};

inline void convert_to_upstream(mlir::ModuleOp module) {
  program_op program = find_program(module);
  for (kernel_op kernel : program.kernels()) {
    if (!kernel.is_tiled() || !kernel.has_code() || !llvm::hasSingleElement(*module.getBody()))
      refuse_at(kernel.where(), "only the IR that build-tile-ir leaves can be written in upstream dialects");
  }
  upstream_converter(program).run();
  erase_dead_ops(module);
}

}  // namespace pantile::detail
