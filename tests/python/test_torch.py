"""PyTorch's tensors and operators, on this CPU."""

import importlib.util
import sys
import unittest
from unittest import mock

from common import ROOT, K, N, PackageTest, accumulate, linear
from test_manual import blocks_in

if importlib.util.find_spec("torch") is None:
    print("skipped: this Python has no PyTorch")
    sys.exit(77)

import pantile
import pantile.torch
import torch
from torch._subclasses import FakeTensorMode


class TorchTest(PackageTest):
    def random(self, *shape):
        return torch.from_numpy(super().random(*shape))


class Tensors(TorchTest):
    def test_parameters_and_views(self):
        x, w, bias = self.random(37, 2 * K)[:, ::2], torch.nn.Parameter(self.random(K, N).T), self.random(N)
        y = linear()(x, w, bias)
        self.assertIsInstance(y, torch.Tensor)
        self.check_linear(y.numpy(), x.numpy(), w.detach().numpy(), bias.numpy())

    def test_both_ways_into_a_launch(self):
        # A subclass goes through Python and a capsule, as every tensor does in a PyTorch with no exchange API.
        class Subclass(torch.Tensor):
            pass

        for kind in [torch.Tensor, Subclass]:
            with self.subTest(kind.__name__):
                x, total = self.random(9, 26)[:, ::2].as_subclass(kind), self.random(9, 13)
                expected = x[:, 0:-1:2] + x[:, 1::2], torch.arange(9) + 2**40, total - (0.5 * x - 3)
                found = *accumulate()(0.5, x, total, -3, True, 2**40), total
                self.assertTrue(all(map(torch.equal, found, expected)))
                given = torch.full((9, 6), torch.nan), torch.zeros(9, dtype=torch.int64)
                self.assertIs(accumulate()(0.5, x, total, -3, True, 2**40, out=given)[0], given[0])
                self.assertTrue(all(map(torch.equal, given, expected)))
                x, w, bias = self.layer(rows=0)
                self.assertEqual(linear()(x.as_subclass(kind), w, bias).shape, (0, N))
                with self.refused("w: it is f64, but it must be f32"):
                    linear()(x.as_subclass(kind), w.double(), bias)
                with self.refused("takes 1 outputs (y), not 2"):
                    linear()(x.as_subclass(kind), w, bias, out=(x, x))

    def test_types_that_numpy_lacks(self):
        x = self.random(9, 70).bfloat16()
        y = pantile.compile("transpose", shape={"M": 9, "N": 70}, dtype=torch.bfloat16)(x)
        torch.testing.assert_close(y, x.T, rtol=0, atol=0)
        for dtype in [torch.float8_e4m3fn, torch.float8_e5m2]:
            x, w, scales = self.random(9, K).to(dtype), self.random(N, K).to(dtype), self.random(N)
            y = pantile.compile("linear_fp8", shape={"M": 9, "N": N, "K": K}, dtype=dtype)(x, w, scales)
            torch.testing.assert_close(y, (x.double() @ w.double().T * scales).bfloat16())

    def test_the_current_stream_is_asked_for(self):
        # No GPU is involved: the tensor has no memory, and PyTorch's answer is made up.
        with FakeTensorMode():
            tensor = torch.empty(3, device="cuda:1")
        with mock.patch.object(torch._C, "_cuda_getCurrentRawStream", lambda device: 70 + device, create=True):
            self.assertEqual(pantile._queues.cuda_handles(None, tensor)[0], 71)
            self.assertEqual(pantile._queues.cuda_handles(5, tensor)[0], 5)

    def test_a_pending_negation_is_refused(self):
        x, w, bias = self.layer()
        with self.refused("resolve_neg"):
            linear()(x, w, torch.complex(bias, bias).conj().imag)


class Operators(TorchTest):
    def test_under_torch_compile(self):
        op = pantile.torch.custom_op("pantile_test::linear", linear())
        torch.library.opcheck(op, self.layer())

        @torch.compile(fullgraph=True, dynamic=True)
        def model(x, w, bias):
            return op(x * 2, w.T, bias).relu()

        for rows in [37, 5]:
            x, w, bias = self.random(rows, K), self.random(K, N), self.random(N)
            with torch.compiler.set_stance("default" if rows == 37 else "fail_on_recompile"):
                torch.testing.assert_close(model(x, w, bias), (x * 2 @ w + bias).relu(), atol=1e-4, rtol=0)

    def test_scalars_mutation_and_derived_sizes(self):
        op = pantile.torch.custom_op("pantile_test::accumulate", accumulate())
        torch.library.opcheck(op, (0.5, self.random(9, 13), self.random(9, 13), -3, False, 2**40))

        @torch.compile(fullgraph=True, dynamic=True)
        def model(x, total):
            pairs, rows = op(0.5, x, total, -3, True, x.shape[1])
            return pairs + 1, rows, total * 2

        for shape in [(9, 13), (4, 70)]:
            x, total = self.random(*shape), self.random(*shape)
            after = total - (0.5 * x - 3)
            expected = x[:, 0:-1:2] + x[:, 1::2] + 1, torch.arange(shape[0]) + shape[1], after * 2
            torch.testing.assert_close(model(x, total), expected, rtol=0, atol=0)
            torch.testing.assert_close(total, after, rtol=0, atol=0)

    def test_the_manual(self):
        names = {}
        for block in blocks_in("docs/python.md", "python"):
            exec(block, names)
        self.assertIn("model", names)

    def test_a_linalg_file(self):
        convolve = pantile.compile(ROOT / "tests/import/cases/dynamic/padded_depthwise_f32.mlir")
        op = pantile.torch.custom_op("pantile_test::convolve", convolve)
        torch.library.opcheck(op, (self.random(2, 7, 10, 5), self.random(3, 3, 5)))

    def test_a_gradient_is_the_users(self):
        transpose = pantile.compile("transpose", shape={"M": None, "N": None})
        op = pantile.torch.custom_op("pantile_test::transpose", transpose)
        x, weights = self.random(9, 5).requires_grad_(), self.random(5, 9)
        with self.assertRaisesRegex(RuntimeError, "no autograd formula"):
            op(x).sum().backward()
        op.register_autograd(lambda _, gradient: op(gradient))
        (op(x) * weights).sum().backward()
        torch.testing.assert_close(x.grad, weights.T, rtol=0, atol=0)


if __name__ == "__main__":
    unittest.main()
