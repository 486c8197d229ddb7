"""What a call from Python costs on a Hopper GPU, beside a launch from C and a call of Triton, in the host's time.

Run it with a Python that has pantile, PyTorch and Triton. It needs `cc`. The kernels are tiny, and each batch ends
before the driver's queue is full, so no launch waits for the GPU.
"""

import ctypes
import statistics
import subprocess
import tempfile
import time
import unittest
from ctypes import byref, c_void_p
from pathlib import Path

import pantile
import pantile.torch
import torch
import triton
import triton.language as tl

MOST_ADDED_MICROSECONDS = 10
BATCH, ROUNDS = 100, 300
EMPTY_PTX = b".version 8.0\n.target sm_90\n.address_size 64\n.entry empty() { ret; }\n"


@triton.jit
def triton_add(x, bias, y, rows, columns: tl.constexpr):
    column = tl.arange(0, columns)
    place = tl.program_id(0) * columns + column
    inside = tl.program_id(0) < rows
    tl.store(y + place, tl.load(x + place, inside) + tl.load(bias + column), inside)


def repeated(call):
    def batch():
        for _ in range(BATCH):
            call()

    return batch


def microseconds(batches):
    """Medians of interleaved batches, for one call."""
    samples = {name: [] for name in batches}
    for _ in range(ROUNDS):
        for name, batch in batches.items():
            torch.cuda.synchronize()
            began = time.perf_counter()
            batch()
            samples[name].append((time.perf_counter() - began) / BATCH * 1e6)
    return {name: statistics.median(times) for name, times in samples.items()}


class PythonCall(unittest.TestCase):
    def succeed(self, status):
        self.assertEqual(status, 0)

    def batches_in_c(self, folder, tensors):
        source = Path(__file__).with_name("bare_launch.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", folder / "loops.so"], check=True)
        loops, cuda = ctypes.CDLL(folder / "loops.so"), ctypes.CDLL("libcuda.so.1")
        library = ctypes.CDLL(next(Path(pantile.__path__[0]).glob("*/libpantile-c.so")))
        code, empty, module = c_void_p(), c_void_p(), c_void_p()
        self.succeed(cuda.cuModuleLoadData(byref(code), EMPTY_PTX))
        self.succeed(cuda.cuModuleGetFunction(byref(empty), code, b"empty"))
        pantile.compile("broadcast_add", target="nv-sm90", shape={"M": 2, "N": 64}, dtype="f32").save(folder / "add")
        self.succeed(library.pantile_load(bytes(folder / "add"), byref(module)))
        pointers = (c_void_p * 3)(*(each.data_ptr() for each in tensors))
        return (
            lambda: self.succeed(loops.repeat_driver_launch(cuda.cuLaunchKernel, empty, BATCH)),
            lambda: self.succeed(loops.repeat_package_launch(library.pantile_launch, module, pointers, 3, BATCH)),
        )

    def test_a_call(self):
        torch.manual_seed(1)
        wide, bias, y = (torch.randn(shape, device="cuda") for shape in [(2, 128), 64, (2, 64)])
        view, x = wide[:, :64], wide[:, :64].contiguous()
        add = pantile.compile("broadcast_add", target="nv-sm90", shape={"M": None, "N": 64}, dtype="f32")
        op = pantile.torch.custom_op("benchmark::add", add)
        with tempfile.TemporaryDirectory() as folder:
            bare, from_c = self.batches_in_c(Path(folder), [x, bias, y])

        def triton_allocating():
            result = torch.empty_like(x)
            triton_add[(2,)](x, bias, result, 2, 64)
            return result

        in_place = {
            "pantile_launch from C": from_c,
            "pantile": repeated(lambda: add(x, bias, out=y)),
            "pantile, a view": repeated(lambda: add(view, bias, out=y)),
            "Triton": repeated(lambda: triton_add[(2,)](x, bias, y, 2, 64)),
            "torch.add": repeated(lambda: torch.add(x, bias, out=y)),
        }
        allocating = {
            "pantile, allocating": lambda: add(x, bias),
            "Triton, allocating": triton_allocating,
            "pantile as a custom op": lambda: op(x, bias),
        }
        for batch in in_place.values():
            y.fill_(torch.nan)
            batch()
            torch.testing.assert_close(y, x + bias, rtol=0, atol=0)
        for call in allocating.values():
            torch.testing.assert_close(call(), x + bias, rtol=0, atol=0)

        batches = {"an empty kernel from C": bare} | in_place
        times = microseconds(batches | {name: repeated(call) for name, call in allocating.items()})
        print(f"\n{torch.cuda.get_device_name()} (hardware), PyTorch {torch.__version__}, Triton {triton.__version__}")
        for name, each in times.items():
            print(f"{each:6.1f} us  {name}")
        for ours, theirs in [("", ""), (", a view", ""), (", allocating", ", allocating")]:
            with self.subTest("pantile" + ours):
                self.assertLess(times["pantile" + ours] - times["an empty kernel from C"], MOST_ADDED_MICROSECONDS)
                self.assertLess(times["pantile" + ours], times["Triton" + theirs])


if __name__ == "__main__":
    unittest.main()
