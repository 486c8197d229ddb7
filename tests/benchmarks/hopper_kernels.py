"""Checks and times the packages that hopper-kernels wrote, beside PyTorch's libraries and with a cold L2.

python3 hopper_kernels.py libpantile-c.so FOLDER [PATTERN] [--no-peers]

Each contender is a CUDA graph that runs on several copies of the arguments in turn, enough to exceed the cache four
times. The graphs are replayed in turn, and the median counts. The status is 1 if a result is wrong.
"""

import argparse
import ctypes
import re
import statistics
from pathlib import Path

import hopper_peers
import torch

CACHE_BYTES = 50 << 20
ROUNDS = 15


class Library:
    def __init__(self, path):
        self.functions = ctypes.CDLL(str(path.resolve()))
        self.functions.pantile_last_error.restype = ctypes.c_char_p

    def check(self, status):
        if status != 0:
            raise RuntimeError(self.functions.pantile_last_error().decode(errors="replace"))

    def load(self, path, extents):
        module = ctypes.c_void_p()
        self.check(self.functions.pantile_load(bytes(path), ctypes.byref(module)))

        def launch(*tensors):
            pointers = (ctypes.c_void_p * len(tensors))(*(each.data_ptr() for each in tensors))
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            self.check(self.functions.pantile_launch(module, pointers, len(tensors), extents.encode(), stream))

        return launch


def copies_of(tensors, count):
    return [tensors] + [[each.clone() for each in tensors] for _ in range(count - 1)]


def capture(run, argument_sets, repeats):
    run(*argument_sets[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # While a peer's results are held, each of its calls gets memory of its own, as ours do.
        graph.results = [run(*arguments) for arguments in argument_sets * repeats]
    return graph


def medians(graphs, launches):
    samples = {name: [] for name in graphs}
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(ROUNDS + 2):
        for name, graph in graphs.items():
            start.record()
            graph.replay()
            stop.record()
            stop.synchronize()
            samples[name].append(1000 * start.elapsed_time(stop) / launches)
    return {name: statistics.median(times[2:]) for name, times in samples.items()}


def is_right(launch, problem, outputs, expected):
    for each in outputs:
        each.fill_(torch.nan)
    launch(*problem.inputs, *outputs)
    allowed = problem.tolerance * (expected.abs() + expected.square().mean(-1, keepdim=True).sqrt())
    return bool(((outputs[0] - expected).abs() <= allowed).all())


def measure(library, folder, has_peers):
    """Returns the default schedule's speed, or None with no peers, and whether every package was right."""
    kind, *_, extents = folder.name.split()
    sizes = {name: int(size) for name, size in (each.split("=") for each in extents.split(","))}
    torch.manual_seed(1)
    problem = getattr(hopper_peers, kind)(**sizes)
    peer_inputs = problem.peer_inputs or problem.inputs
    expected = problem.formula(*(each.float() if each.is_floating_point() else each for each in peer_inputs))
    outputs = [torch.empty(shape, dtype=dtype, device="cuda") for shape, dtype in problem.outputs]
    count = -(-4 * CACHE_BYTES // sum(each.nbytes for each in problem.inputs + outputs))
    repeats = -(-8 // count)
    argument_sets = copies_of(problem.inputs + outputs, count)
    graphs, wrong = {}, set()
    for path in sorted(folder.iterdir()):
        launch = library.load(path, extents if "dynamic" in folder.name else "")
        if not is_right(launch, problem, outputs, expected):
            wrong.add(path.name)
        graphs[path.name] = capture(launch, argument_sets, repeats)
    torch.compiler.reset()
    peers = problem.peers or {"eager": problem.formula, "torch.compile": torch.compile(problem.formula, dynamic=False)}
    for name, run in peers.items() if has_peers else []:
        graphs[name] = capture(run, copies_of(peer_inputs, count), repeats)
    times = medians(graphs, count * repeats)
    ours = times.pop("default")
    peer = min(peers, key=times.get) if has_peers else None
    against = f"{times[peer] / ours:5.2f}x {peer} ({times[peer]:.1f} us)" if peer else ""
    print(f"{folder.name:62}{ours:9.1f} us  {against}{'  WRONG' * ('default' in wrong)}", flush=True)
    for name in sorted(times.keys() - peers.keys(), key=times.get):
        print(f"    {name:58}{times[name]:9.1f} us{'  WRONG' * (name in wrong)}")
    return times[peer] / ours if peer else None, not wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    library = Library(options.library)
    print(f"{torch.cuda.get_device_name()} (hardware), PyTorch {torch.__version__}")
    folders = [each for each in sorted(options.folder.iterdir()) if re.search(options.pattern, each.name)]
    speeds, verdicts = zip(*(measure(library, each, not options.no_peers) for each in folders), strict=True)
    if not options.no_peers:
        print(f"geometric mean of {len(speeds)}: {statistics.geometric_mean(speeds):.2f}x")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    raise SystemExit(main())
