// The scan, scatter and attention of torch-mlir's `tm_tensor` and of IREE's `iree_linalg_ext`. MLIR knows neither
// dialect, so nothing has verified these operations.
#pragma once

#include <pantile/import/structured.hpp>

namespace pantile::detail::importer {

inline bool is_extension(mlir::Operation* op) { return op->getName().getStringRef().starts_with(older_prefix); }

class extension_reader {
 public:
  extension_reader(value_table& values, mlir::Operation* op) : values_(values), all_(values.all), op_(op) {}

  view translate(unsigned result) {
    const llvm::StringRef name = op_->getName().getStringRef().rsplit('.').second;
    if (name != "scan" && name != "scatter" && name != "attention") refuse_operation(all_.where, op_);
    require(llvm::none_of(op_->getOperandTypes(), llvm::IsaPred<mlir::BaseMemRefType>), "tensors, not memrefs");
    require(op_->getNumOperands() >= 3 &&
                op_->getOperands().take_back(op_->getNumResults()).getTypes() == op_->getResultTypes(),
            "an output for each result");
    return name == "scan" ? scanned(result == 1) : name == "scatter" ? scattered() : attended();
  }

 private:
  void require(bool holds, std::string_view need) const {
    if (!holds)
      refuse_at(all_.where, "{} needs {}", op_->getName().getStringRef().drop_front(older_prefix.size()).str(), need);
  }

  view operand(unsigned number) { return values_[op_->getOperand(number)]; }
  [[nodiscard]] mlir::Type scalar_type(unsigned operand) const {
    return mlir::getElementTypeOrSelf(op_->getOperand(operand));
  }
  [[nodiscard]] bool has_body() const { return op_->getNumRegions() == 1 && !op_->getRegion(0).empty(); }

  /// What the region yields, for arguments of one type.
  formula body_of(const variables& loops, mlir::Type type, const formulas& arguments) {
    require(has_body() && op_->getRegion(0).hasOneBlock() && !op_->getRegion(0).front().empty(),
            "a region of one block");
    mlir::Block& body = op_->getRegion(0).front();
    const auto is_typed = [&](mlir::Type each) { return each == type; };
    require(body.getNumArguments() == arguments.size() && body.back().getNumOperands() == 1 &&
                is_typed(body.back().getOperand(0).getType()) && llvm::all_of(body.getArgumentTypes(), is_typed) &&
                llvm::all_of(llvm::drop_end(body), [](mlir::Operation& op) { return mlir::isMemoryEffectFree(&op); }),
            "a region that only computes one element from others of its type");
    return body_reader(values_, body, loops, {}, [&](unsigned number) { return arguments[number]; }).yielded(0);
  }

  /// Each round joins every element with the one twice as far back as before. Fusion makes one kernel of three rounds.
  view scanned(bool gives_last) {
    const auto dimension = op_->getAttrOfType<mlir::IntegerAttr>("dimension");
    const auto inclusive = op_->getAttrOfType<mlir::BoolAttr>("inclusive");
    const view source = operand(0);
    require(op_->getNumOperands() == 3 && op_->getNumResults() == 2 && dimension && inclusive &&
                dimension.getValue().ult(source.axes.size()) && operand(2).axes.size() + 1 == source.axes.size() &&
                scalar_type(0) == scalar_type(1) && scalar_type(0) == scalar_type(2),
            "an input, a dimension of it, 'inclusive', an output and an accumulator, all of one element type");
    mlir::Block* body = has_body() ? &op_->getRegion(0).front() : nullptr;
    require(body != nullptr && body->getOperations().size() == 2 &&
                body->front().hasTrait<mlir::OpTrait::IsCommutative>() && body->front().getNumOperands() == 2 &&
                body->front().getOperand(0) != body->front().getOperand(1) &&
                llvm::all_of(body->front().getOperands(),
                             [&](mlir::Value each) { return each.getParentBlock() == body; }) &&
                body->back().getOperands() == body->front().getResults() &&
                !mlir::isa<mlir::arith::CmpFOp, mlir::arith::CmpIOp>(body->front()),
            "a body of one sum, product, minimum, maximum or bitwise operation");
    const std::size_t along = dimension.getValue().getZExtValue();
    const variables axes = all_.add_axes(all_.shape_of(source.axes));
    const size length = all_.extent(axes[along]);
    if (!length.is_static()) all_.refuse_dynamic("this scans along a dynamic dimension");
    variables others = axes;
    std::erase(others, axes[along]);
    values_.unify(operand(2), {others});
    const auto back = [&](std::int64_t distance) {
      index_list indices = all_.at(axes);
      indices[along].constant = -distance;
      return indices;
    };
    view sums =
        inclusive.getValue()
            ? view{axes, all_.element_at(source, back(0))}
            : all_.define(axes, element_or(all_, source, back(1), all_.element_at(operand(2), all_.at(others))));
    for (std::int64_t distance = 1; distance < length.value; distance *= 2) {
      const formula joined = body_of(axes, scalar_type(0), {all_.element_at(sums, back(distance)), sums.value});
      sums = all_.define(
          axes, all_.apply(operation::select, {all_.inside(back(distance)[along], length), joined, sums.value}));
    }
    if (!gives_last) return sums;
    return {others, all_.substitute(sums.value, {{axes[along], {.constant = length.value - 1}}})};
  }

  /// Each element of the result goes through the updates in order, and takes those that land on it. So repeated indices
  /// give the same result on every target, and one out of range changes nothing.
  view scattered() {
    constexpr std::int64_t most_updates = 4096;
    const view updates = operand(0);
    const view indices = operand(1);
    const view original = operand(2);
    llvm::SmallVector<std::int64_t> mapped;
    if (const auto dense = op_->getAttrOfType<mlir::DenseI64ArrayAttr>("dimension_map"))
      llvm::append_range(mapped, dense.asArrayRef());
    if (const auto list = op_->getAttrOfType<mlir::ArrayAttr>("dimension_map")) {
      for (const mlir::Attribute each : list) mapped.push_back(mlir::getConstantIntValue(each).value_or(-1));
    }
    const std::size_t rank = original.axes.size();
    // IREE may leave out a last dimension of one index.
    const bool has_depth =
        mapped.size() > 1 || (indices.axes.size() > 1 && all_.is_unit(all_.extent(indices.axes.back())) &&
                              updates.axes.size() + mapped.size() < rank + indices.axes.size() + int{is_of_torch()});
    const std::size_t batch_rank = indices.axes.size() - int{has_depth};
    require(op_->getNumOperands() == 3 && !mapped.empty() && !indices.axes.empty() &&
                scalar_type(1).isSignlessIntOrIndex() && scalar_type(0) == scalar_type(2) &&
                llvm::all_of(mapped, [&](std::int64_t each) { return std::cmp_less(std::size_t(each), rank); }) &&
                updates.axes.size() >= batch_rank && updates.axes.size() - batch_rank <= rank,
            "updates, integer indices and an original, whose ranks suit its dimension_map");
    const variables axes = all_.add_axes(all_.shape_of(original.axes));
    const variables batch =
        all_.add_axes(all_.shape_of({indices.axes.begin(), indices.axes.begin() + std::ptrdiff_t(batch_rank)}));
    double count = 1;
    for (const auto [loop, axis] : llvm::zip(batch, updates.axes)) {
      all_.unify(all_.extent(loop), all_.extent(axis));
      count *= all_.typical(all_.extent(loop));
    }
    require(count <= most_updates, fmt::format("at most {} updates", most_updates));
    if (has_depth) all_.unify(all_.extent(indices.axes.back()), {std::ssize(mapped)});
    formulas positions;
    for (const variable loop : batch) positions.push_back(all_.position(all_.at(loop)));
    scalar lands(all_, all_.constant(element::boolean, 1));
    for (std::size_t axis = 0; axis < rank; ++axis) {
      scalar offset(all_, all_.position(all_.at(axes[axis])));
      if (const auto* found = llvm::find(mapped, axis); found != mapped.end()) {
        index_list place = all_.at(batch);
        if (has_depth) place.push_back({.constant = found - mapped.begin()});
        offset = offset - scalar(all_, all_.element_at(indices, place));
      }
      const bool is_sliced = rank - axis <= updates.axes.size() - batch_rank;
      const size extent = is_sliced ? all_.extent(updates.axes[updates.axes.size() - (rank - axis)]) : size{1};
      lands = lands & (offset >= 0) & (offset < scalar(all_, all_.size_value(extent)));
      if (is_sliced) positions.push_back(all_.is_unit(extent) ? all_.constant(element::i32, 0) : offset.value());
    }
    const element type = is_wide(scalar_type(2)) && scalar_type(2).isIntOrIndex()
                             ? element::i64
                             : element_for(all_.where, scalar_type(2));
    const auto as_carried = [&](formula value) { return type == element::i64 ? all_.convert(value, type) : value; };
    const formula start = as_carried(all_.element_at(original, all_.at(axes)));
    const formula before = all_.without_units(batch).empty() ? start : all_.carried(0, type);
    const formula after = as_carried(body_of({}, scalar_type(2), {all_.element_at(updates, positions), before}));
    const formula step = all_.apply(operation::select, {lands.value(), after, before});
    if (before == start) return all_.define(axes, step);
    return all_.define(axes, before, reduction{.loops = all_.without_units(batch), .starts = {start}, .steps = {step}});
  }

  [[nodiscard]] bool is_of_torch() const { return op_->getName().getStringRef().contains("tm_tensor"); }

  /// The loops that index each operand. torch-mlir's are batches, and then those of two matmuls.
  std::vector<variables> attention_loops() {
    llvm::SmallVector<llvm::SmallVector<unsigned>> maps;
    if (const auto given = op_->getAttrOfType<mlir::ArrayAttr>("indexing_maps")) {
      for (const mlir::Attribute each : given) {
        const auto map = mlir::dyn_cast<mlir::AffineMapAttr>(each);
        require(map && map.getValue().isProjectedPermutation(), "indexing maps that only pick loops");
        maps.emplace_back();
        for (unsigned result = 0; result < map.getValue().getNumResults(); ++result)
          maps.back().push_back(map.getValue().getDimPosition(result));
      }
    } else if (const auto rank = static_cast<unsigned>(operand(0).axes.size()); is_of_torch() && rank >= 2) {
      const auto add = [&](unsigned row, unsigned column) {
        maps.push_back(llvm::to_vector(llvm::seq(rank - 2)));
        maps.back().append({rank + row, rank + column});
      };
      add(0, 1), add(2, 1), add(2, 3);
      if (op_->getNumOperands() > 4) add(0, 2);
      add(0, 3);
    }
    require(maps.size() == op_->getNumOperands(), "an indexing map for each operand");
    std::map<unsigned, variable> loops;
    std::vector<variables> all(maps.size());
    for (const auto [number, map] : llvm::enumerate(maps)) {
      const view given = operand(number);
      require(map.size() == given.axes.size(), "indexing maps of its operands' ranks");
      for (const auto [loop, axis] : llvm::zip(map, given.axes)) {
        if (!loops.contains(loop)) loops[loop] = all_.add_variable(all_.extent(axis));
        all_.unify(all_.extent(all[number].emplace_back(loops[loop])), all_.extent(axis));
      }
    }
    return all;
  }

  /// The softmax is in f32. A row whose every score is masked gives zeros.
  view attended() {
    const std::size_t first_mask = is_of_torch() ? 3 : 4;
    require(op_->getNumResults() == 1 && op_->getNumOperands() - first_mask - 1 <= 1 && scalar_type(0).isFloat() &&
                scalar_type(1).isFloat() && scalar_type(2).isFloat() &&
                scalar_type(op_->getNumOperands() - 1).isFloat() && (is_of_torch() || scalar_type(3).isFloat()),
            "a query, a key and a value of floats, IREE's scale, and at most one mask");
    const std::vector<variables> loops = attention_loops();
    const auto taken = [&](std::size_t number) {
      return scalar(all_, all_.element_at(operand(number), all_.at(loops[number])));
    };
    const auto only_keys_and = [&](std::size_t other) {
      variables found = loops[1];
      std::erase_if(found, [&](variable loop) { return !has(loops[other], loop) || has(loops.back(), loop); });
      return found;
    };
    const variables depths = only_keys_and(0);
    const variables keys = only_keys_and(2);
    variables rows = loops[0];
    std::erase_if(rows, [&](variable loop) { return has(depths, loop); });
    variables scored = rows;
    llvm::append_range(scored, keys);
    const auto over = [&](const variables& axes, const variables& reduced, operation combiner, scalar term,
                          double start) {
      substitution own;
      const variables fresh = all_.add_axes(all_.shape_of(reduced));
      for (const auto [loop, other] : llvm::zip(reduced, fresh)) own[loop] = all_.at(other);
      require(std::ranges::all_of(all_.variables_in({term.value()}),
                                  [&](variable loop) { return has(axes, loop) || has(reduced, loop); }),
              "the indexing maps of two matmuls");
      return scalar(all_, reduction_builder(all_, axes, fresh, {.is_of_attention = true})
                              .combined(combiner, all_.substitute(term.value(), own),
                                        all_.constant(element::f32, start), element::f32)
                              .value);
    };
    scalar scores = over(scored, depths, operation::add, taken(0) * taken(1), 0);
    scores = scores *
             (is_of_torch()
                  ? 1 / functions::sqrt(scalar(all_, all_.size_value(all_.extent(loops[0].back()))).as(element::f32))
                  : taken(3));
    if (has_body() && op_->getRegion(0).getNumArguments() > 0)
      scores = {all_, body_of(scored, op_->getRegion(0).getArgument(0).getType(), {scores.value()})};
    if (op_->getNumOperands() > first_mask + 1) {
      const scalar mask = taken(first_mask);
      scores = is_floating(mask.type())
                   ? scores + mask
                   : (mask.type() == element::boolean ? mask : mask.is_not(0)).choose(scores, -infinity);
    }
    scores = {all_, all_.define(scored, scores.value()).value};
    const scalar power =
        functions::exp(scores - over(rows, keys, operation::maximum, scores, std::numeric_limits<float>::lowest()));
    const scalar total = over(rows, keys, operation::add, power, 0);
    const scalar mixed =
        over(loops.back(), keys, operation::add, power.as(element_for(all_.where, scalar_type(2))) * taken(2), 0);
    // A total is 0, or else at least 1.
    const scalar divisor = total.with(operation::maximum, scalar(all_, all_.constant(element::f32, 1)));
    return define_elementwise(all_, loops.back(),
                              (mixed / divisor).as(element_for(all_.where, op_->getResult(0).getType())).value());
  }

  value_table& values_;
  graph& all_;
  mlir::Operation* op_;
};

}  // namespace pantile::detail::importer
