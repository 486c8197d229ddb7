"""Writes triton-layouts.jsonl: what Triton's own code says of some layouts, and of bank conflicts between them.

It needs `pip install triton`, and no GPU. The tests read the file, so they need neither. With `--all` it prints every
case that it knows instead, several times as many.
"""

import itertools
import json
import sys
from pathlib import Path

from triton._C.libtriton import gluon_ir, ir
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import AMDMFMALayout

CONTEXT = ir.context()
ir.load_dialects(CONTEXT)
BUILDER = gluon_ir.GluonOpBuilder(CONTEXT)
# Counting conflicts looks up the module that is being built, for its target.
MODULE = BUILDER.create_module()
MODULE.set_attr("ttg.target", BUILDER.get_string_attr("cuda:90"))
FUNCTION = BUILDER.get_or_insert_function(MODULE, "f", BUILDER.get_function_ty([], []), "public", False)
MODULE.push_back(FUNCTION)
BUILDER.set_insertion_point_to_start(FUNCTION.add_entry_block())
SHAPES = [[16, 16], [32, 64], [128, 32], [64, 256]]


def text_of(layout, rank=2):
    """As Triton prints it. Only a type can be printed from Python."""
    kind = BUILDER.get_distributed_ty(BUILDER.get_half_ty(), [256] * rank, layout._to_ir(BUILDER))
    return str(kind).partition(", ")[2][:-1]


def distributed():
    blocked = [
        gl.BlockedLayout(unit, lanes, warps, order)
        for unit, lanes in [([1, 8], [4, 8]), ([4, 2], [16, 2]), ([1, 1], [32, 1])]
        for warps, order in [([4, 1], [1, 0]), ([2, 4], [0, 1])]
    ]
    nvidia = [gl.NVMMADistributedLayout([2, 0], warps, [16, 8]) for warps in ([2, 2], [4, 1], [1, 4])]
    nvidia += [gl.NVMMADistributedLayout([3, 0], warps, [16, n, 16]) for warps, n in [([4, 1], 64), ([4, 2], 16)]]
    amd = [AMDMFMALayout(3, [n, n, 256 // n], turned, [2, 2]) for n in (16, 32) for turned in (False, True)]
    operands = [gl.DotOperandLayout(which, each, k) for each in nvidia[:3] for which in (0, 1) for k in (1, 2, 4)]
    operands += [gl.DotOperandLayout(0, each, 2) for each in nvidia[3:]]
    operands += [gl.DotOperandLayout(which, each, 4) for each in amd for which in (0, 1)]
    operands += [gl.DotOperandLayout(which, each, 0) for each in blocked[:4] for which in (0, 1)]
    for layout, shape in itertools.product(blocked + nvidia + amd + operands, SHAPES):
        yield layout, shape
        yield BUILDER.to_linear_layout(layout._to_ir(BUILDER), shape), shape
        for gone in (0, 1):
            yield gl.SliceLayout(gone, layout), [shape[1 - gone]]
    batched = gl.NVMMADistributedLayout([2, 0], [2, 1, 2], [1, 16, 8])
    yield from [
        (each, [4, 32, 32])
        for each in (batched, gl.DotOperandLayout(0, batched, 2), gl.DotOperandLayout(1, batched, 2))
    ]
    cube = gl.BlockedLayout([1, 2, 2], [2, 4, 4], [2, 1, 2], [1, 2, 0])
    yield from [(cube, [4, 16, 8]), (gl.SliceLayout(0, gl.SliceLayout(1, cube)), [32])]


def swizzled():
    fields = [(1, 1, 1), (8, 1, 8), (8, 2, 4), (4, 2, 8), (2, 8, 16)]
    return [gl.SwizzledSharedLayout(*each, order) for each in fields for order in ([1, 0], [0, 1])]


def shared():
    yield from itertools.product(swizzled(), SHAPES)
    for width, bits, turned in itertools.product((32, 64, 128), (8, 16, 32), (False, True)):
        yield gl.NVMMASharedLayout(width, bits, 2, turned), [256, 16] if turned else [16, 256]


def layout_case(layout, shape):
    bases = BUILDER.to_linear_layout(layout._to_ir(BUILDER), shape)
    case = {"layout": text_of(layout, len(shape)), "shape": shape}
    if hasattr(bases, "offset_bases"):
        return case | {"address": bases.offset_bases}
    return case | {"register": bases.reg_bases, "lane": bases.lane_bases, "subgroup": bases.warp_bases}


def conflict_cases():
    mma = gl.NVMMADistributedLayout([2, 0], [2, 2], [16, 8])
    held = [mma, gl.DotOperandLayout(0, mma, 2), gl.DotOperandLayout(1, mma, 2)]
    held += [
        gl.BlockedLayout(unit, lanes, [4, 1], [1, 0])
        for unit, lanes in [([1, 8], [4, 8]), ([1, 8], [32, 1]), ([1, 2], [16, 2])]
    ]
    for registers, memory, bits in itertools.product(held, swizzled(), (16, 32)):
        excess = BUILDER.get_shared_bank_conflicts(registers._to_ir(BUILDER), memory._to_ir(BUILDER), [128, 64], bits)
        yield {
            "layout": text_of(registers),
            "shared": text_of(memory),
            "shape": [128, 64],
            "bits": bits,
            "excess": excess,
        }


def main():
    every = 1 if "--all" in sys.argv else 7
    cases = [layout_case(*each) for each in [*distributed()][::-every] + [*shared()][:: min(every, 3)]]
    cases += [*conflict_cases()][:: min(every, 3)]
    text = "".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases)
    sys.stdout.write(text) if every == 1 else Path(__file__).with_name("triton-layouts.jsonl").write_text(text)


if __name__ == "__main__":
    main()
