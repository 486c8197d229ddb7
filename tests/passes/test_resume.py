"""A pass is a function of the IR: stop, print, parse and go on gives the same package as an unbroken compile.

By default each pass of the target is tried on one stock kernel, and the kernels take turns. With PANTILE_TEST_ALL=1
every pass is tried on every kernel.
"""

import itertools
import os
import unittest

from programs import ProgramTest

TARGET = os.environ.get("PANTILE_TEST_TARGET", "xe-pvc")
RAGGED = {"batch_matmul": "B=3,M=50,N=70,K=90", "depthwise_conv": "B=2,H=9,W=11,C=40"}


class Resume(ProgramTest):
    def passes(self):
        return [line.split()[0] for line in self.pantile(f"passes --target {TARGET}").splitlines()]

    def package_of(self, source):
        self.pantile(f"compile {source} -o result.pantile")
        return (self.folder / "result.pantile").read_bytes()

    def assert_resumes(self, source, whole, position):
        self.pantile(f"compile {source} --stop-after {position} -o stopped.mlir")
        self.assertTrue(self.package_of("stopped.mlir") == whole, f"{source}, after pass {position}")

    def test_every_pass(self):
        sources = [f"{kernel} --target {TARGET}" for kernel in self.stock_kernels(TARGET)]
        wholes = {source: self.package_of(source) for source in sources}
        positions = range(1, len(self.passes()) + 1)
        takes_all = os.environ.get("PANTILE_TEST_ALL") == "1"
        pairs = itertools.product(positions, sources) if takes_all else zip(positions, itertools.cycle(sources))
        for position, source in pairs:
            with self.subTest(source=source, position=position):
                self.assert_resumes(source, wholes[source], position)

    def test_ragged_edges_and_plans_that_are_rejected(self):
        for kernel, position in zip(
            ["batch_matmul", "depthwise_conv"] * 2, ["plan", "build-tile-ir", "7", "9"], strict=True
        ):
            source = f"{kernel} --target {TARGET} --type i8 --shape {RAGGED[kernel]}"
            with self.subTest(source=source, position=position):
                self.assert_resumes(source, self.package_of(source), position)

    def test_opt_runs_the_pipeline_too(self):
        source = f"linear_relu --target {TARGET} --shape M=70,N=50,K=90"
        self.pantile(f"compile {source} --emit kernel -o kernel.mlir")
        self.pantile(f"opt kernel.mlir --target {TARGET} -o done.mlir --passes", ",".join(self.passes()[:-1]))
        self.assertTrue(self.package_of("done.mlir") == self.package_of(source))

    def test_cse_and_canonicalize_change_no_result(self):
        for kernel, shape in [("softmax", "M=9,N=70"), ("linear_gelu", "M=20,N=40,K=50"), *RAGGED.items()]:
            with self.subTest(kernel):
                self.pantile(f"compile {kernel} --target {TARGET} --shape {shape} --emit kernel -o plain.mlir")
                self.pantile("opt plain.mlir --passes cse,canonicalize,cse -o tidy.mlir")
                for name in ("plain", "tidy"):
                    self.pantile(f"run {name}.mlir --target {TARGET} --seed 3 --out {name}.npy")
                self.assertEqual((self.folder / "plain.npy").read_bytes(), (self.folder / "tidy.npy").read_bytes())


if __name__ == "__main__":
    unittest.main()
