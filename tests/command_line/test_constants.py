"""Large constants and chains of temporaries, from a file to a package, a run and a C header."""

import ctypes
import json
import unittest

import numpy as np
from programs import ProgramTest

random = np.random.default_rng(2)


def sum_with(constant, type, tail=""):
    return (
        f"func.func @f(%x: {type}) -> {type} {{\n  %w = arith.constant {constant} : {type}\n"
        f"  %y = arith.addi %x, %w : {type}\n  return %y : {type}\n}}\n{tail}"
    )


def resource(digits):
    return f'{{-# dialect_resources: {{builtin: {{w: "0x04000000{digits}"}}}} #-}}'


class Constants(ProgramTest):
    def result_of(self, name, x):
        np.save(self.folder / "x.npy", x)
        self.pantile(f"compile {name} -o package")
        self.call("pantile-bench", "run", "package", "--in", "x.npy", "--out", "y.npy")
        return np.load(self.folder / "y.npy")

    def test_every_form_of_a_constant_keeps_its_values(self):
        # The larger is mapped as a file and as a package, and comes back from the child in several chunks.
        for count in (5003, 4_300_003):
            w, x = random.integers(-(2**30), 2**30, (2, count), "i4")
            type, digits = f"tensor<{count}xi32>", w.tobytes().hex()
            (self.folder / "dense.mlir").write_text(sum_with(f'dense<"0x{digits.upper()}">', type))
            (self.folder / "resource.mlir").write_text(sum_with("dense_resource<w>", type, resource(digits)))
            self.call("mlir-opt", "resource.mlir", "--emit-bytecode", "-o", "resource.mlirbc")
            for name in ("dense.mlir", "resource.mlir", "resource.mlirbc"):
                with self.subTest(count=count, name=name):
                    np.testing.assert_array_equal(self.result_of(name, x), x + w)

    def test_a_long_string_of_booleans_is_packed_in_bits(self):
        w, x = random.integers(0, 2, (2, 160_000), "u1")
        digits = np.packbits(w, bitorder="little").tobytes().hex()
        (self.folder / "m.mlir").write_text(
            sum_with(f'dense<"0x{digits}">', "tensor<160000xi1>").replace("addi", "xori")
        )
        np.testing.assert_array_equal(self.result_of("m.mlir", x), x ^ w)

    def test_a_damaged_long_string_is_refused_at_its_line(self):
        for digits in ("00" * 19_999 + "0g", "00" * 19_999, "00" * 19_999 + "0"):
            (self.folder / "m.mlir").write_text(sum_with(f'dense<"0x{digits}">', "tensor<5000xi32>"))
            self.assertIn("m.mlir:2", self.pantile("compile m.mlir", status=2))


class Temporaries(ProgramTest):
    def test_a_header_shares_memory_between_temporaries_of_different_sizes(self):
        widths = [5, 9, 3, 17, 6, 11, 4]
        weights = [random.integers(-3, 4, pair, "i4") for pair in zip(widths, widths[1:], strict=False)]
        lines = ["%c0 = arith.constant 0 : index", "%zero = arith.constant 0 : i32"]
        lines.append("%rows = tensor.dim %h0, %c0 : tensor<?x5xi32>")
        for n, w in enumerate(weights):
            a, b, c = (f"tensor<{shape}xi32>" for shape in (f"?x{len(w)}", f"{len(w)}x{len(w.T)}", f"?x{len(w.T)}"))
            lines += [
                f"%w{n} = arith.constant dense<{w.tolist()}> : {b}",
                f"%e{n} = tensor.empty(%rows) : {c}",
                f"%z{n} = linalg.fill ins(%zero : i32) outs(%e{n} : {c}) -> {c}",
                f"%h{n + 1} = linalg.matmul ins(%h{n}, %w{n} : {a}, {b}) outs(%z{n} : {c}) -> {c}",
            ]
        body = "\n".join([*lines, f"return %h6 : {c}"])
        (self.folder / "m.mlir").write_text(f"func.func @f(%h0: tensor<?x5xi32>) -> {c} {{\n{body}\n}}")
        self.pantile("compile m.mlir -o package")
        manifest = json.loads((self.folder / "package").read_bytes().split(b"\n")[1])
        self.assertEqual([each["role"] for each in manifest["buffers"]].count("temporary"), 5)
        self.pantile("compile m.mlir --emit object -o m.o")
        self.assertEqual((self.folder / "m.h").read_text().count("= malloc(slot"), 2)

        (self.folder / "user.c").write_text('#include "m.h"\nint f(void* x, void* y) { return pantile_f(x, y, 37); }')
        self.call("cc", "-shared", "-fPIC", "user.c", "m.o", "-o", "user.so")
        x, y = random.integers(-9, 10, (37, 5), "i4"), np.full((37, 4), -12345, "i4")
        self.assertEqual(ctypes.CDLL(self.folder / "user.so").f(x.ctypes, y.ctypes), 0)
        np.testing.assert_array_equal(y, np.linalg.multi_dot([x, *weights]))


if __name__ == "__main__":
    unittest.main()
