"""What the Python tests share: running a program in a scratch folder, and checking how it ends."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

# The stock kernels that the AIE refuses, each with its cause.
BEYOND_AIE = dict.fromkeys(["rope", "cross_entropy", "linear_w4", "embedding"], "a DMA cannot follow")
# Sizes that no tile divides, for the stock kernels that are no plain product.
RAGGED = dict.fromkeys(
    ["broadcast_add", "softmax", "rms_norm", "layer_norm", "cross_entropy", "transpose", "embedding"], "M=9,N=301"
) | {
    "depthwise_conv": "H=7,W=9,C=20",
    "conv2d": "B=2,H=5,W=19,C=13,KH=2,KW=3,N=21",
    "attention": "B=2,M=37,N=75,D=24",
    "causal_attention": "B=1,M=90,N=141,D=40",
    "rope": "B=2,M=37,D=22",
    "linear_w4": "M=37,N=45,K=271",
}


def verdicts_in(report):
    """Each pass that `pantile check` lists, with its verdict."""
    return re.findall(r"^ *\d+ (\S.*?)  +(right|wrong|not checked|reference)", report, re.MULTILINE)


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="pantile-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def call(self, *words, status=0, environment=None):
        """Returns standard output followed by standard error."""
        done = subprocess.run(
            [str(word) for word in words],
            cwd=self.folder,
            env=os.environ | (environment or {}),
            capture_output=True,
            text=True,
            errors="replace",
        )
        self.assertEqual(done.returncode, status, f"{words}\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def pantile(self, line, *words, **options):
        return self.call("pantile", *line.split(), *words, **options)

    def stock_kernels(self, target):
        """The names of those that the target takes."""
        listing = self.pantile("list")
        names = re.findall(r"^  (\w+) ", listing[: listing.index("Targets")], re.MULTILINE)
        self.assertIn("linear", names)
        return [name for name in names if not (target.startswith("aie") and name in BEYOND_AIE)]
