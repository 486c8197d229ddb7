"""Kernels in C++, from text and from headers. They run on this CPU."""

import os
import sys
import unittest
from unittest import mock

import numpy as np
import pantile
from common import ROOT, PackageTest, accumulate

SHIFT = """#include <pantile/lang.hpp>
#include "amount.hpp"
using namespace pantile;
void shift(in<f32, dims::N> x, out<f32, dims::N> y) {
  parallel<dims::N>([&](auto n) { store(y, load(x, n) + amount(), n); });
}
"""


class Cpp(PackageTest):
    def test_every_kind_of_argument(self):
        for x, negates in [(self.random(9, 13), False), (self.random(70, 5).T, True)]:
            total = self.random(*x.shape)
            expected = total + (np.float32(0.5) * x + np.float32(-3)) * np.float32(-1 if negates else 1)
            pairs, rows = accumulate()(np.float32(0.5), x, total, -3, negates, 2**40)
            np.testing.assert_array_equal(total, expected)
            np.testing.assert_array_equal(pairs, x[:, 0:-1:2] + x[:, 1::2], strict=True)
            np.testing.assert_array_equal(rows, np.arange(len(x)) + 2**40, strict=True)

    def test_bad_scalars(self):
        x, total = self.random(2, 4), self.random(2, 4)
        for scale, offset, negates, base, text in [
            ("1", 0, False, 0, "scale: its type is str, but it must be a number"),
            (1, 0.5, False, 0, "offset: its type is float, but it must be an integer"),
            (1, 2**31, False, 0, "offset: it is 2147483648, which i32 cannot hold"),
            (1, 0, 2, 0, "negates: its type is int, but it must be a bool"),
            (1, 0, False, 2**63, "which i64 cannot hold"),
        ]:
            with self.refused(text):
                accumulate()(scale, x, total, offset, negates, base)

    def test_text_and_its_cache(self):
        headers = self.folder / 'a "b" $(c)'
        headers.mkdir()
        x = self.random(70)

        def compiled(**shape):
            return pantile.compile_cpp(SHIFT, "shift", shape=shape, include_dirs=[headers])

        with mock.patch.dict(os.environ, PANTILE_CACHE=str(self.folder)):
            (headers / "amount.hpp").write_text("inline float amount() { return 2; }")
            np.testing.assert_array_equal(compiled(N=None)(x), x + 2)
            (entry,) = self.folder.glob("llvmcache-library-*")
            first = entry.stat().st_ino
            with self.refused("<source>:5", " N"):
                compiled()
            self.assertEqual(entry.stat().st_ino, first)

            entry.write_bytes(entry.read_bytes()[:5000])
            self.assertIsNone(pantile._cpp.read_entry(entry))

            (headers / "amount.hpp").write_text('inline float amount() { throw std::out_of_range("no amount"); }')
            with self.refused("the kernel function threw an exception: no amount"):
                compiled(N=None)

    def test_refusals(self):
        with mock.patch.dict(os.environ, PANTILE_CACHE=str(self.folder)):
            with self.refused("<source>:2:", "amount.hpp"):
                pantile.compile_cpp(SHIFT, "shift")
            with self.refused("absent.hpp"):
                pantile.compile_cpp(self.folder / "absent.hpp", "shift")
        with self.refused("cannot name a kernel function"):
            pantile.compile_cpp(SHIFT, "shift, {})(); exit(0")
        with self.refused("include_dirs is 'here'; it must be a list"):
            pantile.compile_cpp(SHIFT, "shift", include_dirs="here")
        with mock.patch.dict(os.environ, CXX="absent++"), self.refused("absent++ was not found"):
            pantile.compile_cpp(SHIFT, "shift")

    def test_the_tutorial(self):
        self.call(sys.executable, "-B", ROOT / "examples/tutorial/from_python.py")
        self.assertIn(b"kernels.hpp", (self.folder / "linear.trace").read_bytes())


if __name__ == "__main__":
    unittest.main()
