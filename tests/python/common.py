"""What the tests of the Python package share."""

import contextlib
import functools
from pathlib import Path

import numpy as np
import pantile
from programs import ProgramTest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
N, K = 45, 71


@functools.cache
def linear(**options):
    return pantile.compile("linear", shape={"M": None, "N": N, "K": K}, **options)


@functools.cache
def accumulate():
    names = ["scale", "x", "pairs", "total", "offset", "negates", "base", "rows"]
    shape = {"M": None, "N": None}
    return pantile.compile_cpp(HERE / "kernels.hpp", "sample::accumulate", shape=shape, argument_names=names)


class PackageTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.generator = np.random.default_rng(7)

    def random(self, *shape):
        return self.generator.standard_normal(shape, dtype=np.float32)

    def layer(self, rows=37):
        return self.random(rows, K), self.random(N, K), self.random(N)

    def check_linear(self, y, x, w, bias):
        x, w, bias = (np.asarray(each, np.float64) for each in (x, w, bias))
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(y, np.einsum("mk,nk->mn", x, w) + bias, atol=1e-4)

    @contextlib.contextmanager
    def refused(self, *parts):
        with self.assertRaises(pantile.Error) as caught:
            yield
        self.assertNotIsInstance(caught.exception, pantile.InternalError)
        for part in parts:
            self.assertIn(part, str(caught.exception))
