"""AIE kernels from Python and from C, on stand-ins for XRT and aiecc. The stand-in's NPU is the simulator."""

import ctypes
import os
import shutil
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import pantile
from common import N, PackageTest, linear

# The stand-in's xclbin is a device's name and then the design.
AIECC = """#!/bin/sh
for word; do case $word in --device-name=*) name=${word#*=};; esac; done
{ echo "$name"; cat "$word"; } > "$name.xclbin"
printf '%-64s' "$name" > "$name.bin"
"""


class Npu(PackageTest):
    def setUp(self):
        super().setUp()
        (self.folder / "aiecc").write_text(AIECC)
        (self.folder / "aiecc").chmod(0o755)
        settings = {"STAND_IN_NPU": "RyzenAI-npu4", "STAND_IN_LOG": str(self.folder / "log")}
        environment = mock.patch.dict(os.environ, settings, PATH=f"{self.folder}:{os.environ['PATH']}")
        environment.start()
        self.addCleanup(environment.stop)
        self.kernel = linear(target="aie-npu2", dtype="f32")

    def test_from_python(self):
        x, w, bias = self.layer(rows=9)
        self.check_linear(self.kernel(x, w, bias, out=np.full((9, N), np.nan, np.float32)), x, w, bias)
        self.check_linear(self.kernel(x[::2], np.asfortranarray(w), bias), x[::2], w, bias)
        self.assertIn("start", (self.folder / "log").read_text())
        with self.refused("aie-npu2, which has no streams"):
            self.kernel(x, w, bias, stream=1)

    def test_with_no_npu(self):
        self.kernel.save(self.folder / "layer")
        with mock.patch.dict(os.environ, STAND_IN_NPU=""), self.refused("XRT cannot open an NPU", "Kernel.simulate"):
            pantile.load(self.folder / "layer")(*self.layer())

    def test_from_c(self):
        library = ctypes.CDLL(str(Path(shutil.which("pantile")).with_name("libpantile-c.so")))
        library.pantile_last_error.restype = ctypes.c_char_p
        self.kernel.save(self.folder / "layer")
        module = ctypes.c_void_p()
        library.pantile_load(bytes(self.folder / "layer"), ctypes.byref(module))
        self.assertEqual(library.pantile_last_error(), b"")
        self.addCleanup(library.pantile_release, module)
        arrays = [*self.layer(rows=5), np.full((5, N), np.nan, np.float32)]
        pointers = (ctypes.c_void_p * 4)(*(each.ctypes.data for each in arrays))
        self.assertEqual(library.pantile_launch(module, pointers, 4, b"M=0", None), 0)
        self.assertTrue(np.isnan(arrays[3]).all())
        self.assertEqual(library.pantile_launch(module, pointers, 4, b"M=5", None), 0)
        self.check_linear(arrays[3], *arrays[:3])


if __name__ == "__main__":
    unittest.main()
