// The warpgroup's matrix instruction, from the PTX ISA's chapter on wgmma. Each warp computes its own rows, at once;
// its reads count as running, and its sums as unfit for use, until it has waited for their group.
#pragma once

#include <llvm/Support/Regex.h>
#include <pantile/sim/nv/copies.hpp>

#include <llvm/ADT/StringSet.h>

namespace pantile::detail::nv_model {

/// The element of a warp's 16 rows that a lane's register holds.
constexpr coordinates accumulator_element(int lane, int number) {
  return {(lane / 4) + (8 * (number / 2 % 2)), (8 * (number / 4)) + (2 * (lane % 4)) + (number % 2)};
}

/// An operand of wgmma, seen as lines that each run along K.
struct wgmma_operand {
  number_type type;
  bool is_k_contiguous = true;
  /// Reads the 16 bytes that start at a line and a position along it.
  std::function<void(lane line, lane step, lane* values)> read_chunk;

  /// `lines` must start and end on whole chunks.
  void read(llvm::ArrayRef<int> lines, lane k_size, lane* values) const {
    const lane per_chunk = 16 / type.bytes();
    std::array<lane, 16> across{};
    for (lane number = 0; number < std::ssize(lines); number += is_k_contiguous ? 1 : per_chunk) {
      for (lane step = 0; step < k_size; step += is_k_contiguous ? per_chunk : 1) {
        read_chunk(lines[number], step, is_k_contiguous ? values + (number * k_size) + step : across.data());
        for (lane each = 0; each < per_chunk && !is_k_contiguous; ++each)
          values[((number + each) * k_size) + step] = across[each];
      }
    }
  }
};

/// The element of a warp's 16 rows of `a` that one of a lane's four words starts with.
constexpr coordinates left_element(int lane, int word, int per_word) {
  return {(lane / 4) + (8 * (word % 2)), per_word * ((4 * (word / 2)) + (lane % 4))};
}

/// An operand that a warp has gathered from its registers: `values` holds `k_size` for each line from `first_line` on.
inline wgmma_operand gathered_operand(number_type type, std::vector<lane> values, lane first_line, lane k_size) {
  return {type, true, [=, values = std::move(values)](lane line, lane step, lane* chunk) {
            std::copy_n(&values[((line - first_line) * k_size) + step], 16 / type.bytes(), chunk);
          }};
}

/// `address` goes from a line and a position along it to an address before swizzling.
wgmma_operand shared_operand(device& gpu, const thread& reader, number_type type, bool is_k_contiguous, lane swizzle,
                             const auto& address) {
  return {type, is_k_contiguous, [=, &gpu, &reader](lane line, lane step, lane* values) {
            const auto [storage, offset] = gpu.resolve_shared(reader, swizzled(address(line, step), swizzle));
            storage->read(offset, type, values, 16 / type.bytes());
          }};
}

/// The descriptor's fields count 16 bytes: the start in bits 0 to 13, the leading offset in 16 to 29 and the stride in
/// 32 to 45. The top two bits choose the swizzle.
inline wgmma_operand described_operand(device& gpu, const thread& reader, lane descriptor, number_type type,
                                       bool is_k_contiguous) {
  const auto field = [&](int first) { return (translator::steering(descriptor) >> first & 0x3fff) * 16; };
  const lane swizzle = std::array<lane, 4>{0, 128, 64, 32}.at(static_cast<std::uint64_t>(descriptor) >> 62U);
  const auto address = [=, start = field(0), leading = field(16), stride = field(32), bytes = type.bytes()](lane line,
                                                                                                            lane step) {
    const lane row = std::max<lane>(swizzle, 16);
    if (is_k_contiguous)
      return start + (line / 8 * stride) + (line % 8 * row) + (step * bytes % row) + (step * bytes / row * leading);
    const lane within = start + (line * bytes % row) + (step % 8 * row);
    return within + (line * bytes / row * (swizzle == 0 ? stride : leading)) +
           (step / 8 * (swizzle == 0 ? leading : stride));
  };
  return shared_operand(gpu, reader, type, is_k_contiguous, swizzle, address);
}

class wgmma_ops {
 public:
  explicit wgmma_ops(device& gpu) : gpu_(gpu) {
    gpu.on_cluster_start.emplace_back([this] { warps_.clear(); });
  }

  /// Fills the matmul's operands for a warp, and notes that `op` is running.
  void start(const thread& leader, mlir::Operation* op, const std::array<wgmma_operand, 2>& operands,
             const std::array<llvm::ArrayRef<int>, 2>& lines, matrix_product& matmul) {
    warp_state& warp = state_of(leader);
    warp.running[op] = warp.committed + 1;
    gpu_.watch.who.lane = -1;
    const ordering::background engine(gpu_.order, {warp.clock_id, warp.committed + 1});
    operands[0].read(lines[0], matmul.depth, matmul.left.data());
    operands[1].read(lines[1], matmul.depth, matmul.right.data());
  }

  /// The group that a warp's next wgmma will belong to.
  std::uint32_t open_group(const thread& member) { return state_of(member).committed + 1; }
  bool has_finished(const thread& member, std::uint32_t group) { return group <= state_of(member).finished; }

  void emit_wait(translator& code, std::uint64_t pending) {
    gpu_.emit_collective(code, 1, [this, pending](std::span<thread> team) {
      warp_state& warp = state_of(team.front());
      warp.finished =
          std::max<std::uint32_t>(warp.finished, warp.committed - std::min<std::uint64_t>(warp.committed, pending));
      gpu_.order.acquire({warp.clock_id, warp.finished});
    });
  }

  void add_to(handler_table& handlers, mlir::Operation* kernel) {
    handlers.add("nvvm.wgmma.mma_async", [this](translator& code, mlir::Operation* op) {
      multiply(code, mlir::cast<nvvm::WgmmaMmaAsyncOp>(op));
    });
    handlers.add("nvvm.wgmma.fence.aligned", ignore);
    handlers.add("nvvm.wgmma.commit.group.sync.aligned", [this](translator& code, mlir::Operation* /*op*/) {
      gpu_.emit_collective(code, 1, [this](std::span<thread> team) { ++state_of(team.front()).committed; });
    });
    handlers.add("nvvm.wgmma.wait.group.sync.aligned", [this](translator& code, mlir::Operation* op) {
      emit_wait(code, mlir::cast<nvvm::WgmmaWaitGroupSyncOp>(op).getGroup());
    });
    kernel->walk([&](mlir::Operation* op) {
      if (is_wgmma(op)) find_consumers(op);
    });
    handlers.before.emplace_back([this](translator& code, mlir::Operation* op) {
      for (mlir::Operation* wgmma : consumers_.lookup(op)) require_finished(code, wgmma);
    });
  }

  static bool is_wgmma(mlir::Operation* op) {
    auto assembly = mlir::dyn_cast<mlir::LLVM::InlineAsmOp>(op);
    return mlir::isa<nvvm::WgmmaMmaAsyncOp>(op) || op->getName().getStringRef() == "pantile_nv.wgmma" ||
           (assembly && assembly.getAsmString().starts_with("wgmma.mma_async."));
  }

  /// The form that only PTX has. Its operands are the four words of `a`, the descriptor of `b`, and the sums if it
  /// adds.
  void multiply_from_registers(translator& code, mlir::Operation* op) {
    static const llvm::Regex syntax(
        R"(\.m64n([0-9]+)k([0-9]+)\.[fs]32\.([a-z0-9]+)\.([a-z0-9]+) \{[^}]*\}, \{[^}]*\}, \$[0-9]+, ([01])(, 1, 1)?(, 1|, 0)?;$)");
    llvm::SmallVector<llvm::StringRef> parts;
    instruction form;
    if (!syntax.match(mlir::cast<mlir::LLVM::InlineAsmOp>(op).getAsmString(), &parts) ||
        parts[1].getAsInteger(10, form.columns) || parts[2].getAsInteger(10, form.depth) ||
        std::cmp_not_equal(op->getNumOperands(), 5 + (parts[5] == "1" ? form.columns / 2 : 0)))
      refuse("{}the interpreter does not model this form of wgmma", place_of(op));
    form.types = {parts[3], parts[4]};
    form.is_k_contiguous = {true, parts[7] != ", 1"};
    llvm::append_range(form.words, code.slots_of(op->getOperands().take_front(4)));
    form.descriptors = {0, code.slot_of(op->getOperand(4))};
    llvm::append_range(form.sums, code.slots_of(op->getOperands().drop_front(5)));
    emit_multiply(code, op, form);
  }

 private:
  struct instruction {
    int columns = 0;
    int depth = 0;
    std::array<llvm::StringRef, 2> types;  ///< As PTX spells them.
    std::array<bool, 2> is_k_contiguous{};
    std::array<slot, 2> descriptors{};
    llvm::SmallVector<slot> words;  ///< Of `a`, if it is in registers.
    llvm::SmallVector<slot> sums;   ///< To add to, if any.
  };

  struct warp_state {
    int clock_id = 0;
    std::uint32_t committed = 0;
    std::uint32_t finished = 0;
    llvm::SmallDenseMap<mlir::Operation*, std::uint32_t> running;  ///< The last group of each op.
  };

  warp_state& state_of(const thread& member) {
    const auto [entry, is_new] = warps_.try_emplace(member.clock_id);
    if (is_new) entry->second.clock_id = gpu_.order.add_clock(fmt::format("subgroup {}", member.subgroup));
    return entry->second;
  }

  /// Where a use only gives a register another name, those names.
  static std::optional<llvm::SmallVector<mlir::Value>> names_after(mlir::OpOperand& use) {
    mlir::Operation* op = use.getOwner();
    static const llvm::StringSet<> moves{"llvm.extractvalue",
                                         "llvm.insertvalue",
                                         "llvm.extractelement",
                                         "llvm.insertelement",
                                         "llvm.shufflevector",
                                         "llvm.inline_asm",
                                         "vector.extract",
                                         "vector.from_elements",
                                         "vector.insert",
                                         "vector.shuffle",
                                         "vector.extract_strided_slice",
                                         "vector.broadcast",
                                         "pantile_nv.await"};
    if (op->getNumResults() > 0 && moves.contains(op->getName().getStringRef())) return op->getResults();
    if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op))
      return {{loop.getTiedLoopRegionIterArg(&use), loop.getTiedLoopResult(&use)}};
    if (mlir::isa<mlir::scf::YieldOp>(op)) {
      llvm::SmallVector<mlir::Value> names{op->getParentOp()->getResult(use.getOperandNumber())};
      if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op->getParentOp()))
        names.push_back(loop.getRegionIterArg(use.getOperandNumber()));
      return names;
    }
    auto branch = mlir::dyn_cast<mlir::BranchOpInterface>(op);
    if (const auto argument = branch ? branch.getSuccessorBlockArgument(use.getOperandNumber()) : std::nullopt)
      return {{*argument}};
    return std::nullopt;
  }

  void find_consumers(mlir::Operation* wgmma) {
    llvm::SetVector<mlir::Value> names(wgmma->result_begin(), wgmma->result_end());
    for (std::size_t next = 0; next < names.size(); ++next) {
      for (mlir::OpOperand& use : mlir::Value(names[next]).getUses()) {
        if (is_wgmma(use.getOwner())) continue;
        const auto more = names_after(use);
        for (const mlir::Value name : more.value_or(llvm::SmallVector<mlir::Value>())) {
          if (name) names.insert(name);
        }
        if (!more && !llvm::is_contained(consumers_[use.getOwner()], wgmma))
          consumers_[use.getOwner()].push_back(wgmma);
      }
    }
  }

  void require_finished(translator& code, mlir::Operation* wgmma) {
    emit_predicated(code, nullptr, [this, wgmma](agent& self) {
      const warp_state& warp = state_of(self.context<thread>());
      if (warp.running.lookup(wgmma) > warp.finished) fail("it uses the sums of a wgmma that has not been waited for");
    });
  }

  void multiply(translator& code, nvvm::WgmmaMmaAsyncOp op) {
    if (op.getTypeD() == nvvm::WGMMATypes::f16 || op.getSatfinite() == nvvm::MMAIntOverflow::satfinite ||
        op.getScaleA() != nvvm::WGMMAScaleIn::one || op.getScaleB() != nvvm::WGMMAScaleIn::one)
      refuse("{}the interpreter does not model this form of wgmma", place_of(op));
    instruction form{op.getShape().getN(),
                     op.getShape().getK(),
                     {nvvm::stringifyWGMMATypes(op.getTypeA()), nvvm::stringifyWGMMATypes(op.getTypeB())},
                     {op.getLayoutA() == nvvm::MMALayout::row, op.getLayoutB() == nvvm::MMALayout::col},
                     {code.slot_of(op.getDescriptorA()), code.slot_of(op.getDescriptorB())}};
    for (int number = 0; op.getScaleD() == nvvm::WGMMAScaleOut::one && number < form.columns / 2; ++number)
      form.sums.push_back(code.slot_of(op.getInouts()) + number);
    emit_multiply(code, op, form);
  }

  static std::vector<lane> gather_left(std::span<thread> warp, const instruction& form, number_type type) {
    const int per_word = 4 / type.bytes();
    std::vector<lane> values(std::size_t{16} * form.depth);
    memory bytes("a register", 4);
    for (thread& each : warp) {
      for (const auto& [word, source] : llvm::enumerate(form.words)) {
        const coordinates at = left_element(each.lane, static_cast<int>(word), per_word);
        bytes.write(0, number_type::integer(32), each.runner.at(source), 1);
        bytes.read(0, type, &values[(at[0] * form.depth) + at[1]], per_word);
      }
    }
    return values;
  }

  static operand_reading reading_named(std::string_view name) {
    if (name == "u8") return operand_reading::unsigned_byte;
    if (name == "tf32") return operand_reading::tf32;
    if (name == "f16") return operand_reading::wgmma_f16;
    if (name == "bf16") return operand_reading::wgmma_bf16;
    if (name == "e4m3") return operand_reading::e4m3;
    return name == "e5m2" ? operand_reading::e5m2 : operand_reading::as_typed;
  }

  void emit_multiply(translator& code, mlir::Operation* op, const instruction& form) {
    constexpr int warp_rows = 16;
    std::array<number_type, 2> types;
    std::array<operand_reading, 2> readings{};
    for (const auto& [name, type, reading] : llvm::zip(form.types, types, readings)) {
      const auto known = element_named(name == "tf32" ? "f32" : name == "s8" || name.starts_with("e") ? "i8" : name);
      if (!known) refuse("{}the interpreter does not model this form of wgmma", place_of(op));
      type = number_type(*known);
      reading = reading_named(name);
    }
    gpu_.emit_collective(
        code, 1,
        [=, this, to = code.slot_of(op->getResult(0)), all_columns = llvm::to_vector(llvm::seq(form.columns)),
         matmul = std::make_shared<matrix_product>(
             warp_rows, form.columns, form.depth,
             number_type(types[0].is_real() || exponent_bits(readings[0]) ? element::f32 : element::i32),
             readings)](std::span<thread> warp) {
          thread& leader = warp.front();
          const int first_row = leader.subgroup % 4 * warp_rows;
          const auto operand = [&](std::size_t which) {
            if (which == 0 && !form.words.empty())
              return gathered_operand(types[0], gather_left(warp, form, types[0]), first_row, form.depth);
            const slot descriptor = form.descriptors.at(which);
            for (thread& each : warp) {
              if (each.runner[descriptor] != leader.runner[descriptor])
                fail("lanes 0 and {} give different descriptors", each.lane);
            }
            return described_operand(gpu_, leader, leader.runner[descriptor], types.at(which),
                                     form.is_k_contiguous.at(which));
          };
          start(leader, op, {operand(0), operand(1)},
                {llvm::to_vector(llvm::seq(first_row, first_row + warp_rows)), all_columns}, *matmul);
          const auto for_each_sum = [&](const auto& visit) {
            for (thread& each : warp) {
              for (int number = 0; number < form.columns / 2; ++number) {
                const coordinates at = accumulator_element(each.lane, number);
                visit(each.runner, number, matmul->sums[(at[0] * form.columns) + at[1]]);
              }
            }
          };
          for_each_sum(
              [&](agent& self, int number, lane& sum) { sum = form.sums.empty() ? 0 : self[form.sums[number]]; });
          matmul->run();
          for_each_sum([&](agent& self, int number, lane sum) { self[to + number] = sum; });
        });
  }

  device& gpu_;
  std::map<int, warp_state> warps_;  ///< By the warp's clock.
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<mlir::Operation*>>
      consumers_;  ///< The wgmma ops whose sums each op uses.
};

}  // namespace pantile::detail::nv_model
