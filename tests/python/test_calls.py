"""Stock kernels and linalg files, called on NumPy arrays. They run on this CPU."""

import array
import html
import os
import re
import shutil
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pantile
from common import ROOT, K, N, PackageTest, linear
from test_manual import blocks_in


def poisoned(*shape):
    return np.full(shape, np.nan, np.float32)


class OnlyDLPack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


class Calls(PackageTest):
    def test_any_number_of_rows(self):
        for rows in [1, 37, 130, 0]:
            inputs = self.layer(rows)
            y = poisoned(rows, N)
            self.assertIs(linear()(*inputs, out=y), y)
            self.check_linear(y, *inputs)
            np.testing.assert_array_equal(linear()(*inputs), y, strict=True)

    def test_special_values(self):
        x, w, bias = self.layer()
        x[0, 3], x[5, 70], x[36, 0], x[7] = np.nan, np.inf, -np.inf, 1e-42
        self.check_linear(linear()(x, w, bias), x, w, bias)

    def test_other_types(self):
        x, w, bias = (np.round(each * 3) for each in self.layer())
        for dtype, result in [(np.float16, np.float16), (np.dtype("int8"), np.int32)]:
            y = linear(dtype=dtype)(x.astype(dtype), w.astype(dtype), bias.astype(result))
            np.testing.assert_array_equal(y, (x @ w.T + bias).astype(result), strict=True)

    def test_other_producers(self):
        x, w, bias = self.layer()
        w.flags.writeable = False
        unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
        y = poisoned(37, N)
        linear()(unaligned, OnlyDLPack(w), array.array("f", bias), out=OnlyDLPack(y))
        self.check_linear(y, x, w, bias)
        self.check_linear(linear()(x, w, bias[None, :]), x, w, bias)

    def test_views_are_used_in_place(self):
        for pitch in [200, 133]:
            rows = poisoned(37, pitch)
            x, y = rows[:, 3 : 3 + K], rows[:, 80 : 80 + N]
            x[:] = self.random(37, K)
            w, bias = self.random(K, N).T, np.broadcast_to(self.random(1), N)
            linear()(x, w, bias, out=y)
            self.check_linear(y, x, w, bias)
            self.assertEqual(np.count_nonzero(~np.isnan(rows)), 37 * (K + N))

    def test_a_variant_is_compiled_once(self):
        _, w, bias = self.layer()
        linear()(self.random(8, 3 * K)[::2, ::3], w, bias)
        with mock.patch("subprocess.run", side_effect=AssertionError("compiled again")):
            for x in [self.random(9, 2 * K)[:, ::2], self.random(1, 2 * K)[:, ::2], self.random(9, 200)[4:5, :K]]:
                self.check_linear(linear()(x, w, bias), x, w, bias)

    def test_threads(self):
        kernel = pantile.compile("transpose", shape={"M": None, "N": None})
        inputs = [self.random(50 + index, 90)[:, : 90 - index % 2] for index in range(24)]
        with ThreadPoolExecutor(3) as pool:
            for x, y in zip(inputs, pool.map(kernel, inputs), strict=True):
                np.testing.assert_array_equal(y, x.T)

    def test_a_launch_lets_go_of_the_gil(self):
        # With so long an interval, the other thread runs only if this one lets go.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        kernel, inputs, y = linear(), self.layer(20000), poisoned(20000, N)
        gate, passed = threading.Lock(), []
        gate.acquire()
        other = threading.Thread(target=lambda: passed.append(gate.acquire()))
        other.start()
        gate.release()
        for _ in range(2000):
            if not passed:
                kernel(*inputs, out=y)
        self.assertTrue(passed)
        other.join()

    def test_no_reference_is_kept(self):
        x, w, bias = self.layer()
        before = sys.getrefcount(x)
        y = linear()(x, w, bias)
        with self.refused("bias"):
            linear()(x, w, y)
        self.assertEqual(sys.getrefcount(x), before)

    def test_refusals_write_nothing(self):
        x, w, bias = self.layer()
        y = poisoned(37, N)
        frozen = np.broadcast_to(y, y.shape)
        wide = self.random(37, K)
        for arguments, out, text in [
            ((x, w), y, "linear takes 3 arguments (x, w, bias), not 2"),
            ((x, w, bias, y), None, "linear takes 3 arguments (x, w, bias), not 4"),
            ((x, w, bias), (y, y), "linear takes 1 outputs (y), not 2"),
            ((x.astype(float), w, bias), y, "x: it is f64, but it must be f32"),
            ((x, w.T, bias), y, "w: its shape is 71x45, but it must be N x K with N = 45"),
            ((x[0], w, bias), y, "x: its shape is 71, but it must be M x K"),
            ((x[1:], w, bias), y, "y: its shape is 37x45, but it must be M x N with M = 36"),
            ((x[::-1], w, bias), y, "x: its stride along axis 0 is -71"),
            ((x, w, list(bias)), y, "bias: its type is list, and it exports no DLPack tensor"),
            ((None, w, bias), y, "x: its type is NoneType"),
            ((x, w, bias.astype(">f4")), y, "byte order"),
            ((x, w, np.zeros(N, "f4,u1")["f0"]), y, "strides of whole elements"),
            ((x, w, bias), frozen, "y: it is read-only"),
            ((wide, w, bias), wide.reshape(-1)[: 37 * N].reshape(37, N), "the output y overlaps x"),
        ]:
            with self.subTest(text), self.refused(text):
                linear()(*arguments, out=out)
        with self.refused("has no streams"):
            linear()(x, w, bias, out=y, stream=1)
        self.assertTrue(np.isnan(y).all())

    def test_an_empty_sum_is_refused(self):
        with self.refused("y has elements but another argument has none"):
            pantile.compile("matmul", shape={"M": 2, "N": 3, "K": None})(self.random(2, 0), self.random(0, 3))


class Compiling(PackageTest):
    def test_the_first_examples(self):
        for page in ["README.md", "docs/python.md"]:
            names = {}
            exec(blocks_in(page, "python")[0], names)
            np.testing.assert_array_equal(names["y"], np.full((8, 32), 65))

    def test_description(self):
        self.assertEqual(linear().arguments[3], pantile.Argument("y", "out", "f32", ("M", "N"), (None, N)))
        self.assertIn("linear(in x: f32[M, 71], in w: f32[45, 71], ", repr(linear()))

    def test_messages_are_those_of_the_command_line(self):
        for options, flags in [
            ({"target": "gpu"}, "--target gpu"),
            ({"shape": {"Q": 3}}, "--shape Q=3"),
            ({"shape": {"M": -1}}, "--shape M=-1"),
            ({"dtype": "f64"}, "--type f64"),
            ({"schedule": "--help"}, "--schedule=--help"),
        ]:
            with self.subTest(flags), self.assertRaises(pantile.Error) as caught:
                pantile.compile("linear", **options)
            self.assertEqual(f"pantile: error: {caught.exception}\n", self.pantile(f"compile linear {flags}", status=2))

    def test_bad_shapes(self):
        for shape, text in [({"M=1,N": 2}, "cannot name"), ({"M": 2.5}, "whole number"), ((2, 3), "give it as")]:
            with self.refused(text):
                pantile.compile("linear", shape=shape)

    def test_a_linalg_file_with_an_odd_name(self):
        path = self.folder / os.fsdecode(b"-a $(b) '\xff'.mlir")
        with self.refused(path.name):
            pantile.compile(path)
        shutil.copy(ROOT / "tests/cpu/two_layers.mlir", path)
        layers, w = pantile.compile(path), np.array([[1, 2], [-3, 5]])
        x = self.random(9, 5)[:, 1:3]
        np.testing.assert_allclose(layers(x), x @ w @ w, atol=1e-4)
        with self.refused("arg0: its shape is 9x1, but it must be tensor<?x2xf32>"):
            layers(x[:, :1])
        path.write_text("")
        with self.refused("has changed since it was compiled"):
            layers(self.random(2, 9).T)

    def test_the_size_of_a_result_is_derived(self):
        convolve = pantile.compile(ROOT / "tests/import/cases/dynamic/padded_depthwise_f32.mlir")
        image, taps = self.random(2, 7, 10, 5), self.random(3, 3, 5)
        padded = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
        np.testing.assert_allclose(convolve(image, taps), np.einsum("bhwcij,ijc->bhwc", windows, taps), atol=1e-5)

    def test_the_cache_is_used(self):
        with mock.patch.dict(os.environ, PANTILE_CACHE=str(self.folder)):
            pantile.compile("transpose")
            (entry,) = self.folder.glob("llvmcache-*")
            first = entry.stat().st_ino
            pantile.compile("transpose")
        self.assertEqual([each.stat().st_ino for each in self.folder.glob("llvmcache-*")], [first])

    @unittest.skipUnless(shutil.which("pantile-inspector"), "the inspector was not built")
    def test_a_trace_in_a_notebook(self):
        pantile.compile("transpose", trace=self.folder / "trace")
        found = re.fullmatch(
            r'<iframe [^<>]* srcdoc="([^"<>]*)"></iframe>', pantile.show(self.folder / "trace")._repr_html_()
        )
        self.call("pantile-inspector", "--export", "page.html", self.folder / "trace")
        self.assertEqual(html.unescape(found[1]), (self.folder / "page.html").read_text())
        with self.refused("absent.trace"):
            pantile.show(self.folder / "absent.trace")

    def test_saving_and_loading(self):
        x, w, bias = self.layer()
        linear().save(self.folder / "layer")
        loaded = pantile.load(self.folder / "layer")
        self.check_linear(loaded(x, w, bias), x, w, bias)
        with self.refused("w: its strides are 1, 45, but the package was compiled for a dense tensor"):
            loaded(x, np.asfortranarray(w), bias)
        with self.refused("two_layers.mlir: it is not a pantile package"):
            pantile.load(ROOT / "tests/cpu/two_layers.mlir")

    def test_a_package_with_strides(self):
        self.pantile("compile transpose --shape M=dynamic,N=5 --strides x=Pitch,1 -o strided")
        loaded = pantile.load(self.folder / "strided")
        for x in [self.random(9, 5), self.random(9, 8)[:, :5], self.random(1, 5)]:
            np.testing.assert_array_equal(loaded(x), x.T)
        with self.refused("x: its stride along axis 1 is 2, but it must be 1"):
            loaded(self.random(9, 10)[:, ::2])


if __name__ == "__main__":
    unittest.main()
