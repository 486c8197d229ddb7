// The builder. It checks what types cannot (scopes, races, dependence on the schedule) and drives the emitters.
#pragma once

#include <pantile/lang/detail/program_emitter.hpp>

#include <mlir/Dialect/SCF/IR/SCF.h>

#include <atomic>
#include <deque>
#include <set>

namespace pantile::detail {

class ir_builder final : public builder {
 public:
  ir_builder(mlir::MLIRContext& context, const program_source& source, std::span<const extents> tiles)
      : emit_(context), program_(emit_, source), kernel_tiles_(tiles) {}

  tile_module finish() {
    if (program_.contents().kernels.empty())
      refuse("{} has no kernel: put its work inside parallel<...>", program_.contents().name);
    for (const auto& [number, buffer] : llvm::enumerate(program_.contents().buffers)) {
      if (buffer.role == buffer_role::output && !stored_.contains(number))
        refuse("the output {} is never stored", buffer.name);
    }
    return program_.finish();
  }

  [[nodiscard]] place latest_place() const override { return where_; }

  tensor_handle tensor(buffer_role role, element type, name_list dimensions, shared_bytes contents,
                       place where) override {
    return {build_, program_.add_buffer(role, type, dimensions, std::move(contents), where)};
  }

  std::vector<loop_handle> open_kernel(name_list dimensions, place where) override {
    if (program_.in_kernel()) refuse_at(where, "parallel cannot be nested; name all its dimensions in one");
    locate(where);
    const std::size_t number = program_.contents().kernels.size();
    if (!is_probe() && number >= kernel_tiles_.size())
      refuse_at(where, "the program emitted other kernels when it was run again");
    emit_.tile_sizes = is_probe() ? extents{} : kernel_tiles_[number];
    program_.open_kernel(where);
    llvm::SmallVector<extent_value> sizes;
    llvm::SmallVector<mlir::OpFoldResult> upper;
    llvm::SmallVector<mlir::OpFoldResult> steps;
    for (const std::string_view dimension : dimensions) {
      const int extent = program_.extent_number(dimension, where);
      const std::int64_t tile = emit_.tile_size(dimension);
      sizes.push_back(program_.extent(dimension, where));
      upper.push_back(sizes.back().value ? mlir::OpFoldResult(sizes.back().value)
                                         : emit_.ops.getIndexAttr(sizes.back().size));
      steps.push_back(emit_.ops.getIndexAttr(tile));
      program_.contents().kernels.back().grid.push_back({.extent = extent, .tile = static_cast<int>(tile)});
    }
    if (dimensions.empty()) upper = steps = {emit_.ops.getIndexAttr(1)};
    const llvm::SmallVector<mlir::OpFoldResult> lower(upper.size(), emit_.ops.getIndexAttr(0));
    auto tiles = emit_.make<mlir::scf::ForallOp>(lower, upper, steps, mlir::ValueRange(), std::nullopt);
    emit_.ops.setInsertionPointToStart(tiles.getBody());
    std::vector<loop_handle> handles;
    for (const auto& [size, start] : llvm::zip(sizes, tiles.getInductionVars()))
      handles.push_back(open_loop({size, start}, true));
    return handles;
  }

  void close_kernel(place where) override {
    enter(where);
    if (stored_here_.empty()) refuse_at(where, "this kernel stores nothing");
    program_.close_kernel();
    open_loops_.clear();
    loaded_here_.clear();
    stored_here_.clear();
  }

  opened_fold open_fold(std::string_view dimension, loop_step step, std::span<const tile_handle> initial,
                        place where) override {
    enter(where);
    if (find_loop(dimension) != nullptr) {
      refuse_at(where, "a loop over {} is already open here; loop over a second dimension and use rename", dimension);
    }
    const extent_value extent = program_.extent(dimension, where);
    llvm::SmallVector<mlir::Value> values;
    for (const tile_handle each : initial) values.push_back(get(each).value);
    const mlir::Value zero = emit_.index_constant(0);
    const mlir::Value end = emit_.value_of(extent);
    auto loop = emit_.make<mlir::scf::ForOp>(
        zero, end, emit_.index_constant(step == loop_step::tile ? emit_.tile_size(dimension) : 1), values);
    if (!loop.getBody()->empty()) loop.getBody()->back().erase();
    emit_.ops.setInsertionPointToStart(loop.getBody());
    return {open_loop({extent, loop.getInductionVar(), step == loop_step::tile}, false),
            like(initial, loop.getRegionIterArgs())};
  }

  std::vector<tile_handle> close_fold(std::span<const tile_handle> results, place where) override {
    enter(where);
    llvm::SmallVector<mlir::Value> values;
    for (const tile_handle each : results) values.push_back(get(each).value);
    mlir::Operation* loop = emit_.make<mlir::scf::YieldOp>(values)->getParentOp();
    emit_.ops.setInsertionPointAfter(loop);
    open_loops_.pop_back();
    return like(results, loop->getResults());
  }

  tile_handle constant(element type, double value, name_list dimensions, place where) override {
    enter(where);
    if (!is_floating(type) &&
        (value < static_cast<double>(range_of(type).least) || value > static_cast<double>(range_of(type).most))) {
      refuse_at(where, "{} does not fit in {}; convert the tile with cast<i32>()", value, name_of(type));
    }
    return add(emit_.constant(type, value, open_names(dimensions)));
  }

  tile_handle extent(std::string_view dimension, place where) override {
    enter(where);
    const mlir::Value size = emit_.value_of(program_.extent(dimension, where));
    return add(emit_.uniform(size, {}, emit_.ops.getI32Type()));
  }

  tile_handle coordinate(const affine_form& index, name_list dimensions, place where) override {
    enter(where);
    return add(emit_.arrange(emit_.coordinate(get(index), emit_.ops.getI32Type()), open_names(dimensions)));
  }

  tile_handle load(tensor_handle tensor, std::span<const affine_form> indices, name_list dimensions,
                   place where) override {
    enter(where);
    const tensor_access access = get(tensor, indices);
    if (program_.contents().buffers[tensor.id].role == buffer_role::temporary && !stored_.contains(tensor.id)) {
      refuse_at(where, "this loads a temporary that no earlier kernel stores");
    }
    loaded_here_.insert(tensor.id);
    check_race(tensor);
    const tile_value tile = emit_.load(access, open_names(dimensions));
    note_indices(access, tile.dimensions);
    return add(tile);
  }

  void store(tensor_handle tensor, tile_handle value, std::span<const affine_form> indices, place where) override {
    enter(where);
    const tensor_access access = get(tensor, indices);
    buffer_info& buffer = program_.contents().buffers[tensor.id];
    if (!buffer.is_argument() && buffer.role != buffer_role::temporary)
      refuse_at(where, "a constant cannot be stored to");
    if (!stored_.contains(tensor.id) && covers_all(access)) buffer.needs_clearing = false;
    stored_.insert(tensor.id);
    stored_here_.insert(tensor.id);
    check_race(tensor);
    emit_.store(access, get(value));
    note_indices(access, get(value).dimensions);
  }

  tile_handle arrange(tile_handle value, name_list dimensions, place where) override {
    enter(where);
    return add(emit_.arrange(get(value), open_names(dimensions)));
  }

  tile_handle cast(tile_handle value, element type, place where) override {
    enter(where);
    return add(emit_.cast(get(value), type));
  }

  tile_handle apply(operation what, std::span<const tile_handle> operands, place where) override {
    enter(where);
    llvm::SmallVector<tile_value, 3> values;
    for (const tile_handle each : operands) values.push_back(get(each));
    return add(emit_.apply(what, values));
  }

  tile_handle reduce(operation how, tile_handle value, std::string_view dimension, place where) override {
    enter(where);
    ++program_.summary().reductions;
    const tile_value& tile = get(value);
    const double identity = tile_emitter::identity_of(how, tile.type);
    return add(emit_.reduce(how, emit_.pad(tile, reducible(dimension), identity), dimension));
  }

  tile_handle mma(tile_handle left, tile_handle right, tile_handle accumulator, place where) override {
    enter(where);
    tile_value a = get(left);
    tile_value b = get(right);
    const tile_value& c = get(accumulator);
    const auto in = [](const tile_value& tile, llvm::StringRef name) {
      return llvm::is_contained(tile.dimensions, name);
    };
    const auto last_of = [](const tile_value& tile, const auto& wanted) {
      return *llvm::find_if(llvm::reverse(tile.dimensions), wanted);
    };
    // The accumulator's innermost dimension becomes the instruction's columns, whichever operand has it.
    const llvm::StringRef columns = last_of(c, [&](llvm::StringRef name) { return in(a, name) != in(b, name); });
    if (in(a, columns)) std::swap(a, b);
    const llvm::StringRef rows = last_of(c, [&](llvm::StringRef name) { return !in(b, name); });
    const llvm::StringRef depth = last_of(a, [&](llvm::StringRef name) { return !in(c, name); });
    const names outer = without_name(without_name(c.dimensions, rows), columns);
    program_.summary().products.push_back({rows.str(),
                                           columns.str(),
                                           depth.str(),
                                           {outer.begin(), outer.end()},
                                           a.type,
                                           b.type,
                                           a.is_plain_load && b.is_plain_load});
    const loop_value& along = reducible(depth);
    if (is_probe()) return add({c.value, c.type, c.dimensions});

    // `vector.contract` would sign-extend narrow integers, so signedness is spelled out.
    const auto operand = [&](const tile_value& tile, const names& order) {
      const tile_value arranged = emit_.arrange(emit_.pad(tile, along, 0), order);
      return (is_floating(tile.type) ? arranged : emit_.cast(arranged, element::i32)).value;
    };
    const mlir::Value lhs = operand(a, {rows, depth});
    const mlir::Value rhs = operand(b, {depth, columns});
    const mlir::Value start = emit_.arrange(c, {rows, columns}).value;
    mlir::AffineExpr m;
    mlir::AffineExpr n;
    mlir::AffineExpr k;
    mlir::bindDims(emit_.ops.getContext(), m, n, k);
    using enum mlir::vector::IteratorType;
    auto product = mlir::vector::ContractionOp::create(emit_.ops, emit_.location, lhs, rhs, start,
                                                       {{m, k}, {k, n}, {m, n}}, {parallel, parallel, reduction});
    product->setDiscardableAttr(dimensions_attribute, emit_.ops.getStrArrayAttr({rows, columns, depth}));
    return add(emit_.arrange({product, c.type, {rows, columns}}, c.dimensions));
  }

 private:
  struct loop_record {
    loop_value loop;
    bool is_parallel = false;
    std::size_t id = 0;
  };

  [[nodiscard]] bool is_probe() const { return kernel_tiles_.empty(); }

  void locate(place where) {
    where_ = where;
    emit_.location = mlir::FileLineColLoc::get(emit_.ops.getContext(), where.file, where.line, where.column);
  }

  void enter(place where) {
    if (!program_.in_kernel()) refuse_at(where, "tiles exist only inside parallel<...>");
    locate(where);
  }

  loop_handle open_loop(const loop_value& loop, bool is_parallel) {
    auto& known = program_.summary().loops;
    if (loop.is_range && std::ranges::find(known, loop.extent.name.str(), &loop_summary::dimension) == known.end()) {
      known.push_back({.dimension = loop.extent.name.str(), .extent = loop.extent.size, .is_parallel = is_parallel});
    }
    open_loops_.push_back({loop, is_parallel, ++loop_count_});
    return {build_, loop_count_};
  }

  [[nodiscard]] const loop_record* find_loop(llvm::StringRef dimension) const {
    const auto found =
        llvm::find_if(open_loops_, [&](const loop_record& open) { return open.loop.extent.name == dimension; });
    return found == open_loops_.end() ? nullptr : &*found;
  }

  [[nodiscard]] const loop_record& range_loop(llvm::StringRef dimension) const {
    const loop_record* open = find_loop(dimension);
    if (open == nullptr || !open->loop.is_range) refuse_at(where_, "the loop over {} has ended here", dimension.str());
    return *open;
  }

  [[nodiscard]] names open_names(name_list dimensions) const {
    names result;
    for (const std::string_view dimension : dimensions) result.push_back(range_loop(dimension).loop.extent.name);
    return result;
  }

  [[nodiscard]] const loop_value& reducible(llvm::StringRef dimension) const {
    const loop_record& open = range_loop(dimension);
    if (open.is_parallel) {
      refuse_at(where_,
                "{0} is shared out by parallel, so this would reduce one tile of it; loop over it with fold<{0}>",
                dimension.str());
    }
    return open.loop;
  }

  /// Follows an access. A gather or scatter hides its affine form, which a target that moves tiles by DMA needs.
  void note_indices(const tensor_access& access, const names& dimensions) {
    mlir::Operation& op = *std::prev(emit_.ops.getInsertionPoint());
    if (!mlir::isa<mlir::vector::GatherOp, mlir::vector::ScatterOp>(op)) return;
    const auto depth = [&](llvm::StringRef name) { return static_cast<int>(find_loop(name) - open_loops_.data()); };
    llvm::SmallVector<mlir::AffineExpr> indices;
    for (const index_value& index : access.indices) {
      mlir::AffineExpr& sum = indices.emplace_back(emit_.ops.getAffineConstantExpr(index.constant));
      for (const auto& [loop, factor] : index.terms)
        sum = sum + emit_.ops.getAffineDimExpr(depth(loop.extent.name)) * factor;
    }
    const auto map = mlir::AffineMap::get(open_loops_.size(), 0, indices, op.getContext());
    op.setDiscardableAttr(indices_attribute, mlir::AffineMapAttr::get(map));
    op.setDiscardableAttr(axes_attribute,
                          emit_.ops.getDenseI32ArrayAttr(llvm::map_to_vector(emit_.axes_of(dimensions), depth)));
  }

  void check_race(tensor_handle tensor) const {
    if (loaded_here_.contains(tensor.id) && stored_here_.contains(tensor.id)) {
      refuse_at(where_,
                "one kernel both loads and stores this tensor, so its tiles would race; use a second temporary");
    }
  }

  static bool covers_all(const tensor_access& access) {
    std::set<llvm::StringRef> seen;
    return llvm::all_of_zip(access.indices, access.shape, [&](const index_value& index, const extent_value& extent) {
      const loop_value* loop = index.plain();
      return loop != nullptr && extent.is_within(loop->extent) && seen.insert(loop->extent.name).second;
    });
  }

  tile_handle add(tile_value tile) {
    tiles_.push_back(std::move(tile));
    return {build_, tiles_.size() - 1};
  }

  std::vector<tile_handle> like(std::span<const tile_handle> models, mlir::ValueRange values) {
    std::vector<tile_handle> handles;
    for (const auto& [model, value] : llvm::zip(models, values)) {
      handles.push_back(add({value, tiles_[model.id].type, tiles_[model.id].dimensions}));
    }
    return handles;
  }

  const tile_value& get(tile_handle tile) {
    // A probe may pass a value through a loop's body unchanged; the real run then catches the escape.
    if (tile.build != build_ ||
        !tiles_[tile.id].value.getParentRegion()->isAncestor(emit_.ops.getBlock()->getParent())) {
      refuse_at(where_, "a tile is used outside the loop or kernel that made it; carry it out with fold");
    }
    return tiles_[tile.id];
  }

  [[nodiscard]] index_value get(const affine_form& form) const {
    index_value index{.constant = form.constant};
    const auto check = [&](std::int64_t value) {
      if (std::abs(value) > largest_extent)
        refuse_at(where_, "an index has a factor or offset beyond {}", largest_extent);
    };
    check(form.constant);
    for (const affine_form::term& term : form.terms) {
      const auto open = std::ranges::find(open_loops_, term.loop.id, &loop_record::id);
      if (term.loop.build != build_ || open == open_loops_.end())
        refuse_at(where_, "an index is used outside its loop");
      auto* same = llvm::find_if(index.terms, [&](const auto& known) { return known.loop.start == open->loop.start; });
      if (same == index.terms.end()) same = &index.terms.emplace_back(index_value::term{open->loop, 0});
      check(same->factor += term.factor);
    }
    return index;
  }

  tensor_access get(tensor_handle tensor, std::span<const affine_form> indices) {
    if (tensor.build != build_) refuse_at(where_, "this tensor belongs to another compilation");
    const buffer_info& buffer = program_.contents().buffers[tensor.id];
    tensor_access access{program_.memory_of(tensor.id), buffer.type};
    for (const int dimension : buffer.dimensions) access.shape.push_back(program_.extent(dimension));
    for (const affine_form& form : indices) access.indices.push_back(get(form));
    kernel_summary& summary = program_.summary();
    ++summary.accesses;
    if (indices.empty()) return access;
    summary.widest_element_bytes = std::max(summary.widest_element_bytes, bytes_of(buffer.type));
    for (const auto& term : access.indices.back().terms) {
      for (loop_summary& loop : summary.loops)
        loop.contiguous_accesses += term.loop.extent.name == loop.dimension ? 1 : 0;
    }
    return access;
  }

  static inline std::atomic<std::uint64_t> build_count;
  std::uint64_t build_ = ++build_count;
  access_emitter emit_;
  program_emitter program_;
  std::span<const extents> kernel_tiles_;
  place where_;
  std::deque<tile_value> tiles_;
  std::vector<loop_record> open_loops_;
  std::size_t loop_count_ = 0;
  std::set<std::size_t> stored_;
  std::set<std::size_t> loaded_here_;
  std::set<std::size_t> stored_here_;
};

}  // namespace pantile::detail
