"""The command line on the AIE targets. aiecc is stood in for by a script, so this shows only how it is called."""

import os
import pathlib
import shutil
import subprocess
import tempfile
import unittest

STAND_IN = """#!/bin/sh
for word; do
  case $word in --xclbin-name=*|--npu-insts-name=*) echo "$*" > "${word#*=}";; esac
done
test -s "$word" && exit $STATUS
"""
SMALL = ("linear", "--target", "aie-npu1", "--shape", "M=70,N=50,K=40")


class Commands(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="aie test $(")
        self.addCleanup(folder.cleanup)
        self.folder = pathlib.Path(folder.name)

    def pantile(self, *words, status=0, **environment):
        done = subprocess.run(
            [shutil.which("pantile"), *words],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout + done.stderr

    def test_run_says_that_it_is_a_model_and_an_estimate(self):
        output = self.pantile("run", *SMALL)
        for part in ("simulator (a model)", "an estimated", "all agree"):
            self.assertIn(part, output)

    def test_verify_passes_our_design_and_finds_a_deadlock(self):
        design = self.folder / "design.mlir"
        self.pantile("compile", *SMALL, "--emit", "aie", "-o", design)
        self.assertIn("keeps the rules", self.pantile("verify", design, "--target", "aie-npu1"))
        design.write_text(design.read_text().replace("aie.objectfifo.release @out0_0(Produce, 1)", ""))
        self.assertIn("deadlock", self.pantile("verify", design, "--target", "aie-npu1", status=2))
        design.write_text("(" * 100000)
        self.assertIn("nest more than", self.pantile("verify", design, "--target", "aie-npu1", status=2))

    def test_the_design_is_handed_to_aiecc(self):
        words = ("compile", *SMALL, "--emit", "xclbin", "-o", "out")
        self.assertIn("aiecc is not on the PATH", self.pantile(*words, status=2, PATH=str(self.folder)))
        (self.folder / "aiecc").write_text(STAND_IN)
        (self.folder / "aiecc").chmod(0o755)
        self.assertIn("aiecc failed", self.pantile(*words, status=2, PATH=str(self.folder), STATUS="1"))
        self.assertFalse((self.folder / "out/linear_0.xclbin").exists())
        self.pantile(*words, PATH=str(self.folder), STATUS="0")
        called = (self.folder / "out/linear_0.xclbin").read_text()
        self.assertIn("--get-npu-insts --get-xclbin --device-name=linear_0", called)
        self.assertIn("// @linear_0: tile=", (self.folder / "out/linear.mlir").read_text())

    def test_a_kernel_that_is_launched_twice_is_built_once_and_estimated_twice(self):
        program = (pathlib.Path(__file__).parents[1] / "passes/aie/emit-aie.mlir", "--target", "aie-npu1")
        self.assertEqual(self.pantile("compile", *program, "--emit", "estimate").count("relay_0: "), 2)
        (self.folder / "aiecc").write_text(STAND_IN)
        (self.folder / "aiecc").chmod(0o755)
        written = self.pantile("compile", *program, "--emit", "xclbin", "-o", "out", PATH=str(self.folder), STATUS="0")
        self.assertEqual(written.split()[1::2], ["out/relay.mlir", "out/relay_0.xclbin", "out/relay_0.bin"])


if __name__ == "__main__":
    unittest.main()
