"""The IR between Hopper's passes: it runs, it can be read back, and its ops refuse what makes no sense."""

import unittest
from pathlib import Path

from programs import ProgramTest, verdicts_in

PASSES = Path(__file__).parents[1] / "passes" / "nv"
TILE = "tile=M:64,N:64,K:64"
MATMUL = ["matmul", "--shape", "M=64,N=64,K=128", "--schedule", TILE]
SPLIT = ["matmul", "--shape", "M=100,N=64,K=250", "--schedule", f"{TILE} cluster=M:2,K:2"]
CHAINED = [PASSES / "nv-select-wgmma.mlir", "--schedule", f"{TILE},D:64 stages=2"]
GATED = [PASSES / "nv-widen-wgmma.mlir", "--schedule", f"{TILE} warpgroups=M:1,N:1 stages=2"]
DEFERRED = ["matmul", "--shape", "M=dynamic,N=256,K=64", "--schedule", "tile=M:128,N:256,K:64"]


class HopperIr(ProgramTest):
    def own_passes(self):
        return [word for word in self.pantile("passes --target nv-sm90").split() if word.startswith("nv-")]

    def test_every_pass_is_checked(self):
        for kernel in [SPLIT, CHAINED, GATED]:
            with self.subTest(kernel):
                verdicts = dict(verdicts_in(self.pantile("check --target nv-sm90", *kernel)))
                self.assertEqual({verdicts[name] for name in self.own_passes()}, {"right"})

    def test_every_op_is_read_back(self):
        for kernel in [SPLIT, CHAINED, GATED, DEFERRED]:
            unbroken = self.pantile("compile --target nv-sm90 --emit ptx", *kernel)
            for name in ["nv-pipeline", "nv-assign-roles", "nv-insert-barriers", "optimize-llvm"]:
                with self.subTest(kernel, after=name):
                    self.pantile(f"compile --target nv-sm90 --stop-after {name} -o stopped.mlir", *kernel)
                    self.assertEqual(self.pantile("compile stopped.mlir --target nv-sm90 --emit ptx"), unbroken)

    def test_a_flawed_op_is_refused_at_its_line(self):
        text = self.pantile("compile --target nv-sm90 --stop-after nv-allocate-shared", *MATMUL)
        for old, new, complaint in [
            ("swizzle=128>", "swizzle=48>", "the swizzle must be 32, 64 or 128 bytes"),
            (" rows=64", "", "needs rows=N"),
            ("rows=64", "rows=65", "needs from one row to all of them"),
            ("along=0 rows", "along=1 rows", "needs its rows along a dimension before the last"),
            ("shared<64x64xf16", "shared<32x128xf16", "needs from one row to all of them"),
            ("shared<64x64xf16", "shared<64x128xf16", "needs matrices that fit in a stage"),
            ("stages=2", "stages=33", "from 2 to 32 stages"),
            ("stage_bytes=16384", "stage_bytes=16400", "needs stages at multiples of 1024 bytes"),
            ("buffers=1", "buffers=0", "at least one buffer"),
        ]:
            with self.subTest(new):
                self.assertIn(old, text)
                (self.folder / "edited.mlir").write_text(text.replace(old, new))
                message = self.pantile("compile edited.mlir --target nv-sm90 --emit ptx", status=2)
                self.assertRegex(message, rf"\w:\d+.*{complaint}")


if __name__ == "__main__":
    unittest.main()
