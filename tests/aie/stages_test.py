"""The AIE's IR between its passes: it is all that a pass needs, and a damaged file is refused at its line."""

import os
import pathlib
import re
import subprocess
import tempfile
import unittest

LINEAR = ("linear", "--target", "aie-npu1", "--shape", "M=170,N=50,K=40")
SCHEDULE = ("--schedule", "tile=M:48,N:16,K:8 cores=M:2,N:4")
PASSES = (
    "aie-simplify",
    "aie-tile",
    "aie-pack",
    "aie-vectorise",
    "aie-select-instructions",
    "aie-legalise",
    "aie-distribute",
    "aie-form-fifos",
    "aie-write-sequence",
    "aie-older-acquires",
)

# For the IR after each pass: a pattern, what takes the place of its first match, and a part of the refusal.
DAMAGE = {
    "plan": [
        (r"(tile = #pantile.sizes<M = )48", r"\g<1>44", "multiple of 8 on each side"),
        (r"(tile = #pantile.sizes<)M = 48, N = 16", r"\1M = 256, N = 256", "the limit is 65536"),
        (r"cores = #pantile.sizes<M = 2", "cores = #pantile.sizes<M = 5", "rectangle of at most 4 by 4"),
        (r"cores = #pantile.sizes<M = 2", "cores = #pantile.sizes<K = 2", "along parallel dimensions"),
    ],
    "aie-simplify": [
        (r"\[%m \+ M", "[%n + M", "a DMA cannot follow"),
        (r"pantile.write .*", "", "stores nothing"),
    ],
    "aie-pack": [
        ('device = "npu1"', 'device = "npu3"', "pantile_aie.device"),
        ("transfer @first buffer 0", "transfer @first buffer 9", "inside a host buffer"),
        ("transfer @first", "transfer @third", "a stream of its routing"),
        ("repeat trips 2", "repeat trips 6", "inside a host buffer"),
        ("repeat trips 2", "repeat trips 0", "well-formed 'trips'"),
        (r"per_trip \[\d+\]", "per_trip []", "a distance for each repeat"),
        (r"(transfer @second .*)per_row 0", r"\1per_row 0 per_row 1", "expected 'per_column'"),
        (r"block \[48, 8\]", "block [48, 3]", "blocks that divide it"),
        (r"(stream @out .* memref<)\d+", r"\1-1", "expected"),
        ("@out join", "@out distribute", "@out join"),
        ("view in tensor 0", "view in tensor 7", "has 4 tensors"),
        ("view in tensor 0", "view out tensor 0", "may only be read"),
        (r"(view in tensor 0 offset) 0", r"\1 64", "inside its buffer"),
        (r"strip 8 strip_stride 384", "strip 4 strip_stride 4", "in strips that hold"),
        (r"(pantile_aie.read .*strides) \[1\]", r"\1 [200]", "inside its buffer"),
        (r"(.*pantile.mma)", r"aie.objectfifo.release @first(Consume, 1)\n\1", "before its buffer can change"),
        (r"(cores \(.*\)) columns 4", r"\1 columns 3", "serves 8 cores, and the design has 6"),
        ("acquire @second", "acquire @other", "no stream @other"),
    ],
    "aie-distribute": [(r"aie.tile\(3, 3\)", "aie.tile(3, 4)", "no streams for this core")],
    "aie-write-sequence": [(r"host_buffer : memref<\d+", "host_buffer : memref<9998", "takes its host buffers")],
}


class Stages(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = pathlib.Path(folder.name) / "stage.mlir"

    def pantile(self, *words, status=0):
        environment = os.environ | {"PANTILE_CACHE": "off"}
        done = subprocess.run(["pantile", *words], env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout if status == 0 else done.stderr

    def go_on_from(self, text, status=0):
        self.file.write_text(text)
        return self.pantile("compile", self.file, "--target", "aie-npu1", "--emit", "aie", status=status)

    def test_the_same_design_comes_from_each_stage(self):
        words = ("compile", *LINEAR, "--schedule", "older_acquire=1")
        design = self.pantile(*words, "--emit", "aie")
        self.assertIn("subview.access", design)
        for name in PASSES:
            with self.subTest(name):
                self.assertEqual(self.go_on_from(self.pantile(*words, "--stop-after", name)), design)

    def test_upstream_passes_may_follow_every_pass(self):
        insertions = [word for name in PASSES for word in ("--insert", f"{name}:canonicalize,cse")]
        self.assertIn("none wrong, 0 not checked", self.pantile("check", *LINEAR, *insertions))

    def test_a_rejected_plan_gives_way_to_one_that_takes_less_memory(self):
        def bytes_on_a_core(design):
            sizes = re.findall(r"aie.objectfifo @(?:row0|column0|out0_0)\(.* (\d) : i32\).*memref<(\d+)xbf16", design)
            sums = re.findall(r"aie.buffer\(%tile_0_2\).*memref<(\d+)xf32", design)
            return sum(2 * int(depth) * int(count) for depth, count in sizes) + sum(4 * int(count) for count in sums)

        text = self.pantile(
            "compile", "matmul", "--target", "aie-npu1", "--shape", "M=512,N=512,K=64", "--emit", "kernel"
        )
        self.assertGreater(bytes_on_a_core(self.go_on_from(text)), 20000)
        rejected = re.sub(r"(parallel\(.*\))", r"\1 attributes {rejected = [20000]}", text)
        self.assertIn(bytes_on_a_core(self.go_on_from(rejected)), range(1, 20000))

    def test_damage_is_refused_at_its_line(self):
        for name, edits in DAMAGE.items():
            text = self.pantile("compile", *LINEAR, *SCHEDULE, "--stop-after", name)
            for pattern, replacement, complaint in edits:
                with self.subTest(after=name, pattern=pattern):
                    damaged, count = re.subn(pattern, replacement, text, count=1)
                    self.assertEqual(count, 1)
                    refusal = self.go_on_from(damaged, status=2)
                    self.assertIn(complaint, refusal)
                    self.assertRegex(refusal, r"stage\.mlir:\d+: ")


if __name__ == "__main__":
    unittest.main()
