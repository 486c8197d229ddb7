"""Verdicts that a tolerance for a whole tensor gets wrong. The first line of each file in verdicts/ says what is right.

The argument is examples/08_plugin.cpp, built.
"""

import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
from programs import ProgramTest, verdicts_in

sys.path.append(str(Path(__file__).parents[1] / "import"))
from graphs import Graph

PLUGIN = sys.argv.pop(1)
CASES = Path(__file__).with_name("verdicts")
AGREE = "all agree with the reference"
SWAP = "--insert build-tile-ir:swap-differences --plugin"


def elementwise(*body):
    """A function of %a and %b, whose body defines %y."""
    lines = ["%z = arith.constant dense<0.0> : T", *body, "return %y : T"]
    return ("func.func @f(%a: T, %b: T) -> T {\n" + "\n".join(lines) + "\n}").replace("T", "tensor<24x33xf32>")


class Verdicts(ProgramTest):
    def file(self, text):
        (self.folder / "f.mlir").write_text(text)
        return "f.mlir"

    def test_right_results_agree(self):
        for name, seeds in [("head_bf16_768", range(4)), ("sumsq262144", [0]), ("erfc", [0]), ("chain10_f16", [0])]:
            for seed in seeds:
                with self.subTest(name, seed=seed):
                    self.assertIn(AGREE, self.pantile(f"run --seed {seed}", CASES / f"{name}.mlir"))

    def test_a_long_sum_checks_clean(self):
        verdicts = verdicts_in(self.pantile("check", CASES / "sumsq262144.mlir"))
        self.assertEqual([verdicts[0][1], verdicts[-1][1]], ["right", "right"])

    def test_inputs_that_overflow_are_drawn_again(self):
        self.assertIn("scaled down", self.pantile("run", CASES / "chain10_f16.mlir"))

    def test_a_sum_that_cancels_what_was_rounded_agrees(self):
        """Its last sum has 40 terms that were rounded to bf16, and is a small share of their size."""
        name = self.file(str(Graph(737081, ("i32", "bf16"))))
        for target in ("cpu", "aie-npu2"):
            self.assertIn(AGREE, self.pantile(f"run {name} --target {target}"))

    def test_the_precision_that_was_asked_for_is_allowed(self):
        for command in ("run", "check"):
            for flags in (
                "--target xe-pvc --type f32 --schedule tf32=1",
                "--target nv-sm90 --type f32 --schedule tf32=1",
                "--target aie-npu2 --type bf16 --schedule bfp16=1",
            ):
                with self.subTest(command=command, flags=flags):
                    text = self.pantile(f"{command} matmul_transposed --shape M=32,N=32,K=96 {flags}")
                    self.assertNotIn("too wide", text)
                    self.assertIn(AGREE, text)

    def test_padding_does_not_hide_a_dropped_transpose(self):
        pipeline = "--gpu-lower-to-xevm-pipeline=xegpu-op-level=workgroup binary-format=llvm"
        words = ["mlir-opt", CASES / "masked_transpose.mlir", "--mlir-disable-threading", "--mlir-print-ir-after-all"]
        (self.folder / "passes.log").write_bytes(subprocess.run([*words, pipeline], capture_output=True).stderr)
        text = self.pantile("check passes.log --grid 2,3", status=1)
        self.assertIn(("xegpu-wg-to-sg-distribute", "wrong"), verdicts_in(text))

    def test_a_mask_does_not_hide_a_fault(self):
        name = self.file(
            elementwise(
                "%mask = arith.constant dense<-1.0e9> : T",
                "%d = arith.subf %a, %b : T",
                "%c = arith.cmpf olt, %a, %z : T",
                "%y = arith.select %c, %mask, %d : tensor<24x33xi1>, T",
            )
        )
        for command in ("run", "check"):
            self.pantile(f"{command} {name}")
            self.pantile(f"{command} {name} {SWAP}", PLUGIN, status=1)

    def test_a_fault_that_only_extreme_inputs_show_is_found(self):
        name = self.file(
            elementwise(
                "%limit = arith.constant dense<-1000.0> : T",
                "%d = arith.subf %a, %b : T",
                "%c = arith.cmpf olt, %a, %limit : T",
                "%y = arith.select %c, %d, %b : tensor<24x33xi1>, T",
            )
        )
        self.assertIn("on extreme inputs", self.pantile(f"run {name} {SWAP}", PLUGIN, status=1))
        text = self.pantile(f"check {name} {SWAP}", PLUGIN, status=1)
        self.assertIn(("swap-differences", "wrong"), verdicts_in(text))
        self.assertIn("on extreme inputs", text)

    def test_what_cannot_be_judged_is_not_said_to_agree(self):
        # The difference is 0 or an ulp, depending on how each exponential errs.
        noise = [
            "%e = math.exp %a : T",
            "%n = arith.negf %a : T",
            "%f = math.exp %n : T",
            "%p = arith.mulf %e, %f : T",
            "%one = arith.constant dense<1.0> : T",
            "%y = arith.subf %p, %one : T",
        ]
        for body in (noise, ["%n = arith.divf %z, %z : T", "%y = arith.addf %a, %n : T"]):
            text = self.pantile("run", self.file(elementwise(*body)))
            self.assertIn("could not judge", text)
            self.assertNotIn("agree", text)

    def test_the_benchmark_sees_an_error_beside_a_mask(self):
        self.pantile("compile broadcast_add --shape M=8,N=40 -o package")
        x = np.random.default_rng(0).standard_normal((8, 40)).astype(np.float32)
        bias = np.where(np.arange(40) < 30, -1e9, 1).astype(np.float32)
        y = x + bias
        for name, values in {"in0": x, "in1": bias, "expected0": y}.items():
            np.save(self.folder / name, values)
        self.assertIn("1 passed", self.call("pantile-bench", "check", "."))
        y[3, 35] += 1000
        np.save(self.folder / "expected0", y)
        self.assertIn("element 155 is", self.call("pantile-bench", "check", ".", status=1))
        for room, status in [(999, 1), (1001, 0)]:
            np.save(self.folder / "low0", y - room)
            np.save(self.folder / "high0", y + room)
            self.call("pantile-bench", "check", ".", status=status)


if __name__ == "__main__":
    unittest.main()
