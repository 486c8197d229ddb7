"""Xe code is built by Intel's compiler, where its ocloc is installed: it must know every builtin, and spill nothing."""

import json
import os
import shutil
import sys
import unittest

from programs import ProgramTest

LARGE = "M=4096,N=4096,K=4096"


class Resources(ProgramTest):
    def assert_no_spill(self, report):
        self.assertIn(" 0 bytes spilled", report)
        self.assertNotIn("warning", report)

    def test_the_sweep(self):
        every = 1 if os.environ.get("PANTILE_TEST_OCLOC") == "all" else 7
        for target in ["xe-pvc", "xe-bmg"]:
            settings = {"PANTILE_TEST_TARGET": target, "PANTILE_TEST_EXPORT": target}
            self.call("gpu-tests", "a sweep of shapes*", environment=settings)
            packages = sorted(self.folder.glob(f"{target}/*/package"))
            self.assertEqual(len(packages), 108)
            for package in packages[::every]:
                with self.subTest(target=target, case=package.parent.name):
                    self.assert_no_spill(self.pantile("resources", package))

    def test_large_kernels(self):
        for target, kernel, shape in [
            ("xe-pvc", "linear", LARGE),
            ("xe-pvc", "attention", "B=16,M=4096,N=4096,D=64"),
            ("xe-bmg", "attention", "B=16,M=4096,N=4096,D=128"),
            ("xe-bmg", "linear_w4", LARGE),
            ("xe-bmg", "conv2d", "B=32,H=58,W=58,C=128,KH=3,KW=3,N=128"),
        ]:
            with self.subTest(target=target, kernel=kernel):
                report = self.pantile(f"compile {kernel} --target {target} --shape {shape} --emit resources")
                self.assert_no_spill(report)
                self.assertRegex(report, r"main loop: .* \d+ dpas")

    def test_an_operand_that_lanes_load_leaves_room_for_the_sums(self):
        (self.folder / "turned.mlir").write_text(
            "!a = tensor<?x?x67xf32> !b = tensor<?x?x96xf32> !c = tensor<?x67x96xf32>\n"
            "func.func @f(%a: !a, %b: !b, %c: !c) -> !c {\n"
            "%y = linalg.batch_matmul_transpose_a ins(%a, %b : !a, !b) outs(%c : !c) -> !c  return %y : !c }"
        )
        self.assert_no_spill(self.pantile("compile turned.mlir --target xe-pvc --schedule tf32=1 --emit resources"))

    def test_a_spill_is_warned_of_and_traced(self):
        schedule = "tile=M:256,N:256,K:64 subgroups=M:8,N:4 registers=256"
        report = self.pantile(
            "compile matmul --type f32 --target xe-bmg --trace t --shape", LARGE, "--schedule", schedule
        )
        self.assertRegex(report, r"warning: matmul_0 spills \d+ bytes")
        last = json.loads((self.folder / "t").read_text().splitlines()[-1])
        self.assertGreater(last["attachments"]["xe-resources"]["kernels"][0]["spill_bytes"], 0)

    def test_an_unknown_builtin_is_named(self):
        self.pantile("compile matmul --target xe-bmg --shape M=32,N=32,K=32 --stop-after optimize-llvm -o code")
        code = self.folder / "code"
        code.write_text(code.read_text().replace("intel_sub_group_f16", "antel_sub_group_f16"))
        self.assertIn("antel_sub_group_f16", self.pantile("compile code --emit resources", status=2))

    def test_a_missing_ocloc_is_explained(self):
        words = [shutil.which("pantile"), "compile", "softmax", "--target", "xe-pvc", "--emit", "resources"]
        self.assertIn("ocloc is not on the PATH", self.call(*words, status=2, environment={"PATH": ""}))


if __name__ == "__main__":
    if not shutil.which("ocloc"):
        print("skipped: ocloc is not installed")
        sys.exit(77)
    unittest.main()
