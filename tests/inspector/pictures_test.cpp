// Grids, layouts read from other compilers' IR, SVG, and the AIE pictures.
#include <model/dma_playback.hpp>
#include <model/layout_choice.hpp>
#include <model/timeline.hpp>

#include "fixtures.hpp"

using namespace fixtures;
using pantile::detail::replicated;

namespace {

fragment whole(const layout& arrangement) { return {"%0", arrangement, 0, arrangement.size(axis::slot), "f16"}; }

std::vector<subject> subjects_of(const std::string& text) {
  const shared_step view = view_of(text);
  return subject_finder(*view).on(view->code->size() - 1);
}

std::string foreign(const std::string& attribute, const char* shape, colouring colours, int rows, int columns) {
  const auto found = subjects_of(fmt::format("%0 = a.b {{layout_result_0 = {}}} : vector<{}xf16>", attribute, shape));
  return found.empty() ? "nothing"
                       : picture_of(*board(found[0].parts, {.colours = colours}).sheets()[0], rows, columns);
}

struct counting_canvas final : canvas {
  int calls = 0;
  void fill(const box& /*area*/, colour /*paint*/) override { ++calls; }
  void write(float /*x*/, float /*y*/, float /*size*/, colour /*paint*/, std::string_view /*words*/) override {
    ++calls;
  }
};

}  // namespace

TEST_CASE("both views agree with the layout at every place") {
  const layout arrangement = layout(3)
                                 .repeated(axis::slot, 2, 2)
                                 .repeated(axis::lane, 3, 2)
                                 .repeated(axis::lane, 2, replicated)
                                 .repeated(axis::subgroup, 5, 1)
                                 .repeated(axis::slot, 3, 0)
                                 .repeated(axis::subgroup, 2, 2);
  const fragment part{"%0", arrangement, 2, 4, "f32"};
  const fragment_grid tensor(part, perspective::tensor);
  const fragment_grid hardware(part, perspective::hardware);
  CHECK(std::tuple(tensor.top(), tensor.rows(), tensor.columns(), tensor.copies()) == std::tuple(5, 10, 12, 2));
  int places = 0;
  for (int index = 0; index < hardware.rows() * hardware.columns(); ++index) {
    const auto held = hardware.at(index / hardware.columns(), index % hardware.columns());
    if (!held) continue;
    ++places;
    REQUIRE(hardware.element(held->row, held->column) ==
            arrangement.at(held->subgroup, held->lane, part.first + held->slot));
    REQUIRE(tensor.at(held->row - tensor.top(), held->column) ==
            cell{held->row, held->column, held->subgroup, held->lane % 3, held->slot});
  }
  CHECK(places == 10 * 6 * 4);
}

TEST_CASE("a picked lane lights up what it holds, copies included") {
  board shown(
      {whole(layout(1).repeated(axis::lane, 2, replicated).repeated(axis::lane, 3, 0).repeated(axis::slot, 2, 0))}, {});
  shown.picked_lane = 3;
  CHECK(picture_of(*shown.sheets()[0], 1, 6) == ". 2 . . 2 .");
  CHECK(shown.describe({0, 0, 4}) == std::vector<std::string>{"%0[4]", "lanes 2, 3", "register 1"});
  CHECK(shown.remarks(0) == "each element is held 2 times");
}

TEST_CASE("a product lights up what feeds a result, and what an operand feeds") {
  board shown(subjects_of("%3 = xegpu.dpas %0, %1, %2 : vector<8xf16>, vector<16xf16>, vector<8xf32> -> vector<8xf32>")
                  .at(0)
                  .parts,
              {});
  const auto corners = [&] {
    return fmt::format("{} | {} | {}", picture_of(*shown.sheets()[0], 2, 3), picture_of(*shown.sheets()[1], 2, 3),
                       picture_of(*shown.sheets()[2], 2, 3));
  };
  shown.focus_on(sheet_place{2, 1, 2});
  CHECK(corners() == ". . . / 0 1 2 | . . 2 / . . 2 | . . . / . . 2");
  shown.focus_on(sheet_place{0, 0, 1});
  CHECK(corners() == ". 1 . / . . . | . . . / 0 1 2 | 0 1 2 / . . .");
  const sheet& b = *shown.sheets()[1];
  CHECK(b.look(2, 5).group == b.look(3, 5).group);
  CHECK(b.look(2, 5).group != b.look(1, 5).group);
  CHECK(shown.describe({1, 3, 5}) == std::vector<std::string>{"%1[3, 5]", "lane 5", "register 3", "VNNI dword 1"});
}

TEST_CASE("a lane-level DPAS is drawn in each of its forms") {
  const auto a_of = [](const std::string& line) {
    return picture_of(*board(subjects_of(line).at(0).parts, {}).sheets()[0], 2, 4);
  };
  CHECK(a_of("%3 = xegpu.dpas %0, %1 : vector<16xi8>, vector<32xi8> -> vector<8xi32>") == "0 0 1 1 / 0 0 1 1");
  CHECK(a_of("%3 = xegpu.dpas %0, %1 : vector<4xtf32>, vector<8xtf32> -> vector<8xf32>") == "0 1 2 3 / 8 9 10 11");
  CHECK(a_of("%3 = xevm.mma %0, %1, %2 {types = <d = f32, a = bf16, b = bf16>} : (vector<8xi16>, vector<8xi32>) -> "
             "vector<8xf32>") == "0 1 2 3 / 0 1 2 3");
  CHECK(a_of("%3 = llvm.call @_Z36intel_sub_group_u8_u8_matrix_mad_k32Dv8_tDv8_jDv8_i(%0, %1, %2)") ==
        "0 0 1 1 / 0 0 1 1");
  const auto two_rows = subjects_of("%3 = xegpu.dpas %0, %1 : vector<2xf16>, vector<16xf16> -> vector<2xf32>");
  CHECK(board(two_rows.at(0).parts, {}).sheets()[2]->size() == std::array{2, 16});
}

TEST_CASE("an AIE matrix instruction is drawn from its types") {
  const board shown(
      subjects_of("%3 = aievec.matmul %0, %1, %2 : vector<4x8xbf16>, vector<8x4xbf16> into vector<4x4xf32>")
          .at(0)
          .parts,
      {});
  CHECK(picture_of(*shown.sheets().at(1), 2, 3) == "0 1 2 / 4 5 6");
}

// The expected owners are those of the examples in upstream's XeGPUAttrs.td.
TEST_CASE("#xegpu.layout is drawn as upstream documents it") {
  CHECK(foreign("#xegpu.layout<lane_layout = [2, 8], lane_data = [1, 1]>", "4x8", colouring::lane, 3, 3) ==
        "0 1 2 / 8 9 10 / 0 1 2");
  CHECK(foreign("#xegpu.layout<lane_layout = [2, 8], lane_data = [1, 1], order = [0, 1]>", "2x8", colouring::lane, 2,
                3) == "0 2 4 / 1 3 5");
  CHECK(foreign("#xegpu.layout<inst_data = [8, 16], lane_layout = [2, 8], lane_data = [2, 2]>", "16x16",
                colouring::lane, 5, 3) == "0 0 1 / 0 0 1 / 8 8 9 / 8 8 9 / 0 0 1");
  CHECK(foreign("#xegpu.layout<sg_layout = [2, 4], sg_data = [1, 2], order = [0, 1]>", "4x8", colouring::subgroup, 3,
                5) == "0 0 2 2 4 / 1 1 3 3 5 / 0 0 2 2 4");
  CHECK(foreign("#xegpu.slice<#xegpu.layout<sg_layout = [8, 4], sg_data = [32, 2]>, dims = [0]>", "8",
                colouring::subgroup, 1, 8) == "0 0 1 1 2 2 3 3");
  const auto shared = subjects_of(
      "#a = #xegpu.layout<sg_layout = [8, 4], sg_data = [32, 32]>\n%0 = xegpu.create_nd_tdesc %m : "
      "!xegpu.tensor_desc<256x32xf16, #a>");
  CHECK(board(shared.at(0).parts, {}).describe({0, 40, 3}).at(1) == "subgroups 4, 5, 6, 7");
}

TEST_CASE("a layout that does not fit its shape draws nothing") {
  const char* fields = GENERATE(
      "lane_layout = [1, 5]", "lane_layout = [0, 16]", "sg_layout = [1, 2], sg_data = [8, 12]", "lane_layout = [16]",
      "lane_layout = [1, 16], order = [1, 1]", "sg_layout = [1048576, 1048576]", "lane_layout = [1, x]", "");
  CHECK(foreign(fmt::format("#xegpu.layout<{}>", fields), "8x16", colouring::lane, 1, 1) == "nothing");
}

TEST_CASE("a gather shows each lane's chunk, at subgroup and at lane level") {
  for (const char* type : {"vector<16x4xf32>", "vector<4xf32>"}) {
    const board shown(
        subjects_of(
            fmt::format("%1 = xegpu.load %p[%o], %m <{{chunk_size = 4 : i64}}> : ui64, vector<16xi1> -> {}", type))
            .at(0)
            .parts,
        {});
    CHECK(picture_of(*shown.sheets()[0], 2, 4) == "0 0 0 0 / 1 1 1 1");
    CHECK(shown.remarks(0).starts_with("4 joined cells are one chunk"));
  }
}

TEST_CASE("a swizzled tile puts a column of chunks in every bank") {
  const auto found = subjects_of(GENERATE(
      "%1 = pantile_nv.wgmma %x, %w, %sum : !pantile_nv.shared<64x64xf16, swizzle=128>",
      R"(%1 = "pantile_nv.wgmma"(%x, %w, %sum) {a = array<i32: 64, 64, 1, 2, 128>, pantile.operands = ["f16", "f16"]})"));
  const board tensor(found.at(0).parts, {});
  CHECK(picture_of(*tensor.sheets()[0], 9, 1) == "0 / 4 / 8 / 12 / 16 / 20 / 24 / 28 / 0");
  CHECK(tensor.describe({0, 1, 2}) == std::vector<std::string>{"%x[1, 2]", "byte 148, bank 5"});
  CHECK(picture_of(*board(found.at(0).parts, {.view = perspective::hardware}).sheets()[0], 3, 1) == "0,0 / 1,8 / 2,16");
}

TEST_CASE("a wgmma's operands have their own names and their own tiles") {
  const auto titles = [](const std::string& line) {
    std::string all;
    for (const subject& each : subjects_of(line)) all += board(each.parts, {}).sheets()[0]->title() + "; ";
    return all;
  };
  const std::string wide = "!pantile_nv.shared<128x64xf16, swizzle=128>";
  CHECK(titles("%r = pantile_nv.wgmma %p, %v, %sum : tensor<64x128xf16, #laid>, " + wide) == "%v 128×64 f16; ");
  CHECK(titles(fmt::format("%r:2 = pantile_nv.wgmma %x, %w1, %w2, %s1, %s2 transpose_b : "
                           "!pantile_nv.shared<64x64xf16, swizzle=128>, {0}, {0}",
                           wide)) == "%x 64×64 f16; %w1 64×128 f16; %w2 64×128 f16; ");
  CHECK(titles("%r = nvvm.wgmma.mma_async %a, %b, %c, <m = 64, n = 32, k = 16>") == "%r 64×32 f32; ");
}

TEST_CASE("painting costs what is in sight, and finds the cell under a point") {
  const board shown(
      {whole(layout(2).repeated(axis::lane, 16, 1).repeated(axis::slot, 256, 1).repeated(axis::subgroup, 4096, 0))},
      {});
  sheet_painter painter(shown.sheets(), {});
  for (const float cell : {painter.cell_to_fit(400, 400), 3.0F, 40.0F}) {
    painter.place(-50, -20, cell);
    counting_canvas surface;
    painter.paint(surface, {0, 0, 400, 400});
    CHECK(surface.calls > 100);
    CHECK(surface.calls < 400 * 400 / 2);
  }
  const box area = painter.area_of({0, 7, 3});
  CHECK(painter.place_at(area.left + 1, area.bottom - 1) == sheet_place{0, 7, 3});
  CHECK(!painter.place_at(-50, -20));
}

TEST_CASE("an SVG has a cell for each element, and no markup from the file") {
  fragment part = whole(layout(2).repeated(axis::lane, 4, 1).repeated(axis::slot, 3, 0));
  part.name = "<script>&\x01\xff";
  const std::string svg = as_svg(board({part}, {}).sheets(), "");
  CHECK(listing(svg, syntax::plain).lines_with("<rect").size() == 1 + 12);
  CHECK_THAT(svg, Catch::Contains(">&#60;script&#62;&#38;?? 3&#215;4 f16<"));
}

TEST_CASE("a DMA pattern plays in the order of its loops") {
  dma_playback blocks({.shape = {4, 6}, .offset = 1, .sizes = {2, 2, 2, 2}, .strides = {12, 2, 6, 1}});
  CHECK(picture_of(blocks, 4, 6) == ". 0 1 4 5 . / . 2 3 6 7 . / . 8 9 12 13 . / . 10 11 14 15 .");
  blocks.position = 5;
  CHECK(picture_of(blocks, 2, 6) == ". 0 1 4 . . / . 2 3 . . .");
  const dma_playback large(
      {.shape = {1 << 16, 1 << 16}, .offset = (5 << 16) + 9, .sizes = {64, 3, 4}, .strides = {0, 1 << 16, 1}});
  CHECK(large.size() == std::array{3, 4});
  CHECK(std::pair(large.tick(0, 0), large.tick(1, 0)) == std::pair(5, 9));
  CHECK(large.step_of(2, 3) == 11);
}

TEST_CASE("a timeline knows what a track did and how busy it was") {
  const shared_document traced = document::decode(sample("version-1.trace"));
  const timeline run(*traced->timelines.at(0));
  CHECK(run.end() == 100);
  CHECK(run.busy_share(0, 0, 100) == 0.4);
  CHECK(run.busy_share(0, 50, 70) == 0.5);
  CHECK(run.span_at(0, 59.5)->activity == 1);
  CHECK(run.span_at(1, 50) == nullptr);
}
