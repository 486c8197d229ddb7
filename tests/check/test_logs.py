"""`pantile check` on logs of upstream's XeGPU pipeline, which mlir-opt writes afresh for each test."""

import json
import re
import subprocess
import unittest
from pathlib import Path

import numpy as np
from programs import ProgramTest, verdicts_in

PIPELINE = "--gpu-lower-to-xevm-pipeline=xegpu-op-level=workgroup binary-format=llvm"

TRANSPOSED = (Path(__file__).resolve().parents[2] / "examples/09_dropped_transpose.mlir").read_text()
PLAIN = (
    TRANSPOSED.replace(", transpose = array<i64: 1, 0>", "")
    .replace("[%column, %k]", "[%k, %column]")
    .replace("192x96", "96x192")
    .replace("64x16", "16x64")
    .replace("[4, 2]", "[2, 4]")
)

# Each thread doubles one element; `LIMIT` says which threads take part.
DOUBLING = """
gpu.module @all {
  gpu.func @double(%x: memref<?xf32>, %y: memref<?xf32>, %count: index) kernel {
    %i = gpu.thread_id x
    %takes_part = arith.cmpi LIMIT, %i, %count : index
    scf.if %takes_part {
      %one = memref.load %x[%i] : memref<?xf32>
      %two = arith.addf %one, %one : f32
      memref.store %two, %y[%i] : memref<?xf32>
    }
    gpu.return
  }
}
"""
DOUBLING_LAUNCH = "--block 32 --shape D0=21,D1=21,arg2=21"


class Logs(ProgramTest):
    def log(self, text, *flags):
        (self.folder / "kernel.mlir").write_text(text)
        flags = flags or (PIPELINE, "--mlir-print-ir-after-all")
        done = subprocess.run(
            ["mlir-opt", "kernel.mlir", "--mlir-disable-threading", *flags],
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        (self.folder / "passes.log").write_text(done.stderr)
        return done.stderr

    def doubling(self, limit="ult", more_passes=()):
        passes = ("--cse", "--canonicalize", *more_passes)
        return self.log(DOUBLING.replace("LIMIT", limit), *passes, "--mlir-print-ir-after-all")

    def test_a_product_is_right_from_workgroup_level_to_llvm(self):
        self.log(PLAIN)
        verdicts = verdicts_in(self.pantile("check passes.log --grid 2,3"))
        for name in ("xegpu-wg-to-sg-distribute", "xegpu-subgroup-distribute", "convert-xegpu-to-xevm", "gpu-to-llvm"):
            self.assertIn((name, "right"), verdicts)
        self.assertEqual(verdicts[0][1], "reference")
        self.assertEqual([name for name, verdict in verdicts[1:] if verdict != "right"], ["gpu-module-to-binary"])

    def test_the_pass_that_drops_a_transpose_is_named(self):
        for flags in (["after"], ["before"], ["before", "after"]):
            with self.subTest(flags):
                self.log(TRANSPOSED, PIPELINE, "--mlir-print-debuginfo", *(f"--mlir-print-ir-{x}-all" for x in flags))
                text = self.pantile("check passes.log --grid 2,3", status=1)
                wrong = [name for name, verdict in verdicts_in(text) if verdict == "wrong"]
                self.assertEqual(wrong, ["xegpu-wg-to-sg-distribute"])
                self.assertRegex(text, r"arg2\[0, 0\] is .*, and should be")
                self.assertIn("subgroup 0", text)
                self.assertRegex(text, r"xegpu.load_nd at \S*kernel.mlir:22")

    def test_the_expected_number_is_the_product_of_the_given_inputs(self):
        random = np.random.default_rng(0)
        x, w = (random.integers(-9, 9, shape).astype(np.float16) for shape in ((64, 96), (192, 96)))
        for name, values in {"x": x, "w": w, "y": np.full((64, 192), np.nan, np.float32)}.items():
            np.save(self.folder / name, values)
        log = self.log(TRANSPOSED)
        text = self.pantile("check passes.log --grid 2,3 --in x.npy --in w.npy --in y.npy", status=1)
        line = int(re.search(r"seen to differ is that of xegpu.load_nd at passes.log:(\d+)", text)[1])
        self.assertIn("tensor_desc<16x16xf16, #xegpu.layout<inst_data = [16, 16]>>", log.splitlines()[line - 1])
        self.assertEqual(float(re.search(r"should be ([^;]+);", text)[1]), x[0].astype(int) @ w[0].astype(int))

    def test_an_edit_to_one_dump_is_put_down_to_its_pass(self):
        before, title, after = self.log(PLAIN).partition("(xegpu-subgroup-distribute)")
        (self.folder / "passes.log").write_text(before + title + after.replace("constant 96 :", "constant 80 :", 1))
        text = self.pantile("check passes.log --grid 2,3", status=1)
        self.assertIn(("xegpu-subgroup-distribute", "wrong"), verdicts_in(text))
        self.assertIn("lane 0", text)

    def test_a_finding_after_a_dump_that_is_not_checked_says_so(self):
        first, second, third, rest = self.doubling(more_passes=["--symbol-dce"]).split("arith.addf")
        (self.folder / "passes.log").write_text(f"{first}arith.addf{second}other.add{third}arith.mulf{rest}")
        text = self.pantile(f"check passes.log {DOUBLING_LAUNCH}", status=1)
        self.assertIn("the first wrong pass is 2, symbol-dce", text)
        self.assertIn("as early as pass 1, canonicalize", text)

    def test_a_fault_in_the_input_is_a_finding(self):
        self.doubling("ule")
        text = self.pantile(f"check passes.log {DOUBLING_LAUNCH}", status=1)
        self.assertEqual(verdicts_in(text), [("cse", "wrong"), ("canonicalize", "not checked")])
        self.assertIn("lane 5", text)
        self.doubling()
        self.assertIn(("canonicalize", "right"), verdicts_in(self.pantile(f"check passes.log {DOUBLING_LAUNCH}")))

    def test_a_dump_that_cannot_be_read_is_not_checked(self):
        log = self.doubling()
        for damaged in (log[: log.rindex("memref.store")], "other.add".join(log.rsplit("arith.addf", 1))):
            (self.folder / "passes.log").write_text(damaged)
            text = self.pantile(f"check passes.log {DOUBLING_LAUNCH}")
            self.assertEqual(verdicts_in(text), [("cse", "reference"), ("canonicalize", "not checked")])

    def test_the_dumps_after_one_that_crashes_mlir_are_still_checked(self):
        first, second, third, rest = self.doubling(more_passes=["--symbol-dce"]).split("gpu.return")
        deep = "gpu.return {deep = " + "[" * 1_000_000
        (self.folder / "passes.log").write_text(f"{first}gpu.return{second}{deep}{third}gpu.return{rest}")
        text = self.pantile(f"check passes.log {DOUBLING_LAUNCH}")
        self.assertEqual([verdict for _, verdict in verdicts_in(text)], ["reference", "not checked", "right"])
        self.assertIn("ends in a crash", text)

    def test_a_field_outside_a_descriptor_is_a_finding(self):
        (self.folder / "passes.log").write_text(self.log(PLAIN).replace("[3, 1] :", f"[3, {2**40}] :", 1))
        self.assertIn(f"there is no field {2**40}", self.pantile("check passes.log --grid 2,3", status=1))

    def test_an_element_is_followed_into_a_trace(self):
        self.log(PLAIN)
        text = self.pantile("check passes.log --grid 2,3 --follow arg1[5,70] --trace a.trace")
        self.assertRegex(text, r"the way of arg1\[5,70\].*\n.*lane 6")
        records = [json.loads(line) for line in (self.folder / "a.trace").read_text().splitlines()]
        kinds = {kind for record in records for kind in record.get("attachments", {})}
        self.assertEqual(kinds, {"check.verdict", "check.inputs", "check.values", "check.journey"})

    def test_what_the_ir_does_not_tell_is_asked_for(self):
        self.log(PLAIN)
        self.assertIn("add --grid X,Y,Z", self.pantile("check passes.log", status=2))
        log = self.doubling()
        for flags, cause in [
            ("", "add --block X,Y,Z"),
            ("--block 32", "add --shape D0="),
            ("--block 32 --shape D0=4,D1=4", "add --shape arg2="),
            ("--block 0", "cannot read --block '0'"),
            ("--block 64,64", "from 1 to 1024 threads"),
            (f"{DOUBLING_LAUNCH} --grid 1,2,3,4", "cannot read --grid"),
            (f"{DOUBLING_LAUNCH} --entry triple", "no kernel named triple"),
            (f"{DOUBLING_LAUNCH} --follow arg0[21]", "arg0[21]"),
            (f"{DOUBLING_LAUNCH} --insert cse:cse", "is a log"),
            (f"{DOUBLING_LAUNCH} --target nv-sm90", "checked as XeGPU"),
            (f"{DOUBLING_LAUNCH} --trace passes.log", "would replace the log"),
        ]:
            with self.subTest(flags):
                self.assertIn(cause, self.pantile(f"check passes.log {flags}", status=2))
        self.assertEqual((self.folder / "passes.log").read_text(), log)

    def test_a_log_with_nothing_to_run_is_refused(self):
        self.log("func.func @nothing() { return }", "--cse", "--mlir-print-ir-after-all")
        self.assertIn("it holds no GPU kernel", self.pantile("check passes.log", status=2))
        kernel = DOUBLING.replace("LIMIT", "ult")
        self.log(kernel + kernel.replace("@all", "@others"), "--cse", "--mlir-print-ir-after-all")
        self.assertIn("several kernels are called @double", self.pantile("check passes.log", status=2))
        (self.folder / "passes.log").write_text("")
        self.assertIn("passes.log: ", self.pantile("check passes.log", status=2))


if __name__ == "__main__":
    unittest.main()
