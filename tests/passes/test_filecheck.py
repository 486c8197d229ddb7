"""Runs the `// RUN:` lines of every .mlir file in these folders, as lit would.

In such a line, %s stands for the file and %S for its folder. A file is named after the pass that it shows.
"""

import re
import shlex
import unittest
from pathlib import Path

from programs import ProgramTest

FILES = sorted(Path(__file__).parent.glob("*/*.mlir"))
TARGETS = ["cpu", "xe-pvc", "aie-npu2", "nv-sm90"]


class FileCheck(ProgramTest):
    def test_every_file(self):
        for path in FILES:
            with self.subTest(f"{path.parent.name}/{path.name}"):
                lines = re.findall(r"^// RUN: (.*)", path.read_text(), re.MULTILINE)
                self.assertTrue(lines, "it has no RUN line")
                for line in lines:
                    line = line.replace("%s", shlex.quote(str(path))).replace("%S", shlex.quote(str(path.parent)))
                    self.call("bash", "-o", "pipefail", "-c", line)

    def test_each_of_our_passes_has_a_file(self):
        upstream = set(re.findall(r"^ +--([\w-]+)", self.call("mlir-opt", "--help"), re.MULTILINE))
        for target in TARGETS:
            lines = self.pantile(f"passes --target {target}").splitlines()
            ours = {re.match(r"[\w-]+", line)[0] for line in lines} - upstream
            self.assertIn("plan", ours)
            self.assertEqual(ours - {path.stem for path in FILES}, set(), target)


if __name__ == "__main__":
    unittest.main()
