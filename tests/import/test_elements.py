"""Gathers, bit casts and the element types beyond 32-bit arithmetic, on PANTILE_TEST_TARGET, against NumPy."""

import os
import unittest

import numpy as np
from common import ImportTest, function

TARGET = os.environ.get("PANTILE_TEST_TARGET", "cpu")
RANDOM = np.random.default_rng(0)


def generic(inputs, result, body, maps, kinds="parallel"):
    """Lines that make %y. `inputs` are pairs of a value and its type, and the body ends in %r."""
    element = result.rstrip(">").split("x")[-1].removeprefix("tensor<")
    loops = ", ".join(f"d{number}" for number in range(len(kinds.split())))
    all_maps = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps)
    names, types = (", ".join(part) for part in zip(*inputs, strict=True))
    arguments = "".join(f"%x{n}: {kind.rstrip('>').split('x')[-1]}, " for n, (_, kind) in enumerate(inputs))
    iterators = ", ".join(f'"{kind}"' for kind in kinds.split())
    return [
        f"%zero = arith.constant dense<{'0.0' if element.startswith('f') else '0'}> : {result}",
        f"%y = linalg.generic {{indexing_maps = [{all_maps}], iterator_types = [{iterators}]}}",
        f"ins({names} : {types}) outs(%zero : {result}) {{ ^bb0({arguments}%old: {element}):",
        *body,
        f"linalg.yield %r : {element} }} -> {result}",
    ]


class Elements(ImportTest):
    def check(self, arguments, result, lines, inputs, expected):
        """It must agree with NumPy, and with the command's own reference."""
        path = self.file(function(arguments, result, lines))
        words = []
        for number, values in enumerate(inputs):
            np.save(self.folder / f"in{number}.npy", values)
            words.append(f"--in=in{number}.npy")
        self.pantile(f"run --target {TARGET} --out=out.npy", path, *words)
        np.testing.assert_array_equal(np.load(self.folder / "out.npy"), expected)
        self.pantile(f"run --target {TARGET}", path, *words)

    def test_rows_of_a_computed_table_at_i64_ids(self):
        table, ids = RANDOM.normal(size=(50, 33)).astype(np.float32), RANDOM.integers(0, 50, (3, 7))
        body = [
            "%row = arith.index_cast %x0 : i64 to index",
            "%column = linalg.index 2 : index",
            "%r = tensor.extract %n[%row, %column] : tensor<50x33xf32>",
        ]
        result = "tensor<3x7x33xf32>"
        for first, expected in (("arith.negf %t", -table), ("tensor.cast %t : tensor<50x33xf32> to", table)):
            lines = [f"%n = {first}{' :' if 'negf' in first else ''} tensor<50x33xf32>"]
            lines += generic([("%ids", "tensor<3x7xi64>")], result, body, ["d0, d1", "d0, d1, d2"], "parallel " * 3)
            self.check("%t: tensor<50x33xf32>, %ids: tensor<3x7xi64>", result, lines, [table, ids], expected[ids])

    def test_a_map_that_divides_unevenly(self):
        scales, x = np.float32([2, 3, 5]), RANDOM.integers(-9, 9, 20).astype(np.float32)
        inputs = [("%s", "tensor<3xf32>"), ("%x", "tensor<20xf32>")]
        lines = generic(inputs, "tensor<20xf32>", ["%r = arith.mulf %x0, %x1 : f32"], ["d0 floordiv 7", "d0", "d0"])
        self.check(
            "%s: tensor<3xf32>, %x: tensor<20xf32>",
            "tensor<20xf32>",
            lines,
            [scales, x],
            x * scales[np.arange(20) // 7],
        )

    def test_arithmetic_in_64_bits(self):
        a, b = RANDOM.integers(-(2**63), 2**63, (2, 70))
        small = RANDOM.integers(-(2**31), 2**31, 70).astype(np.int32)
        kind = "tensor<70xi64>"
        unsigned = [each.astype(np.uint64) for each in (a, b)]
        cases = {
            "arith.muli %a, %big": a * 0x2545F4914F6CDD1D,
            "arith.muli %s, %s": small.astype(np.int64) ** 2,
            "arith.addi %u, %b": small.astype(np.uint32) + b,
            "arith.floordivsi %a, %s": a // small,
            "arith.shrui %s, %forty": (small.astype(np.uint64) >> np.uint64(40)).astype(np.int64),
            "arith.maxui %a, %b": np.maximum(*unsigned).astype(np.int64),
            "arith.remui %a, %u": (unsigned[0] % small.astype(np.uint32)).astype(np.int64),
        }
        for operation, expected in cases.items():
            with self.subTest(operation):
                lines = [
                    f"%big = arith.constant dense<{0x2545F4914F6CDD1D}> : {kind}",
                    f"%forty = arith.constant dense<40> : {kind}",
                    f"%s = arith.extsi %c : tensor<70xi32> to {kind}",
                    f"%u = arith.extui %c : tensor<70xi32> to {kind}",
                    f"%y = {operation} : {kind}",
                ]
                self.check(f"%a: {kind}, %b: {kind}, %c: tensor<70xi32>", kind, lines, [a, b, small], expected)

    def test_a_sum_of_i32_in_i64(self):
        x = RANDOM.integers(2**30, 2**31, (5, 300)).astype(np.int32)
        body = ["%w = arith.extsi %x0 : i32 to i64", "%r = arith.addi %old, %w : i64"]
        lines = generic([("%x", "tensor<5x300xi32>")], "tensor<5xi64>", body, ["d0, d1", "d0"], "parallel reduction")
        self.check("%x: tensor<5x300xi32>", "tensor<5xi64>", lines, [x], x.sum(1, np.int64))

    def test_bit_casts(self):
        x = RANDOM.normal(size=40).astype(np.float32)
        lines = [
            "%bits = arith.bitcast %x : tensor<40xf32> to tensor<40xi32>",
            "%low = arith.trunci %bits : tensor<40xi32> to tensor<40xi16>",
            "%mask = arith.constant dense<16383> : tensor<40xi16>",
            "%kept = arith.andi %low, %mask : tensor<40xi16>",
            "%y = arith.bitcast %kept : tensor<40xi16> to tensor<40xf16>",
        ]
        self.check(
            "%x: tensor<40xf32>",
            "tensor<40xf16>",
            lines,
            [x],
            (x.view(np.int32).astype(np.int16) & 16383).view(np.float16),
        )

    def test_floats_of_8_bits(self):
        x = np.float32([1.0625, 1.1875, 464, 465, -1e9, 2**-9, 2**-10])
        for kind, expected in (
            ("f8E4M3FN", [1, 1.25, 448, np.nan, np.nan, 2**-9, 0]),
            ("f8E5M2", [1, 1.25, 448, 448, -np.inf, 2**-9, 2**-10]),
        ):
            narrow = f"tensor<7x{kind}>"
            self.check(
                "%x: tensor<7xf32>", narrow, [f"%y = arith.truncf %x : tensor<7xf32> to {narrow}"], [x], expected
            )
            finite = np.nan_to_num(np.float32(expected), neginf=-3)
            self.check(
                f"%x: {narrow}", "tensor<7xf32>", [f"%y = arith.extf %x : {narrow} to tensor<7xf32>"], [finite], finite
            )

    def test_integers_of_4_bits(self):
        packed = RANDOM.integers(0, 256, (2, 2)).astype(np.uint8)
        nibbles = np.stack([packed & 15, packed >> 4], -1).reshape(2, 4)[:, :3].astype(np.int32)
        kind = "tensor<2x3xi32>"
        lines = [
            "%c = arith.constant dense<[[1, -2, 7], [-8, 0, 3]]> : tensor<2x3xi4>",
            f"%a = arith.extui %x : tensor<2x3xi4> to {kind}",
            f"%b = arith.extsi %c : tensor<2x3xi4> to {kind}",
            f"%y = arith.muli %a, %b : {kind}",
        ]
        self.check("%x: tensor<2x3xi4>", kind, lines, [packed], nibbles * [[1, -2, 7], [-8, 0, 3]])


if __name__ == "__main__":
    unittest.main()
