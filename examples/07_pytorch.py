"""Calls a package on PyTorch's own CUDA tensors and stream, with no copy, and times it beside PyTorch and Triton.

pantile compile linear --target nv-sm90 --shape M=dynamic,N=4096,K=4096 -o linear.pantile
python3 07_pytorch.py libpantile-c.so linear.pantile
"""

import ctypes
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

M = N = K = 4096


class Package:
    def __init__(self, library: Path, path: Path) -> None:
        self.library = ctypes.CDLL(str(library.resolve()))
        self.library.pantile_last_error.restype = ctypes.c_char_p
        self.module = ctypes.c_void_p()
        self.check(self.library.pantile_load(bytes(path), ctypes.byref(self.module)))

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.pantile_last_error().decode(errors="replace"))

    def __call__(self, *tensors: torch.Tensor, extents: str = "") -> None:
        if not all(tensor.is_cuda and tensor.is_contiguous() for tensor in tensors):
            raise ValueError("a package takes contiguous CUDA tensors")
        pointers = (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        self.check(self.library.pantile_launch(self.module, pointers, len(tensors), extents.encode(), stream))


@triton.jit  # type: ignore[untyped-decorator]
def triton_linear(x: tl.tensor, w: tl.tensor, bias: tl.tensor, y: tl.tensor, size: tl.constexpr) -> None:
    """Through TMA, with tiles walked down bands of 16."""
    rows: tl.constexpr = y.block_shape[0]
    columns: tl.constexpr = y.block_shape[1]
    row, column = tl.swizzle2d(tl.program_id(1), tl.program_id(0), size // rows, size // columns, 16)
    total = tl.zeros((rows, columns), tl.float32)
    for depth in range(0, size, x.block_shape[1]):
        total = tl.dot(x.load([row * rows, depth]), w.load([column * columns, depth]).T, total)
    total += tl.load(bias + column * columns + tl.arange(0, columns))[None, :]
    y.store([row * rows, column * columns], total.to(tl.float16))


def microseconds(variants: dict[str, Callable[[], object]], repeats: int = 10) -> dict[str, float]:
    """Medians of interleaved graph replays."""
    graphs = {name: torch.cuda.CUDAGraph() for name in variants}
    for name, graph in graphs.items():
        with torch.cuda.graph(graph):
            for _ in range(repeats):
                variants[name]()
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(60):
        for name, graph in graphs.items():
            start.record()
            graph.replay()
            stop.record()
            stop.synchronize()
            samples[name].append(1000 * start.elapsed_time(stop) / repeats)
    return {name: statistics.median(times[20:]) for name, times in samples.items()}


def main(library: Path, path: Path) -> None:
    torch.manual_seed(1)
    x, w, bias, y = (torch.randn(shape, dtype=torch.float16, device="cuda") for shape in [(M, K), (N, K), N, (M, N)])
    linear = Package(library, path)

    def in_triton(rows: int, columns: int, warps: int, stages: int) -> Callable[[], object]:
        blocks = [(x, [rows, 64]), (w, [columns, 64]), (y, [rows, columns])]
        left, right, result = (TensorDescriptor.from_tensor(tensor, block) for tensor, block in blocks)
        kernel = triton_linear[(N // columns, M // rows)]
        return lambda: kernel(left, right, bias, result, K, num_warps=warps, num_stages=stages)

    variants: dict[str, Callable[[], object]] = {
        "pantile": lambda: linear(x, w, bias, y, extents=f"M={M}"),
        "PyTorch": lambda: torch.addmm(bias, x, w.T, out=y),
    }
    for settings in [(128, 256, 8, 3), (128, 256, 8, 4), (256, 128, 8, 4), (128, 128, 4, 3), (128, 128, 8, 5)]:
        variants[f"Triton {settings}"] = in_triton(*settings)

    expected = x.double() @ w.double().T + bias
    for run in variants.values():
        y.fill_(torch.nan)
        run()
        torch.testing.assert_close(y.double(), expected, rtol=2**-10, atol=2e-5 * expected.abs().max().item())
    times = microseconds(variants)
    print(f"{torch.cuda.get_device_name()} (hardware): all agree with float64")
    for name, time in times.items():
        print(f"{time:8.1f} us  pantile is {time / times['pantile']:.3f}x  {name}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
