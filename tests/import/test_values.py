"""A value is one value: rounding, fusing, special values and the functions' errors, on PANTILE_TEST_TARGET."""

import os
import unittest

import accuracy
import numpy as np
from accuracy import rounded
from common import CASES, ImportTest, function

TARGET = os.environ.get("PANTILE_TEST_TARGET", "cpu")
IS_AIE = TARGET.startswith("aie")
# The interpreter is a hundred times slower than native code, and runs the same expansions.
IS_INTERPRETED = IS_AIE or TARGET.startswith("nv")


class ValuesTest(ImportTest):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(0)

    def results(self, path, inputs, count=1, flags=()):
        for number, values in enumerate(inputs):
            np.save(self.folder / f"in{number}.npy", values)
        words = [f"--in=in{n}.npy" for n in range(len(inputs))] + [f"--out=out{n}.npy" for n in range(count)]
        self.pantile(f"run --target {TARGET}", path, *words, *flags)
        return [np.load(self.folder / f"out{number}.npy") for number in range(count)]

    def computed(self, element, lines, *inputs, result="T", flags=()):
        """%y of vectors %a, %b and %c, whose type is T. N is their length."""
        text = function(", ".join(f"%{name}: T" for name in "abc"[: len(inputs)]), result, lines)
        text = text.replace("T", f"tensor<Nx{element}>").replace("Nx", f"{len(inputs[0])}x")
        return self.results(self.file(text), inputs, flags=flags)[0]

    def normal(self, *shape, element="f32"):
        return rounded(self.random.normal(size=shape), element).astype(np.float32)

    def test_cases(self):
        for case in sorted(CASES.glob("values/*.mlir")):
            with self.subTest(case.name):
                if case.stem == "float_through_i64" and IS_AIE:
                    self.assertIn("has no arithmetic on i64", self.pantile(f"run --target {TARGET}", case, status=2))
                    continue
                arrays = dict(np.load(case.with_suffix(".npz")))
                inputs, wanted = ([arrays[n] for n in sorted(arrays) if n.startswith(kind)] for kind in ("in", "out"))
                for got, expected in zip(self.results(case, inputs, len(wanted)), wanted, strict=True):
                    np.testing.assert_allclose(got.astype(float), expected, arrays["rtol"], arrays["atol"])

    def test_errors_of_functions(self):
        for element in accuracy.FORMATS:
            count = 2**10 if IS_INTERPRETED else 2**18 if element == "f32" else 2**16
            inputs = accuracy.operands(element, count)
            path = self.file(accuracy.program(element, len(inputs[0])))
            results = self.results(path, [each.astype(np.float32) for each in inputs], len(accuracy.FUNCTIONS))
            for name, error, bound, where in accuracy.worst_errors(element, inputs, results, TARGET == "nv-sm90"):
                with self.subTest(name, element=element):
                    self.assertLessEqual(error, bound, f"at {where}")

    def test_errors_of_activations(self):
        x = np.concatenate([self.random.uniform(-size, size, 300 if IS_INTERPRETED else 30000) for size in (2, 9, 80)])
        x = x.astype(np.float32)
        wide = x.astype(float)
        # These are the operations that the language's sigmoid and silu emit.
        lines = [
            "%one = arith.constant dense<1.0> : T",
            "%n = arith.negf %a : T",
            "%e = math.exp %n fastmath<afn> : T",
            "%d = arith.addf %e, %one : T",
            "%y = arith.divf %a, %d fastmath<afn> : T",
        ]
        distances = accuracy.errors(self.computed("f32", lines, x), wide / (1 + np.exp(-wide)), "f32")
        np.testing.assert_array_less(distances, 5 + 1.5 * abs(wide))
        gelus = {
            "linear_gelu": wide / 2 * accuracy.erfc(-wide / np.sqrt(2)),
            "linear_gelu_tanh": wide / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3))),
        }
        for kernel, wanted in gelus.items():
            got = self.results(kernel, [x[:, None], np.float32([[1]]), np.float32([0])])[0][:, 0]
            np.testing.assert_array_less(abs(got - wanted), 3 * accuracy.ulp_of(wide, "f32"), kernel)

    def test_exact_cases_are_exact(self):
        x, y = accuracy.exact_powers()
        powers = self.computed("f32", ["%y = math.powf %a, %b : T"], np.float32(x), np.float32(y))
        np.testing.assert_array_equal(powers, rounded(x**y, "f32"))
        whole = np.arange(-149.0, 128)
        for name, a, wanted in (
            ("exp2", whole, 2**whole),
            ("log2", 2**whole, whole),
            ("log10", 10.0 ** np.arange(11), np.arange(11)),
            ("exp", [0, -0.0, -np.inf], [1, 1, 0]),
            ("erfc", [0, np.inf, -np.inf], [1, 0, 2]),
        ):
            np.testing.assert_array_equal(self.computed("f32", [f"%y = math.{name} %a : T"], np.float32(a)), wanted)

    def test_ties_of_subnormal_quotients_go_to_even(self):
        halves, b = (each.ravel() for each in np.meshgrid(np.arange(1.0, 60, 2), np.arange(6.0, 120, 4)))
        a = halves * b * 2.0**-150
        got = self.computed("f32", ["%y = arith.divf %a, %b : T"], np.float32(a), np.float32(b))
        np.testing.assert_array_equal(got, rounded(a / b, "f32"))

    def test_a_matmuls_epilogue_divides_as_exactly(self):
        a, b, _ = (np.resize(each, (53, 40)) for each in accuracy.operands("f32", 2**10))
        a[:16], b[:16] = self.normal(2, 16, 40)
        text = accuracy.DIVIDING_EPILOGUE.replace("M", "53").replace("N", "40")
        inputs = [np.ones((53, 1), np.int8), np.ones((1, 40), np.int8), np.float32(a), np.float32(b)]
        with np.errstate(all="ignore"):
            got = self.results(self.file(text), inputs, 2)
            np.testing.assert_array_equal(accuracy.errors(got[0], rounded(a / b, "f32"), "f32"), 0)
            np.testing.assert_array_equal(accuracy.errors(got[1], rounded(1 / b, "f32"), "f32"), 0)

    def test_the_model_of_hopper_approximates_as_an_h100_does(self):
        if TARGET != "nv-sm90":
            self.skipTest("only Hopper's instructions have been measured")
        x, powers, reciprocals = np.load(CASES / "h100_approximations.npy")
        got = self.computed("f32", ["%y = math.exp2 %a : T"], x, flags=["--fast-math"])
        np.testing.assert_array_equal(got, powers)
        got = self.computed("f32", ["%y = arith.divf %a, %b : T"], np.ones_like(x), x, flags=["--fast-math"])
        np.testing.assert_array_equal(got, reciprocals)

    def test_each_operation_rounds_as_written(self):
        lines = ["%p = arith.mulf %a, %b : T", "%s = arith.addf %p, %c : T", "%y = arith.divf %s, %b : T"]
        for element in accuracy.FORMATS:
            a, b, c = self.normal(3, 200, element=element)
            wanted = rounded(rounded(rounded(a.astype(float) * b, element) + c, element) / b, element)
            np.testing.assert_array_equal(self.computed(element, lines, a, b, c), wanted, element)

    def test_flags_and_the_option_allow_fusing(self):
        a, b = self.normal(2, 64)
        residual = rounded(a.astype(float) * b - a * b, "f32") * (not IS_AIE)

        def difference(on_product, on_sum, *flags):
            lines = [
                "%y = linalg.map ins(%a, %b, %c : T, T, T) outs(%a : T) (%p: f32, %q: f32, %r: f32, %old: f32) {",
                f"%m = arith.mulf %p, %q fastmath<{on_product}> : f32",
                f"%d = arith.subf %m, %r fastmath<{on_sum}> : f32",
                "linalg.yield %d : f32 }",
            ]
            return self.computed("f32", lines, a, b, a * b, flags=flags)

        np.testing.assert_array_equal(difference("none", "none"), 0)
        np.testing.assert_array_equal(difference("contract", "none"), 0)
        np.testing.assert_array_equal(difference("contract", "contract"), residual)
        np.testing.assert_array_equal(difference("none", "none", "--fast-math"), residual)

    def test_a_sum_sees_a_shared_product_as_its_other_readers_do(self):
        a, b = self.normal(2, 5, 1)
        inputs = [np.hstack([a, a]), np.hstack([b, -b])]
        lines = [
            "%m = arith.mulf %a, %b : T",
            "%n = arith.negf %m : T",
            "%zeros = arith.constant dense<0.0> : tensor<5xf32>",
            "%y = linalg.reduce { arith.addf } ins(%m : T) outs(%zeros : tensor<5xf32>) dimensions = [1]",
        ]
        text = function("%a: T, %b: T", "tensor<5xf32>, T", lines, "%y, %n")
        sums, _ = self.results(self.file(text.replace("T", "tensor<5x2xf32>")), inputs, 2)
        np.testing.assert_array_equal(sums, 0)

    def test_a_large_integer_is_rounded_once_to_bf16(self):
        ties = np.array([2**power + 2 ** (power - 8) * odd for power in (9, 23, 24, 27, 30) for odd in (1, 3)])
        a = np.concatenate([sign * (ties + step) for sign in (1, -1) for step in (-1, 0, 1)] + [[2**31 - 1, -(2**31)]])
        got = self.computed("i32", ["%y = arith.sitofp %a : T to tensor<Nxbf16>"], np.int32(a), result="tensor<Nxbf16>")
        np.testing.assert_array_equal(got, rounded(a.astype(float), "bf16"))

    def test_a_clamped_float_may_pass_through_i64(self):
        lines = [
            "%low = arith.constant dense<-1.0e9> : T",
            "%high = arith.constant dense<255.0> : T",
            "%u = arith.maximumf %a, %low : T",
            "%v = arith.minimumf %u, %high : T",
            "%w = arith.fptosi %v : T to tensor<Nxi64>",
            "%y = arith.sitofp %w : tensor<Nxi64> to T",
        ]
        got = self.computed("f32", lines, np.float32([3e9, -5e10, 7.9, -7.9]))
        np.testing.assert_array_equal(got, [255, -1e9, 7, -7])

    def test_negative_strides(self):
        a, b = self.normal(4, 5), self.normal(9, 16)
        lines = [
            "%i = tensor.insert_slice %a into %b[7, 14] [4, 5] [-2, -3] : tensor<4x5xf32> into tensor<9x16xf32>",
            "%y = tensor.extract_slice %i[8, 0] [9, 16] [-1, 1] : tensor<9x16xf32> to tensor<9x16xf32>",
        ]
        text = function("%a: tensor<4x5xf32>, %b: tensor<9x16xf32>", "tensor<9x16xf32>", lines)
        got = self.results(self.file(text), [a, b])[0]
        b[7::-2, 14::-3] = a
        np.testing.assert_array_equal(got, b[::-1])

    def test_empty_operands(self):
        lines = [
            "%none = tensor.extract_slice %a[0, 0] [0, 6] [1, 1] : T to tensor<0x6xf32>",
            "%e = math.exp %cache : tensor<6x0xf32>",
            "%p = linalg.matmul ins(%e, %none : tensor<6x0xf32>, tensor<0x6xf32>) outs(%a : T) -> T",
            "%i = tensor.insert_slice %none into %p[2, 0] [0, 6] [1, 1] : tensor<0x6xf32> into T",
            "%j = tensor.concat dim(1) %cache, %i, %e : (tensor<6x0xf32>, T, tensor<6x0xf32>) -> T",
            "%two = arith.constant 2.0 : f32",
            "%f = tensor.pad %none low[1, 0] high[5, 0] { ^bb0(%r: index, %c: index): tensor.yield %two : f32 }",
            "  : tensor<0x6xf32> to T",
            "%y = arith.addf %j, %f : T",
        ]
        text = function("%cache: tensor<6x0xf32>, %a: T", "T", lines).replace("T", "tensor<6x6xf32>")
        a = self.normal(6, 6)
        np.testing.assert_array_equal(self.results(self.file(text), [np.ones((6, 0), np.float32), a])[0], a + 2)


if __name__ == "__main__":
    unittest.main()
