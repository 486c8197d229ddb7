"""The back end of torch.compile, on this CPU."""

import importlib.util
import os
import sys
import unittest

if not all(importlib.util.find_spec(name) for name in ["torch", "torch_mlir"]):
    print("skipped: this Python has no PyTorch or no torch-mlir")
    sys.exit(77)

import torch

# An installed package has it under the name "pantile".
from pantile._backend import backend
from torch import nn


class Backend(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(7)
        torch.compiler.reset()

    def compare(self, model, *batches):
        """Returns what the back end said."""
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        with self.assertLogs("pantile", "INFO") as said, torch.no_grad():
            for inputs in batches:
                torch.testing.assert_close(compiled(*inputs), model(*inputs), rtol=1e-4, atol=1e-5, equal_nan=True)
        return "\n".join(said.output)

    def test_a_whole_model_at_several_sizes(self):
        model = nn.Sequential(nn.Linear(71, 45), nn.GELU(), nn.LayerNorm(45), nn.Linear(45, 9), nn.Softmax(-1))
        special = torch.randn(5, 71)
        special[1, 3], special[2, 70] = torch.nan, torch.inf
        said = self.compare(model, [torch.randn(37, 71)], [special], [torch.randn(71, 6).T])
        self.assertEqual(len(said.splitlines()), 3, said)
        for line in said.splitlines():
            self.assertRegex(line, r"compiled (\d+) of a graph's \1 operations$")

    def test_it_says_what_it_leaves(self):
        def model(x, w):
            ordered = (x @ w).sort().values
            return (ordered.atan() + 1).double().sum(1), (ordered * 2).T

        said = self.compare(model, [torch.randn(9, 13), torch.randn(13, 5)])
        self.assertRegex(said, r"left to PyTorch: 1 of aten.atan.default: graph.mlir:\d+.*math.atan")
        self.assertRegex(said, r"left to PyTorch: 1 of aten.sum\S*: it has a tensor of torch.float64")
        self.assertNotIn("aten.mm", said)

    def test_variances_and_masks(self):
        def model(x):
            return *torch.var_mean(x, 0), *torch.var_mean(x, correction=0, keepdim=True), x > 100

        self.assertNotIn("left to", self.compare(model, [torch.randn(9, 13) + 100]))

    def test_strides_and_mutation_are_as_in_pytorch(self):
        def model(x, total):
            total += x
            return x.T * 2

        x, total = torch.randn(9, 13), torch.randn(9, 13)
        expected = total + x
        y = torch.compile(model, backend=backend)(x, total)
        torch.testing.assert_close(y, x.T * 2, rtol=0, atol=0, check_stride=True)
        torch.testing.assert_close(total, expected, rtol=0, atol=0)

    def test_an_index_out_of_range_is_still_an_error(self):
        model = nn.Sequential(nn.Embedding(10, 7), nn.Tanh())
        self.assertIn("aten.embedding.default: it checks its indices", self.compare(model, [torch.tensor([3, 9, 0])]))
        with self.assertRaises(IndexError), torch.no_grad():
            torch.compile(model, backend=backend)(torch.tensor([3, 10, 0]))

    def test_gradients(self):
        model, x = nn.Sequential(nn.Linear(13, 7), nn.Tanh(), nn.Linear(7, 3)), torch.randn(9, 13)
        found, expected = (
            torch.autograd.grad(each(x).square().sum(), list(model.parameters()))
            for each in [torch.compile(model, backend=backend), model]
        )
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)

    @unittest.skipUnless(os.environ.get("PANTILE_TEST_MODELS"), "it downloads a model; set PANTILE_TEST_MODELS=1")
    def test_distilgpt2_generates_the_same_text(self):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
        model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", dtype=torch.float32).eval()
        prompt = tokenizer("The roof of the old house was covered in").input_ids

        def generate(forward):
            # The mask is causal, so a fixed length gives the same tokens, from one compilation.
            tokens = torch.tensor([prompt + [0] * 20])
            for position in range(len(prompt), tokens.shape[1]):
                logits = forward(tokens, use_cache=False).logits
                tokens[0, position] = logits[0, position - 1].argmax()
            return tokenizer.decode(tokens[0]), logits

        with self.assertLogs("pantile", "INFO") as said, torch.no_grad():
            text, logits = generate(torch.compile(model, backend=backend))
            expected_text, expected_logits = generate(model)
        print(repr(text), *said.output, sep="\n")
        self.assertEqual(text, expected_text)
        torch.testing.assert_close(logits, expected_logits, rtol=1e-4, atol=1e-3)
        self.assertNotRegex("".join(said.output), r"left to PyTorch: \d+ of aten\.(add|b)?mm")


if __name__ == "__main__":
    unittest.main()
