// The interpreter, the dialects and core distribution, on IR that is written out here. With PANTILE_AIE_OUTSIDE set to
// a folder of designs from mlir-aie and iree-amd-aie, the hidden test [outside] runs those too.
#include <catch2/catch.hpp>
#include <pantile/core/file.hpp>
#include <pantile/sim/aie/array.hpp>
#include <pantile/targets/aie/passes/distribute.hpp>

#include <random>
#include <regex>

using namespace pantile::detail;
using namespace pantile::detail::interpreter;
using aie::parsed_text;
using aie_model::array_simulator;
using Catch::Contains;

namespace {

using integers = std::vector<std::int32_t>;

template <class T>
memory memory_of(const std::vector<T>& values) {
  return {"the argument", std::as_bytes(std::span(values))};
}

integers integers_in(const memory& storage) {
  integers values(storage.bytes.size() / 4);
  std::memcpy(values.data(), storage.bytes.data(), storage.bytes.size());
  return values;
}

/// Runs a body on `%x`, a memref<2x3xi32>.
integers interpret(const std::string& body) {
  const parsed_text text(
      "func.func @f(%x: memref<2x3xi32>) { %0 = arith.constant 0 : index %1 = arith.constant 1 : index "
      "%2 = arith.constant 2 : index %pad = arith.constant -9 : i32\n" +
          body + "\nreturn }",
      "test");
  mlir::func::FuncOp function = *text.module().getOps<mlir::func::FuncOp>().begin();
  const handler_table handlers = standard_handlers();
  const routine code(function.getBody(), handlers);
  memory x = memory_of(integers{1, -2, 3, -4, 5, -6});
  agent thread(code);
  thread.bind(function.getArgument(0), x);
  thread.run();
  return integers_in(x);
}

aie::device_op device_in(const parsed_text& text) { return *text.module().getOps<aie::device_op>().begin(); }

}  // namespace

TEST_CASE("the interpreter runs tile IR") {
  const std::string read = "%v = vector.transfer_read %x[%0, %0], %pad : memref<2x3xi32>, vector<2x3xi32>\n";
  const std::string write = "\nvector.transfer_write %r, %x[%0, %0] : vector<2x3xi32>, memref<2x3xi32>";
  CHECK(interpret("%r = vector.transfer_read %x[%1, %1], %pad : memref<2x3xi32>, vector<2x3xi32>" + write) ==
        integers{5, -6, -9, -9, -9, -9});
  CHECK(interpret(read + R"(%t = vector.transpose %v, [1, 0] : vector<2x3xi32> to vector<3x2xi32>
      %r = vector.shape_cast %t : vector<3x2xi32> to vector<2x3xi32>)" +
                  write) == integers{1, -4, -2, 5, 3, -6});
  CHECK(interpret(read + R"(%start = arith.constant dense<2> : vector<3xi32>
      %most = vector.multi_reduction <maxsi>, %v, %start [0] : vector<2x3xi32> to vector<3xi32>
      %r = vector.broadcast %most : vector<3xi32> to vector<2x3xi32>)" +
                  write) == integers{2, 5, 3, 2, 5, 3});
  CHECK(interpret(read + R"(%a = arith.constant dense<[[1, 2], [0, -1]]> : vector<2x2xi32>
      %r = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
          iterator_types = ["parallel", "parallel", "reduction"]} %a, %v, %v : vector<2x2xi32>, vector<2x3xi32> into vector<2x3xi32>)" +
                  write) == integers{-6, 6, -6, 0, 0, 0});
  CHECK(interpret(R"(%flat = memref.collapse_shape %x [[0, 1]] : memref<2x3xi32> into memref<6xi32>
      %at = arith.constant dense<[5, 99, 0]> : vector<3xi32>
      %on = arith.constant dense<[true, false, true]> : vector<3xi1>
      %row = vector.gather %flat[%0] [%at], %on, %at : memref<6xi32>, vector<3xi32>, vector<3xi1>, vector<3xi32> into vector<3xi32>
      vector.store %row, %x[%1, %0] : memref<2x3xi32>, vector<3xi32>)") == integers{1, -2, 3, -6, 99, 1});
  CHECK(interpret(R"(%first = memref.load %x[%0, %0] : memref<2x3xi32>
      %r:2 = scf.for %i = %0 to %1 step %1 iter_args(%a = %first, %b = %pad) -> (i32, i32) { scf.yield %b, %a : i32, i32 }
      scf.forall (%i) in (2) { memref.store %r#0, %x[%i, %1] : memref<2x3xi32>
                               memref.store %r#1, %x[%i, %2] : memref<2x3xi32> })") == integers{1, -9, 1, -4, -9, 1});
}

TEST_CASE("the interpreter reports bad accesses with their place") {
  CHECK_THROWS_WITH(interpret("%v = memref.load %x[%2, %0] : memref<2x3xi32>"),
                    Contains("test:2: memref.load: index 2 is outside dimension 0"));
  CHECK_THROWS_WITH(
      interpret("%v = vector.transfer_read %x[%0, %1], %pad {in_bounds = [true]} : memref<2x3xi32>, vector<3xi32>"),
      Contains("index 3 is outside dimension 1"));
  CHECK_THROWS_WITH(interpret("%m = memref.alloc() : memref<2xi32> %v = memref.load %m[%1] : memref<2xi32>"),
                    Contains("byte 4 of a memref<2xi32>, which was never written"));
  CHECK_THROWS_WITH(interpret("%v = arith.divui %1, %0 : index"), Contains("divides by zero"));
  CHECK_THROWS_WITH(interpret("\"other.op\"() : () -> ()"), Contains("does not model other.op"));
}

TEST_CASE("an added handler can suspend its agent inside a loop") {
  const parsed_text text(R"(func.func @f() { scf.forall (%i) in (3) { "other.wait"(%i) : (index) -> () } return })",
                         "test");
  lane allowed = 0;
  handler_table handlers = standard_handlers();
  handlers.add("other.wait", [&](translator& code, mlir::Operation* op) {
    code.emit([&, counter = code.slot_of(op->getOperand(0))](agent& self) { return self[counter] < allowed; });
  });
  const routine code(text.module().getBody()->front().getRegion(0), handlers);
  agent thread(code);
  for (; allowed < 3; ++allowed) CHECK(thread.run() == agent::state::suspended);
  CHECK(thread.run() == agent::state::finished);
}

TEST_CASE("distribution maps an op whose operands mix whole buffers and views") {
  const parsed_text text(R"(func.func @f() {
      %whole = memref.alloca() : memref<2xi32>
      %large = memref.alloca() : memref<6xi32>
      pantile_aie.cores (%column, %row) columns 2 rows 3 {
        %view = memref.subview %large[%row] [2] [2] : memref<6xi32> to memref<2xi32, strided<[2], offset: ?>>
        %0 = arith.constant 0 : index
        %values = arith.constant dense<[7, -8]> : vector<2xi32>
        vector.store %values, %whole[%0] : memref<2xi32>, vector<2xi32>
        memref.copy %whole, %view : memref<2xi32> to memref<2xi32, strided<[2], offset: ?>>
      }
      return })",
                         "test");
  const mlir::func::FuncOp function = *text.module().getOps<mlir::func::FuncOp>().begin();
  const aie::device_op device = aie::distribute(function, {});
  // Once is enough here, instead of for ever.
  const parsed_text once(std::regex_replace(text_of(text.module()), std::regex("constant 4294967295"), "constant 1"),
                         "design");
  array_simulator simulator(device_in(once), true);
  CHECK(simulator.run({}).cores == 6);
  CHECK(ops_in<aie::buffer_op>(device).size() == 12);
  for (aie::design_tile tile : simulator.design().tiles) {
    integers expected(6);
    expected.at(tile.row - 2) = 7;
    expected.at(tile.row) = -8;
    CHECK(integers_in(simulator.buffer(tile.buffers.at(1).memory())) == expected);
  }
}

TEST_CASE("tasks, older spellings and aievec ops print, parse again and run") {
  const parsed_text first(R"(aie.device(npu1_1col) {
      %shim = aie.logical_tile<ShimNOCTile>(?, 0)
      %core = aie.tile(0, 2)
      aie.objectfifo @in(%shim, {%core fromStream [<size = 4, stride = 1>, <size = 4, stride = 4>]}, [2, 2]) : !aie.objectfifo<memref<16xi32>>
      aie.objectfifo @out(%core, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
      aie.core(%core) {
        %0 = arith.constant 0 : index
        %shift = arith.constant 2 : i32
        %held = aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<16xi32>>
        %x = aie.objectfifo.subview.access %held[0] : !aie.objectfifosubview<memref<16xi32>> -> memref<16xi32>
        %y = aie.objectfifo.acquire @out(Produce, 1) : memref<16xi32>
        %v = vector.load %x[%0] : memref<16xi32>, vector<16xi32>
        %back = aievec.shuffle %v [t32_4x4] : vector<16xi32>
        %narrow = aievec.srs %back, %shift : vector<16xi32>, i32, vector<16xi8>
        %wide = aievec.ups %narrow {shift = 1 : i8} : vector<16xi8>, vector<16xi32>
        vector.store %wide, %y[%0] : memref<16xi32>, vector<16xi32>
        aie.objectfifo.release @out(Produce, 1)
        aie.end
      }
      aiex.runtime_sequence(%a: memref<16xi32>, %b: memref<16xi32>, %half: i32) {
        %task = aiex.dma_configure_task_for @in {
          aie.dma_bd(%a : memref<16xi32> offset = %half len = 8 sizes = [2, 4] strides = [4, 1])
          aie.next_bd ^next
        ^next:
          aie.dma_bd(%a : memref<16xi32>, 0, 8, [<size = 8, stride = 1>])
          aie.end
        }
        aiex.dma_start_task(%task)
        aiex.npu.dma_memcpy_nd(0, 0, %b[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<16xi32>
        aiex.npu.sync {channel = 0 : i32, column = 0 : i32, direction = 0 : i32}
        aiex.dma_free_task(%task)
      } })",
                          "test");
  const parsed_text second(text_of(first.module()), "printed");
  CHECK(text_of(second.module()) == text_of(first.module()));
  std::array buffers{memory_of(integers{0, 1, 2, 3, 4, -1, -2, -3, 40, -40, 9999, -9999, 6, 10, 14, 18}),
                     memory("b", 64)};
  array_simulator(device_in(second), true).run(buffers, std::array<lane, 1>{8});
  CHECK(integers_in(buffers[1]) == integers{20, -20, 254, -256, 4, 6, 8, 10, 0, 0, 2, 2, 2, 0, 0, -2});
}

#include "outside_designs.hpp"
