"""What exported models hold beyond loop nests, on the target that PANTILE_TEST_TARGET names, against NumPy."""

import os
import unittest

import numpy as np
from common import CASES, ImportTest, function

TARGET = os.environ.get("PANTILE_TEST_TARGET", "cpu")
NAMES = {"float32": "f32", "float16": "f16", "int32": "i32", "int64": "i64", "bool": "i1"}
random = np.random.default_rng(5)


def normal(*shape, dtype="f4"):
    return random.standard_normal(shape).astype(dtype)


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{NAMES[array.dtype.name]}>"


def softmax(scores):
    weights = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e30))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30)


class ModelTest(ImportTest):
    def write(self, inputs, result, lines):
        """In `lines`, {x} stands for the type of the input x, and {y} for that of the result."""
        types = {name: type_of(each) for name, each in (inputs | {"y": result}).items()}
        for name, kind in types.items():
            lines = [line.replace(f"{{{name}}}", kind) for line in lines]
        for name, each in inputs.items():
            np.save(self.folder / f"{name}.npy", each)
        arguments = ", ".join(f"%{name}: {types[name]}" for name in inputs)
        return [self.file(function(arguments, types["y"], lines)), "--target", TARGET]

    def check(self, inputs, expected, lines, tolerance=0):
        """Returns how many kernels it took."""
        words = self.write(inputs, expected, lines)
        self.pantile("run", *words, *(f"--in={name}.npy" for name in inputs), "--out", "y.npy")
        np.testing.assert_allclose(np.load(self.folder / "y.npy"), expected, rtol=tolerance, atol=tolerance)
        return self.pantile("compile --emit kernel", *words).count("pantile.launch")

    def test_the_idioms_of_exports(self):
        for case in (CASES / "models").glob("*.mlir"):
            with self.subTest(case.name):
                self.assertIn("all agree", self.pantile("run --target", TARGET, case))

    def test_a_layer_norm_in_f64_is_one_kernel_with_a_note(self):
        case = CASES / "models/layer_norm_f64_variance.mlir"
        text = self.pantile("compile --emit kernel --target", TARGET, case)
        self.assertEqual(text.count("pantile.launch"), 1)
        self.assertEqual(text.count("pantile.reduce"), 2)
        self.assertIn(":30: f64 is computed in f32", text)
        self.assertIn(":30: this computes in f64", self.pantile("compile --refuse-f64", case, status=2))

    def test_a_bad_id_is_an_error_from_the_launch(self):
        text = (CASES / "models/embedding_i64_ids.mlir").read_text().replace("dense<63>", "dense<-1>")
        table, ids = normal(64, 24), random.integers(0, 64, (2, 7))
        np.save(self.folder / "table.npy", table)
        for last, message in [(63, ""), (64, ":16: this assertion fails: index must be smaller"), (-(2**32), ":18:")]:
            ids[-1, -1] = last
            np.save(self.folder / "ids.npy", ids)
            line = f"run {self.file(text)} --target {TARGET} --in ids.npy --in table.npy --out y{last}.npy"
            self.assertIn(message, self.pantile(line, status=2 if message else 0))
            self.assertEqual((self.folder / f"y{last}.npy").exists(), not message)
            if not message:
                np.testing.assert_array_equal(np.load(self.folder / "y63.npy"), table[ids])

    def test_scans(self):
        for dialect, length, inclusive in [
            ("tm_tensor", 77, True),
            ("iree_linalg_ext", 9, False),
            ("tm_tensor", 1, True),
        ]:
            x, start = random.integers(-(2**40), 2**40, (3, length, 5)), random.integers(-9, 9, (3, 5))
            sums = x.cumsum(1)
            lines = [
                f"%y, %last = {dialect}.scan dimension(1) inclusive({str(inclusive).lower()})",
                "ins(%x : {x}) outs(%x, %start : {x}, {start}) { ^bb0(%a: i64, %b: i64):",
                f"%sum = arith.addi %a, %b : i64  {dialect}.yield %sum : i64 }} -> {{x}}, {{start}}",
            ]
            self.check({"x": x, "start": start}, sums if inclusive else sums - x + start[:, None], lines)

    def test_scatters_take_repeated_indices_in_order(self):
        x, updates, rows = normal(9, 21), normal(5, 21), np.array([7, 0, 7, 8, 3])
        replaced, added = x.copy(), x.copy()
        for row, update in zip(rows, updates, strict=True):
            replaced[row] = update
            added[row] += update
        operands = (
            "unique_indices(false) ins(%updates, %rows : {updates}, {rows}) outs(%x : {x}) { ^bb0(%a: f32, %b: f32):"
        )
        lines = [
            "%y = tm_tensor.scatter {dimension_map = array<i64: 0>}",
            operands,
            "tm_tensor.yield %a : f32 } -> {x}",
        ]
        self.check({"x": x, "updates": updates[:, None], "rows": rows[:, None]}, replaced, lines)
        lines = ["%y = iree_linalg_ext.scatter dimension_map = [0]", operands]
        lines += ["%sum = arith.addf %a, %b : f32  iree_linalg_ext.yield %sum : f32 } -> {x}"]
        self.check({"x": x, "updates": updates, "rows": rows.astype("i4")}, added, lines)

    def test_attention_with_a_mask_that_hides_a_whole_row(self):
        q, k, v = normal(2, 37, 24), normal(2, 45, 24), normal(2, 45, 20)
        mask = random.random((2, 37, 45)) < 0.7
        mask[1, 5] = False
        expected = (softmax(np.where(mask, q @ k.swapaxes(1, 2) / 24**0.5, -np.inf)) @ v).astype("f4")
        inputs, ending = {"q": q, "k": k, "v": v, "mask": mask}, "outs(%empty : {y})"
        lines = [
            "%empty = tensor.empty() : {y}",
            "%y = tm_tensor.attention ins(%q, %k, %v, %mask : {q}, {k}, {v}, {mask})",
        ]
        kernels = self.check(inputs, expected, [*lines, ending, "-> {y}"], 1e-5)
        self.assertEqual(kernels, 1)
        maps = ", ".join(
            f"affine_map<(b, m, d, n, e) -> ({each})>"
            for each in ["b, m, d", "b, n, d", "b, n, e", "", "b, m, n", "b, m, e"]
        )
        lines[1:] = [
            f"%scale = arith.constant {24**-0.5} : f32",
            f"%y = iree_linalg_ext.attention {{indexing_maps = [{maps}]}}",
            "ins(%q, %k, %v, %scale, %mask : {q}, {k}, {v}, f32, {mask})",
        ]
        self.check(inputs, expected, [*lines, ending, "{ ^bb0(%s: f32): iree_linalg_ext.yield %s : f32 } -> {y}"], 1e-5)

    def test_a_product_a_softmax_and_a_product_across_reshapes(self):
        q, k, v = normal(6, 19, 16), normal(6, 16, 35), normal(6, 35, 18)
        lines = [
            "%zeros = arith.constant dense<0.0> : FLAT",
            "%s = linalg.batch_matmul ins(%q, %k : {q}, {k}) outs(%zeros : FLAT) -> FLAT",
            "%h = tensor.expand_shape %s [[0, 1], [2], [3]] output_shape [2, 3, 19, 35] : FLAT into HEADS",
            "%p = linalg.softmax dimension(3) ins(%h : HEADS) outs(%h : HEADS) -> HEADS",
            "%f = tensor.collapse_shape %p [[0, 1], [2], [3]] : HEADS into FLAT",
            "%start = arith.constant dense<0.0> : {y}",
            "%y = linalg.batch_matmul ins(%f, %v : FLAT, {v}) outs(%start : {y}) -> {y}",
        ]
        lines = [
            each.replace("FLAT", "tensor<6x19x35xf32>").replace("HEADS", "tensor<2x3x19x35xf32>") for each in lines
        ]
        self.assertEqual(self.check({"q": q, "k": k, "v": v}, softmax(q @ k) @ v, lines, 1e-4), 1)

    def test_padded_convolutions_become_matmuls(self):
        for layout, stride in [("nchw_fchw", 1), ("nchw_fchw", 2), ("nhwc_hwcf", 2)]:
            x, w = (random.integers(-9, 9, shape).astype("f4") for shape in [(2, 3, 9, 11), (17, 3, 3, 2)])
            padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
            windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::stride, ::stride]
            y, pads = np.einsum("bchwij,fcij->bfhw", windows, w), "[0, 0, 1, 1]"
            if layout == "nhwc_hwcf":
                x, padded, y = (each.transpose(0, 2, 3, 1).copy() for each in (x, padded, y))
                w, pads = w.transpose(2, 3, 1, 0).copy(), "[0, 1, 1, 0]"
            lines = [
                f"%w = arith.constant dense<{w.tolist()}> : {type_of(w)}",
                "%zero = arith.constant 0.0 : f32  %start = arith.constant dense<0.0> : {y}",
                f"%padded = tensor.pad %x low{pads} high{pads} {{ ^bb0(%a: index, %b: index, %c: index, %d: index):",
                f"tensor.yield %zero : f32 }} : {{x}} to {type_of(padded)}",
                f"%y = linalg.conv_2d_{layout} {{strides = dense<{stride}> : vector<2xi64>}}",
                f"ins(%padded, %w : {type_of(padded)}, {type_of(w)}) outs(%start : {{y}}) -> {{y}}",
            ]
            with self.subTest(layout, stride=stride):
                self.assertGreater(self.check({"x": x}, y, lines), 1)

    def test_arithmetic_on_8_bit_floats_rounds_each_step(self):
        x = np.array([16, 17, 18, 3, 448, -0.0, 2**-9, 240], "f4")
        lines = [
            "%a = arith.truncf %x : {x} to tensor<8xf8E4M3FN>  %one = arith.constant dense<1.0> : tensor<8xf8E4M3FN>",
            "%b = arith.addf %a, %one : tensor<8xf8E4M3FN>  %c = arith.mulf %b, %a : tensor<8xf8E4M3FN>",
            "%y = arith.extf %c : tensor<8xf8E4M3FN> to {y}",
        ]
        self.check({"x": x}, np.array([256, 256, 352, 12, np.nan, -0.0, 2**-9, np.nan], "f4"), lines)

    def test_loops_and_conditions(self):
        x = random.integers(-99, 99, (5, 33), "i4")
        x[[0, 1, 3], 0] = 4, 9, -2
        expected = x.copy()
        for row in (1, 3):
            expected[row] = expected[row - 1] * 2 if x[row, 0] > x[0, 0] else -expected[row - 1]
        lines = [
            "%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c2 = arith.constant 2 : index",
            "%c5 = arith.constant 5 : index  %first = tensor.extract %x[%c0, %c0] : {x}",
            "%y = scf.for %row = %c1 to %c5 step %c2 iter_args(%all = %x) -> {x} {",
            "%before = arith.subi %row, %c1 : index  %own = tensor.extract %x[%row, %c0] : {x}",
            "%old = tensor.extract_slice %all[%before, 0] [1, 33] [1, 1] : {x} to tensor<33xi32>",
            "%rises = arith.cmpi sgt, %own, %first : i32  %zeros = arith.constant dense<0> : tensor<33xi32>",
            "%new = scf.if %rises -> tensor<33xi32> { %twice = arith.addi %old, %old : tensor<33xi32>",
            'cf.assert %rises, "only where it is taken"  scf.yield %twice : tensor<33xi32> } else {',
            "%negative = arith.subi %zeros, %old : tensor<33xi32>  scf.yield %negative : tensor<33xi32> }",
            "%next = tensor.insert_slice %new into %all[%row, 0] [1, 33] [1, 1] : tensor<33xi32> into {x}",
            "scf.yield %next : {x} }",
        ]
        self.check({"x": x}, expected, lines)


if __name__ == "__main__":
    unittest.main()
