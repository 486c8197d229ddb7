"""Nothing of the user's is lost, every file written is named, and nothing outlives the command."""

import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

import numpy as np
from programs import ProgramTest

MODEL = """func.func @forward(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = arith.negf %x : tensor<4xf32>
  %b = arith.addf %x, %x : tensor<4xf32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}
"""
USER = """#include <stdio.h>
#include "first.h"
#include "second.h"
int main(void) {
  float x[4] = {1, 2, 3, 4}, a[4], b[4], c[4], d[4];
  int status = pantile_first(x, a, b) | pantile_second(x, c, d);
  printf("%d %g %g", status, b[2], d[2]);
  return 0;
}
"""


def wait_for(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.01)
    return None


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Files(ProgramTest):
    def setUp(self):
        super().setUp()
        (self.folder / "m.mlir").write_text(MODEL)
        np.save(self.folder / "x.npy", np.arange(4, dtype="f4"))

    def contents(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}

    def test_an_output_replaces_no_input_and_no_other_output(self):
        (self.folder / "link").symlink_to("m.mlir")
        (self.folder / "dangling").symlink_to("new")
        os.link(self.folder / "m.mlir", self.folder / "hard")
        (self.folder / "layer.h").write_text("int mine(void);\n")
        self.pantile("compile m.mlir -o package")
        before = self.contents()
        for line in [
            "pantile compile m.mlir -o m.mlir",
            "pantile compile m.mlir --emit tile -o ./link",
            "pantile compile m.mlir --trace hard",
            "pantile compile m.mlir -o new --trace ./new",
            "pantile compile m.mlir -o new --trace dangling",
            "pantile compile m.mlir --emit object -o layer.o",
            "pantile compile m.mlir --emit object -o new.o --trace new.h",
            "pantile compile m.mlir --name m --target aie-npu2 --emit xclbin -o .",
            "pantile run m.mlir --in x.npy --out x.npy --out b.npy",
            "pantile run m.mlir --out a.npy --out a.npy",
            "pantile run m.mlir --out a.npy --out m.mlir",
            "pantile check m.mlir --in x.npy --trace x.npy",
            "env PANTILE_TRACE=m.mlir pantile compile m.mlir",
            "pantile-bench package --json package",
            "pantile-bench run package --in x.npy --out a.npy --out x.npy",
        ]:
            with self.subTest(line=line):
                self.assertIn("would replace", self.call(*line.split(), status=2))
                self.assertEqual(self.contents(), before)

    def test_a_device_may_take_several_outputs(self):
        self.assertNotIn("wrote", self.pantile("run m.mlir --in x.npy --out /dev/null --out /dev/null"))

    def test_every_file_that_is_written_is_named(self):
        for line, names in [
            ("compile m.mlir --emit object -o m.o --trace t", ["m.o", "m.h", "t"]),
            ("compile m.mlir --emit object -o m.o", ["m.o", "m.h"]),
            ("run m.mlir --in x.npy --out a.npy --out b.npy", ["a.npy", "b.npy"]),
            ("layout --operand c -o c.txt", ["c.txt"]),
        ]:
            with self.subTest(line=line):
                printed = self.pantile(line).splitlines()
                self.assertEqual([each[6:] for each in printed if each.startswith("wrote ")], names)

    def test_standard_output_holds_only_the_listing(self):
        words = ["pantile", "compile", "m.mlir", "--emit", "tile", "--trace", "t"]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual((done.stderr, "wrote" in done.stdout), ("wrote t\n", False))

    def test_two_models_of_one_name_link_together(self):
        (self.folder / "other.mlir").write_text(MODEL.replace("addf", "mulf"))
        (self.folder / "user.c").write_text(USER)
        self.pantile("compile m.mlir --emit object --name first -o first.o")
        self.pantile("compile other.mlir --emit object --name second -o second.o")
        self.call("cc", "user.c", "first.o", "second.o", "-o", "user")
        self.assertEqual(self.call("./user"), "0 6 9")
        self.assertIn("cannot name a program", self.pantile("compile m.mlir --name 2-d", status=2))

    def test_a_signal_ends_the_child_too(self):
        # The child reads the model, and waits for ever at a pipe that nobody writes.
        os.mkfifo(self.folder / "pipe.mlir")
        for number in (signal.SIGTERM, signal.SIGKILL):
            with (
                self.subTest(signal=number),
                subprocess.Popen(["pantile", "compile", self.folder / "pipe.mlir"]) as run,
            ):
                child = int(wait_for(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text))
                run.send_signal(number)
                has_ended = wait_for(lambda child=child: not is_running(child))
                if not has_ended:
                    os.kill(child, signal.SIGKILL)
                self.assertTrue(has_ended)


if __name__ == "__main__":
    unittest.main()
