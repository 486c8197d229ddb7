// The Xe pictures are true. Data that spells out its own coordinates goes through the emulator, which shares no table
// with the compiler, and what each lane held there is compared with what the inspector shows.
#include <model/board.hpp>
#include <model/compiler.hpp>
#include <pantile/kernels/stock.hpp>
#include <pantile/pantile.hpp>
#include <pantile/sim/xe/workgroup.hpp>
#include <pantile/sim/xe_emulator.hpp>
#include <support/scratch.hpp>

#include "fixtures.hpp"

#include <set>

namespace {

using namespace fixtures;
namespace model = pantile::detail::xe_model;
using pantile::element;

using position = std::array<int, 2>;
/// By lane, then by register.
using holding = std::array<std::vector<position>, model::subgroup_size>;

struct subgroup_history {
  std::vector<holding> loads;
  std::array<std::vector<holding>, 3> operands;  ///< The A, B and result of each DPAS.
};

class tagged_runs {
 public:
  static constexpr int rows = 32;
  static constexpr int columns = 64;
  std::array<subgroup_history, 4> subgroups;

  /// One pair of runs for each coordinate: with tagged operands, and with operands whose product is the tag.
  tagged_runs(const pantile::package& compiled, element type, element result, int depth, bool is_transposed)
      : type_(type) {
    for (const int side : {0, 1}) {
      for (const bool tags_result : {false, true}) {
        pantile::array a(type, {rows, depth});
        pantile::array b(type, is_transposed ? std::vector<std::int64_t>{columns, depth}
                                             : std::vector<std::int64_t>{depth, columns});
        pantile::array c(result, {rows, columns});
        fill(a, b, side, tags_result, is_transposed);
        calls_ = {};
        model::call_observer = [&](std::size_t subgroup, const model::builtin& call,
                                   const model::subgroup_frames& lanes) {
          observe(subgroup, call.name, lanes, side, tags_result);
        };
        pantile::xe::emulate(compiled, {a, b}, {c});
        model::call_observer = nullptr;
      }
    }
  }

 private:
  static void fill(pantile::array& a, pantile::array& b, int side, bool tags_result, bool is_transposed) {
    const std::int64_t depth = a.shape()[1];
    for (int k = 0; k < (tags_result ? 1 : depth); ++k) {
      const int other = tags_result ? 1 : k;
      for (int m = 0; m < rows; ++m) a.set((m * depth) + k, side == 0 ? m : other);
      for (int n = 0; n < columns; ++n)
        b.set(is_transposed ? (n * depth) + k : (k * columns) + n, side == 1 ? n : other);
    }
  }

  static void note(std::vector<holding>& history, std::size_t call, int lane, int side, element type,
                   const std::byte* bytes, int length) {
    pantile::array registers(type, {length / pantile::bytes_of(type)});
    std::memcpy(registers.bytes().data(), bytes, length);
    history.resize(std::max(history.size(), call + 1));
    history[call].at(lane).resize(registers.size());
    for (int slot = 0; slot < registers.size(); ++slot)
      history[call].at(lane)[slot].at(side) = static_cast<int>(registers.get(slot));
  }

  void observe(std::size_t subgroup, const std::string& name, const model::subgroup_frames& lanes, int side,
               bool tags_result) {
    subgroup_history& own = subgroups.at(subgroup);
    const bool is_product = contains(name, "matrix_mad");
    if (!is_product && (tags_result || !contains(name, "block_read"))) return;
    const std::size_t call = calls_.at(subgroup).at(is_product ? 1 : 0)++;
    for (int lane = 0; lane < model::subgroup_size; ++lane) {
      const model::call_frame& frame = lanes.at(lane);
      if (!is_product) {
        // Its name ends as in "_16b_32r16x2c".
        const sizes factors = numbers_in(name.substr(name.rfind('_', name.rfind('_') - 1)), "_brxc");
        note(own.loads, call, lane, side, type_, frame.argument<std::byte*>(5),
             factors.at(0) * factors.at(1) * factors.at(2) * factors.at(3) / 8 / model::subgroup_size);
      } else if (tags_result) {
        note(own.operands[2], call, lane, side, pantile::detail::accumulator_of(type_), frame.start, 32);
      } else {
        note(own.operands[0], call, lane, side, type_, frame.argument<std::array<std::byte, 16>>(0).data(), 16);
        note(own.operands[1], call, lane, side, type_, frame.argument<std::array<std::byte, 32>>(1).data(), 32);
      }
    }
  }

  element type_;
  std::array<std::array<std::size_t, 2>, 4> calls_{};
};

/// Both views, register by register. A grid starts where lane 0's first register is, and may be the transpose.
void check_registers(const fragment& part, const holding& held, bool is_transposed = false) {
  for (const perspective view : {perspective::tensor, perspective::hardware}) {
    const fragment_grid grid(part, view);
    holding shown;
    for (auto& lane : shown) lane.resize(part.count);
    for (int place = 0; place < grid.rows() * grid.columns(); ++place) {
      const auto found = grid.at(place / grid.columns(), place % grid.columns());
      if (!found) continue;
      position offset{found->row - grid.top(), found->column - grid.left()};
      if (is_transposed) std::swap(offset[0], offset[1]);
      shown.at(found->lane).at(found->slot) = {held[0][0][0] + offset[0], held[0][0][1] + offset[1]};
    }
    REQUIRE(shown == held);
  }
}

/// Picking a subgroup's lane lights up all that it passed to any DPAS, and nothing else.
void check_workgroup(const shared_document& whole, const tagged_runs& runs) {
  const step_view view(whole, step_named(*whole, "xe-workgroup"));
  board shown(subject_finder(view).on(line_with(*view.code, "xegpu.dpas")).at(0).parts, {});
  REQUIRE(shown.is_product());
  for (int place = 0; place < 3 * 4 * model::subgroup_size; ++place) {
    const int operand = place % 3;
    shown.picked_subgroup = place / 3 % 4;
    shown.picked_lane = place / 12;
    std::set<position> held;
    for (const holding& call : runs.subgroups.at(*shown.picked_subgroup).operands.at(operand))
      held.insert(call.at(*shown.picked_lane).begin(), call.at(*shown.picked_lane).end());
    std::set<position> lit;
    const sheet& cells = *shown.sheets()[operand];
    const auto [rows, columns] = cells.size();
    for (int index = 0; index < rows * columns; ++index) {
      if (cells.look(index / columns, index % columns).is_lit) lit.insert({index / columns, index % columns});
    }
    CAPTURE(operand, *shown.picked_subgroup, *shown.picked_lane);
    REQUIRE(!held.empty());
    REQUIRE(lit == held);
  }
}

void check_lanes(const shared_document& whole, const tagged_runs& runs) {
  const step_view view(whole, step_named(*whole, "xe-distribute-lanes"));
  subject_finder finder(view);
  const std::vector<int> loads = view.code->lines_with("xegpu.load_nd");
  const std::vector<int> products = view.code->lines_with("xegpu.dpas");
  for (const subgroup_history& history : runs.subgroups) {
    REQUIRE(loads.size() == history.loads.size());
    REQUIRE(products.size() == history.operands[2].size());
    for (std::size_t call = 0; call < loads.size(); ++call) {
      INFO(view.code->line(loads[call]));
      // A transposed load gives dwords, which the next line casts. Its tags count K down and N across.
      const bool is_transposed = contains(view.code->line(loads[call]), "transpose");
      check_registers(finder.on(loads[call] + (is_transposed ? 1 : 0)).at(0).parts.at(0), history.loads[call],
                      is_transposed);
    }
    for (std::size_t call = 0; call < products.size(); ++call) {
      INFO(view.code->line(products[call]));
      const std::vector<subject> subjects = finder.on(products[call]);
      for (const int operand : {0, 1, 2})
        check_registers(subjects.at(0).parts.at(operand), history.operands.at(operand)[call]);
      // The result's own picture says where in the subgroup's tile it lies, too.
      const fragment_grid result(subjects.at(1).parts.at(0), perspective::tensor);
      const position first = history.operands[2][0][0][0];
      REQUIRE(position{first[0] + result.top(), first[1] + result.left()} == history.operands[2][call][0][0]);
    }
  }
}

template <class Kernel>
void check_pictures(Kernel kernel, element type, element result, bool is_transposed) {
  using namespace pantile::kernels;
  const support::scratch_folder folder;
  const int depth = 64 / pantile::bytes_of(type);
  const std::string trace = folder / "kernel.trace";
  const auto compiled = pantile::compile(
      kernel, pantile::extents{M{tagged_runs::rows}, N{tagged_runs::columns}, K{depth}}, pantile::xe::pvc,
      {.schedule = fmt::format("tile=M:32,N:64,K:{} subgroups=M:2,N:2", depth), .trace = trace});
  const tagged_runs runs(compiled, type, result, depth, is_transposed);
  const shared_document whole = document::decode(pantile::detail::read_file(trace));
  check_workgroup(whole, runs);
  check_lanes(whole, runs);
}

}  // namespace

TEST_CASE("the pictures show what each lane held in the emulator") {
  using namespace pantile::kernels;
  SECTION("f16") { check_pictures(matmul<pantile::f16>, element::f16, element::f16, false); }
  SECTION("bf16, with B transposed") {
    check_pictures(matmul_transposed<pantile::bf16>, element::bf16, element::f32, true);
  }
  SECTION("i8") { check_pictures(matmul<pantile::i8>, element::i8, element::i32, false); }
  SECTION("u8, with B transposed") { check_pictures(matmul_transposed<pantile::u8>, element::u8, element::i32, true); }
}

TEST_CASE("every vector of a lane's code has a picture") {
  const auto [kernel, options] = GENERATE(table<std::string, compile_request>({
      {"linear_gelu", {.target = "xe-pvc"}},
      {"matmul", {.target = "xe-bmg", .shape = "M=100,N=70,K=50", .type = "i8"}},
      {"linear_relu", {.target = "xe-pvc", .shape = "M=33,N=20,K=9", .type = "f32"}},
      {"softmax", {.target = "xe-pvc"}},
      {"depthwise_conv", {.target = "xe-bmg"}},
      {"linear_relu", {.target = "nv-sm90"}},
  }));
  compile_request request = options;
  request.kernel = kernel;
  const shared_document whole = compiler(PANTILE_PROGRAM).compile(request).whole;
  REQUIRE(whole);
  for (const std::string& pass : {std::string("assign-layouts"), request.target.substr(0, 2) + "-distribute-lanes"}) {
    const step_view view(whole, step_named(*whole, pass));
    subject_finder finder(view);
    int vectors = 0;
    std::string missing;
    for (int line = 0; line < view.code->size(); ++line) {
      const std::string_view text = trimmed(view.code->line(line));
      if (!text.starts_with('%')) continue;
      const bool is_tile = contains(text, "_laid") && !contains(text, "scf.for");
      if (!is_tile && !text.substr(text.rfind(' ')).starts_with(" vector<")) continue;
      ++vectors;
      if (!finder.of_value(view.code->number_of(view.code->mentions_on(line).front())))
        missing += fmt::format("{}\n", text);
    }
    CAPTURE(kernel, request.target, pass, vectors);
    CHECK(vectors > 0);
    INFO(missing);
    CHECK(missing.empty());
  }
}
