"""Runs imported files on the target that PANTILE_TEST_TARGET names.

Without output files, `pantile run` compares with the file evaluated in f64. PANTILE_TEST_GRAPHS sets how many
generated graphs are tried, at about 0.15 s each.
"""

import os
import unittest

import numpy as np
from common import CASES, ImportTest, function
from graphs import Graph

TARGET = os.environ.get("PANTILE_TEST_TARGET", "xe-pvc")
AGREE = "all agree with the reference"


def cases(pattern):
    return sorted(CASES.glob(pattern))


class NumbersTest(ImportTest):
    def run_file(self, *words, **options):
        return self.pantile(f"run --target {TARGET}", *words, **options)

    def inputs(self, *arrays):
        for number, values in enumerate(arrays):
            np.save(self.folder / f"in{number}.npy", values)
        return [f"--in=in{number}.npy" for number in range(len(arrays))]

    def test_cases(self):
        for case in cases("*.mlir") + cases("frameworks/*.mlir"):
            with self.subTest(case.name):
                self.assertIn(AGREE, self.run_file(case))

    def test_older_spellings_give_what_their_twins_give(self):
        for twin in cases("older/*.modern.mlir"):
            with self.subTest(twin.name):
                self.assertIn(AGREE, self.run_file(twin, "--out", "new.npy"))
                self.assertIn(AGREE, self.run_file(str(twin).replace(".modern", ""), "--out", "old.npy"))
                np.testing.assert_array_equal(np.load(self.folder / "old.npy"), np.load(self.folder / "new.npy"))

    def test_generated_graphs(self):
        # Each target takes other graphs.
        first = 1000 * sum(TARGET.encode())
        for seed in range(first, first + int(os.environ.get("PANTILE_TEST_GRAPHS", "40"))):
            is_hostile = seed % 2 == 1
            graph = Graph(seed, hostile=is_hostile)
            with self.subTest(seed=seed):
                # A hostile graph may give nothing but NaN, or hang on a comparison that can fall either way.
                wanted = f"{AGREE}|could not judge" if graph.is_hostile else AGREE
                self.assertRegex(self.run_file(self.file(str(graph))), wanted)

    def test_dynamic_sizes(self):
        random = np.random.default_rng(0)
        shapes = {
            "gram_f16": [[(37, 21), (37,)], [(1, 1), (1,)]],
            "merged_batch_i8": [[(5, 6, 20), (20, 9)]],
            "padded_depthwise_f32": [[(2, 9, 14, 5), (3, 3, 5)], [(1, 1, 2, 5), (3, 3, 5)]],
        }
        for case in cases("dynamic/*.mlir"):
            for sizes in shapes[case.stem]:
                files = self.inputs(*(random.integers(-9, 9, shape, np.int8) for shape in sizes))
                with self.subTest(case.name, sizes=sizes):
                    self.assertIn(AGREE, self.run_file(case, *files))
                    # The AIE leaves to the launch only a parallel dimension that nothing computes with.
                    if not TARGET.startswith("aie") or case.stem == "merged_batch_i8":
                        self.assertIn(AGREE, self.run_file(case, *files, "--shape", "D0=dynamic"))

    def results_of(self, rules, a, b):
        """Applies each rule's operation to two vectors. A rule's text names them %a and %b, and their type T."""
        element = {"float32": "f32", "int32": "i32", "int8": "i8"}[a.dtype.name]
        lines, types = [], []
        for number, rule in enumerate(rules):
            lines.append(f"%y{number} = {rule if ':' in rule else rule + ' : T'}")
            types.append("tensor<Nxi1>" if "cmp" in rule else rule.partition(" to ")[2] or "T")
        text = function("%a: T, %b: T", ", ".join(types), lines, ", ".join(f"%y{n}" for n in range(len(rules))))
        name = self.file(text.replace("T", f"tensor<Nx{element}>").replace("Nx", f"{len(a)}x"))
        self.run_file(name, *self.inputs(a, b), *(f"--out=out{number}.npy" for number in range(len(rules))))
        return [np.load(self.folder / f"out{number}.npy") for number in range(len(rules))]

    def test_float_functions_at_their_edges(self):
        edges = [
            0.0,
            -0.0,
            0.5,
            -0.5,
            1,
            -1,
            1.5,
            2.5,
            -2.5,
            3,
            -3,
            0.49999997,
            1e-4,
            -0.02,
            7.3,
            np.inf,
            -np.inf,
            np.nan,
        ]
        a, b = (each.ravel().astype(np.float32) for each in np.meshgrid(edges, edges))
        x, y = a.astype(float), b.astype(float)
        with np.errstate(all="ignore"):
            unordered = np.isnan(x) | np.isnan(y)
            rules = {
                "math.floor %a": np.floor(x),
                "math.ceil %a": np.ceil(x),
                "math.roundeven %a": np.rint(x),
                "math.round %a": np.copysign(np.floor(abs(x) + 0.5), x),
                "arith.maxnumf %a, %b": np.fmax(x, y),
                "arith.minimumf %a, %b": np.minimum(x, y),
                "math.copysign %a, %b": np.copysign(x, y),
                "arith.cmpf ugt, %a, %b": unordered | (x > y),
                "arith.cmpf one, %a, %b": ~unordered & (x != y),
                "arith.cmpf ueq, %a, %b": unordered | (x == y),
            }
        for (rule, wanted), got in zip(rules.items(), self.results_of(rules, a, b), strict=True):
            np.testing.assert_array_equal(got, wanted.astype(float), err_msg=rule)

    def test_integer_functions_keep_their_signedness(self):
        for kind in (np.int8, np.int32):
            limits = np.iinfo(kind)
            edges = [limits.min + 1, -100, -7, -2, -1, 1, 2, 3, 7, 100, limits.max]
            a, b = (each.ravel() for each in np.meshgrid([limits.min + 2, 0, *edges], edges))
            u, v = a % 2**limits.bits, b % 2**limits.bits
            rules = {
                "arith.divui %a, %b": u // v,
                "arith.remui %a, %b": u % v,
                "arith.remsi %a, %b": np.fmod(a, b),
                "arith.floordivsi %a, %b": a // b,
                "arith.ceildivsi %a, %b": -(-a // b),
                "arith.muli %a, %b": a * b,
                "arith.maxui %a, %b": np.maximum(u, v),
                "arith.xori %a, %b": a ^ b,
                "arith.cmpi ult, %a, %b": u < v,
                "arith.uitofp %a : T to tensor<Nxf32>": u,
            }
            results = self.results_of(rules, a.astype(kind), b.astype(kind))
            for (rule, wanted), got in zip(rules.items(), results, strict=True):
                np.testing.assert_array_equal(got, wanted.astype(got.dtype), err_msg=rule)
            b = abs(b) % limits.bits
            rules = {"arith.shli %a, %b": a << b, "arith.shrsi %a, %b": a >> b, "arith.shrui %a, %b": u >> b}
            results = self.results_of(rules, a.astype(kind), b.astype(kind))
            for (rule, wanted), got in zip(rules.items(), results, strict=True):
                np.testing.assert_array_equal(got, wanted.astype(kind), err_msg=rule)

    def test_the_reference_rounds_where_the_file_does(self):
        lines = [
            "%n = arith.truncf %a : T to tensor<64xbf16>",
            "%w = arith.extf %n : tensor<64xbf16> to T",
            "%y = arith.subf %w, %a : T",
        ]
        name = self.file(function("%a: T", "T", lines).replace("T", "tensor<64xf32>"))
        self.assertIn(AGREE, self.run_file(name))


if __name__ == "__main__":
    unittest.main()
