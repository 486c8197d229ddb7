"""A program's constants take at most 1.5 times their size in memory, above a program with none.

Memory is the largest sum of the resident sets of a command and its children, sampled every 2 ms, and no less than the
peak that the system records for any one of them. PANTILE_CONSTANT_MEGABYTES is their size; 500 by default.
"""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
from programs import ProgramTest

COLUMNS = 1000
LAYERS = 2
ROWS = int(os.environ.get("PANTILE_CONSTANT_MEGABYTES", "500")) * 1000 // (4 * LAYERS)


def resident_bytes(process):
    try:
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, children))


def write_model(path, rows, as_resources):
    """Multiplies x by each of LAYERS matrices. The weights are written a row at a time, to keep this process small."""
    random = np.random.default_rng(1)
    x, w, y = f"tensor<1x{COLUMNS}xf32>", f"tensor<{COLUMNS}x{rows}xf32>", f"tensor<1x{rows}xf32>"
    with path.open("w") as file:

        def write_weights():
            for _ in range(COLUMNS):
                file.write(random.random(rows, "f4").tobytes().hex())

        file.write(f"func.func @layers(%x: {x}) -> {y} {{\n  %y0 = arith.constant dense<0.0> : {y}\n")
        for layer in range(LAYERS):
            file.write(f"  %w{layer} = arith.constant " + (f"dense_resource<w{layer}" if as_resources else 'dense<"0x'))
            if not as_resources:
                write_weights()
                file.write('"')
            file.write(f"> : {w}\n  %y{layer + 1} = linalg.matmul ins(%x, %w{layer} : {x}, {w})")
            file.write(f" outs(%y{layer} : {y}) -> {y}\n")
        file.write(f"  return %y{LAYERS} : {y}\n}}\n")
        if as_resources:
            file.write("{-# dialect_resources: {builtin: {")
            for layer in range(LAYERS):
                file.write(f'{", " if layer else ""}w{layer}: "0x40000000')
                write_weights()
                file.write('"')
            file.write("}} #-}\n")


class ConstantMemory(ProgramTest):
    def peak_bytes(self, *words):
        with subprocess.Popen(words, cwd=self.folder, stdout=subprocess.DEVNULL) as program:
            peak = 0
            while not (ended := os.wait4(program.pid, os.WNOHANG))[0]:
                peak = max(peak, resident_bytes(program.pid))
                time.sleep(0.002)
        self.assertEqual(ended[1], 0, words)
        return max(peak, 1024 * ended[2].ru_maxrss)

    def measure(self, form):
        np.save(self.folder / "x.npy", np.ones((1, COLUMNS), "f4"))
        peaks = []
        for rows in (2, ROWS):
            name = "model.mlir"
            write_model(self.folder / name, rows, as_resources=form != "dense")
            if form == "bytecode":
                self.call("mlir-opt", name, "--emit-bytecode", "-o", name := "model.mlirbc")
            compiling = self.peak_bytes("pantile", "compile", name, "-o", "package")
            running = self.peak_bytes("pantile-bench", "run", "package", "--in", "x.npy", "--out", "y.npy")
            peaks.append(np.array([compiling, running]))
        size = 4 * LAYERS * COLUMNS * ROWS
        compiling, running = (peaks[1] - peaks[0]) / size
        print(f"{size / 1e6:.0f} MB as {form}: compiling takes {compiling:.2f} times that, and running {running:.2f}")
        self.assertLess(max(compiling, running), 1.5)

    def test_resources_as_text(self):
        self.measure("resources")

    def test_resources_as_bytecode(self):
        self.measure("bytecode")

    def test_dense_hexadecimal_strings(self):
        self.measure("dense")
