"""`pantile check`, `--insert` and `--plugin` on the command line. The argument is examples/08_plugin.cpp, built."""

import json
import re
import sys
import unittest

import numpy as np
from programs import ProgramTest, verdicts_in

PLUGIN = sys.argv.pop(1)
SMALL = "--shape M=40,N=50,K=70"
DIFFERENCE = """func.func @f(%a: tensor<?x33xf32>, %b: tensor<?x33xf32>) -> tensor<?x33xf32> {
  %0 = linalg.sub ins(%a, %b : tensor<?x33xf32>, tensor<?x33xf32>) outs(%a : tensor<?x33xf32>) -> tensor<?x33xf32>
  return %0 : tensor<?x33xf32>
}"""


class Commands(ProgramTest):
    def swapped(self, line, after, **options):
        return self.pantile(f"{line} --insert {after}:swap-differences --plugin", PLUGIN, **options)

    def test_a_plugin_is_named_wherever_it_goes_in(self):
        for target, after, owner in [
            ("cpu", "cpu-lower-tiles", "piece 0 of the grid"),
            ("xe-bmg", "xe-distribute-lanes", "lane 0"),
            ("nv-sm90", "nv-convert-to-nvvm", "lane 0"),
            ("aie-npu2", "aie-vectorise", "core tile"),
        ]:
            with self.subTest(target):
                text = self.swapped(f"check softmax --target {target} --shape M=9,N=70", after, status=1)
                verdicts = verdicts_in(text)
                position = verdicts.index(("swap-differences", "wrong"))
                self.assertEqual(verdicts[position - 1], (after, "right"))
                self.assertEqual({verdict for _, verdict in verdicts[position + 1 :]}, {"not checked"})
                self.assertIn(owner, text)
                self.assertIn("stock.hpp:", text)

    def test_the_finding_gives_the_numbers_and_the_line_of_a_file(self):
        a, b = np.random.default_rng(0).integers(-99, 99, (2, 5, 33)).astype(np.float32)
        b[:3], b[3, :7] = a[:3], a[3, :7]
        np.save(self.folder / "a", a)
        np.save(self.folder / "b", b)
        (self.folder / "f.mlir").write_text(DIFFERENCE)
        text = self.swapped("check f.mlir --target xe-pvc --in a.npy --in b.npy", "xe-workgroup", status=1)
        found = re.search(r"\[3, 7\] is (\S+), and should be (\S+); (\d+) of 165 elements differ", text)
        self.assertEqual([float(x) for x in found.groups()], [(b - a)[3, 7], (a - b)[3, 7], np.sum(a != b)])
        self.assertIn("f.mlir:2", text)

    def test_an_inserted_pass_is_traced_and_reaches_the_code(self):
        self.swapped("compile softmax --trace a.trace", "build-tile-ir")
        names = [json.loads(line).get("name") for line in (self.folder / "a.trace").read_text().splitlines()]
        self.assertEqual([name for name in names if name][4:6], ["build-tile-ir", "swap-differences"])
        self.swapped("run softmax --shape M=9,N=70", "build-tile-ir", status=1)

    def test_upstreams_clean_ups_are_harmless(self):
        for target, after in [
            ("cpu", "build-tile-ir"),
            ("xe-pvc", "build-tile-ir"),
            ("nv-sm90", "build-tile-ir"),
            ("aie-npu1", "build-tile-ir"),
            ("aie-npu1", "aie-pack"),
            ("nv-sm90", "nv-pipeline"),
            ("nv-sm90", "nv-insert-barriers"),
        ]:
            with self.subTest(target=target, after=after):
                text = self.pantile(f"check linear --target {target} {SMALL} --insert {after}:cse,canonicalize")
                self.assertIn([(after, "right"), ("cse", "right"), ("canonicalize", "right")], triples(text))

    def test_the_name_of_a_pass_that_was_split_stands_for_its_last_part(self):
        text = self.pantile(f"check linear --target nv-sm90 {SMALL} --insert nv-specialise:cse,canonicalize")
        self.assertIn([("nv-insert-barriers", "right"), ("cse", "right"), ("canonicalize", "right")], triples(text))

    def test_an_element_is_followed_to_its_register(self):
        for target, stops in [
            ("xe-pvc", ["xegpu.load_nd", "lane"]),
            ("nv-sm90", ["cp.async.bulk.tensor", "shared memory", "wgmma"]),
            ("aie-npu1", ["DMA", "memory tile", "DMA", "core tile", "aievec.matmul"]),
        ]:
            with self.subTest(target):
                text = self.pantile(f"check linear --target {target} --follow w[37,5]")
                self.assertRegex(text, re.compile(".*".join([r"the way of w\[37,5\]", *stops]), re.DOTALL))

    def test_hopper_runs_on_the_model(self):
        random = np.random.default_rng(1)
        x, w, bias = (random.integers(-4, 5, shape).astype(np.float16) for shape in ((70, 45), (33, 45), (33,)))
        for name, values in {"x": x, "w": w, "bias": bias}.items():
            np.save(self.folder / name, values)
        line = "run linear --target nv-sm90 --device model --in x.npy --in w.npy --in bias.npy --out y.npy"
        self.assertIn("a model", self.pantile(line))
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), x @ w.T + bias)

    def test_refuses_clearly(self):
        (self.folder / "text.so").write_text("no library")
        for flags, cause in [
            ("--insert cse", "write it as AFTER:PASS"),
            ("--insert nowhere:cse", "choose from build-kernel-ir"),
            ("--insert cse#9:cse", "cannot go after 'cse#9'"),
            ("--insert cse:cse{", "cannot insert 'cse{'"),
            ("--insert build-tile-ir:convert-elementwise-to-linalg", "this linalg.generic is not part of tile IR"),
            ("--plugin absent.so", "absent.so"),
            ("--plugin text.so", "text.so"),
            ("--grid 2", "are for logs"),
            ("--follow v[0,0]", "v[0,0]"),
            ("--follow w[50,0]", "w[50,0]"),
            ("--follow w[1", "w[1"),
            ("--time-limit 0", "--time-limit"),
        ]:
            with self.subTest(flags):
                self.assertIn(cause, self.pantile(f"check linear {SMALL} {flags}", status=2))


def triples(text):
    verdicts = verdicts_in(text)
    return [verdicts[start : start + 3] for start in range(len(verdicts))]


if __name__ == "__main__":
    unittest.main()
