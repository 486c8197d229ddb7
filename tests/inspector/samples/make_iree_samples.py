"""Writes iree-layouts.jsonl: where IREE's own distribution makes some threads read, for some nested layouts.

It needs `iree-opt`, from `pip install iree-base-compiler`. The tests read the file, so they do not.
"""

import json
import math
import re
import subprocess
from pathlib import Path

FIELDS = [
    "subgroup_tile",
    "batch_tile",
    "outer_tile",
    "thread_tile",
    "element_tile",
    "subgroup_strides",
    "thread_strides",
]
LAYOUTS = [
    [[2, 1], [2, 2], [2, 1], [16, 4], [1, 4], [2, 0], [1, 16]],
    [[2, 2], [2, 2], [1, 1], [4, 16], [4, 1], [2, 1], [16, 1]],
    [[1, 2], [3, 2], [1, 2], [4, 16], [4, 1], [0, 1], [16, 1]],
    [[2, 2], [1, 3], [4, 1], [2, 32], [2, 2], [1, 2], [32, 1]],
    [[4], [2], [1], [16], [2], [1], [4]],
    [[1, 2, 2], [2, 1, 1], [1, 1, 2], [2, 4, 8], [1, 2, 1], [0, 1, 2], [4, 1, 8]],
]
THREADS = [0, 1, 5, 22, 63, 64, 107, 128, 255]
MODULE = """
func.func @f(%from: memref<{type}>, %to: memref<{type}>) attributes {{translation_info = #iree_codegen.translation_info<
    pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [256, 1, 1] subgroup_size = 64>}} {{
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f16
  %read = vector.transfer_read %from[{start}], %zero : memref<{type}>, vector<{type}>
  %laid = iree_vector_ext.to_layout %read to layout({layout}) : vector<{type}>
  vector.transfer_write %laid, %to[{start}] : vector<{type}>, memref<{type}>
  return
}}"""


def reads_of(distributed, thread):
    """Runs the index arithmetic of one thread, and gives the first element of each of its reads."""
    values, reads = {}, []
    for result, op, rest in re.findall(r"(%\w+)(?::\d+)? = ([\w.]+) (.*)", distributed):
        basis = [int(each) for each in re.findall(r"\d+", rest.partition("(")[2].partition(")")[0])]
        indices = re.findall(r"%[\w#]+", rest.partition("[")[2].partition("]")[0])
        if op == "arith.constant" and rest.endswith("index"):
            values[result] = int(rest.split()[0])
        elif op == "gpu.thread_id":
            values[result] = thread
        elif op == "affine.delinearize_index":
            number, first = values[rest.split()[0]], rest.count("index") - len(basis)
            for position in reversed(range(len(basis))):
                number, values[f"{result}#{position + first}"] = divmod(number, basis[position])
        elif op == "affine.linearize_index":
            values[result] = sum(values[each] * math.prod(basis[at + 1 :]) for at, each in enumerate(indices))
        elif op == "vector.transfer_read":
            reads.append([values[each] for each in indices])
    return reads


def case_of(tiles):
    fields = ", ".join(f"{name} = {each}" for name, each in zip(FIELDS, tiles, strict=True))
    layout = f"#iree_vector_ext.nested_layout<{fields}>"
    shape = [math.prod(sizes) for sizes in zip(*tiles[:5], strict=True)]
    kind = "x".join(map(str, shape)) + "xf16"
    distributed = subprocess.run(
        [
            "iree-opt",
            "--pass-pipeline=builtin.module(func.func(canonicalize,iree-llvmgpu-vector-distribute,canonicalize))",
        ],
        input=MODULE.format(type=kind, layout=layout, start=", ".join(["%c0"] * len(shape))),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    return {"layout": layout, "type": kind, "reads": [[thread, reads_of(distributed, thread)] for thread in THREADS]}


if __name__ == "__main__":
    cases = [json.dumps(case_of(each), separators=(",", ":")) + "\n" for each in LAYOUTS]
    Path(__file__).with_name("iree-layouts.jsonl").write_text("".join(cases))
