"""Times the stock kernels on the CPU, in turn with PyTorch on as many threads and on the same tensors.

    python tests/benchmarks/cpu_kernels.py compile FOLDER --isa amx      # needs pantile on the PATH
    PANTILE_THREADS=16 python tests/benchmarks/cpu_kernels.py time FOLDER --library build/bin/libpantile-c.so

The second step needs only PyTorch, so it can run on another machine. It also times any further package of a case that
is named CASE~LABEL.pantile. A layer that decodes takes its weights in turn from copies that together outgrow the
caches, as those of a model's layers do.
"""

import argparse
import ctypes
import functools
import itertools
import operator
import os
import re
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path

PREFILL = ["M=512,N=4096,K=4096", "M=2048,N=2048,K=2048", "M=128,N=3072,K=768", "M=1000,N=1000,K=1000"]
DECODE = ["M=1,N=4096,K=4096", "M=4,N=14336,K=4096", "M=16,N=4096,K=14336", "M=32,N=4096,K=4096"]
OTHERS = [
    ("attention", "B=16,M=1024,N=1024,D=64"),
    ("causal_attention", "B=16,M=1024,N=1024,D=128"),
    ("conv2d", "B=8,H=58,W=58,C=64,KH=3,KW=3,N=64"),
    ("conv2d", "B=8,H=16,W=16,C=256,KH=3,KW=3,N=256"),
    ("layer_norm", "M=8192,N=768"),
    ("layer_norm", "M=512,N=4096"),
    ("softmax", "M=8192,N=1024"),
    ("softmax", "M=64,N=32000"),
]
# Each is a group, a kernel, a type and a shape.
CASES = [
    *((f"{dtype} layers", "linear", dtype, shape) for dtype in ("bf16", "i8") for shape in PREFILL + DECODE),
    *(("f32 layers", "linear", "f32", shape) for shape in (PREFILL[2], PREFILL[3], DECODE[0], DECODE[2])),
    *(("other kernels", kernel, dtype, shape) for dtype in ("f32", "bf16") for kernel, shape in OTHERS),
    *(("share of bandwidth", kernel, "bf16", "M=1,N=14336,K=4096") for kernel in ("linear_w4", "linear_w8")),
]
COLD_BYTES = 768 << 20


def name_of(kernel, dtype, shape):
    return f"{kernel}-{dtype}-{'x'.join(re.findall(r'=([0-9]+)', shape))}"


def layer(kernel, dtype, sizes):
    m, n, k = sizes["M"], sizes["N"], sizes["K"]
    if dtype == torch.int8:
        x, w = (torch.randint(-128, 128, (rows, k), dtype=dtype) for rows in (m, n))
        bias = torch.randint(-999, 999, (n,), dtype=torch.int32)
        # PyTorch's product of bytes takes no bias, so it is timed without one.
        return [x, w, bias], lambda x, w, _: torch._int_mm(x, w.T), torch._int_mm(x, w.T) + bias
    x = torch.randn(m, k).to(dtype)
    if kernel == "linear_w8":
        w, scales = torch.randint(-128, 128, (n, k), dtype=torch.int8), torch.rand(n).to(dtype)
        return [x, w, scales], None, (x.float() @ w.float().T * scales).to(dtype)
    if kernel == "linear_w4":
        w, scales = torch.randint(256, (n, k // 2), dtype=torch.uint8), torch.rand(n, k // 128).to(dtype)
        weights = (torch.stack([w & 15, w >> 4], -1).view(n, -1, 128).to(dtype) - 8) * scales[..., None]
        return [x, w, scales], None, (x.float() @ weights.view(n, k).float().T).to(dtype)
    return [x, torch.randn(n, k, dtype=dtype), torch.randn(n, dtype=dtype)], torch.nn.functional.linear, None


def problem(kernel, dtype, sizes):
    """The inputs, PyTorch's function of them if it has one, and the result if that function's is not it."""
    functional = torch.nn.functional

    def normal(*axes):
        return torch.randn([sizes[axis] for axis in axes]).to(dtype)

    if kernel.startswith("linear"):
        return layer(kernel, dtype, sizes)
    if kernel.endswith("attention"):
        attend = functools.partial(functional.scaled_dot_product_attention, is_causal=kernel != "attention")
        return [normal(*"BMD"), normal(*"BND"), normal(*"BND")], lambda *each: attend(*(x[None] for x in each))[0], None
    if kernel == "conv2d":
        filters = normal("KH", "KW", "C", "N")
        own = filters.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        inputs = [normal(*"BHWC"), filters]
        return inputs, lambda x, _: functional.conv2d(x.permute(0, 3, 1, 2), own).permute(0, 2, 3, 1), None
    if kernel == "layer_norm":
        inputs = [normal(*"MN"), normal("N"), normal("N")]
        return inputs, lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias), None
    kept = normal(*"MN")
    return [normal(*"MN")], lambda x: torch.softmax(x, -1, out=kept), None


def launcher(library, path, turns, expected):
    """Loads a package and checks its result. Returns a function that launches it on the next set of inputs."""
    module = ctypes.c_void_p()
    if library.pantile_load(bytes(path), ctypes.byref(module)):
        raise SystemExit(library.pantile_last_error().decode())
    result = torch.full(expected.shape, 99, dtype=expected.dtype)

    def launch():
        pointers = [each.data_ptr() for each in (*next(turns), result)]
        if library.pantile_launch(module, (ctypes.c_void_p * len(pointers))(*pointers), len(pointers), None, None):
            raise SystemExit(library.pantile_last_error().decode())
        return result

    error = (launch() - expected).float().norm() / expected.float().norm()
    if not error <= {torch.bfloat16: 1e-2, torch.float32: 1e-5, torch.int32: 0}[expected.dtype]:
        raise SystemExit(f"{path.name} is wrong: its error is {error:.1e} of the result's norm")
    return launch


def seconds_by_round(runs, rounds):
    times = defaultdict(list)
    for _ in range(rounds):
        for label, run in runs.items():
            # A pool's threads spin for a while after their last job, and would take cores from the next contender.
            time.sleep(0.03 if torch.get_num_threads() > 1 else 0)
            run()
            marks = [time.perf_counter()]
            while marks[-1] - marks[0] < 0.015:
                run()
                marks.append(time.perf_counter())
            times[label].append(statistics.median(end - start for start, end in itertools.pairwise(marks)))
    return times


def measure(library, options, group, kernel, dtype, shape):
    """Prints a case's times, and returns how many times as fast as the best peer its own package is."""
    sizes = {axis: int(size) for axis, size in re.findall(r"(\w+)=(\d+)", shape)}
    types = {"f32": torch.float32, "bf16": torch.bfloat16, "i8": torch.int8}
    inputs, peer, expected = problem(kernel, types[dtype], sizes)
    expected = peer(*inputs) if expected is None else expected
    input_sets = [inputs]
    if kernel.startswith("linear") and shape not in PREFILL:
        input_sets += [[inputs[0], inputs[1].clone(), inputs[2].clone()] for _ in range(COLD_BYTES // inputs[1].nbytes)]
    turns = itertools.cycle(input_sets)
    if peer:
        peers = {"PyTorch": lambda: peer(*next(turns))}
    else:
        # The faster of two ways to read as many bytes as the weights have, and do next to nothing with them.
        peers = {
            "sum": lambda: next(turns)[1].view(torch.float32).sum(),
            "max": lambda: next(turns)[1].view(torch.int32).max(),
        }
    name = name_of(kernel, dtype, shape)
    paths = [options.folder / f"{name}.pantile", *sorted(options.folder.glob(f"{name}~*.pantile"))]
    runs = {path.stem[len(name) + 1 :] or "pantile": launcher(library, path, turns, expected) for path in paths}
    seconds = seconds_by_round(peers | runs, options.rounds)
    best = min((seconds[label] for label in peers), key=statistics.median)
    # A shared machine's speed drifts, so each round is compared within itself.
    ratios = {label: statistics.median(map(operator.truediv, best, seconds[label])) for label in runs}
    rate = "" if peer else f" ({inputs[1].nbytes / statistics.median(best) / 1e9:.1f} GB/s)"
    figures = ", ".join(f"{label} {ratio:.2f}" for label, ratio in ratios.items())
    print(f"{name}: peer {1e6 * statistics.median(best):.0f} us{rate}; {figures}", flush=True)
    return ratios["pantile"]


def time_cases(options, cases):
    global torch
    import torch

    # PyTorch allocates its results. With M_MMAP_MAX and M_TRIM_THRESHOLD set so, it pays for no fresh pages.
    for parameter, value in [(-4, 0), (-1, 2**31 - 1)]:
        ctypes.CDLL(None).mallopt(parameter, value)
    torch.manual_seed(0)
    torch.set_num_threads(int(os.environ.setdefault("PANTILE_THREADS", "1")))
    library = ctypes.CDLL(options.library)
    library.pantile_last_error.restype = ctypes.c_char_p
    ratios = defaultdict(list)
    for case in cases:
        ratios[case[0]].append(measure(library, options, *case))
    for group, each in ratios.items():
        print(f"{group}: geometric mean {statistics.geometric_mean(each):.2f}, least {min(each):.2f}")


def compile_cases(options, cases):
    options.folder.mkdir(parents=True, exist_ok=True)
    for _, kernel, dtype, shape in cases:
        path = options.folder / f"{name_of(kernel, dtype, shape)}.pantile"
        words = ["compile", kernel, "--type", dtype, "--shape", shape, "--schedule", f"isa={options.isa}", "-o", path]
        subprocess.run(["pantile", *words], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["compile", "time"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--isa", default="native")
    parser.add_argument("--library", default="libpantile-c.so")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="a regular expression for the names of the cases")
    arguments = parser.parse_args()
    chosen = [case for case in CASES if re.search(arguments.only, name_of(*case[1:]))]
    (compile_cases if arguments.step == "compile" else time_cases)(arguments, chosen)
