"""Every stock kernel checks clean on every target, with all of its MLIR run: a product at 128 cubed, and
the others at ragged sizes.

PANTILE_TEST_TYPES=all takes every element type, and not just the target's usual one and i8.
"""

import os
import re
import unittest

from programs import BEYOND_AIE, RAGGED, ProgramTest, verdicts_in

PAST_MLIR = {"convert-nvvm-to-llvm", "translate-to-llvm", "optimize-llvm", "emit-spirv", "emit-ptx"}
STAGES = {
    "cpu": {"cpu-plan-storage", "cpu-lower-tiles", "convert-vector-to-llvm", "emit-object"},
    "xe": {"xe-workgroup", "xe-distribute-subgroups", "xe-distribute-lanes", "xe-erase-bf16", "optimize-llvm"},
    "aie": {"aie-pack", "aie-vectorise", "aie-distribute", "aie-form-fifos", "aie-write-sequence"},
    "nv": {"nv-select-wgmma", "nv-pipeline", "nv-assign-roles", "nv-insert-barriers", "nv-convert-to-nvvm"},
}


class Stock(ProgramTest):
    def choices(self):
        _, kernels, targets, _ = re.split(r"^\w+\n", self.pantile("list"), flags=re.MULTILINE)
        for target in (line.split()[0] for line in targets.splitlines()):
            for line in kernels.splitlines():
                name, types = line.split()[0], line.rsplit("  ", 1)[1].split()
                if target.startswith("aie") and name in BEYOND_AIE:
                    continue
                if os.environ.get("PANTILE_TEST_TYPES") != "all":
                    usual = "f32" if target == "cpu" and "f32" in types else types[0]
                    types = [each for each in types if each in (usual, "i8")]
                yield from ((target, name, each) for each in types)

    def test_all_check_clean(self):
        for target, kernel, element in self.choices():
            with self.subTest(target=target, kernel=kernel, element=element):
                shape = f"--shape {RAGGED[kernel]}" if kernel in RAGGED else ""
                text = self.pantile(f"check {kernel} --target {target} --type {element} {shape}")
                verdicts = verdicts_in(text)
                right = {name for name, verdict in verdicts if verdict == "right"}
                self.assertLessEqual(STAGES[target.split("-")[0]] | {"build-tile-ir"}, right, text)
                self.assertLessEqual({name for name, verdict in verdicts if verdict != "right"}, PAST_MLIR, text)
                if not shape:
                    self.assertIn("M=128,N=128,K=128", text)


if __name__ == "__main__":
    unittest.main()
