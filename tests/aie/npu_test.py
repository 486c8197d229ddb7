"""The XRT runtime, against a stand-in for XRT and one for aiecc. This shows how they are called; no NPU runs."""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
import unittest

import numpy as np

STAND_IN_FOLDER = sys.argv.pop(1)
AIECC = """#!/bin/sh
for word; do
  case $word in
    --device-name=*) name=${word#*=};;
    --xclbin-name=*) xclbin=${word#*=};;
    --npu-insts-name=*) instructions=${word#*=};;
  esac
done
echo "aiecc $*" >> "$STAND_IN_LOG"
{ echo "$name"; cat "$word"; } > "$xclbin"
printf '%-64s' "$name" > "$instructions"
"""
LINEAR = "linear --target aie-npu1 --shape M=70,N=50,K=40"


def layers(count, operands):
    """A chain of matmuls of different widths, so that each is a kernel of its own, and then a sum of many inputs."""
    widths = [8 * (number + 1) for number in range(count + 1)]
    last = f"tensor<9x{widths[-1]}xi32>"
    arguments = [f"%y0: tensor<9x{widths[0]}xi32>"]
    lines = []
    for number, (left, right) in enumerate(zip(widths, widths[1:], strict=False)):
        weights, result = f"tensor<{left}x{right}xi32>", f"tensor<9x{right}xi32>"
        arguments.append(f"%w{number}: {weights}")
        lines.append(f"%z{number} = arith.constant dense<0> : {result}")
        lines.append(
            f"%y{number + 1} = linalg.matmul ins(%y{number}, %w{number} : tensor<9x{left}xi32>, {weights}) "
            f"outs(%z{number} : {result}) -> {result}"
        )
    for number in range(count, count + operands):
        arguments.append(f"%b{number}: {last}")
        lines.append(f"%y{number + 1} = arith.addi %y{number}, %b{number} : {last}")
    body = "\n".join(lines)
    return f"func.func @f({', '.join(arguments)}) -> {last} {{\n{body}\nreturn %y{count + operands} : {last}\n}}"


class Npu(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="npu test $(")
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)
        (self.folder / "aiecc").write_text(AIECC)
        (self.folder / "aiecc").chmod(0o755)

    def command(self, line, status=0, **changes):
        environment = os.environ | {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": STAND_IN_FOLDER,
            "STAND_IN_NPU": "RyzenAI-npu1",
            "STAND_IN_LOG": str(self.folder / "log"),
            "TMPDIR": str(self.folder),
        }
        done = subprocess.run(
            line.split(), cwd=self.folder, env=environment | changes, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def logged(self, word):
        return [line for line in (self.folder / "log").read_text().splitlines() if line.startswith(word)]

    def test_an_npu_is_listed_and_is_the_default(self):
        self.assertRegex(self.command("pantile list"), "npu +RyzenAI-npu1")
        self.assertRegex(self.command(f"pantile run {LINEAR}"), r"ran on RyzenAI-npu1 \(hardware\)\n.*all agree")
        self.assertIn("simulator", self.command(f"pantile run {LINEAR}", STAND_IN_NPU="NPU Strix"))
        self.assertEqual(list(self.folder.glob("aiecc-*")), [])

    def test_padded_strided_and_reshaping_views_are_packed(self):
        for kernel in ("depthwise_conv --type i8 --shape H=7,W=9,C=5", "transpose --type f16 --shape M=9,N=31"):
            with self.subTest(kernel):
                words = f"pantile run {kernel} --target aie-npu2 --device npu"
                self.assertIn("all agree", self.command(words, STAND_IN_NPU="RyzenAI-npu4"))

    def test_one_xclbin_serves_any_batch(self):
        schedule = "--schedule tile=M:8 --type i8"
        self.command(f"pantile compile linear --target aie-npu1 --shape M=dynamic,N=20,K=24 {schedule} -o layer")
        random = np.random.default_rng(0)
        w, bias = random.integers(-128, 128, (20, 24), np.int8), random.integers(-99, 99, 20, np.int32)
        for rows in (1, 300):
            x = random.integers(-128, 128, (rows, 24), np.int8)
            np.savez(self.folder / "in.npz", x=x, w=w, bias=bias)
            self.command("pantile-bench run layer --in in.npz --out y.npy", PANTILE_CACHE=str(self.folder / "cache"))
            np.testing.assert_array_equal(np.load(self.folder / "y.npy"), x.astype(np.int32) @ w.T + bias)
        self.assertEqual(len(self.logged("aiecc")), 1)
        self.assertGreater(len(self.logged("start")), 3)

    def test_a_program_keeps_to_the_limits_on_contexts_and_buffers(self):
        (self.folder / "layers.mlir").write_text(layers(7, 17))
        self.assertIn("all agree", self.command("pantile run layers.mlir --target aie-npu1 --device npu"))
        self.assertGreaterEqual(len({line.split()[-1] for line in self.logged("context")}), 7)
        self.assertEqual(max(int(line.split()[1]) for line in self.logged("context")), 4)

    def test_the_benchmark_checks_and_times(self):
        self.command(f"pantile compile {LINEAR} -o layer")
        self.assertRegex(self.command("pantile-bench layer --rounds 1"), r"RyzenAI-npu1(.|\n)* us  spread")

    def test_the_report_has_a_row_for_each_type(self):
        words = "pantile report --target aie-npu1 --only softmax --shape M=5,N=40 -o report.json"
        self.assertIn("3 right, 0 wrong, 0 failed", self.command(words))
        rows = json.loads((self.folder / "report.json").read_text())["kernels"]
        self.assertEqual({row["type"] for row in rows if row["median_us"] > 0}, {"f16", "bf16", "f32"})
        self.assertIn("0 right, 0 wrong, 3 failed", self.command(words, status=1, STAND_IN_STATE="8"))
        self.assertIn("watchdog", json.loads((self.folder / "report.json").read_text())["kernels"][0]["detail"])

    def test_what_is_missing_is_named(self):
        words = f"pantile run {LINEAR} --device npu"
        self.assertIn("XRT cannot open an NPU", self.command(words, status=2, STAND_IN_NPU=""))
        self.assertIn("NPU Strix takes aie-npu2", self.command(words, status=2, STAND_IN_NPU="NPU Strix"))
        self.assertIn("command state 5", self.command(words, status=3, STAND_IN_STATE="5"))
        (self.folder / "aiecc").unlink()
        self.assertIn("install mlir-aie 1.4.5 or later", self.command(words, status=2))

    def test_further_flags_reach_aiecc(self):
        self.command(f"pantile compile {LINEAR} --emit xclbin -o out", PANTILE_AIECC_FLAGS="--peano=/opt/peano -v")
        wanted = "--no-xchesscc --no-xbridge --get-npu-insts --get-xclbin --peano=/opt/peano -v --device-name=linear_0"
        self.assertIn(wanted, self.logged("aiecc")[0])


if __name__ == "__main__":
    unittest.main()
