// Records where one marked element goes: from memory to memory, into registers, and into the op that uses it.
#pragma once

#include <pantile/sim/stage.hpp>

#include <llvm/ADT/StringSet.h>

namespace pantile::detail::checking {

using namespace interpreter;

/// The first of its kind. Other lanes, subgroups or cores that do the same are only counted.
struct hop {
  std::string action;
  std::string agent_name;
  position who;
  mlir::Operation* op = nullptr;
  mlir::Value value;  ///< The register that holds the element is `index` of this.
  std::int64_t index = 0;
  std::int64_t repeats = 0;
};

class follower {
 public:
  explicit follower(const watcher& watch) : watch_(watch) {}

  std::vector<hop> hops;

  void add_to(handler_table& handlers) {
    handlers.after.emplace_back([this](translator& code, mlir::Operation* op) {
      if (op->getNumResults() == 0 || op->getNumRegions() > 0) return;
      code.slots_of(op->getOperands());
      code.slots_of(op->getResults());
      code.emit([this, op, may_use = computes(op)](agent& self) {
        if (!hops.empty()) look_after(self, op, may_use);
        return true;
      });
    });
  }

  void on_traffic(const memory& storage, const traffic& moved, bool is_read) {
    const auto found = std::ranges::find_if(moved.values, is_followed);
    if (found == moved.values.end() || (storage.is_private && !is_read)) return;
    const std::int64_t byte =
        moved.start + ((found - moved.values.begin()) * moved.type.bytes()) + std::countr_zero(marked_bytes(*found));
    add(fmt::format("{} byte {} of {}", is_read ? "reads it from" : "writes it to", byte, storage.name));
  }

  void on_copy(const memory& target, std::int64_t start, std::int64_t count) {
    const auto first = target.states.begin() + start;
    const auto found = std::find(first, first + count, followed);
    if (found != first + count)
      add(fmt::format("copies it to byte {} of {}", found - target.states.begin(), target.name));
  }

 private:
  static bool computes(mlir::Operation* op) {
    static const llvm::StringSet<> sums{"contract", "multi_reduction", "reduction", "partial_reduce", "dpas", "mma",
                                        "call",     "call_intrinsic",  "matmul",    "matmul_aie2p"};
    const llvm::StringRef name = op->getName().stripDialect();
    return sums.contains(name) || (name != "select" && (op->hasTrait<mlir::OpTrait::Elementwise>() ||
                                                        op->hasTrait<mlir::OpTrait::SameOperandsAndResultType>()));
  }

  static std::optional<std::pair<mlir::Value, std::int64_t>> holder_among(agent& self, mlir::ValueRange values) {
    for (const mlir::Value value : values) {
      const std::span<lane> lanes = self.lanes_of(value);
      if (const auto found = std::ranges::find_if(lanes, is_followed); found != lanes.end())
        return {{value, found - lanes.begin()}};
    }
    return std::nullopt;
  }

  void look_after(agent& self, mlir::Operation* op, bool may_use) {
    if (const auto result = holder_among(self, op->getResults())) {
      for (hop& each : hops) {
        if (each.op == op && each.who == watch_.who && !each.value) std::tie(each.value, each.index) = *result;
      }
    } else if (const auto operand = may_use ? holder_among(self, op->getOperands()) : std::nullopt;
               operand && add("uses it")) {
      std::tie(hops.back().value, hops.back().index) = *operand;
    }
  }

  /// Returns whether it is the first of its kind.
  bool add(const std::string& action) {
    mlir::Operation* op = watch_.runner == nullptr ? nullptr : watch_.runner->current_op();
    std::string kind = action + (op == nullptr ? "" : op->getName().getStringRef().str());
    std::erase_if(kind, llvm::isDigit);
    const auto [entry, is_new] = kinds_.try_emplace(kind, hops.size());
    if (is_new)
      hops.push_back(
          {action, watch_.who.group < 0 || !watch_.name_of ? "" : watch_.name_of(watch_.who), watch_.who, op});
    if (!is_new) ++hops[entry->second].repeats;
    return is_new;
  }

  const watcher& watch_;
  llvm::StringMap<std::size_t> kinds_;
};

}  // namespace pantile::detail::checking
