"""What runs the passes: `opt` and `--stop-after`, reproducers, the cache, and programs of many kernels."""

import re
import shlex
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

from programs import ProgramTest

PLUGIN = sys.argv.pop() if __name__ == "__main__" else None
SMALL = "--shape M=64,N=64,K=64"


def chain(layers, width=64):
    """A linalg file of equal layers, each a matmul by the same weights."""
    matrix = f"tensor<{width}x{width}xbf16>"
    lines = [
        f"func.func @chain(%v0: {matrix}, %w: {matrix}) -> {matrix} {{",
        "%zero = arith.constant 0.0 : bf16",
        f"%empty = tensor.empty() : {matrix}",
        f"%start = linalg.fill ins(%zero : bf16) outs(%empty : {matrix}) -> {matrix}",
    ]
    for layer in range(layers):
        operands = f"ins(%v{layer}, %w : {matrix}, {matrix}) outs(%start : {matrix})"
        lines.append(f"%v{layer + 1} = linalg.matmul {operands} -> {matrix}")
    return "\n".join([*lines, f"return %v{layers} : {matrix}", "}"])


class Mistakes(ProgramTest):
    def test_each_is_refused_with_what_would_work(self):
        self.pantile(f"compile linear --target xe-pvc {SMALL} --emit kernel -o kernel.mlir")
        self.pantile(f"compile linear --target xe-pvc {SMALL} --stop-after assign-layouts -o late.mlir")
        for line, text in [
            ("compile linear --stop-after nowhere", "choose from build-kernel-ir, merge-kernels"),
            ("compile linear --stop-after 0", "give a position from 1 to"),
            ("compile late.mlir --stop-after plan", "it is the IR after assign-layouts, which comes later than plan"),
            ("compile late.mlir --target cpu", "it has been planned for 'xe-pvc'"),
            ("compile late.mlir --schedule tile=M:8", "start from the IR before the pass plan"),
            ("opt kernel.mlir --target xe-pvc --passes materialise", "materialise cannot run on this IR"),
            ("opt kernel.mlir --passes nonsense", "nonsense"),
            ("opt kernel.mlir --passes merge-kernels{fast}", "merge-kernels takes no options"),
            ("opt missing.mlir --passes cse", "missing.mlir"),
        ]:
            with self.subTest(line):
                self.assertIn(text, self.pantile(line, status=2))

    def test_ir_that_is_cut_short_is_refused_at_its_line(self):
        text = self.pantile(f"compile linear {SMALL} --emit kernel")
        for end in range(text.index("pantile.dimension"), text.rindex("pantile.launch"), 97):
            (self.folder / "cut.mlir").write_text(text[:end])
            self.assertRegex(self.pantile("compile cut.mlir", status=2), r"cut\.mlir:\d+")

    def test_ir_as_an_editor_saves_it(self):
        text = self.pantile(f"compile linear {SMALL} --emit kernel")
        (self.folder / "saved.mlir").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        self.assertEqual(self.pantile("compile saved.mlir --emit kernel"), text)


class Running(ProgramTest):
    def test_a_file_of_ir_is_its_own_reference(self):
        self.pantile("compile softmax --shape M=9,N=70 --emit kernel -o kernel.mlir")
        self.assertIn("all agree with the file's IR", self.pantile("run kernel.mlir --target xe-pvc"))
        self.assertIn("none wrong", self.pantile("check kernel.mlir --target nv-sm90"))
        swapped = ["--insert", "build-tile-ir:swap-differences", "--plugin", PLUGIN]
        self.assertIn("630 of 630 elements differ", self.pantile("run kernel.mlir", *swapped, status=1))


class Reproducer(ProgramTest):
    def test_a_fault_leaves_the_ir_and_a_command_that_meets_it_again(self):
        text = self.pantile(f"compile linear --target cpu {SMALL} --stop-after cpu-lower-tiles")
        # No later pass lowers this op, so the translation to LLVM IR fails.
        broken = text.replace("llvm.return", "gpu.barrier\nllvm.return", 1)
        (self.folder / "broken.mlir").write_text(broken)
        report = self.pantile("compile broken.mlir", status=3, environment={"TMPDIR": str(self.folder)})
        command = shlex.split(re.search(r"to replay it: (.*)", report)[1])
        failed = re.search(r"the pass (\S+) failed", report)[0]
        self.assertNotIn("scf.for", (self.folder / command[-1]).read_text())
        self.assertIn(failed, self.call(*command, status=3, environment={"TMPDIR": str(self.folder)}))


class Cache(ProgramTest):
    def compile(self, line, output="out.pantile"):
        self.pantile(f"compile {line} -o {output}", environment={"PANTILE_CACHE": str(self.folder / "cache")})
        return (self.folder / output).read_bytes()

    def entries(self):
        return sorted(self.folder.glob("cache/llvmcache-*"))

    def test_a_second_compile_takes_the_entry(self):
        softmax = self.compile("softmax")
        (first,) = self.entries()
        self.assertNotEqual(self.compile("softmax --schedule isa=avx2 --fast-math"), softmax)
        (second,) = set(self.entries()) - {first}
        second.write_bytes(first.read_bytes())
        self.assertEqual(self.compile("softmax --schedule isa=avx2 --fast-math"), softmax)

    def test_whatever_changes_the_code_changes_the_key(self):
        base = f"linear --target xe-pvc {SMALL}"
        lines = [base, f"{base} --type bf16", f"{base} --schedule prefetch=0", f"{base} --candidates 2"]
        lines += [f"{base} --name other", base.replace("pvc", "bmg"), base.replace("K=64", "K=65")]
        for line in lines * 2:
            self.pantile(f"compile {line} -o fresh.pantile")
            self.assertEqual(self.compile(line), (self.folder / "fresh.pantile").read_bytes(), line)
        self.assertEqual(len(self.entries()), len(lines))

    def test_constants_come_from_the_program(self):
        for values in ("1.0, 2.0, 3.0", "4.0, 5.0, 6.0"):
            (self.folder / "add.mlir").write_text(
                "func.func @add(%x: tensor<3xf32>) -> tensor<3xf32> {\n"
                f"%c = arith.constant dense<[{values}]> : tensor<3xf32>\n"
                "%y = arith.addf %x, %c : tensor<3xf32>\nreturn %y : tensor<3xf32>\n}"
            )
            self.pantile("compile add.mlir -o fresh.pantile")
            self.assertEqual(self.compile("add.mlir"), (self.folder / "fresh.pantile").read_bytes())
        self.assertEqual(len(self.entries()), 1)

    def test_a_damaged_entry_is_a_miss(self):
        whole = self.compile("softmax")
        (entry,) = self.entries()
        entry.write_bytes(entry.read_bytes()[:-100])
        self.assertEqual(self.compile("softmax"), whole)

    def test_many_processes_share_one_folder(self):
        with ThreadPoolExecutor(8) as pool:
            packages = set(pool.map(lambda number: self.compile("softmax", f"{number}.pantile"), range(16)))
        self.assertEqual((len(packages), len(self.entries())), (1, 1))


class Programs(ProgramTest):
    def test_equal_layers_are_one_kernel(self):
        (self.folder / "chain.mlir").write_text(chain(5))
        text = self.pantile("compile chain.mlir --stop-after merge-kernels")
        self.assertEqual((text.count("pantile.kernel"), text.count("pantile.launch")), (1, 5))
        for target in ("cpu", "xe-pvc", "nv-sm90", "aie-npu2"):
            self.assertIn("all agree", self.pantile(f"run chain.mlir --target {target}"))


if __name__ == "__main__":
    unittest.main()
