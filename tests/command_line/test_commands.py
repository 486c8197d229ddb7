"""list, compile, run and layout."""

import json
import unittest
from xml.etree import ElementTree

from programs import BEYOND_AIE, RAGGED, ProgramTest


class Commands(ProgramTest):
    def passes(self):
        records = map(json.loads, (self.folder / "trace").read_text().splitlines())
        return {record["name"]: record for record in records if "text" in record}

    def test_every_stock_kernel_agrees_with_its_reference(self):
        for target in ["cpu", "xe-pvc", "xe-bmg", "nv-sm90", "aie-npu2"]:
            for kernel in self.stock_kernels(target):
                with self.subTest(target=target, kernel=kernel):
                    shape = RAGGED.get(kernel, "M=100,N=70,K=50")
                    self.assertIn("all agree", self.pantile(f"run {kernel} --target {target} --shape {shape}"))

    def test_the_aie_says_why_it_lacks_a_stock_kernel(self):
        for kernel, cause in BEYOND_AIE.items():
            self.assertIn(cause, self.pantile(f"compile {kernel} --target aie-npu2", status=2))

    def test_relu_sees_an_integer_sum_after_it_has_wrapped(self):
        self.assertIn("all agree", self.pantile("run linear_relu --type i16 --shape M=9,N=20,K=400"))

    def test_a_broadcast_is_never_an_allocation(self):
        for target, stages in [("xe-pvc", ["xe-workgroup", "xe-distribute-lanes"]), ("nv-sm90", ["nv-pipeline"])]:
            self.pantile(f"compile linear --target {target} --trace trace")
            passes = self.passes()
            self.assertIn("pantile.broadcast", passes["build-tile-ir"]["text"])
            for name in ["assign-layouts", *stages]:
                self.assertTrue(passes[name]["values"], name)
            for name, record in passes.items():
                self.assertNotRegex(record["text"], r"memref\.alloc|gpu\.alloc|malloc|write_shared", name)

    def test_the_environment_asks_for_a_trace(self):
        self.pantile("compile matmul --target nv-sm90", environment={"PANTILE_TRACE": "trace"})
        self.assertIn("wgmma.mma_async", self.passes()["emit-ptx"]["text"])

    def test_upstream_tools_read_what_is_emitted(self):
        for stage, reader in [("tile", "mlir-opt"), ("xegpu", "mlir-opt"), ("llvm", "llvm-as"), ("spirv", "spirv-val")]:
            with self.subTest(stage=stage):
                self.pantile(f"compile linear --target xe-pvc --emit {stage} -o emitted")
                self.call(reader, "emitted")

    def test_layout(self):
        layout = json.loads(self.pantile("layout --target xe-pvc --operand a --type i8 --format json"))
        self.assertEqual((layout["rows"], layout["cols"]), (8, 32))
        self.assertEqual(layout["lanes"][3][:3], [[0, 6], [0, 7], [1, 6]])
        picture = ElementTree.fromstring(self.pantile("layout --target nv-sm90 --operand c --format svg"))
        self.assertEqual(len(picture.findall("{*}g")), 64 * 16)
        self.assertIn("15:7", self.pantile("layout --target xe-bmg --operand c"))

    def test_layout_takes_every_operand_type_that_compiles(self):
        for target, rows in [("xe-pvc", 8), ("nv-sm90", 64)]:
            layout = json.loads(self.pantile(f"layout --target {target} --operand a --type tf32 --format json"))
            held = sorted(tuple(element) for lane in layout["lanes"] for element in lane)
            self.assertEqual(held, [(row, k) for row in range(rows) for k in range(8)])
        for target, element in [("xe-pvc", "i16"), ("nv-sm90", "f32"), ("aie-npu2", "i32")]:
            for operand in "abc":
                self.assertIn(
                    "multiply-add", self.pantile(f"layout --target {target} --operand {operand} --type {element}")
                )

    def test_a_schedule_takes_any_white_space(self):
        for schedule in ["\ttile=M:12,N:16,K:8\r\nisa=avx2\n", "tile = M: 12, N:16 ,\n K:8 ; isa= avx2"]:
            printed = self.pantile("compile matmul --shape M=24,N=32,K=16 --schedule", schedule)
            self.assertIn("tile=M:12,N:16,K:8 isa=avx2", printed)

    def test_a_flag_that_does_nothing_says_so(self):
        line = "compile broadcast_add --shape M=8,N=32 --candidates 2 --target"
        self.assertIn("--candidates does nothing for cpu", self.pantile(line, "cpu"))
        self.assertIn("--candidates does nothing with --emit ptx", self.pantile(line, "nv-sm90", "--emit", "ptx"))
        self.assertNotIn("does nothing", self.pantile(line, "nv-sm90"))

    def test_refusals(self):
        for line, cause in [
            ("compile lineer --target xe-pvc", "linear"),
            ("compile linear --target xe", "'xe' is not a target; choose from"),
            ("compile linear --target xe-pvc --shape Q=1", "'Q' is not a dimension of linear"),
            ("compile linear --target xe-pvc --shape M=0", "a whole number from 1"),
            ("compile softmax --target xe-pvc --type i8", "choose from f16, bf16, f32"),
            ("compile linear --target xe-pvc --emit ptx", "can emit"),
            ("compile linear --target xe-pvc -o missing/file", "cannot write it"),
            ("compile linear --target xe-pvc --trace missing/file", "cannot write the trace"),
            ("run linear --target xe-pvc --device cuda", "choose from"),
            ("run linear --target xe-pvc --in x.npy", "needs --in 3 times, for x, w, bias"),
            ("layout --target aie-npu2 --operand a --type f16", "no matrix instruction for f16"),
            ("layout --target cpu --operand a --type tf32", "no matrix instruction for tf32"),
            ("frobnicate", "--help"),
        ]:
            with self.subTest(line=line):
                self.assertIn(cause, self.pantile(line, status=2))
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_benchmark_needs_no_llvm(self):
        self.assertNotRegex(self.call("sh", "-c", 'ldd "$(command -v pantile-bench)"'), "LLVM|MLIR")
        (self.folder / "text").write_text("text")
        self.assertIn("not a pantile package", self.call("pantile-bench", "text", status=2))


if __name__ == "__main__":
    unittest.main()
