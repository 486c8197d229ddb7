// The builder. It checks what C++ types cannot, such as scopes and races, and emits one op of the kernel dialect for
// each thing that the author wrote.
#pragma once

#include <pantile/dialect/access_ops.hpp>
#include <pantile/lang/detail/program_emitter.hpp>
#include <pantile/lang/detail/unsized_emitter.hpp>

#include <atomic>
#include <cmath>
#include <deque>
#include <set>

namespace pantile::detail {

class ir_builder final : public builder {
 public:
  ir_builder(mlir::MLIRContext& context, const program_source& source) : emit_(context), program_(context, source) {}

  mlir::OwningOpRef<mlir::ModuleOp> finish() {
    mlir::OwningOpRef<mlir::ModuleOp> module = program_.finish();
    for (std::size_t number = 0; number < program_.buffers().size(); ++number) {
      buffer_op buffer = program_.buffer(number);
      if (buffer.role() == buffer_role::output && !stored_.contains(number))
        refuse("the output {} is never stored", buffer.name().str());
    }
    return module;
  }

  [[nodiscard]] place latest_place() const override { return where_; }

  tensor_handle tensor(buffer_role role, element type, name_list dimensions, shared_bytes contents,
                       place where) override {
    return {build_, program_.add_buffer(location_of(where), role, type, dimensions, contents)};
  }

  tile_handle scalar_argument(element type, place where) override {
    tiles_.push_back({nullptr, type, program_.add_buffer(location_of(where), buffer_role::scalar, type, {}, {})});
    return {build_, tiles_.size() - 1};
  }

  void require_same_size(std::string_view from, std::string_view to, place where) override {
    const std::int64_t size = program_.dimensions().named(from, where).size();
    const std::int64_t other = program_.dimensions().named(to, where).size();
    if (size == other || size == dynamic || other == dynamic) return;
    refuse_at(where,
              "rename<{0}, {1}> needs equal sizes, and {0} is {2} but {1} is {3}; to take a part of {0}, index it with "
              "an affine index along {1}, as in load(x, index + 0)",
              from, to, size, other);
  }

  void derive(std::string_view dimension, const size_form& size, place where) override {
    program_.dimensions().derive(dimension, size, program_.has_begun(), where);
  }

  std::string_view halved(std::string_view dimension, place where) override {
    return program_.dimensions().derive(packed_name(dimension), {{{dimension, 1}}, 1, 2}, false, where).name();
  }

  std::vector<loop_handle> open_kernel(name_list dimensions, place where) override {
    if (program_.kernel()) refuse_at(where, "parallel cannot be nested; name all its dimensions in one");
    locate(where);
    names axes;
    for (const std::string_view dimension : dimensions)
      axes.push_back(program_.dimensions().named(dimension, where).name());
    program_.open_kernel(emit_.location, axes);
    emit_.ops.setInsertionPointToStart(program_.kernel().getBody());
    std::vector<loop_handle> handles;
    for (const auto& [axis, origin] : llvm::zip(axes, program_.kernel().origins()))
      handles.push_back(open_loop({axis, origin, true}));
    return handles;
  }

  void close_kernel(place where) override {
    enter(where);
    if (!has_stored_) refuse_at(where, "this kernel stores nothing");
    program_.close_kernel();
    open_loops_.clear();
    has_stored_ = false;
  }

  opened_fold open_fold(std::string_view dimension, const loop_options& options, std::span<const tile_handle> initial,
                        place where) override {
    op_builder ops = enter(where);
    if (options.condition)
      dimension = program_.dimensions()
                      .derive(fmt::format("_when{}", open_loops_.size()), {.constant = 1}, false, where)
                      .name();
    if (find_loop(dimension) != nullptr)
      refuse_at(where, "a loop over {} is already open here; loop over a second dimension and use rename", dimension);
    dimension_op along = program_.dimensions().named(dimension, where);
    if (options.step == loop_step::whole && along.size() == dynamic)
      refuse_at(where, "whole<{0}> needs a static size, and {0} is dynamic; loop over it with fold<{0}>", dimension);
    affine_index end = options.end ? get(*options.end) : affine_index();
    const mlir::Value limit = options.end ? emit_.coordinate(end) : nullptr;
    const mlir::Value bound = options.condition
                                  ? emit_.convert(get(*options.condition).value, element::boolean, element::i32)
                                  : std::exchange(end.computed, nullptr);
    llvm::SmallVector<mlir::Value> start = values_of(initial);
    if (bound) start.push_back(bound);
    for_op loop = for_op::create(ops, along.name(), options.step != loop_step::element, start);
    if (options.step == loop_step::whole) loop->setAttr("whole", ops.getUnitAttr());
    if (bound) loop->setAttr("bounded", ops.getUnitAttr());
    emit_.ops.setInsertionPointToStart(loop.getBody());
    const loop_handle handle = open_loop({loop.axis(), loop.getInductionVar(), false, loop.is_range()});
    if (limit) {
      open_loops_.back().inside = emit_.is_below(emit_.coordinate({.terms = {{open_loops_.back().loop, 1}}}), limit);
      for (const mlir::NamedAttribute& each : write_named_indices(ops.getContext(), end))
        loop->setAttr(each.getName(), each.getValue());
    }
    return {handle, like(initial, loop.getRegionIterArgs())};
  }

  std::vector<tile_handle> close_fold(std::span<const tile_handle> results, place where) override {
    op_builder ops = enter(where);
    auto loop = mlir::cast<for_op>(ops.getBlock()->getParentOp());
    llvm::SmallVector<mlir::Value> next = values_of(results);
    if (loop.is_bounded()) next.push_back(loop.getRegionIterArgs().back());
    yield_op::create(ops, {}, next);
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
    const element held = is_float8(type) ? element::f32 : type;
    return add(emit_.convert(emit_.splat(emit_.type_for(open_names(dimensions), held), value), held, type), type);
  }

  tile_handle extent(std::string_view dimension, place where) override {
    op_builder ops = enter(where);
    const mlir::Value size = extent_op::create(ops, program_.dimensions().named(dimension, where).name());
    const mlir::Value narrow = mlir::arith::IndexCastOp::create(ops, ops.getI32Type(), size);
    return add(emit_.broadcast(narrow, emit_.type_for({}, element::i32)), element::i32);
  }

  tile_handle coordinate(const affine_form& index, name_list dimensions, place where) override {
    enter(where);
    return add(emit_.arrange(emit_.coordinate(get(index)), open_names(dimensions)), element::i32);
  }

  tile_handle load(tensor_handle tensor, std::span<const affine_form> indices, name_list dimensions,
                   place where) override {
    op_builder ops = enter(where);
    buffer_op buffer = get(tensor);
    const index_list positions = get(indices);
    if (buffer.role() == buffer_role::temporary && !stored_.contains(tensor.id))
      refuse_at(where, "this loads a temporary that no earlier kernel stores");
    const element held = in_memory(buffer.element_type());
    const mlir::Type type = emit_.type_for(open_names(dimensions), held);
    const mlir::Value result = load_op::create(ops, type, program_.parameter_for(tensor.id), positions);
    check_race(tensor);
    return add(emit_.convert(result, held, buffer.element_type()), buffer.element_type());
  }

  void store(tensor_handle tensor, tile_handle value, std::span<const affine_form> indices, place where) override {
    const bool is_first = !stored_.contains(tensor.id);
    store_op made = emit_store(tensor, value, indices, where);
    if (is_first && covers_all(get(tensor), made)) get(tensor)->removeAttr("placement");
    check_race(tensor);
  }

  void atomic_add(tensor_handle tensor, tile_handle value, std::span<const affine_form> indices, place where) override {
    store_op made = emit_store(tensor, value, indices, where);
    made->setAttr(atomic_add_attribute, emit_.ops.getUnitAttr());
    for (const llvm::StringRef axis : program_.kernel().parallel()) {
      if (!llvm::is_contained(axes_of(made.tile()), axis))
        refuse_at(where,
                  "this would add once for each tile of {0}, which the value lacks; broadcast it along {0}, or add it "
                  "in a parallel without {0}",
                  axis.str());
    }
    check_race(tensor);
  }

  tile_handle arrange(tile_handle value, name_list dimensions, place where) override {
    enter(where);
    const auto& [source, type, buffer] = get(value);
    const mlir::Value result = emit_.arrange(source, open_names(dimensions));
    return result == source ? value : add(result, type);
  }

  tile_handle bit_cast(tile_handle value, element type, place where) override {
    enter(where);
    return add(emit_.reinterpret(get(value).value, type), type);
  }

  tile_handle cast(tile_handle value, element type, place where) override {
    enter(where);
    const typed_tile& source = get(value);
    // The IR's integers are signless, so i8 and u8 are one value there.
    const bool is_same =
        !is_floating(source.type) && !is_floating(type) && emit_.scalar_type(source.type) == emit_.scalar_type(type);
    return add(is_same ? source.value : emit_.convert(source.value, source.type, type), type);
  }

  tile_handle apply(operation what, std::span<const tile_handle> operands, place where) override {
    enter(where);
    const element type = get(operands.back()).type;
    return add(emit_.compute(what, type, values_of(operands)), is_comparison(what) ? element::boolean : type);
  }

  tile_handle reduce(operation how, tile_handle value, std::string_view dimension, place where) override {
    using enum mlir::vector::CombiningKind;
    enter(where);
    const auto& [source, type, buffer] = get(value);
    require_reducible(dimension);
    const element wide = accumulator_of(type);
    mlir::Value terms = emit_.convert(source, type, wide);
    const auto least = is_floating(wide) ? MINIMUMF : MINSI;
    const auto most = is_floating(wide) ? MAXIMUMF : MAXSI;
    const auto kind = how == operation::add ? ADD : how == operation::minimum ? least : most;
    if (const mlir::Value inside = mask_along(dimension, {terms}))
      terms = emit_.masked(terms, inside, identity_of(kind, terms));
    op_builder ops = emit_.located();
    const mlir::Value result =
        reduce_op::create(ops, emit_.type_for(without_name(axes_of(source), dimension), wide), kind, dimension, terms);
    return add(emit_.convert(result, wide, type), type);
  }

  tile_handle scan(tile_handle value, std::string_view dimension, place where) override {
    op_builder ops = enter(where);
    require_reducible(dimension);
    const typed_tile& terms = get(value);
    return add(scan_op::create(ops, terms.value, dimension), terms.type);
  }

  tile_handle mma(tile_handle left, tile_handle right, tile_handle accumulator, place where) override {
    op_builder ops = enter(where);
    for (tile_handle* operand : {&left, &right}) {
      const element stored = get(*operand).type;
      if (!is_float8(stored)) continue;
      *operand = cast(*operand, element::f16, where);
      get(*operand).value.getDefiningOp()->setAttr(float8_attribute, ops.getStringAttr(name_of(stored)));
    }
    const typed_tile& a = get(left);
    const typed_tile& b = get(right);
    const typed_tile& c = get(accumulator);
    mma_op product = mma_op::create(ops, a.value, b.value, c.value, {a.type, b.type});
    require_reducible(product.roles().depth);
    if (const mlir::Value inside = mask_along(product.roles().depth, {a.value, b.value})) {
      for (mlir::OpOperand& operand : product->getOpOperands().take_front(2)) {
        if (has_axes_of(operand.get(), inside)) operand.set(emit_.masked(operand.get(), inside, 0));
      }
      product->moveBefore(emit_.ops.getBlock(), emit_.ops.getInsertionPoint());
    }
    return add(product, c.type);
  }

 private:
  struct typed_tile {
    mlir::Value value;
    element type = element::f32;
    std::size_t buffer = 0;  ///< With no `value` it is a scalar argument, which is loaded from here at each use.
  };

  struct open_loop_record {
    loop_index_info loop;
    std::size_t id = 0;
    mlir::Value inside{};  ///< If it has a bound: which positions are below that.
  };

  mlir::Location location_of(place where) {
    return mlir::FileLineColLoc::get(emit_.ops.getContext(), where.file, where.line, where.column);
  }

  void locate(place where) {
    where_ = where;
    emit_.location = location_of(where);
  }

  op_builder enter(place where) {
    if (!program_.kernel()) refuse_at(where, "tiles exist only inside parallel<...>");
    locate(where);
    return emit_.located();
  }

  loop_handle open_loop(const loop_index_info& loop) {
    open_loops_.push_back({loop, ++loop_count_});
    return {build_, loop_count_};
  }

  [[nodiscard]] const loop_index_info* find_loop(llvm::StringRef dimension) const {
    const auto found = llvm::find_if(open_loops_, [&](const auto& open) { return open.loop.axis == dimension; });
    return found == open_loops_.end() ? nullptr : &found->loop;
  }

  [[nodiscard]] const loop_index_info& range_loop(llvm::StringRef dimension) const {
    const loop_index_info* open = find_loop(dimension);
    if (open == nullptr || !open->is_range) refuse_at(where_, "the loop over {} has ended here", dimension.str());
    return *open;
  }

  [[nodiscard]] names open_names(name_list dimensions) const {
    names result;
    for (const std::string_view dimension : dimensions) result.push_back(range_loop(dimension).axis);
    return result;
  }

  void require_reducible(llvm::StringRef dimension) const {
    if (!range_loop(dimension).is_parallel) return;
    refuse_at(where_, "{0} is shared out by parallel, so this would reduce one tile of it; loop over it with fold<{0}>",
              dimension.str());
  }

  /// Null if the loop has no bound. Otherwise one of `tiles` must have all the axes along which the bound varies.
  [[nodiscard]] mlir::Value mask_along(llvm::StringRef dimension, llvm::ArrayRef<mlir::Value> tiles) const {
    const auto open = llvm::find_if(open_loops_, [&](const auto& each) { return each.loop.axis == dimension; });
    if (!open->inside || llvm::any_of(tiles, [&](mlir::Value tile) { return has_axes_of(tile, open->inside); }))
      return open->inside;
    refuse_at(where_, "the bound of fold<{}> varies along {}, and so must what is reduced here; broadcast it first",
              dimension.str(), llvm::join(without_name(axes_of(open->inside), dimension), " and "));
  }

  void check_race(tensor_handle tensor) {
    if (const std::string flaw = update_flaw(program_.parameter_for(tensor.id)); !flaw.empty())
      refuse_at(where_, "{}", flaw);
  }

  store_op emit_store(tensor_handle tensor, tile_handle value, std::span<const affine_form> indices, place where) {
    op_builder ops = enter(where);
    buffer_op buffer = get(tensor);
    const index_list positions = get(indices);
    if (buffer.role() == buffer_role::constant) refuse_at(where, "a constant cannot be stored to");
    if (llvm::any_of(open_loops_, [](const open_loop_record& open) { return static_cast<bool>(open.inside); }))
      refuse_at(where, "a fold with a bound cannot store; carry the value out of it");
    stored_.insert(tensor.id);
    has_stored_ = true;
    const mlir::Value held = emit_.convert(get(value).value, buffer.element_type(), in_memory(buffer.element_type()));
    return store_op::create(ops, held, program_.parameter_for(tensor.id), positions);
  }

  static bool covers_all(buffer_op buffer, store_op store) {
    for (auto loop = store->getParentOfType<for_op>(); loop; loop = loop->getParentOfType<for_op>()) {
      if (loop.is_condition()) return false;
    }
    const index_list indices = store.indices();
    std::set<llvm::StringRef> seen;
    const program_op program = program_of(buffer);
    return llvm::all_of_zip(
        indices, dimensions_of_tensor(buffer.getType()), [&](const affine_index& index, auto dimension) {
          const loop_index_info* loop = index.plain();
          return loop != nullptr && is_no_longer(program, dimension, loop->axis) && seen.insert(loop->axis).second;
        });
  }

  tile_handle add(mlir::Value value, element type) {
    tiles_.push_back({value, type});
    return {build_, tiles_.size() - 1};
  }

  std::vector<tile_handle> like(std::span<const tile_handle> models, mlir::ValueRange values) {
    std::vector<tile_handle> handles;
    for (const auto& [model, value] : llvm::zip(models, values)) handles.push_back(add(value, tiles_[model.id].type));
    return handles;
  }

  llvm::SmallVector<mlir::Value> values_of(std::span<const tile_handle> tiles) {
    return llvm::map_to_vector(tiles, [&](tile_handle each) { return get(each).value; });
  }

  const typed_tile& load_scalar(const typed_tile& argument) {
    op_builder ops = emit_.located();
    const element stored = in_memory(argument.type);
    const mlir::Value value =
        load_op::create(ops, emit_.type_for({}, stored), program_.parameter_for(argument.buffer), {});

    return tiles_[add(emit_.convert(value, stored, argument.type), argument.type).id];
  }

  const typed_tile& get(tile_handle tile) {
    if (tile.build == build_ && !tiles_[tile.id].value) return load_scalar(tiles_[tile.id]);
    if (tile.build != build_ || !tiles_[tile.id].value.getParentRegion()->isAncestor(emit_.ops.getBlock()->getParent()))
      refuse_at(where_, "a tile is used outside the loop or kernel that made it; carry it out with fold");
    return tiles_[tile.id];
  }

  [[nodiscard]] buffer_op get(tensor_handle tensor) const {
    if (tensor.build != build_) refuse_at(where_, "this tensor belongs to another compilation");
    return program_.buffer(tensor.id);
  }

  affine_index get(const affine_form& form) {
    const auto check = [&](std::int64_t value) {
      if (std::abs(value) > largest_extent)
        refuse_at(where_, "an index has a factor or offset beyond {}", largest_extent);
    };
    check(form.constant);
    std::vector<std::int64_t> factors(open_loops_.size());
    for (const affine_form::term& term : form.terms) {
      const auto open = std::ranges::find(open_loops_, term.loop.id, &open_loop_record::id);
      if (term.loop.build != build_ || open == open_loops_.end())
        refuse_at(where_, "an index is used outside its loop");
      check(factors[open - open_loops_.begin()] += term.factor);
    }
    affine_index index{.constant = form.constant};
    for (const auto& [open, factor] : llvm::zip(open_loops_, factors)) {
      if (factor != 0) index.terms.push_back({open.loop, factor});
    }
    for (const auto& [tile, factor] : form.computed) {
      check(factor);
      index.computed = emit_.plus_multiple(index.computed, get(tile).value, factor);
    }
    return index;
  }

  index_list get(std::span<const affine_form> forms) {
    return llvm::map_to_vector<4>(forms, [&](const affine_form& form) { return get(form); });
  }

  static inline std::atomic<std::uint64_t> build_count;
  std::uint64_t build_ = ++build_count;
  unsized_emitter emit_;
  program_emitter program_;
  place where_;
  std::deque<typed_tile> tiles_;
  std::vector<open_loop_record> open_loops_;
  std::size_t loop_count_ = 0;
  std::set<std::size_t> stored_;
  bool has_stored_ = false;  ///< In the open kernel.
};

}  // namespace pantile::detail
