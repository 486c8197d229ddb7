"""Every stock kernel checks clean at 128 cubed on every target, with all of its MLIR run, in at most 10 s of CPU time.

PANTILE_TEST_TYPES=all takes every element type, and not just the target's usual one and i8. docs/check.md has the
times, and names the three of those that miss the limit.
"""

import os
import re
import resource
import unittest

from programs import ProgramTest, verdicts_in

PAST_MLIR = {"convert-nvvm-to-llvm", "translate-to-llvm", "optimize-llvm", "emit-spirv", "emit-ptx"}
STAGES = {
    "cpu": {"cpu-plan-storage", "cpu-lower-tiles", "convert-vector-to-llvm", "emit-object"},
    "xe": {"xe-workgroup", "xe-distribute-subgroups", "xe-distribute-lanes", "xe-erase-bf16", "optimize-llvm"},
    "aie": {"aie-tile", "aie-pack", "aie-vectorise", "aie-distribute", "aie-form-fifos", "aie-write-sequence"},
    "nv": {"nv-select-wgmma", "nv-pipeline", "nv-assign-roles", "nv-insert-barriers", "nv-convert-to-nvvm"},
}


def seconds_so_far():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


class Stock(ProgramTest):
    def choices(self):
        _, kernels, targets, _ = re.split(r"^\w+\n", self.pantile("list"), flags=re.MULTILINE)
        for target in (line.split()[0] for line in targets.splitlines()):
            for line in kernels.splitlines():
                name, types = line.split()[0], line.rsplit("  ", 1)[1].split()
                if target.startswith("aie") and re.match("matmul|batch|linear", name):
                    types = [each for each in types if each not in ("f16", "f32")]
                if os.environ.get("PANTILE_TEST_TYPES") != "all":
                    usual = "f32" if target == "cpu" else types[0]
                    types = [each for each in types if each in (usual, "i8")]
                yield from ((target, name, each) for each in types)

    def test_all_check_clean(self):
        times = {}
        for target, kernel, element in self.choices():
            with self.subTest(target=target, kernel=kernel, element=element):
                start = seconds_so_far()
                text = self.pantile(f"check {kernel} --target {target} --type {element}")
                times[target, kernel, element] = seconds_so_far() - start
                verdicts = verdicts_in(text)
                right = {name for name, verdict in verdicts if verdict == "right"}
                self.assertLessEqual(STAGES[target.split("-")[0]] | {"build-tile-ir"}, right, text)
                self.assertLessEqual({name for name, verdict in verdicts if verdict != "right"}, PAST_MLIR, text)
                self.assertLess(times[target, kernel, element], 10)
                if "K=" in text.splitlines()[0]:
                    self.assertIn("M=128,N=128,K=128", text)
        for target in sorted({each[0] for each in times}):
            own = sorted((round(seconds, 1), *choice[1:]) for choice, seconds in times.items() if choice[0] == target)
            single = [each for each in own if each[1] != "batch_matmul"]
            print(f"{target}: {len(own)} checks, median {own[len(own) // 2][0]} s, slowest {single[-1]}, {own[-1]}")


if __name__ == "__main__":
    unittest.main()
