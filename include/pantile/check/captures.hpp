// Keeps what each value held when it was first computed, in each lane of one workgroup or core.
#pragma once

#include <pantile/sim/stage.hpp>

#include <map>

namespace pantile::detail::checking {

using namespace interpreter;

struct capture {
  struct part {
    std::vector<lane> lanes;
    std::map<std::size_t, lane> expected;  ///< For those that are wrong.
  };

  mlir::Value value;
  number_type type;
  std::int64_t group = -1;
  std::map<std::pair<int, int>, part> parts;  ///< By subgroup and lane.
};

class capturer {
 public:
  /// With no group, each value is taken from the first that computes it.
  capturer(const watcher& watch, std::optional<std::int64_t> group) : watch_(watch), group_(group) {}

  /// In the order in which they were first computed.
  std::deque<capture> captures;

  void add_to(handler_table& handlers) {
    handlers.before.emplace_back([this](translator& code, mlir::Operation* op) {
      if (op->getPrevNode() == nullptr) keep(code, op->getBlock()->getArguments());
    });
    handlers.after.emplace_back([this](translator& code, mlir::Operation* op) { keep(code, op->getResults()); });
  }

  /// The running agent stores `*held` where `expected` belongs.
  void note_wrong_store(const lane* held, lane expected) {
    const std::optional<slot> position = watch_.runner->slot_at(held);
    const auto after = position ? by_slot_.upper_bound(*position) : by_slot_.begin();
    if (after == by_slot_.begin()) return;
    const auto& [first, aliases] = *std::prev(after);
    for (capture* each : aliases) {
      const auto own = each->parts.find({watch_.who.subgroup, watch_.who.lane});
      const std::size_t index = *position - first;
      if (each->group == watch_.who.group && own != each->parts.end() && index < own->second.lanes.size() &&
          own->second.lanes[index] == *held)
        own->second.expected[index] = expected;
    }
  }

 private:
  /// A lane's code has thousands of values. Those with a layout, and those of the matrix and block ops, are the useful
  /// ones.
  static bool is_worth_keeping(mlir::Value value) {
    const auto is_instruction = [](mlir::Operation* op) {
      const llvm::StringRef name = op == nullptr ? "" : op->getName().getStringRef();
      return name.starts_with("xegpu.") || name.starts_with("xevm.") || name == "nvvm.wgmma.mma_async";
    };
    return layout_part_of(value) || is_instruction(value.getDefiningOp()) ||
           llvm::any_of(value.getUsers(), is_instruction);
  }

  void keep(translator& code, mlir::ValueRange values) {
    for (const mlir::Value value : values) {
      const auto record = mlir::dyn_cast<mlir::LLVM::LLVMStructType>(value.getType());
      const bool is_sums = record && value.getDefiningOp() != nullptr &&
                           value.getDefiningOp()->getName().getDialectNamespace() == "nvvm";
      const mlir::Type element = is_sums ? record.getBody().front() : mlir::getElementTypeOrSelf(value);
      if (!element.isIntOrIndexOrFloat() || !(is_sums || has_lanes(value.getType()) || layout_part_of(value))) continue;
      code.emit([this, value, type = number_type(element), first = code.slot_of(value), width = code.width_of(value),
                 is_for_lanes = is_worth_keeping(value), kept = static_cast<capture*>(nullptr)](agent& self) mutable {
        const position& who = watch_.who;
        if ((who.lane >= 0 && !is_for_lanes) ||
            who.group != (kept != nullptr ? kept->group : group_.value_or(who.group)))
          return true;
        if (kept == nullptr) by_slot_[first].push_back(kept = &captures.emplace_back(capture{value, type, who.group}));
        std::vector<lane>& lanes = kept->parts[{who.subgroup, who.lane}].lanes;
        if (lanes.empty()) lanes.assign(self.at(first), self.at(first + width));
        return true;
      });
    }
  }

  const watcher& watch_;
  std::optional<std::int64_t> group_;
  std::map<slot, llvm::SmallVector<capture*, 1>> by_slot_;
};

}  // namespace pantile::detail::checking
