// A storage plan as attributes of the ops, which is all that cpu-plan-storage tells cpu-lower-tiles.
//
//   cpu.plan = {buffers = [{offset = 0, strides = [64, 1]}], method = "packed", fuses_epilogue, ...}
//
// An op whose results are kept has `buffers`, a matmul has its `method`, and a nest that runs inside a matmul is marked
// `epilogue`. docs/cpu.md lists every entry.
//
// Tiles with the same offset share a buffer. Any pass may have run since the plan was written, so reading checks it
// against the IR as it now is.
#pragma once

#include <pantile/targets/cpu/storage.hpp>

namespace pantile::detail::cpu {

inline constexpr llvm::StringLiteral plan_attribute = "cpu.plan";
/// A second plan, for the tiles in which at most `thin_limit` of a dynamic number of rows are live.
inline constexpr llvm::StringLiteral few_rows_attribute = "cpu.few_rows_plan";

/// Describes a plan, op by op.
class plan_writer {
 public:
  plan_writer(const storage_plan& plan, mlir::MLIRContext* context) : plan_(plan), make_(context) {}

  /// Null if the plan says nothing of the op.
  mlir::DictionaryAttr describe(mlir::Operation* op) {
    mlir::NamedAttrList entries;
    if (op->getNumResults() > 0 && plan_.fusion.is_nest(op)) {
      const auto each = llvm::map_to_vector(op->getResults(), [&](mlir::OpResult tile) { return describe(tile); });
      entries.set("buffers", make_.getArrayAttr(each));
    }
    if (plan_.matmuls.contains(op)) describe(plan_.plan_of(op), entries);
    if (plan_.is_epilogue(op)) entries.set("epilogue", make_.getUnitAttr());
    return entries.empty() ? nullptr : entries.getDictionary(make_.getContext());
  }

 private:
  mlir::Attribute describe(mlir::OpResult tile) {
    const tile_buffer& buffer = plan_.buffer_of(tile);
    llvm::SmallVector<std::int64_t> strides;
    for (const axis_id axis : axes_of(tile)) {
      const auto* along = llvm::find(buffer.axes, axis);
      strides.push_back(along == buffer.axes.end() ? 0 : buffer.strides[along - buffer.axes.begin()]);
    }
    mlir::NamedAttrList entries;
    entries.set("offset", make_.getI64IntegerAttr(buffer.offset));
    entries.set("strides", make_.getI64ArrayAttr(strides));
    if (buffer.is_window) entries.set("window", make_.getUnitAttr());
    if (const int staging = plan_.staging_of(tile); staging != loops::no_buffer)
      entries.set("staging_offset", make_.getI64IntegerAttr(plan_.buffers[staging].offset));
    return entries.getDictionary(make_.getContext());
  }

  void describe(const matmul_plan& matmul, mlir::NamedAttrList& entries) {
    const bool is_packed = matmul.thin == no_axis;
    entries.set("method", make_.getStringAttr(is_packed                    ? "packed"
                                              : matmul.thin == matmul.rows ? "few_rows"
                                                                           : "few_columns"));
    entries.set("instruction", make_.getStringAttr(matmul.unit.name));
    if (is_packed)
      entries.set("register_tile", make_.getI64ArrayAttr({matmul.shape.rows, matmul.shape.vectors * plan_.isa.lanes}));
    if (matmul.is_prepacked) entries.set("prepacked", make_.getUnitAttr());
    if (matmul.start) entries.set("fuses_start", make_.getUnitAttr());
    if (matmul.epilogue != nullptr) entries.set("fuses_epilogue", make_.getUnitAttr());
  }

  const storage_plan& plan_;
  mlir::Builder make_;
};

inline void write_plan(mlir::Operation* kernel, const storage_plan& plan, llvm::StringRef name) {
  plan_writer writer(plan, kernel->getContext());
  for (mlir::Operation* op : ops_in(kernel)) {
    if (const mlir::DictionaryAttr entries = writer.describe(op)) op->setDiscardableAttr(name, entries);
  }
}

/// Follows each choice in the IR as far as it is correct. What results is then described again, and must be what the
/// IR says. The constructor refuses otherwise.
class plan_reader {
 public:
  plan_reader(kernel_op kernel, const instruction_set& isa, llvm::StringRef name)
      : name_(name),
        plan_(
            kernel, isa, [&](mlir::Operation* op) { return entry(plan_of(op), "buffers") != nullptr; },
            [&](mlir::Value tile, const loops::buffer_assignment::buffer& earlier) {
              return number(buffer_of(tile), "offset") == number(buffer_of(earlier.model), "offset");
            }) {
    for (auto [assigned, buffer] : llvm::zip(plan_.assignment.buffers(), plan_.buffers)) {
      if (!assigned.tiles.empty()) read_order(assigned.model, buffer);
    }
    for (auto matmul : ops_in<mma_op>(kernel)) read_matmul(matmul);
    for (mlir::Operation* nest : plan_.fusion.nests()) {
      for (const mlir::OpResult tile : nest->getResults()) read_place(tile);
    }
    plan_writer writer(plan_, kernel->getContext());
    for (mlir::Operation* op : ops_in(kernel)) {
      if (writer.describe(op) != op->getDiscardableAttr(name_))
        reject(op, op->hasAttr(name_) ? "does not suit the op as it now is" : "is missing");
    }
    check_places();
  }

  [[nodiscard]] const storage_plan& plan() const { return plan_; }

 private:
  static mlir::Attribute entry(mlir::Attribute entries, llvm::StringRef key) {
    const auto dictionary = mlir::dyn_cast_if_present<mlir::DictionaryAttr>(entries);
    return dictionary ? dictionary.get(key) : nullptr;
  }

  static mlir::Attribute element(mlir::Attribute list, std::size_t which) {
    const auto array = mlir::dyn_cast_if_present<mlir::ArrayAttr>(list);
    return array && which < array.size() ? array[which] : nullptr;
  }

  static std::int64_t number(mlir::Attribute value) {
    const auto integer = mlir::dyn_cast_if_present<mlir::IntegerAttr>(value);
    return integer ? static_cast<std::int64_t>(integer.getValue().getLimitedValue(most_scratch_bytes + 1)) : 0;
  }

  static std::int64_t number(mlir::Attribute entries, llvm::StringRef key) { return number(entry(entries, key)); }

  [[nodiscard]] mlir::Attribute plan_of(mlir::Operation* op) const { return op->getDiscardableAttr(name_); }

  [[nodiscard]] mlir::Attribute buffer_of(mlir::Value tile) const {
    return element(entry(plan_of(tile.getDefiningOp()), "buffers"), mlir::cast<mlir::OpResult>(tile).getResultNumber());
  }

  [[noreturn]] void reject(mlir::Operation* op, std::string_view fault) const {
    refuse_at(place_in(op->getLoc()),
              "the {} of this {} {}; run cpu-plan-storage after the last pass that changes the kernel", name_.str(),
              op->getName().getStringRef().str(), fault);
  }

  void read_order(mlir::Value tile, tile_buffer& buffer) const {
    llvm::SmallDenseMap<axis_id, std::int64_t> strides;
    for (const auto& [dimension, along] : llvm::enumerate(axes_of(tile)))
      strides[along] = number(element(entry(buffer_of(tile), "strides"), dimension));
    if (!buffer.is_ordered)
      std::ranges::sort(buffer.axes, std::greater(), [&](axis_id along) { return strides.lookup(along); });
    buffer.is_ordered = true;
  }

  void read_matmul(mma_op matmul) {
    const mlir::Attribute entries = plan_of(matmul);
    std::optional<int> thin;
    for (const auto& [side, method] : llvm::enumerate(std::array{"few_rows", "few_columns"})) {
      const bool is_few = tile_type_of(matmul).getDimSize(side) <= most_thin_rows ||
                          (side == 0 && name_ == few_rows_attribute && plan_.matmuls.empty());
      if (is_few && entry(entries, "method") == mlir::StringAttr::get(matmul.getContext(), method)) thin = side;
    }
    matmul_plan& plan = plan_.add_matmul(matmul, thin);
    if (!entry(entries, "prepacked")) plan.is_prepacked = false;
    if (!entry(entries, "fuses_start")) plan.start = nullptr;
    if (!entry(entries, "fuses_epilogue")) plan.epilogue = nullptr;
    if (entry(buffer_of(matmul), "window") && plan_.fits_window(plan)) plan_.buffer_of(matmul).is_window = true;
  }

  void read_place(mlir::OpResult tile) {
    tile_buffer& buffer = plan_.buffer_of(tile);
    plan_.lay_out(buffer);
    buffer.offset = number(buffer_of(tile), "offset");
    if (const int staging = plan_.staging_of(tile); staging != loops::no_buffer) {
      plan_.buffers[staging] = buffer;
      plan_.buffers[staging].offset = number(buffer_of(tile), "staging_offset");
    }
  }

  /// Two tiles that were to share a buffer, and no longer may, show up here.
  void check_places() const {
    auto order = llvm::to_vector(llvm::seq(plan_.buffers.size()));
    std::ranges::sort(order, {}, [&](std::size_t each) { return std::pair(plan_.buffers[each].offset, each); });
    std::int64_t end = 0;
    for (const std::size_t each : order) {
      const tile_buffer& buffer = plan_.buffers[each];
      mlir::Operation* op = plan_.assignment.buffers()[each].creator;
      if (mlir::isa<yield_op>(op)) op = op->getParentOp();
      if (buffer.offset < end) reject(op, "puts a tile where another is still needed");
      if (buffer.offset % cache_line_bytes != 0) reject(op, "has an offset that is no multiple of 64");
      end = buffer.offset + buffer.bytes;
    }
  }

  llvm::StringRef name_;
  storage_plan plan_;
};

}  // namespace pantile::detail::cpu
