// Turns the IR after a pass into a trace record.
#pragma once

#include <pantile/dialect/layouts.hpp>
#include <pantile/driver/printing.hpp>
#include <pantile/trace/code_origins.hpp>
#include <pantile/trace/source_files.hpp>

#include <mlir/IR/TypeUtilities.h>

#include <set>

namespace pantile::detail {

class trace_recorder : public trace_writer {
 public:
  using trace_writer::trace_writer;

  /// The line of each op in the last IR that was added, in pre-order; empty if there was none.
  [[nodiscard]] const std::vector<int>& op_lines() const { return op_lines_; }

  /// `record` has the pass's name, time and failure. `origins` are as in an `origins_record`.
  void add_text(traced_pass record, std::string_view language, std::string text, std::vector<int> origins = {}) {
    for (int line = 0; line < std::ssize(origins); ++line) {
      const auto source = places_.find(origins[line]);
      if (source != places_.end())
        record.sources.push_back({line + 1, intern(record.files, source->second.first), source->second.second});
    }
    if (!origins.empty()) record.attachments[std::string(origins_record::kind)] = origins_record{std::move(origins)};
    record.language = language;
    record.operations = static_cast<int>(std::ranges::count(text, '\n'));
    record.text = std::move(text);
    finish(record);
  }

  void add_ir(traced_pass record, mlir::Operation* module) {
    record.language = "mlir";
    printed_ir printed(module, record.failure.empty());
    record.text = std::move(printed.text);
    op_lines_.clear();
    lowered_record lowered;
    module->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
      ++record.operations;
      const int line = op_lines_.emplace_back(printed.line_of(op));
      if (line == 0) return;
      if (const auto source = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>()) {
        const int file = intern(record.files, source.getFilename().str());
        record.sources.push_back({line, file, static_cast<int>(source.getLine())});
      }
      for (const mlir::Value result : op->getResults()) add_value(record, result, printed);
      add_attributes(record, op, line);
      if (record.values.empty() || record.values.back().line != line) add_lowered(record, op, line, lowered);
      for (mlir::Region& region : op->getRegions()) {
        for (mlir::Block& block : region) {
          for (const mlir::Value argument : block.getArguments()) add_value(record, argument, printed);
        }
      }
    });
    if (!lowered.runs.empty()) record.attachments[std::string(lowered_record::kind)] = lowered;
    places_.clear();
    for (const traced_source& each : record.sources) places_[each.line] = {record.files[each.file], each.source_line};
    add_new_sources(record);
    finish(record);
  }

 private:
  void add_new_sources(traced_pass& record) {
    sources_record held;
    for (const std::string& path : record.files) {
      if (!named_.insert(path).second || !is_source_name(path)) continue;
      if (auto text = read_source(path)) held.files.push_back({path, std::move(*text)});
    }
    if (!held.files.empty()) record.attachments[std::string(sources_record::kind)] = held;
  }

  template <class Item>
  static int intern(std::vector<Item>& table, const Item& item) {
    const auto position = std::ranges::find(table, item) - table.begin();
    if (position == std::ssize(table)) table.push_back(item);
    return static_cast<int>(position);
  }

  static void add_value(traced_pass& record, mlir::Value value, printed_ir& printed) {
    const std::optional<layout_part> part = layout_part_of(value);
    if (!part) return;
    record.values.push_back({printed.name_of(value), printed.line_of(value), intern(record.layouts, part->arrangement),
                             part->first, part->count, element_name(value.getType())});
  }

  /// A constant keeps the location of whichever op first asked for it, which says nothing of its other users.
  static void add_lowered(traced_pass& record, mlir::Operation* op, int line, lowered_record& lowered) {
    const auto noted = fragment_noted_in(op->getLoc());
    if (!noted || op->hasTrait<mlir::OpTrait::ConstantLike>()) return;
    const auto& [part, type] = *noted;
    const lowered_record::run next{line,       line,       intern(record.layouts, part.arrangement),
                                   part.first, part.count, element_name(type)};
    const auto fragment_of = [](const auto& run) { return std::tie(run.layout, run.first, run.count, run.element); };
    lowered_record::run* last = lowered.runs.empty() ? nullptr : &lowered.runs.back();
    if (last != nullptr && last->last_line + 1 == line && fragment_of(*last) == fragment_of(next)) {
      last->last_line = line;
    } else if (last == nullptr || last->last_line < line) {
      lowered.runs.push_back(next);
    }
  }

  /// The layouts that no result carries: those of a memory, and of a tile that is only prefetched.
  static void add_attributes(traced_pass& record, mlir::Operation* op, int line) {
    const auto add = [&](std::string name, const layout& arrangement) {
      std::string element;
      for (const mlir::TypeRange types : {mlir::TypeRange(op->getOperands()), mlir::TypeRange(op->getResults())}) {
        const auto shaped = llvm::find_if(types, llvm::IsaPred<mlir::ShapedType>);
        if (shaped != types.end()) element = element_name(*shaped);
      }
      record.values.push_back({std::move(name), line, intern(record.layouts, arrangement), 0,
                               arrangement.size(axis::slot), std::move(element)});
    };
    for (const mlir::NamedAttribute attribute : op->getAttrs()) {
      const auto held = mlir::dyn_cast<layout_attribute>(attribute.getValue());
      const bool is_of_tile = attribute.getName() == vector_layout_attribute;
      if (held && (!is_of_tile || op->getNumResults() == 0))
        add(is_of_tile ? "tile" : attribute.getName().str(), held.value());
    }
  }

  static std::string element_name(mlir::Type type) {
    std::string name;
    llvm::raw_string_ostream(name) << mlir::getElementTypeOrSelf(type);
    return name;
  }

  std::set<std::string> named_;  ///< The files of the passes so far.
  std::vector<int> op_lines_;
  std::map<int, std::pair<std::string, int>> places_;  ///< The source file and line of each line of the last IR.
};

}  // namespace pantile::detail
