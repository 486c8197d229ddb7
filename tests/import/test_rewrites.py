"""The rewrites that join kernels or move data, on the target that PANTILE_TEST_TARGET names.

`pantile run` holds each result to the file as it is written, so these only add how many kernels there may be.
"""

import os
import unittest

import numpy as np
from common import ImportTest, function

TARGET = os.environ.get("PANTILE_TEST_TARGET", "cpu")
IS_GPU = TARGET != "cpu"
MINUS_INFINITY = "0xFF800000"


class Value:
    def __init__(self, name, shape, element):
        self.name, self.shape, self.element = name, tuple(shape), element
        self.type = f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


class Program:
    """Writes linalg as torch-mlir does: an op at a time, on whole tensors."""

    def __init__(self, seed=0):
        self.arguments, self.lines, self.random = [], [], np.random.default_rng(seed)

    def argument(self, shape, element):
        self.arguments.append(Value(f"%arg{len(self.arguments)}", shape, element))
        return self.arguments[-1]

    def add(self, text, shape, element):
        made = Value(f"%v{len(self.lines)}", shape, element)
        self.lines.append(f"{made.name} = {text.replace('RESULT', made.type)}")
        return made

    def splat(self, number, shape, element):
        return self.add(f"arith.constant dense<{number}> : RESULT", shape, element)

    def weights(self, shape, element, least=-1):
        values = self.random.uniform(least, 1, shape).astype({"f16": "f2", "f32": "f4"}[element])
        return self.splat(f'"0x{values.tobytes().hex()}"', shape, element)

    def map(self, op, *operands):
        return self.add(f"{op} {', '.join(x.name for x in operands)} : RESULT", operands[0].shape, operands[0].element)

    def by(self, op, x, number):
        return self.map(op, x, self.splat(number, x.shape, x.element))

    def cast(self, x, element):
        op = "extf" if element == "f32" else "truncf"
        return x if element == x.element else self.add(f"arith.{op} {x.name} : {x.type} to RESULT", x.shape, element)

    def select(self, condition, x, y):
        text = f"arith.select {condition.name}, {x.name}, {y.name} : {condition.type}, RESULT"
        return self.add(text, x.shape, x.element)

    def structured(self, op, inputs, start, rest=""):
        ins = f"ins({', '.join(x.name for x in inputs)} : {', '.join(x.type for x in inputs)})"
        return self.add(f"linalg.{op} {ins} outs({start.name} : RESULT) {rest}", start.shape, start.element)

    def empty(self, shape, element):
        return self.add("tensor.empty() : RESULT", shape, element)

    def product(self, op, x, y, shape):
        return self.structured(op, [x, y], self.splat("0.0", shape, "f32"), "-> RESULT")

    def transpose(self, x, *order):
        start = self.empty([x.shape[axis] for axis in order], x.element)
        return self.structured("transpose", [x], start, f"permutation = {list(order)}")

    def spread(self, x, shape, *added):
        return self.structured("broadcast", [x], self.empty(shape, x.element), f"dimensions = {list(added)}")

    def over_rows(self, op, x, start):
        last = len(x.shape) - 1
        first = self.splat(start, x.shape[:-1], x.element)
        return self.spread(self.structured(f"reduce {{ {op} }}", [x], first, f"dimensions = [{last}]"), x.shape, last)

    def merge(self, x, *groups):
        shape = [int(np.prod([x.shape[axis] for axis in group])) for group in groups]
        return self.add(f"tensor.collapse_shape {x.name} {list(groups)} : {x.type} into RESULT", shape, x.element)

    def split(self, x, shape, *groups):
        text = f"tensor.expand_shape {x.name} {list(groups)} output_shape {list(shape)} : {x.type} into RESULT"
        return self.add(text, shape, x.element)

    def text(self, *results):
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        return function(arguments, ", ".join(x.type for x in results), self.lines, ", ".join(x.name for x in results))


def causal_mask(p, rows, keys):
    body = (
        "^bb0(%m: index, %n: index): %ahead = arith.subi %n, %m : index  %none = arith.constant 0 : index  "
        "%seen = arith.cmpi sle, %ahead, %none : index  tensor.yield %seen : i1"
    )
    seen = p.add(f"tensor.generate {{ {body} }} : RESULT", (rows, keys), "i1")
    return p.select(seen, p.splat("0.0", seen.shape, "f32"), p.splat(MINUS_INFINITY, seen.shape, "f32"))


def softmax(p, x, is_safe):
    start = MINUS_INFINITY if x.element == "f32" else "0xFC00"
    powers = p.map("math.exp", p.map("arith.subf", x, p.over_rows("arith.maximumf", x, start)))
    shares = p.map("arith.divf", powers, p.over_rows("arith.addf", powers, "0.0"))
    if not is_safe:
        return shares
    masked = p.add(f"arith.cmpf oeq, {x.name}, {p.splat(start, x.shape, 'f32').name} : {x.type}", x.shape, "i1")
    return p.select(p.over_rows("arith.andi", masked, "true"), p.splat("0.0", x.shape, "f32"), shares)


def attention(element, mask=None, is_safe=True, rounds=None, sizes=(2, 2, 2, 37, 75, 24)):
    """As PyTorch decomposes it, with `group` heads of queries to each of keys. `rounds` is "scores" or "shares"."""
    batch, heads, group, rows, keys, depth = sizes
    p = Program()
    q = p.transpose(p.argument((batch, rows, heads * group, depth), element), 0, 2, 1, 3)
    k, v = (p.argument((batch, heads, keys, depth), element) for _ in range(2))
    k, v = (p.merge(p.spread(x, (batch, heads, group, keys, depth), 2), [0], [1, 2], [3], [4]) for x in (k, v))
    q, k = (p.by("arith.mulf", p.cast(x, "f32"), 0.45) for x in (q, p.transpose(k, 0, 1, 3, 2)))
    q, k, v = (p.merge(x, [0, 1], [2], [3]) for x in (q, k, v))
    shape = (batch, heads * group, rows, keys)
    scores = p.split(p.product("batch_matmul", q, k, (q.shape[0], rows, keys)), shape, [0, 1], [2], [3])
    if mask == "causal":
        scores = p.map("arith.addf", scores, p.spread(causal_mask(p, rows, keys), shape, 0, 1))
    elif mask:
        scores = p.map("arith.addf", scores, p.spread(p.argument((batch, rows, keys), "f32"), shape, 1))
    shares = softmax(p, p.cast(scores, element) if rounds == "scores" else scores, is_safe)
    shares, v = (p.cast(x, element if rounds else "f32") for x in (p.merge(shares, [0, 1], [2], [3]), v))
    mixed = p.cast(p.product("batch_matmul", shares, v, q.shape), element)
    mixed = p.transpose(p.split(mixed, (*shape[:3], depth), [0, 1], [2], [3]), 0, 2, 1, 3)
    return p.text(p.merge(mixed, [0], [1], [2, 3]))


def linear(p, x, columns, weights=None):
    weights = weights or p.argument((columns, x.shape[-1]), x.element)
    rows = p.merge(x, [0, 1], [2])
    y = p.cast(p.product("matmul", rows, p.transpose(weights, 1, 0), (rows.shape[0], columns)), x.element)
    return p.split(y, (*x.shape[:2], columns), [0, 1], [2])


def convolution(p, x, filters, window, stride):
    """With its padding and a batch norm."""
    batch, channels, height, width = x.shape
    if edge := window // 2:
        zero = f"^bb0(%a: index, %b: index, %c: index, %d: index): %zero = arith.constant 0.0 : {x.element}"
        edges = f"low[0, 0, {edge}, {edge}] high[0, 0, {edge}, {edge}]"
        text = f"tensor.pad {x.name} {edges} {{ {zero}  tensor.yield %zero : {x.element} }} : {x.type} to RESULT"
        x = p.add(text, (batch, channels, height + 2 * edge, width + 2 * edge), x.element)
    shape = (batch, filters, -(-height // stride), -(-width // stride))
    op = f"conv_2d_nchw_fchw {{strides = dense<{stride}> : vector<2xi64>}}"
    y = p.cast(
        p.cast(p.product(op, x, p.weights((filters, channels, window, window), x.element), shape), x.element), "f32"
    )
    mean, variance = p.weights((filters,), "f32"), p.weights((filters,), "f32", least=0.5)
    factor = p.map("math.rsqrt", p.by("arith.addf", p.by("arith.mulf", variance, "50.0"), "1.0e-5"))
    y = p.map("arith.mulf", p.map("arith.subf", y, p.spread(mean, shape, 0, 2, 3)), p.spread(factor, shape, 0, 2, 3))
    return p.cast(y, x.element)


class RewriteTest(ImportTest):
    def check(self, text, *words):
        """Returns the kernel IR, after a run that agrees with the file."""
        name = self.file(text)
        self.assertIn("all agree", self.pantile("run --target", TARGET, name, *words))
        return self.pantile("compile --emit kernel --target", TARGET, name, *words)

    def passes_of_attention(self, text, *words):
        ir = self.check(text, *words)
        self.assertEqual(ir.count("pantile.launch"), 1)
        return ir.count(" carrying(")

    @unittest.skipUnless(IS_GPU, "the CPU holds whole rows of scores")
    def test_attention_is_one_kernel_with_as_few_passes_as_its_roundings_allow(self):
        for passes, options in [
            (1, {"element": "f16"}),
            (1, {"element": "bf16", "mask": "causal", "sizes": (1, 2, 3, 150, 141, 40)}),
            (1, {"element": "f32", "mask": "given", "is_safe": False, "sizes": (2, 1, 1, 9, 70, 8)}),
            (2, {"element": "bf16", "rounds": "shares", "sizes": (1, 2, 1, 33, 50, 16)}),
            (3, {"element": "f16", "rounds": "scores", "is_safe": False, "sizes": (1, 1, 1, 20, 45, 16)}),
        ]:
            with self.subTest(**options):
                self.assertEqual(self.passes_of_attention(attention(**options)), passes)

    @unittest.skipUnless(IS_GPU, "the CPU holds whole rows of scores")
    def test_fast_math_takes_one_pass_and_a_causal_mask_ends_it(self):
        name = self.file(attention("bf16", mask="causal", rounds="shares"))
        ir = self.pantile("compile --emit kernel --fast-math --target", TARGET, name)
        self.assertEqual((ir.count(" carrying("), ir.count("pantile.mma")), (1, 2))
        self.assertRegex(ir, r"carrying\(.*indices = ")

    def test_run_accepts_what_attention_makes_of_an_infinity_in_any_operand(self):
        name = self.file(attention("f16", mask="causal", sizes=(1, 2, 1, 70, 70, 16)))
        for seed in range(3):
            self.assertIn("on extreme inputs, no element", self.pantile("run --target", TARGET, "--seed", seed, name))

    def test_attention_that_divides_after_its_second_matmul(self):
        p = Program()
        q, k, v = (p.argument(shape, "f16") for shape in [(3, 21, 16), (3, 16, 75), (3, 75, 24)])
        x = p.product("batch_matmul", q, k, (3, 21, 75))
        powers = p.map("math.exp", p.map("arith.subf", x, p.over_rows("arith.maximumf", x, MINUS_INFINITY)))
        total = p.structured("reduce { arith.addf }", [powers], p.splat("0.0", (3, 21), "f32"), "dimensions = [2]")
        mixed = p.product("batch_matmul", powers, p.cast(v, "f32"), (3, 21, 24))
        ir = self.check(p.text(p.map("arith.divf", mixed, p.spread(total, mixed.shape, 2))))
        self.assertLessEqual(ir.count("pantile.launch"), 1 if IS_GPU else 3)

    def test_masked_rows_are_zero_or_nan_as_written(self):
        batch, rows, keys, depth = 1, 8, 70, 16
        random = np.random.default_rng(3)
        mask = np.zeros((batch, rows, keys), "f4")
        mask[0, 0], mask[0, 1, :-1], mask[0, 2, 1:], mask[0, 3] = -np.inf, -np.inf, -np.inf, np.finfo("f4").min
        mask[0, 4, 5], mask[0, 5, 66] = np.nan, np.inf
        shapes = [(batch, rows, 1, depth), (batch, 1, keys, depth), (batch, 1, keys, depth)]
        inputs = [*(random.standard_normal(shape).astype("f2") for shape in shapes), mask]
        for number, each in enumerate(inputs):
            np.save(self.folder / f"{number}.npy", each)
        for is_safe in (True, False):
            text = attention("f16", mask="given", is_safe=is_safe, sizes=(batch, 1, 1, rows, keys, depth))
            words = [self.file(text), "--target", TARGET, *(f"--in={number}.npy" for number in range(4))]
            self.pantile("run", *words, "--out", "y.npy")
            y, v = np.load(self.folder / "y.npy")[0], inputs[2][0, 0]
            np.testing.assert_array_equal(y[0], 0 if is_safe else np.nan)
            np.testing.assert_array_equal(y[1:3], [v[-1], v[0]])
            np.testing.assert_allclose(y[3], v.astype("f8").mean(0), atol=1e-3)
            self.assertEqual(list(np.isnan(y[4:]).all(1)), [True, True, False, False])

    def test_projections_and_a_gated_layer_share_kernels(self):
        p = Program()
        x = p.argument((3, 21, 40), "f16")
        q, k, v = (p.by("arith.addf", linear(p, x, 24), f"{number}.5") for number in range(3))
        gated = p.map("arith.mulf", p.map("math.tanh", linear(p, x, 56)), linear(p, x, 56))
        ir = self.check(p.text(q, k, v, linear(p, gated, 40)))
        self.assertLessEqual(ir.count("pantile.launch"), 3 if IS_GPU else 7)

    def test_residual_blocks_in_nchw(self):
        for element, shape in [("f16", (3, 16, 9, 7)), ("f32", (1, 20, 6, 11))]:
            p = Program()
            x = p.argument(shape, element)
            first = p.map("arith.addf", x, convolution(p, x, shape[1], 3, 1))
            inner = p.by("arith.maximumf", convolution(p, first, 24, 3, 2), "0.0")
            y = p.map("arith.addf", convolution(p, inner, 24, 1, 1), convolution(p, first, 24, 1, 2))
            ir = self.check(p.text(y, inner))
            self.assertNotIn("math.sqrt", ir)
            if IS_GPU:
                self.assertIn(f"memref<{shape[1]}x3x3x{shape[1]}x{element}", ir)

    def test_a_dynamic_batch_merged_with_a_dynamic_length(self):
        lines = [
            "%first = arith.constant 0 : index",
            "%second = arith.constant 1 : index",
            "%b = tensor.dim %x, %first : X",
            "%s = tensor.dim %x, %second : X",
            "%count = arith.muli %s, %b : index",
            "%zero = arith.constant 0.0 : f32",
            "%start = tensor.splat %zero[%count] : tensor<?x12xf32>",
            "%rows = tensor.collapse_shape %x [[0, 1], [2, 3]] : X into tensor<?x12xf32>",
            "%p = linalg.matmul ins(%rows, %w : tensor<?x12xf32>, W)",
            "    outs(%start : tensor<?x12xf32>) -> tensor<?x12xf32>",
            "%t = math.tanh %p : tensor<?x12xf32>",
        ]
        back = "%y = tensor.expand_shape %t [[0, 1], [2, 3]] output_shape [SIZES, 3, 4] : tensor<?x12xf32> into X"

        def write(last, result):
            text = function("%x: X, %w: W", result, [*lines, last])
            return self.file(text.replace("X", "tensor<?x?x3x4xf32>").replace("W", "tensor<12x12xf32>"))

        random = np.random.default_rng(4)
        x, w = (random.standard_normal(shape).astype("f4") for shape in [(5, 7, 3, 4), (12, 12)])
        np.save(self.folder / "x.npy", x)
        np.save(self.folder / "w.npy", w)
        words = ["--target", TARGET, "--shape", "D0=dynamic,D1=dynamic"]
        self.pantile("run --in x.npy --in w.npy --out y.npy", write(back.replace("SIZES", "%b, %s"), "X"), *words)
        np.testing.assert_allclose(
            np.load(self.folder / "y.npy").ravel(), np.tanh(x.reshape(-1, 12) @ w).ravel(), atol=1e-5
        )
        for last, result in [
            (back.replace("SIZES", "%s, %b"), "X"),
            ("%y = math.exp %t : tensor<?x12xf32>", "tensor<?x12xf32>"),
            (
                "%y = tensor.extract_slice %t[0, 0] [9, 12] [1, 1] : tensor<?x12xf32> to tensor<9x12xf32>",
                "tensor<9x12xf32>",
            ),
        ]:
            self.assertIn(
                "two dynamic dimensions are merged", self.pantile("compile", write(last, result), *words, status=2)
            )

    def test_a_half_divided_by_a_constant_keeps_its_bits(self):
        x = np.arange(1 << 16, dtype="u2").view("f2")
        np.save(self.folder / "x.npy", x)
        kinds = set()
        for divisor in (1.4140625, 3.0, 0.0999755859375, 6.0, 14.0):
            p = Program()
            name = self.file(p.text(p.by("arith.divf", p.argument(x.shape, "f16"), divisor)))
            self.pantile("run --in x.npy --out y.npy", name)
            with np.errstate(all="ignore"):
                np.testing.assert_array_equal(np.load(self.folder / "y.npy"), x / np.float16(divisor))
            kinds.add("arith.divf" in self.pantile("compile --emit kernel", name))
        self.assertEqual(kinds, {True, False})


if __name__ == "__main__":
    unittest.main()
