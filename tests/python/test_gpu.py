"""PyTorch's and CuPy's own tensors, streams and graphs, on a Hopper GPU."""

import importlib.util
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor

if importlib.util.find_spec("torch") is None:
    print("skipped: this Python has no PyTorch")
    sys.exit(77)

import pantile
import pantile.torch
import torch
from common import HERE, ROOT, PackageTest

if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
    print("skipped: PyTorch has no Hopper GPU")
    sys.exit(77)

# About 0.1 s. A launch on any other stream would run before the work that is queued behind this.
DELAY_CYCLES = 200_000_000


class GpuTest(PackageTest):
    def linear(self, columns=200, depth=136, dtype=torch.float16):
        return pantile.compile("linear", target="nv-sm90", shape={"M": None, "N": columns, "K": depth}, dtype=dtype)

    def random(self, *shape, dtype=torch.float16):
        return torch.from_numpy(super().random(*shape)).to("cuda", dtype)

    def layer(self, rows=301, columns=200, depth=136, dtype=torch.float16):
        return [self.random(*shape, dtype=dtype) for shape in [(rows, depth), (columns, depth), (columns,)]]

    def poisoned(self, *shape, dtype=torch.float16):
        return torch.full(shape, torch.nan, dtype=dtype, device="cuda")

    def check(self, y, x, w, bias, after=lambda values: values):
        """One rounding of the result, and a sum in f32."""
        expected = after(x.double() @ w.double().T + bias.double())
        torch.testing.assert_close(y.double(), expected, rtol=torch.finfo(y.dtype).eps, atol=1e-4)


class Tensors(GpuTest):
    def test_types_and_ragged_sizes(self):
        for dtype, columns, depth in [(torch.float16, 200, 136), (torch.bfloat16, 45, 71), (torch.float32, 45, 71)]:
            linear = self.linear(columns, depth, dtype)
            for rows in [1, 37, 1030]:
                with self.subTest(dtype=dtype, rows=rows):
                    inputs = self.layer(rows, columns, depth, dtype)
                    self.check(linear(*inputs, out=self.poisoned(rows, columns, dtype=dtype)), *inputs)
                    self.check(linear(*inputs), *inputs)

    def test_views(self):
        linear = self.linear()
        x, w, bias = self.layer()
        wide = self.random(301, 408)
        for name, inputs in {
            "aligned columns": (wide[:, 136:272], w, bias),
            "odd columns": (wide[:, 3:139], w, bias),
            "every third column": (wide[:, ::3], w, bias),
            "a transposed parameter": (x, torch.nn.Parameter(self.random(136, 200).T), bias),
            "one row for all": (x[:1].expand(301, 136), w, self.random(400)[::2]),
            "an odd address": (wide.flatten()[1 : 1 + 301 * 136].view(301, 136), w, bias),
        }.items():
            with self.subTest(name):
                self.check(linear(*inputs, out=self.poisoned(301, 200)), *inputs)
        for start in [8, 5]:
            with self.subTest(f"an output from column {start}"):
                y = self.poisoned(301, 256)
                self.check(linear(x, w, bias, out=y[:, start : start + 200]), x, w, bias)
                self.assertEqual(y.isnan().sum().item(), 301 * 56)

    def test_refusals(self):
        x, w, bias = self.layer()
        with self.refused("w: it is in the host's memory"):
            self.linear()(x, w.cpu(), bias)
        with self.refused("x: it is f32, but it must be f16"):
            self.linear()(x.float(), w, bias)


class Sources(GpuTest):
    def test_a_kernel_in_cpp(self):
        shape = {"M": None, "N": None}
        kernel = pantile.compile_cpp(HERE / "kernels.hpp", "sample::accumulate", target="nv-sm90", shape=shape)
        x, total = (self.random(37, 71, dtype=torch.float32) for _ in range(2))
        expected = x[:, 0:-1:2] + x[:, 1::2], torch.arange(37, device="cuda") + 2**40, total - (0.5 * x - 3)
        torch.testing.assert_close((*kernel(0.5, x, total, -3, True, 2**40), total), expected, rtol=0, atol=0)

    def test_a_linalg_file(self):
        file = ROOT / "tests/import/cases/dynamic/padded_depthwise_f32.mlir"
        inputs = [self.random(*shape, dtype=torch.float32) for shape in [(2, 7, 10, 5), (3, 3, 5)]]
        expected = pantile.compile(file)(*(each.cpu() for each in inputs))
        torch.testing.assert_close(pantile.compile(file, target="nv-sm90")(*inputs).cpu(), expected)


class Streams(GpuTest):
    def test_the_callers_stream(self):
        linear, (x, w, bias), stream = self.linear(), self.layer(), torch.cuda.Stream()
        linear(x, w, bias)
        for is_named in [False, True]:
            with self.subTest(is_named=is_named):
                late, y = self.poisoned(301, 136), self.poisoned(301, 200)
                torch.cuda.synchronize()
                with torch.cuda.stream(stream):
                    torch.cuda._sleep(DELAY_CYCLES)
                    late.copy_(x)
                    if not is_named:
                        linear(late, w, bias, out=y)
                if is_named:
                    linear(late, w, bias, out=y, stream=stream)
                stream.synchronize()
                self.check(y, x, w, bias)

    def test_threads_share_a_kernel(self):
        linear, layers = self.linear(), [self.layer(rows) for rows in range(1, 400, 25)]
        torch.cuda.synchronize()

        def work(inputs):
            with torch.cuda.stream(torch.cuda.Stream()):
                return linear(*inputs)

        results = list(ThreadPoolExecutor(4).map(work, layers))
        torch.cuda.synchronize()
        for y, inputs in zip(results, layers, strict=True):
            self.check(y, *inputs)

    def test_a_graph(self):
        # The odd sizes are padded in memory that the launch allocates, so the graph holds that too.
        for sizes in [(200, 136), (45, 71)]:
            with self.subTest(sizes):
                linear, (x, w, bias), graph = self.linear(*sizes), self.layer(301, *sizes), torch.cuda.CUDAGraph()
                linear(x, w, bias)
                with torch.cuda.graph(graph):
                    y = linear(x * 2, w, bias)
                for _ in range(3):
                    x.copy_(self.random(*x.shape))
                    y.fill_(torch.nan)
                    graph.replay()
                    self.check(y, x * 2, w, bias)

    @unittest.skipUnless(importlib.util.find_spec("cupy"), "this Python has no CuPy")
    def test_cupy(self):
        import cupy

        linear, inputs, stream = self.linear(), self.layer(), torch.cuda.Stream()
        late = self.poisoned(301, 136)
        arrays = [cupy.from_dlpack(each) for each in (late, *inputs[1:])]
        with cupy.cuda.ExternalStream(stream.cuda_stream):
            linear(*arrays)
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(DELAY_CYCLES)
                late.copy_(inputs[0])
            y = linear(*arrays)
            self.assertIsInstance(y, cupy.ndarray)
            found = y.get()
        self.check(torch.from_numpy(found).cuda(), *inputs)


class Operators(GpuTest):
    def test_under_torch_compile(self):
        op = pantile.torch.custom_op("pantile_test::linear", self.linear())
        torch.library.opcheck(op, tuple(self.layer()))
        model = torch.compile(lambda x, w, bias: op(x * 2, w.T, bias).relu(), fullgraph=True, dynamic=True)
        for rows in [301, 5]:
            x, w, bias = self.random(rows, 136), self.random(136, 200), self.random(200)
            with torch.compiler.set_stance("default" if rows == 301 else "fail_on_recompile"):
                self.check(model(x, w, bias), x * 2, w.T, bias, torch.relu)

    def test_under_torch_compile_with_graphs(self):
        linear, calls = self.linear(), []
        launch = linear._launch_on_pytorch
        linear._launch_on_pytorch = lambda *arguments: calls.append(None) or launch(*arguments)
        op = pantile.torch.custom_op("pantile_test::graphed", linear)
        model = torch.compile(lambda x, w, bias: op(x * 2, w, bias).relu(), fullgraph=True, mode="reduce-overhead")
        for _ in range(6):
            x, w, bias = self.layer()
            self.check(model(x, w, bias), x * 2, w, bias, torch.relu)
        # The first steps warm up and record. The rest replay the graph, and never come back to Python.
        self.assertIn(len(calls), [2, 3])


if __name__ == "__main__":
    unittest.main()
