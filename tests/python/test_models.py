"""Kernel.simulate, on the model of each target that has one."""

import unittest

import numpy as np
import pantile
from common import HERE, PackageTest, linear


class Models(PackageTest):
    def test_each_target_on_views(self):
        for target in ["xe-bmg", "aie-npu2", "nv-sm90"]:
            with self.subTest(target):
                x, w, bias = self.layer(rows=9)
                wide = np.full((9, 2 * len(bias)), np.nan, np.float32)
                kernel = linear(target=target, dtype="f32")
                kernel.simulate(x, np.asfortranarray(w), bias, out=wide[:, ::2])
                self.check_linear(wide[:, ::2], x, w, bias)
                self.assertTrue(np.isnan(wide[:, 1::2]).all())

    def test_scalars_updates_and_several_outputs(self):
        shape = {"M": None, "N": None}
        kernel = pantile.compile_cpp(HERE / "kernels.hpp", "sample::accumulate", target="xe-pvc", shape=shape)
        x, whole = self.random(9, 13), self.random(9, 20)
        expected = whole.copy()
        expected[:, 3:16] -= np.float32(0.5) * x - 3
        pairs, rows = kernel.simulate(0.5, x, whole[:, 3:16], -3, True, 2**60 + 1)
        np.testing.assert_array_equal(whole, expected)
        np.testing.assert_array_equal(pairs, x[:, 0:-1:2] + x[:, 1::2])
        np.testing.assert_array_equal(rows, np.arange(9) + 2**60 + 1)

    def test_refusals(self):
        x, w, bias = self.layer()
        kernel = linear(target="xe-bmg", dtype="f32")
        with self.refused("w: its shape is"):
            kernel.simulate(x, w.T, bias)
        with self.refused("the output y has the strides 0, 1, so its elements would overlap"):
            kernel.simulate(x, w, bias, out=np.lib.stride_tricks.as_strided(bias.copy(), (37, len(bias)), (0, 4)))
        with self.refused("cpu, which has no model"):
            linear().simulate(x, w, bias)
        with self.refused("x: it is in the host's memory", "Kernel.simulate"):
            linear(target="nv-sm90", dtype="f32")(x, w, bias)


if __name__ == "__main__":
    unittest.main()
