// The interpreter's core. Handlers translate each op, once, into steps over a file of lanes; agents then run those
// steps. A step that returns false suspends its agent, and is tried again when the agent next runs.
#pragma once

#include <pantile/sim/interpreter/memory.hpp>

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/StringMap.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/RegionGraphTraits.h>
#include <mlir/Interfaces/ControlFlowInterfaces.h>
#include <mlir/Transforms/RegionUtils.h>

#include <deque>
#include <functional>
#include <limits>
#include <memory>

namespace pantile::detail::interpreter {

class translator;
struct spread;

/// The position of a value's first lane.
using slot = std::size_t;
using step = std::function<bool(agent&)>;
using handler = std::function<void(translator&, mlir::Operation*)>;

/// "file:line: ", or nothing.
inline std::string place_of(mlir::Operation* op) {
  const auto source = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  return source ? fmt::format("{}:{}: ", source.getFilename().str(), source.getLine()) : "";
}

/// As "xegpu.dpas at kernel.cpp:12".
inline std::string name_and_place(mlir::Operation* op) {
  const std::string where = place_of(op);
  return fmt::format("{}{}{}", op->getName().getStringRef().str(), where.empty() ? "" : " at ",
                     where.substr(0, where.size() - 2));
}

/// A fault that shows in an op before it runs.
class op_fault : public error {
 public:
  op_fault(mlir::Operation* faulting_op, std::string_view problem)
      : error(cause::internal,
              fmt::format("{}{}: {}", place_of(faulting_op), faulting_op->getName().getStringRef().str(), problem)),
        op(faulting_op) {}

  mlir::Operation* op;
};

struct handler_table {
  llvm::StringMap<handler> ops;
  /// Stand-ins for intrinsics and for functions that have no body, by name. They are handed the call.
  llvm::StringMap<handler> functions;
  /// How many lanes a value takes whose type is none of the builtin ones.
  std::function<std::int64_t(mlir::Type)> foreign_width = [](mlir::Type /*type*/) { return 1; };
  /// Where an agent holds only a part of each vector: how many elements, and which.
  std::function<std::int64_t(mlir::Value)> part_width;
  std::function<spread(mlir::Value)> part_spread;
  /// These may emit steps of their own around each op.
  std::vector<handler> before;
  std::vector<handler> after;
  watcher* watch = nullptr;
  std::shared_ptr<address_space> addresses = std::make_shared<address_space>();

  /// Replaces any earlier handler.
  void add(llvm::StringRef op, handler translate) { ops[op] = std::move(translate); }
};

/// Whether a value of this type takes a lane for each element: it is a vector, or a tile of known size.
inline bool has_lanes(mlir::Type type) {
  return mlir::isa<mlir::VectorType, mlir::RankedTensorType>(type) &&
         mlir::cast<mlir::ShapedType>(type).hasStaticShape();
}

class translator {
 public:
  explicit translator(const handler_table& handlers) : handlers_(handlers) {}

  [[nodiscard]] const handler_table& handlers() const { return handlers_; }

  [[nodiscard]] std::int64_t width_of(mlir::Value value) const {
    const bool is_part = handlers_.part_width && has_lanes(value.getType());
    return is_part ? handlers_.part_width(value) : width_of(value.getType());
  }

  [[nodiscard]] std::int64_t width_of(mlir::Type type) const {
    if (const auto record = mlir::dyn_cast<mlir::LLVM::LLVMStructType>(type))
      return llvm::sum_of(llvm::map_range(record.getBody(), [this](mlir::Type field) { return width_of(field); }));
    if (const auto list = mlir::dyn_cast<mlir::LLVM::LLVMArrayType>(type))
      return static_cast<std::int64_t>(list.getNumElements()) * width_of(list.getElementType());
    if (has_lanes(type)) return mlir::cast<mlir::ShapedType>(type).getNumElements();
    if (const auto memref = mlir::dyn_cast<mlir::MemRefType>(type)) return memref_lanes::width(memref.getRank());
    return type.isIntOrIndexOrFloat() ? 1 : handlers_.foreign_width(type);
  }

  slot reserve(std::int64_t width) {
    constexpr std::int64_t most_lanes = 1 << 27;
    if (width < 0 || width > most_lanes - std::ssize(lanes_)) refuse("its values are too large to interpret");
    lanes_.resize(lanes_.size() + width);
    return lanes_.size() - width;
  }

  /// A value gets its lanes when it is first asked for.
  slot slot_of(mlir::Value value) {
    if (const auto known = slots_.find(value); known != slots_.end()) return known->second;
    const slot first = reserve(width_of(value));
    return slots_[value] = first;
  }

  std::vector<slot> slots_of(mlir::ValueRange values) {
    std::vector<slot> slots;
    for (const mlir::Value value : values) slots.push_back(slot_of(value));
    return slots;
  }

  /// For a result that has the very lanes of an operand.
  void alias(mlir::Value result, mlir::Value operand) {
    const slot first = slot_of(operand);
    slots_[result] = first;
  }

  /// What a lane holds when an agent starts.
  lane& initial(slot position) { return lanes_[position]; }

  /// The position of a static or dynamic index.
  slot slot_of_number(mlir::OpFoldResult number) {
    if (const auto value = mlir::dyn_cast<mlir::Value>(number)) return slot_of(value);
    const slot position = reserve(1);
    initial(position) = mlir::cast<mlir::IntegerAttr>(mlir::cast<mlir::Attribute>(number)).getInt();
    return position;
  }

  /// Returns the step's number, which `agent::jump` and `patch` take.
  std::size_t emit(step action) {
    open_moves_.reset();
    steps_.push_back(std::move(action));
    origins_.push_back(current_);
    return steps_.size() - 1;
  }

  void patch(std::size_t number, step action) { steps_[number] = std::move(action); }

  /// The number that the next step will have, so that a jump can land there.
  std::size_t next_step() {
    open_moves_.reset();
    return steps_.size();
  }

  /// Copies neighbouring lanes. Lowered code is mostly short moves, so those that follow each other share one step.
  void emit_move(slot to, slot from, std::int64_t count = 1);

  /// Assigns all at once, so that the two sides may overlap.
  void emit_copies(mlir::ValueRange targets, mlir::ValueRange sources);

  /// All but the terminator, which is the business of the parent's handler.
  void translate(mlir::Block& block) {
    for (mlir::Operation& op : block) {
      if (!op.hasTrait<mlir::OpTrait::IsTerminator>()) translate(op);
    }
  }

  void translate(mlir::Operation& op) {
    const auto found = handlers_.ops.find(op.getName().getStringRef());
    if (found == handlers_.ops.end())
      refuse("{}the interpreter does not model {}", place_of(&op), op.getName().getStringRef().str());
    mlir::Operation* const parent = std::exchange(current_, &op);
    for (const handler& hook : handlers_.before) hook(*this, &op);
    found->second(*this, &op);
    for (const handler& hook : handlers_.after) hook(*this, &op);
    current_ = parent;
  }

  /// A function's body, with its branches. What it returns goes to `results`.
  void translate(mlir::Region& body, mlir::ValueRange results);

  /// Throws if a lane that steers the program holds no number.
  static lane steering(lane value) {
    if (is_marked(value)) fail("it depends on garbage");
    return value;
  }

  /// The functions whose bodies are being translated in place of their calls.
  std::vector<mlir::Operation*> open_calls;

 private:
  friend class routine;
  friend class agent;

  const handler_table& handlers_;
  llvm::DenseMap<mlir::Value, slot> slots_;
  std::vector<lane> lanes_;
  std::vector<step> steps_;
  std::vector<mlir::Operation*> origins_;
  mlir::Operation* current_ = nullptr;
  /// The last step's targets and sources, while more may join them.
  std::shared_ptr<std::vector<std::pair<std::uint32_t, std::uint32_t>>> open_moves_;
};

/// A region, translated. Any number of agents may run it. The IR must outlive it.
class routine {
 public:
  routine(mlir::Region& body, const handler_table& handlers) : code_(handlers) {
    if (body.empty()) return;
    code_.slots_of(body.getArguments());
    // Folding lifts constants out of a region that is not isolated, such as a core's.
    llvm::SetVector<mlir::Value> outer;
    mlir::getUsedValuesDefinedAbove(body, outer);
    for (const mlir::Value value : outer) {
      mlir::Operation* op = value.getDefiningOp();
      if (op != nullptr && op->hasTrait<mlir::OpTrait::ConstantLike>()) code_.translate(*op);
    }
    code_.translate(body, {});
  }

 private:
  friend class agent;
  translator code_;
};

class agent {
 public:
  enum class state : std::uint8_t { ready, suspended, finished };

  /// `context` is for the steps of added handlers: what this agent stands for, such as a core or a lane.
  explicit agent(const routine& body, void* context = nullptr)
      : code_(&body.code_), lanes_(body.code_.lanes_), context_(context) {}

  lane* at(slot position) { return lanes_.data() + position; }
  lane& operator[](slot position) { return lanes_[position]; }

  /// An argument, a value from outside the region, or a result to look at. Empty if the routine never uses it.
  std::span<lane> lanes_of(mlir::Value value) {
    const auto found = code_->slots_.find(value);
    return found == code_->slots_.end() ? std::span<lane>() : std::span(at(found->second), code_->width_of(value));
  }

  /// Gives a memref its memory, laid out densely. `shape` is needed only if the type's is dynamic.
  void bind(mlir::Value memref, memory& storage, llvm::ArrayRef<std::int64_t> shape = {},
            llvm::ArrayRef<std::int64_t> strides = {}) {
    const std::span<lane> lanes = lanes_of(memref);
    if (lanes.empty()) return;
    const auto type = mlir::cast<mlir::MemRefType>(memref.getType());
    const memref_lanes view(lanes.data(), type.getRank());
    view.point_at(storage, 0);
    view.make_dense(shape.empty() ? type.getShape() : shape);
    for (const auto& [dimension, distance] : llvm::enumerate(strides))
      view.stride(static_cast<std::int64_t>(dimension)) = distance;
  }

  template <class Context>
  Context& context() {
    return *static_cast<Context*>(context_);
  }

  memory& allocate(std::string name, std::size_t bytes) {
    return allocations_.emplace_back(std::move(name), bytes, code_->handlers_.watch);
  }

  /// Each op that takes stack memory has one such piece, whose address it keeps in `home`.
  memory& allocate_once(slot home, const std::string& name, std::size_t bytes) {
    if (lanes_[home] == 0) lanes_[home] = reinterpret_cast<lane>(&allocate(name, 0));
    memory& storage = *reinterpret_cast<memory*>(lanes_[home]);
    storage.bytes.resize(bytes);
    storage.states.assign(bytes, never_written);
    storage.writers.clear();
    return storage;
  }

  void jump(std::size_t number) { next_ = number; }
  /// The lane's position, if it is one of this agent's.
  [[nodiscard]] std::optional<slot> slot_at(const lane* pointer) const {
    const bool is_own = !std::less()(pointer, lanes_.data()) && std::less()(pointer, lanes_.data() + lanes_.size());
    return is_own ? std::optional<slot>(pointer - lanes_.data()) : std::nullopt;
  }

  /// Runs until it finishes, is suspended, or has taken `budget` steps.
  state run(std::int64_t budget = std::numeric_limits<std::int64_t>::max()) {
    if (watcher* watch = code_->handlers_.watch) watch->runner = this;
    const std::span<const step> steps = code_->steps_;
    try {
      for (; next_ < steps.size(); --budget) {
        if (budget == 0) return state::ready;
        current_ = next_++;
        if (!steps[current_](*this)) {
          next_ = current_;
          return state::suspended;
        }
        ++steps_taken_;
      }
    } catch (const error& problem) {
      mlir::Operation* op = current_op();
      if (watcher* watch = code_->handlers_.watch) watch->faulting_op = op;
      throw error(problem.why(),
                  fmt::format("{}{}: {}", place_of(op), op->getName().getStringRef().str(), problem.what()));
    }
    return state::finished;
  }

  [[nodiscard]] std::int64_t steps_taken() const { return steps_taken_; }
  /// The op that it runs, or ran last.
  [[nodiscard]] mlir::Operation* current_op() const { return code_->origins_[current_]; }
  /// The op that it would run next; null once it has finished.
  [[nodiscard]] mlir::Operation* next_op() const {
    return next_ < code_->origins_.size() ? code_->origins_[next_] : nullptr;
  }

 private:
  const translator* code_;
  std::vector<lane> lanes_;
  std::deque<memory> allocations_;
  void* context_;
  std::size_t current_ = 0;
  std::size_t next_ = 0;
  std::int64_t steps_taken_ = 0;
};

inline void translator::emit_move(slot to, slot from, std::int64_t count) {
  constexpr std::int64_t longest_shared = 8;
  if (count > longest_shared) {
    emit([=](agent& self) {
      std::copy_n(self.at(from), count, self.at(to));
      return true;
    });
    return;
  }
  if (!open_moves_) {
    const auto moves = std::make_shared<decltype(open_moves_)::element_type>();
    emit([moves](agent& self) {
      lane* const lanes = self.at(0);
      for (const auto& [target, source] : *moves) lanes[target] = lanes[source];
      return true;
    });
    open_moves_ = moves;
  }
  for (std::int64_t index = 0; index < count; ++index) open_moves_->emplace_back(to + index, from + index);
}

inline void translator::emit_copies(mlir::ValueRange targets, mlir::ValueRange sources) {
  struct move {
    slot to;
    slot from;
    std::int64_t width;
  };
  std::vector<move> afterwards;
  const std::vector<slot> overwritten = slots_of(targets);
  for (const auto& [to, source] : llvm::zip(overwritten, sources)) {
    move next{to, slot_of(source), width_of(source)};
    if (next.to == next.from) continue;
    if (llvm::is_contained(overwritten, next.from)) {
      const slot aside = reserve(next.width);
      emit_move(aside, std::exchange(next.from, aside), next.width);
    }
    afterwards.push_back(next);
  }
  for (const move& each : afterwards) emit_move(each.to, each.from, each.width);
}

inline void translator::translate(mlir::Region& body, mlir::ValueRange results) {
  mlir::Operation* const parent = current_;
  llvm::DenseMap<mlir::Block*, std::size_t> starts;
  std::vector<std::pair<std::size_t, mlir::Block*>> jumps;
  const auto leave = [&](mlir::BranchOpInterface branch, unsigned successor) {
    emit_copies(branch->getSuccessor(successor)->getArguments(),
                branch.getSuccessorOperands(successor).getForwardedOperands());
    jumps.emplace_back(emit({}), branch->getSuccessor(successor));
  };
  // In this order a value is translated before its uses.
  for (mlir::Block* block : llvm::ReversePostOrderTraversal<mlir::Block*>(&body.front())) {
    starts[block] = next_step();
    translate(*block);
    if (!block->mightHaveTerminator() || !block->back().hasTrait<mlir::OpTrait::IsTerminator>()) continue;
    current_ = &block->back();
    const auto branch = mlir::dyn_cast<mlir::BranchOpInterface>(current_);
    if (current_->getNumSuccessors() == 0) {
      emit_copies(results, current_->getOperands().take_front(results.size()));
      if (!body.hasOneBlock()) jumps.emplace_back(emit({}), nullptr);
    } else if (current_->getName().stripDialect() == "br" && branch) {
      leave(branch, 0);
    } else if (current_->getName().stripDialect() == "cond_br" && branch) {
      const std::size_t test = emit({});
      leave(branch, 0);
      patch(test, [condition = slot_of(current_->getOperand(0)), otherwise = next_step()](agent& self) {
        if (steering(self[condition]) == 0) self.jump(otherwise);
        return true;
      });
      leave(branch, 1);
    } else {
      refuse("{}the interpreter does not model {}", place_of(current_), current_->getName().getStringRef().str());
    }
  }
  for (const auto& [number, target] : jumps) {
    patch(number, [to = target != nullptr ? starts.at(target) : next_step()](agent& self) {
      self.jump(to);
      return true;
    });
  }
  current_ = parent;
}

}  // namespace pantile::detail::interpreter
