"""The kernel tests' Hopper code is assembled by ptxas, where that is installed."""

import json
import shutil
import sys
import unittest

from programs import ProgramTest


def ptx_in(package):
    _, manifest, blobs = package.read_bytes().split(b"\n", 2)
    code = json.loads(manifest)["code"]
    return blobs[code["offset"] :][: code["bytes"]]


class Assembly(ProgramTest):
    def assemble(self, ptx):
        (self.folder / "code.ptx").write_bytes(ptx)
        return self.call("ptxas", "-arch=sm_90a", "-v", "code.ptx")

    def test_the_kernel_tests_assemble(self):
        settings = {"PANTILE_TEST_TARGET": "nv-sm90", "PANTILE_TEST_EXPORT": "cases", "PANTILE_TEST_SEEDS": "0,10"}
        self.call("kernel-tests", "*", environment=settings)
        packages = sorted(self.folder.glob("cases/*/package"))
        self.assertGreater(len(packages), 100)
        for package in packages[::4]:
            with self.subTest(case=package.parent.name):
                self.assemble(ptx_in(package))

    def test_large_products_neither_spill_nor_serialise(self):
        for kernel, element in [("linear", "f16"), ("linear_gelu_tanh", "bf16"), ("matmul_transposed", "i8")]:
            with self.subTest(kernel=kernel):
                self.pantile(f"compile {kernel} --type {element} --target nv-sm90 --shape M=4096,N=4096,K=4096 -o p")
                report = self.assemble(ptx_in(self.folder / "p"))
                self.assertIn(" 0 bytes spill stores", report)
                self.assertNotIn("serialized", report)


if __name__ == "__main__":
    if not shutil.which("ptxas"):
        print("skipped: ptxas is not installed")
        sys.exit(77)
    unittest.main()
