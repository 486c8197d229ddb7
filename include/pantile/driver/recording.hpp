// Turns the IR after a pass into a trace record.
#pragma once

#include <pantile/dialect/dialect.hpp>
#include <pantile/driver/printing.hpp>
#include <pantile/driver/recorder.hpp>
#include <pantile/trace/trace.hpp>

#include <mlir/IR/TypeUtilities.h>

namespace pantile::detail {

class trace_recorder final : public pass_recorder {
 public:
  explicit trace_recorder(const request& job)
      : writer_(job.trace, job.source.name, job.target, format_extents(job.source.sizes), job.schedule) {}

  void begin(std::string_view pass) override { writer_.begin(pass); }

  void attach(std::string_view kind, std::string_view json) override {
    attachments_[std::string(kind)] = nlohmann::json::parse(json);
  }

  void finish(const pass_outcome& outcome, std::string_view language, std::string text) override {
    traced_pass record = start_record(outcome, language);
    record.operations = static_cast<int>(std::ranges::count(text, '\n'));
    record.text = std::move(text);
    writer_.finish(record);
  }

  void finish(const pass_outcome& outcome, mlir::Operation* module) override {
    traced_pass record = start_record(outcome, "mlir");
    printed_ir printed(module, outcome.failure.empty());
    record.text = std::move(printed.text);
    module->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
      ++record.operations;
      const int line = printed.line_of(op);
      if (line == 0) return;
      if (const auto source = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>()) {
        const int file = intern(record.files, source.getFilename().str());
        record.sources.push_back({line, file, static_cast<int>(source.getLine())});
      }
      for (const mlir::Value result : op->getResults()) add_value(record, result, printed);
      add_attributes(record, op, line);
      for (mlir::Region& region : op->getRegions()) {
        for (mlir::Block& block : region) {
          for (const mlir::Value argument : block.getArguments()) add_value(record, argument, printed);
        }
      }
    });
    writer_.finish(record);
  }

 private:
  traced_pass start_record(const pass_outcome& outcome, std::string_view language) {
    traced_pass record;
    record.name = outcome.name;
    record.language = language;
    record.seconds = outcome.seconds;
    record.failure = outcome.failure;
    record.attachments = std::exchange(attachments_, {});
    return record;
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
      if (const auto held = mlir::dyn_cast<layout_attribute>(attribute.getValue()))
        add(attribute.getName().str(), held.value());
    }
    if (op->getNumResults() > 0) return;
    for (const layout& each : layouts_of(op)) add("tile", each);
  }

  static std::string element_name(mlir::Type type) {
    std::string name;
    llvm::raw_string_ostream(name) << mlir::getElementTypeOrSelf(type);
    return name;
  }

  trace_writer writer_;
  std::map<std::string, nlohmann::json> attachments_;
};

}  // namespace pantile::detail
