// Each test plants a fault with a pass of its own, between two harmless ones. check() must name that pass, and say why.
#include <catch2/catch.hpp>
#include <pantile/check.hpp>
#include <pantile/dialect/dialect.hpp>
#include <pantile/dialect/ir.hpp>
#include <pantile/kernels/stock.hpp>
#include <pantile/pantile.hpp>

#include <mlir/AsmParser/AsmParser.h>

using namespace pantile;
using namespace pantile::dims;
using Catch::Contains;
using detail::builder_before;
using mlir::Operation;

namespace {

using fault = std::function<void(Operation* module)>;

const extents cube{M{128}, N{128}, K{128}};
const extents square{M{128}, N{128}};

/// Returns the finding.
template <class Kernel>
std::string finding(Kernel kernel, const extents& sizes, const target& machine, const std::string& schedule,
                    const std::string& after, const fault& plant) {
  const auto harmless = [](Operation* module) {
    module->setAttr("test.mark", mlir::UnitAttr::get(module->getContext()));
  };
  const check_report report =
      check(kernel, sizes, machine,
            {.schedule = schedule,
             .isolated = true,
             .passes = {{after, "before", harmless}, {after, "planted", plant}, {after, "after", harmless}}});
  INFO(to_string(report));
  const pass_verdict* wrong = report.first_wrong();
  REQUIRE(wrong != nullptr);
  REQUIRE(wrong->pass == "planted");
  CHECK(wrong[-1].result == verdict::right);
  CHECK(wrong[1].result == verdict::not_checked);
  return wrong->detail;
}

std::vector<Operation*> all_named(Operation* module, std::string_view name) {
  std::vector<Operation*> found = detail::ops_in(module);
  std::erase_if(found, [&](Operation* op) { return op->getName().getStringRef() != llvm::StringRef(name); });
  if (found.empty()) detail::refuse("there is no {}", name);
  return found;
}

fault on_each(const std::string& name, const std::function<void(Operation*)>& change) {
  return [=](Operation* module) { std::ranges::for_each(all_named(module, name), change); };
}

fault on_first(const std::string& name, const std::function<void(Operation*)>& change) {
  return [=](Operation* module) { change(all_named(module, name).front()); };
}

fault on_last(const std::string& name, const std::function<void(Operation*)>& change) {
  return [=](Operation* module) { change(all_named(module, name).back()); };
}

void erase(Operation* op) { op->erase(); }
void bypass(Operation* op) { detail::replace(op, op->getOperand(0)); }

auto renamed(const std::string& name) {
  return [=](Operation* op) {
    detail::replace(op, builder_before(op)
                            .mlir::OpBuilder::create(op->getLoc(), mlir::StringAttr::get(op->getContext(), name),
                                                     op->getOperands(), op->getResultTypes())
                            ->getResults());
  };
}

/// The tile as another type, with its elements in the registers where they were.
mlir::Value reinterpreted(detail::op_builder ops, mlir::Value tile, mlir::Type type) {
  const mlir::ShapedType own = detail::tile_type_of(tile);
  const mlir::Value plain =
      detail::cast_op::create(ops, mlir::VectorType::get(own.getShape(), own.getElementType()), tile);
  return detail::cast_op::create(ops, type, plain);
}

void only_renamed(Operation* op) {
  detail::replace(op, reinterpreted(builder_before(op), op->getOperand(0), op->getResult(0).getType()));
}

auto setting(const std::string& attribute, const std::string& text) {
  return [=](Operation* op) { op->setAttr(attribute, mlir::parseAttribute(text, op->getContext())); };
}

auto adding(unsigned operand, std::int64_t amount) {
  return [=](Operation* op) {
    detail::op_builder ops = builder_before(op);
    op->setOperand(operand, detail::scalar(ops, op->getOperand(operand)) + amount);
  };
}

void swap_layout(Operation* op) {
  detail::set_layouts(op, detail::layouts_of(op).front().projected(2, std::array{1, 0}));
}

/// Subgroups share each row, so its sum and its largest element pass through shared memory.
std::string finding_in_softmax(const target& machine, const std::string& after, const fault& plant) {
  const std::string schedule = machine.name == nv::sm90.name ? "tile=M:2,N:1024" : "tile=M:2,N:256 subgroups=N:4";
  return finding(kernels::softmax<f32>, {M{6}, N{1000}}, machine, schedule, after, plant);
}

}  // namespace

TEST_CASE("a swapped layout") {
  const auto read_swapped = [](Operation* op) {
    detail::op_builder ops = builder_before(op);
    Operation* swapped = ops.clone(*op);
    swap_layout(swapped);
    detail::replace(op, reinterpreted(ops, swapped->getResult(0), op->getResult(0).getType()));
  };
  const target machine = GENERATE(as<target>(), xe::pvc, nv::sm90);
  CHECK_THAT(finding(kernels::broadcast_add<f32>, square, machine, "tile=M:64,N:64", "assign-layouts",
                     on_first("pantile.read", read_swapped)),
             Contains("[0, 1] is") && Contains("workgroup 0, subgroup 0, lane") &&
                 Contains("first value that is seen to differ is that of") && Contains("stock.hpp:"));
}

TEST_CASE("a layout that the matrix instruction does not have") {
  const auto load_swapped = [](Operation* op) {
    swap_layout(op);
    llvm::for_each(op->getUsers(), swap_layout);
  };
  CHECK_THAT(finding(kernels::matmul<f16>, cube, xe::pvc, "tile=M:32,N:32,K:32 subgroups=M:1,N:1", "xe-workgroup",
                     on_first("xegpu.load_nd", load_swapped)),
             Contains("the instruction has A[0, 1] in lane 1, and the layout puts A[1, 0] there"));
}

TEST_CASE("a dropped transpose") {
  const auto [machine, schedule, after] =
      GENERATE(table<target, std::string, std::string>({{xe::bmg, "tile=M:32,N:32,K:32", "select-instructions"},
                                                        {nv::sm90, "tile=M:64,N:64,K:64", "outline-kernels"},
                                                        {cpu::host, "tile=M:64,N:64,K:64", "build-tile-ir"},
                                                        {aie::npu1, "tile=M:32,N:32,K:32", "aie-simplify"}}));
  CHECK_THAT(finding(kernels::matmul_transposed<bf16>, cube, machine, schedule, after,
                     on_each("pantile.transpose", only_renamed)),
             Contains("[0, 0] is") && Contains("seen to differ is that of pantile."));
}

TEST_CASE("a dropped transpose in an AIE core") {
  CHECK_THAT(finding(kernels::matmul_transposed<bf16>, cube, aie::npu1, "", "aie-select-instructions",
                     on_each("aievec.shuffle", bypass)),
             Contains("written by core tile (0, 2)"));
}

TEST_CASE("a lost sign extension") {
  const fault plant = on_each("arith.extsi", renamed("arith.extui"));
  using namespace kernels;
  const extents image{B{1}, H{7}, W{9}, C{40}, KH{3}, KW{3}, OH{5}, OW{7}};
  CHECK_THAT(finding(kernels::depthwise_conv<i8>, image, cpu::host, "", "cpu-lower-tiles", plant),
             Contains("written by piece 0 of the grid"));
  CHECK_THAT(finding(kernels::depthwise_conv<i8>, image, xe::pvc, "", "xe-distribute-lanes", plant),
             Contains(", lane "));
  CHECK_THAT(finding(kernels::matmul_transposed<i8>, cube, aie::npu2, "", "aie-vectorise", plant),
             Contains("core tile"));
  CHECK_THAT(finding(kernels::matmul_transposed<i8>, cube, nv::sm90, "", "nv-convert-to-nvvm",
                     on_each("nvvm.wgmma.mma_async", setting("typeB", "#nvvm.wgmma_type<u8>"))),
             Contains("[0, 0] is") && !Contains("arith.constant"));
}

TEST_CASE("a broadcast along the wrong axis") {
  const auto across_rows = [](Operation* op) {
    const mlir::ShapedType row = detail::tile_type_of(op->getOperand(0));
    const mlir::Type column = detail::tile_type(row.getShape(), row.getElementType(), {"M"});
    op->setOperand(0, reinterpreted(builder_before(op), op->getOperand(0), column));
  };
  const target machine = GENERATE(as<target>(), cpu::host, xe::pvc, nv::sm90, aie::npu2);
  CHECK_THAT(finding(kernels::linear<bf16>, cube, machine, "tile=M:64,N:64,K:64", "build-tile-ir",
                     on_last("pantile.broadcast", across_rows)),
             Contains("[0, 1] is") && Contains("seen to differ is that of pantile.broadcast"));
}

TEST_CASE("a bad DMA stride") {
  const auto shorten_rows = [](Operation* op) {
    auto fields = llvm::to_vector(op->getAttrOfType<mlir::DenseI64ArrayAttr>("numbers").asArrayRef());
    fields[10] /= 2;
    op->setAttr("numbers", mlir::DenseI64ArrayAttr::get(op->getContext(), fields));
  };
  // So long a K is fetched in parts of rows.
  CHECK_THAT(finding(kernels::matmul<bf16>, {M{32}, N{32}, K{2048}}, aie::npu1, "tile=M:32,N:32,K:32",
                     "aie-write-sequence", on_first("aiex.npu.dma_memcpy_nd", shorten_rows)),
             Contains("[1, 0] is") && Contains("written by core tile (0, 2)"));
}

TEST_CASE("a memory tile that does not pack") {
  const auto unpack = [](Operation* op) {
    const auto layouts = op->getAttrOfType<mlir::ArrayAttr>("layouts");
    op->setAttr("layouts", mlir::ArrayAttr::get(op->getContext(), llvm::SmallVector<mlir::Attribute>(
                                                                      layouts.size(), layouts.getValue().back())));
  };
  CHECK_THAT(finding(kernels::matmul<bf16>, cube, aie::npu2, "", "aie-form-fifos", on_each("aie.objectfifo", unpack)),
             Contains("core tile"));
}

TEST_CASE("a missing barrier") {
  const auto [machine, after, barrier] =
      GENERATE(table<target, std::string, std::string>({{xe::pvc, "materialise", "gpu.barrier"},
                                                        {xe::pvc, "xe-distribute-subgroups", "gpu.barrier"},
                                                        {xe::bmg, "xe-distribute-lanes", "gpu.barrier"},
                                                        {nv::sm90, "nv-convert-to-nvvm", "nvvm.barrier"}}));
  CHECK_THAT(finding_in_softmax(machine, after, on_last(barrier, erase)),
             Contains("a race") && Contains("of shared memory") && Contains("stock.hpp:"));
}

TEST_CASE("a missing wait on Hopper") {
  const std::string after = GENERATE("nv-specialise", "nv-convert-to-nvvm");
  const auto without = [&](const fault& plant) {
    return finding(kernels::matmul<f16>, {M{128}, N{128}, K{512}}, nv::sm90,
                   "tile=M:64,N:128,K:64 stages=2 cluster=M:1", after, plant);
  };
  CHECK_THAT(without(on_first("nvvm.mbarrier.try_wait.parity", erase)), Contains("a race") || Contains("deadlock"));
  CHECK_THAT(without(on_last("nvvm.mbarrier.try_wait.parity", erase)),
             Contains("a race") || Contains("whose phase lacks"));
  CHECK_THAT(without(on_first("nvvm.wgmma.wait.group.sync.aligned", erase)), Contains("a race") && Contains("wgmma"));
  CHECK_THAT(without(on_each("nvvm.barrier0", erase)),
             Contains("a race: it uses the barrier") || Contains("no barrier that was initialised"));
  CHECK_THAT(without(on_each("nvvm.mbarrier.arrive", erase)), Contains("deadlock") && Contains("1 lane waits"));
  CHECK_THAT(without(on_each("nvvm.mbarrier.arrive.expect_tx", adding(1, 16))),
             Contains("deadlock") && Contains("256 lanes wait"));
  if (after == "nv-specialise") {
    CHECK_THAT(without(on_each("pantile_nv.await", bypass)), Contains("has not been waited for"));
    return;
  }
  CHECK_THAT(without(on_last("nvvm.wgmma.wait.group.sync.aligned", erase)), Contains("has not been waited for"));
  CHECK_THAT(without(on_each("nvvm.fence.proxy", erase)), Contains("no proxy fence"));
  CHECK_THAT(without(on_last("nvvm.cp.async.bulk.wait_group", erase)), Contains("TMA may still be reading"));
}

TEST_CASE("a ring that is misused") {
  const auto with = [&](const std::string& after, const fault& plant) {
    return finding(kernels::matmul<f16>, {M{64}, N{64}, K{256}}, nv::sm90, "tile=M:64,N:64,K:64 stages=2 cluster=M:1",
                   after, plant);
  };
  const auto one_op_earlier = [](Operation* op) { op->moveBefore(op->getPrevNode()); };
  CHECK_THAT(with("nv-select-wgmma", on_first("pantile_nv.fetch", setting("rows", "32 : i32"))),
             Contains("is garbage"));
  CHECK_THAT(with("nv-select-wgmma", on_first("pantile_nv.wgmma", setting("transpose_b", "unit"))),
             Contains("should be"));
  CHECK_THAT(with("nv-pipeline", on_each("pantile_nv.release", erase)), Contains("deadlock"));
  CHECK_THAT(with("nv-pipeline", on_each("pantile_nv.release", one_op_earlier)), Contains("does not hold"));
  CHECK_THAT(with("nv-allocate-shared", on_each("pantile_nv.ring", setting("stages", "3 : i32"))),
             Contains("in shared memory, which has"));
  CHECK_THAT(with("nv-overlap-wgmma", on_first("nvvm.wgmma.wait.group.sync.aligned", erase)),
             Contains("a wgmma may still be reading"));
  CHECK_THAT(with("nv-assign-roles", on_each("pantile_nv.fill", erase)), Contains("deadlock"));
}

TEST_CASE("the wrong swizzle") {
  constexpr std::int64_t from_128_to_64_bytes = std::int64_t{1} << 62;
  CHECK_THAT(finding(kernels::matmul_transposed<f16>, cube, nv::sm90, "tile=M:64,N:64,K:64", "nv-distribute-lanes",
                     on_each("nvvm.wgmma.mma_async", adding(1, from_128_to_64_bytes))),
             Contains("[1, 0] is"));
}

TEST_CASE("an access out of bounds") {
  CHECK_THAT(finding(kernels::broadcast_add<f32>, {M{37}, N{101}}, xe::pvc, "", "outline-kernels",
                     on_each("pantile.write", setting("padded", "array<i1: false, false>"))),
             Contains("is outside dimension") && Contains("stock.hpp:") && Contains("in workgroup"));
  CHECK_THAT(finding(kernels::broadcast_add<f32>, {M{37}, N{101}}, cpu::host, "", "cpu-lower-tiles",
                     on_each("llvm.getelementptr",
                             [](Operation* op) {
                               if (op->getNumOperands() == 2 && op->getOperand(0).getDefiningOp() != nullptr)
                                 adding(1, 1)(op);
                             })),
             Contains("it touches") && Contains("which has"));
}

TEST_CASE("a read of memory that was never written") {
  CHECK_THAT(finding_in_softmax(nv::sm90, "materialise", on_each("pantile.write_shared", erase)),
             Contains("is garbage") && Contains("a part of shared memory that was never written") &&
                 Contains("pantile.read_shared"));
  CHECK_THAT(finding(kernels::matmul<bf16>, cube, aie::npu1, "", "aie-pack", on_first("pantile_aie.write", erase)),
             Contains("is garbage") && Contains("pantile_aie.read"));
}

TEST_CASE("a store that is lost") {
  CHECK_THAT(finding(kernels::matmul<f16>, cube, xe::bmg, "", "xe-distribute-lanes", on_last("xegpu.store_nd", erase)),
             Contains("is never written") && Contains("the first stage writes it in pantile.write at"));
}

TEST_CASE("a deadlock on the AIE") {
  const auto once_more = [](Operation* op) {
    if (op->getAttrOfType<mlir::StringAttr>("port") == "Consume") adding(1, 32)(op->getParentOp());
  };
  const std::string after = GENERATE("aie-pack", "aie-distribute", "aie-form-fifos");
  CHECK_THAT(finding(kernels::matmul<bf16>, cube, aie::npu1, "tile=M:32,N:32,K:32", after,
                     on_each("aie.objectfifo.acquire", once_more)),
             Contains("deadlock") && Contains("waits for"));
}

TEST_CASE("a transfer that is never issued") {
  CHECK_THAT(finding(kernels::matmul<bf16>, cube, aie::npu1, "", "aie-write-sequence",
                     on_first("aiex.npu.dma_memcpy_nd", erase)),
             Contains("deadlock") && Contains("waits for"));
}

TEST_CASE("precision that is lost") {
  const auto through_bf16 = [](Operation* op) {
    detail::op_builder ops = builder_before(op);
    mlir::ShapedType wide = detail::tile_type_of(op->getOperand(0));
    const mlir::Value narrow =
        mlir::arith::TruncFOp::create(ops, wide.cloneWith(std::nullopt, ops.getBF16Type()), op->getOperand(0));
    op->setOperand(0, mlir::arith::ExtFOp::create(ops, wide, narrow));
  };
  CHECK_THAT(finding(kernels::matmul<f32>, cube, cpu::host, "", "build-tile-ir", on_each("pantile.mma", through_bf16)),
             Contains("should be"));
}

TEST_CASE("IR that cannot be run is not checked, and never right") {
  const auto reason_after = [](const fault& plant) {
    const check_report report = check(kernels::broadcast_add<f32>, square, cpu::host,
                                      {.passes = {{"cse", "planted", plant}}}, {.seconds = 0.1});
    const auto planted = std::ranges::find(report.passes, "planted", &pass_verdict::pass);
    CHECK(planted->result == verdict::not_checked);
    return planted->detail;
  };
  CHECK_THAT(reason_after(on_first("llvm.load",
                                   [](Operation* op) {
                                     detail::op_builder ops = builder_before(op);
                                     ops.insert(Operation::create(
                                         op->getLoc(), {"llvm.intr.stacksave", op->getContext()},
                                         op->getOperand(0).getType(), {}, mlir::NamedAttrList(), nullptr, {}, 0));
                                   })),
             Contains("does not model llvm.intr.stacksave"));
  CHECK_THAT(reason_after(on_first("llvm.return",
                                   [](Operation* op) {
                                     detail::op_builder ops = builder_before(op);
                                     const auto number = [&](std::int64_t value) {
                                       return detail::integer_constant(ops, ops.getI64Type(), value);
                                     };
                                     mlir::scf::ForOp::create(ops, number(0), number(std::int64_t{1} << 60), number(1));
                                   })),
             Contains("still running after 0.1 s"));
}
