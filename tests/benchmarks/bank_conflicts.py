"""Holds the inspector's counts of shared-memory wavefronts to a count made here, and to Nsight Compute's.

    python bank_conflicts.py prepare FOLDER    with the inspector and LLVM: writes the kernel, and reads the window
    python bank_conflicts.py profile FOLDER    on an NVIDIA GPU with ncu
    python bank_conflicts.py compare FOLDER

One warp makes each access once. The PTX is compiled from the very file that the inspector opens.
`prepare` needs the paths that `run`, beside this file, sets.
"""

import csv
import ctypes
import json
import re
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path
from typing import NamedTuple


class Access(NamedTuple):
    """Lane l takes `size` bytes at (l // share % rows) * stride, XOR (l % phases) * size."""

    op: str
    size: int
    stride: int
    phases: int = 1
    share: int = 1
    rows: int = 32

    def address(self, lane):
        return (lane // self.share % self.rows * self.stride) ^ (lane % self.phases * self.size)


ACCESSES = {
    "ldmatrix_plain": Access("ldmatrix", 16, 128),
    "ldmatrix_swizzled": Access("ldmatrix", 16, 128, phases=8),
    "ldmatrix_half_swizzled": Access("ldmatrix", 16, 128, phases=4),
    "stmatrix_plain": Access("stmatrix", 16, 128),
    "stmatrix_swizzled": Access("stmatrix", 16, 128, phases=8),
    "load4_column": Access("load", 4, 128),
    "load4_swizzled": Access("load", 4, 128, phases=32),
    "load4_padded": Access("load", 4, 132),
    "load4_stride6": Access("load", 4, 24),
    "load4_broadcast": Access("load", 4, 0),
    "load8_dense": Access("load", 8, 8),
    "load8_column": Access("load", 8, 128),
    "load16_column": Access("load", 16, 128),
    "load16_swizzled": Access("load", 16, 128, phases=8),
    "store4_column": Access("store", 4, 128),
    "store4_swizzled": Access("store", 4, 128, phases=32),
    "store16_column": Access("store", 16, 128),
    "store16_swizzled": Access("store", 16, 128, phases=8),
    "load8_pairs": Access("load", 8, 8, share=2),
    "load8_halves": Access("load", 8, 8, rows=16),
    "load8_alternate": Access("load", 8, 8, rows=2),
    "load8_pairs_column": Access("load", 8, 128, share=2),
    "load16_broadcast": Access("load", 16, 0),
    "load16_pairs": Access("load", 16, 16, share=2),
    "load16_fours": Access("load", 16, 16, share=4),
    "load16_quarters": Access("load", 16, 16, rows=8),
    "load16_alternate": Access("load", 16, 16, rows=2),
    "load16_pairs_column": Access("load", 16, 128, share=2),
    "store16_pairs": Access("store", 16, 16, share=2),
    "ldmatrix_pairs": Access("ldmatrix", 16, 16, share=2),
}
MATRIX = (
    "layout = #nvvm.mma_layout<row>, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, "
    "eltType = #nvvm.ld_st_matrix_elt_type<b16>"
)


def count_wavefronts(access):
    """Each group of lanes that could fill the 32 banks once takes as many as the most words that it wants of one."""
    addresses = [access.address(lane) for lane in range(32)]
    # A load counts two lanes as one if, in every four, they want the same in twos.
    fours = [addresses[first : first + 4] for first in range(0, 32, 4)]
    is_paired = all(a == b and c == d for a, b, c, d in fours) or all(a == c and b == d for a, b, c, d in fours)
    group = min(128 // access.size * (2 if is_paired and access.op == "load" else 1), 32)
    wanted = [
        {access.address(lane) // 4 + word for lane in range(first, first + group) for word in range(access.size // 4)}
        for first in range(0, 32, group)
    ]
    return sum(max(Counter(word % 32 for word in words).values()) for words in wanted)


def code_of(name, access):
    vector = f"vector<{access.size // 4}xi32>" if access.size > 4 else "i32"
    fragments = "!llvm.struct<(i32, i32, i32, i32)>"
    aligned = f"{{alignment = {access.size} : i64}}"
    body = {
        "load": f"%data = llvm.load volatile %place {aligned} : !llvm.ptr<3> -> {vector}\n"
        f"  llvm.store volatile %data, %out : {vector}, !llvm.ptr",
        "store": f"%data = llvm.load %out : !llvm.ptr -> {vector}\n"
        f"  llvm.store volatile %data, %place {aligned} : {vector}, !llvm.ptr<3>",
        "ldmatrix": f"%data = nvvm.ldmatrix %place {{num = 4 : i32, {MATRIX}}} : (!llvm.ptr<3>) -> {fragments}\n"
        f"  llvm.store volatile %data, %out : {fragments}, !llvm.ptr",
        "stmatrix": f"nvvm.stmatrix %place, %lane, %lane, %lane, %lane {{{MATRIX}}} : !llvm.ptr<3>, i32, i32, i32, i32",
    }[access.op]
    constants = "".join(
        f"  %{field} = llvm.mlir.constant({getattr(access, field)} : i32) : i32\n" for field in access._fields[1:]
    )
    code = f"""{constants}  %lane = nvvm.read.ptx.sreg.laneid : i32
  %owner = llvm.udiv %lane, %share : i32
  %row = llvm.urem %owner, %rows : i32
  %start = llvm.mul %row, %stride : i32
  %phase = llvm.urem %lane, %phases : i32
  %shift = llvm.mul %phase, %size : i32
  %byte = llvm.xor %start, %shift : i32
  %tile = llvm.mlir.addressof @tile : !llvm.ptr<3>
  %place = llvm.getelementptr %tile[%byte] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i8
  {body}
  nvvm.barrier0
"""
    return re.sub(r"%(?!out)", f"%{name}.", code)


def prepare(folder):
    from desktop import DesktopTest  # noqa: PLC0415, as the GPU's host has only this file.

    folder.mkdir(parents=True, exist_ok=True)
    text = "llvm.mlir.global external @tile() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>\n"
    text += "llvm.func @accesses(%out: !llvm.ptr) attributes {nvvm.kernel} {\n"
    text += "".join(code_of(*each) for each in ACCESSES.items()) + "  llvm.return\n}\n"
    text = "module {\n" + textwrap.indent(text, "  ") + "}\n"
    (folder / "kernel.log").write_text("// -----// IR Dump After accesses //----- //\n" + text)
    llvm = subprocess.run(
        ["mlir-translate", "--mlir-to-llvmir", folder / "kernel.log"], stdout=subprocess.PIPE, check=True
    )
    words = ["llc", "-mtriple=nvptx64-nvidia-cuda", "-mcpu=sm_90", "-mattr=+ptx80", "-o", folder / "kernel.ptx"]
    subprocess.run(words, input=llvm.stdout, check=True)
    lines = [
        number for number, line in enumerate(text.splitlines(), 1) if re.search(r"(volatile|matrix) .*\.place", line)
    ]
    window, shown = DesktopTest(), {}
    DesktopTest.setUpClass()
    window.setUp()
    try:
        for name, line in zip(ACCESSES, lines, strict=True):
            window.start(folder.resolve() / "kernel.log", "--tab", "access", "--line", line)
            shown[name] = int(re.search(r"(\d+) wavefront", window.see("ank conflict: ")[0])[1])
            window.quit()
    finally:
        window.doCleanups()
        DesktopTest.doClassCleanups()
    (folder / "shown.json").write_text(json.dumps(shown))


def launch(folder):
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, function, out = (ctypes.c_void_p() for _ in range(4))

    def call(name, *arguments):
        if status := getattr(cuda, name)(*arguments):
            raise SystemExit(f"{name} failed with error {status}")

    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), (folder / "kernel.ptx").read_bytes())
    call("cuMemAlloc_v2", ctypes.byref(out), ctypes.c_size_t(256))
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(out))
    call("cuModuleGetFunction", ctypes.byref(function), module, b"accesses")
    call("cuLaunchKernel", function, 1, 1, 1, 32, 1, 1, 8192, None, parameters, None)
    call("cuCtxSynchronize")


def profile(folder):
    words = ["ncu", "--clock-control", "none", "--section", "SourceCounters", "--page", "source", "--csv"]
    subprocess.run([*words, "--log-file", folder / "ncu.csv", sys.executable, __file__, "launch", folder], check=True)


def compare(folder):
    shown = json.loads((folder / "shown.json").read_text())
    # The report has a row for each machine instruction. The barriers keep the accesses in their order.
    rows = csv.DictReader([line for line in (folder / "ncu.csv").read_text().splitlines() if line.startswith('"')][1:])
    profiled = [int(row["L1 Wavefronts Shared"]) for row in rows if re.match(r" *(LDS|STS)", row["Source"])]
    print(f"{'wavefronts of':24}{'inspector':>10}{'counted':>10}{'Nsight':>10}")
    wrong = 0
    for (name, access), measured in zip(ACCESSES.items(), profiled, strict=True):
        counts = shown[name], count_wavefronts(access), measured
        wrong += len(set(counts)) > 1
        print(f"{name:24}" + "".join(f"{each:10}" for each in counts) + ("  DIFFERENT" if len(set(counts)) > 1 else ""))
    raise SystemExit(f"{wrong} of {len(ACCESSES)} differ" if wrong else 0)


if __name__ == "__main__":
    {"prepare": prepare, "launch": launch, "profile": profile, "compare": compare}[sys.argv[1]](Path(sys.argv[2]))
