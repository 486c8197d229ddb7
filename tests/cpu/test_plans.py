"""cpu-lower-tiles follows the plan in the IR where that is correct, and refuses it where it is not."""

import re
import unittest
from pathlib import Path

import numpy as np
from programs import ProgramTest

IN_PLACE = Path(__file__).resolve().parent / "in_place.mlir"
LINEAR = ["linear", "--shape", "M=19,N=37,K=45"]


class Plans(ProgramTest):
    def planned(self, *kernel, tile="M:12,N:32,K:16"):
        return self.pantile("compile --stop-after cpu-plan-storage --schedule", f"tile={tile} isa=avx2", *kernel)

    def edit(self, text, pattern, replacement):
        edited, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
        self.assertGreater(count, 0, f"{pattern} is not in\n{text}")
        return edited

    def run_ir(self, text, shapes, output_count):
        """Small integers make every sum exact. Returns the inputs, and then the outputs."""
        (self.folder / "k.mlir").write_text(text)
        draw = np.random.default_rng(1)
        inputs = [draw.integers(-9, 10, shape).astype(np.float32) for shape in shapes]
        words = []
        for number, values in enumerate(inputs):
            np.save(self.folder / f"in{number}.npy", values)
            words += ["--in", f"in{number}.npy"]
        for number in range(output_count):
            words += ["--out", f"out{number}.npy"]
        self.pantile("run k.mlir", *words)
        return *inputs, *(np.load(self.folder / f"out{number}.npy") for number in range(output_count))

    def refusal(self, text):
        (self.folder / "k.mlir").write_text(text)
        return self.pantile("compile k.mlir --emit llvm", status=2)

    def test_a_buffer_is_taken_over_after_its_last_read_and_a_yield_is_staged(self):
        text = self.planned(IN_PLACE)
        self.assertEqual(len(re.findall(r"pantile\.mma .*\[\{offset = 0 ", text)), 2)
        self.assertEqual(text.count("staging_offset"), 1)
        a, b, first, second = self.run_ir(text, [(19, 45), (45, 37)], 2)
        np.testing.assert_array_equal(first, a @ b)
        np.testing.assert_array_equal(second, 9 * (a @ b) + 2)

    def test_another_correct_plan_gives_other_code_and_the_same_numbers(self):
        text = self.planned(*LINEAR)
        (self.folder / "usual.mlir").write_text(text)
        usual = self.pantile("compile usual.mlir --emit llvm")
        for pattern, replacement in [
            (r"fuses_epilogue, | \{cpu.plan = \{epilogue\}\}", ""),
            (r"fuses_start, ", ""),
            (r"offset = 0 ", "offset = 640 "),
            (
                r'fuses_epilogue, fuses_start, (instr.*?)"packed", .*?\](.*) \{cpu.plan = \{epilogue\}\}',
                r'\1"few_rows"\2',
            ),
        ]:
            with self.subTest(pattern):
                x, w, bias, y = self.run_ir(self.edit(text, pattern, replacement), [(19, 45), (37, 45), (37,)], 1)
                np.testing.assert_array_equal(y, x @ w.T + bias)
                self.assertNotEqual(self.pantile("compile k.mlir --emit llvm"), usual)

    def test_a_plan_that_does_not_suit_its_kernel_is_refused_at_the_op(self):
        text = self.planned(IN_PLACE)
        for pattern, replacement, message in [
            (r" attributes \{cpu.plan = [^\n]*\}\}", "", "pantile.for is missing"),
            (r"strides = \[32, 1\]", "strides = [16, 1]", "pantile.for does not suit"),
            (r"strides = \[32, 1\]", "strides = [32, 1], window", "pantile.for does not suit"),
            (r'"packed"', '"few_columns"', "pantile.mma does not suit"),
            (r'"packed"', "7", "pantile.mma does not suit"),
            (r"staging_offset = \d+", "staging_offset = 0", "puts a tile where another is still needed"),
            (r"staging_offset = \d+", "staging_offset = 100004", "no multiple of 64"),
            (r"staging_offset = \d+", "staging_offset = 1073741824", "needs over 1 GiB"),
            # The first write now comes after the loop that overwrites what it stores.
            (r"( +pantile.write [^\n]*\n)(.*)( +pantile.write )", r"\2\1\3", "puts a tile where another is still"),
            (r"step 16", "step 8", "must step by the kernel's tile"),
            (r"sizes<M = 12", "sizes<M = 24", "sizes are not those of the kernel's attribute 'tile'"),
            (r"tile = 12 ", "tile = 24 ", "'launch' and 'tile' of this kernel disagree about M"),
        ]:
            with self.subTest(replacement=replacement, message=message):
                printed = self.refusal(self.edit(text, pattern, replacement))
                self.assertIn(message, printed)
                self.assertRegex(printed, r"k\.mlir:\d+: ")


if __name__ == "__main__":
    unittest.main()
