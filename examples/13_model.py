"""From a model's name to its answer: python examples/13_model.py distilbert/distilgpt2 "The capital of France is"

It needs pantile's Python package with its extra `torch`, and transformers. The model is exported once, for a fixed
number of tokens, so each step runs all of them again.
"""

import argparse
import tempfile
from pathlib import Path

import pantile
import torch
import transformers
from torch_mlir import fx


class Scores(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False).eval()
        # torch-mlir finds only the buffers that are saved with the weights.
        for part in self.model.modules():
            part._non_persistent_buffers_set.clear()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(tokens).logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=12, help="how many to add")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.name)
    prompt = tokenizer.encode(options.prompt)
    tokens = torch.tensor([prompt + [0] * options.tokens])
    with torch.no_grad(), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        module = fx.export_and_import(Scores(options.name), tokens, output_type="linalg-on-tensors")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mlir")
        with path.open("w") as file:
            module.operation.print(file=file)
        model = pantile.compile(path)

    # A token sees only those before it, so the zeros that follow change nothing.
    for position in range(len(prompt), tokens.shape[1]):
        tokens[0, position] = model(tokens)[0, position - 1].argmax()
    print(tokenizer.decode(tokens[0]))


if __name__ == "__main__":
    main()
