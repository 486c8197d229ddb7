"""Times pretrained models in f32 on the CPU, in turn with PyTorch and ONNX Runtime on as many threads.

    PANTILE_THREADS=1 python tests/benchmarks/models.py timm/resnet18.a1_in1k google/vit-base-patch16-224

It needs pantile's Python package with its extra `torch`, and transformers, timm, onnxscript and onnxruntime.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pantile
import timm
import torch
import transformers
from torch_mlir import fx

THREADS = int(os.environ.setdefault("PANTILE_THREADS", "1"))


class FirstResult(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model.eval()
        for part in model.modules():
            part._non_persistent_buffers_set.clear()

    def forward(self, values):
        result = self.model(values)
        return result if isinstance(result, torch.Tensor) else result[0]


def model_and_input(name):
    if name.startswith("timm/"):
        return timm.create_model(f"hf_hub:{name}", pretrained=True), torch.randn(1, 3, 224, 224)
    config = transformers.AutoConfig.from_pretrained(name, use_cache=False)
    model = getattr(transformers, config.architectures[0]).from_pretrained(name, config=config)
    if config.is_encoder_decoder:
        return model.get_encoder(), torch.randn(1, config.num_mel_bins, 2 * config.max_source_positions)
    is_text = model.main_input_name == "input_ids"
    return model, torch.randint(config.vocab_size, (2, 32)) if is_text else torch.randn(1, 3, 224, 224)


def contenders(name, folder):
    model, values = model_and_input(name)
    model = FirstResult(model).eval()
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), (folder / "model.mlir").open("w") as file:
        fx.export_and_import(model, values, output_type="linalg-on-tensors").operation.print(file=file)
    compiled = pantile.compile(folder / "model.mlir")
    torch.onnx.export(model, (values,), folder / "model.onnx", input_names=["values"], verbose=False)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
    return {
        "pantile": lambda: compiled(values.numpy()),
        "PyTorch": lambda: model(values).numpy(),
        "ONNX Runtime": lambda: session.run(None, {"values": values.numpy()})[0],
    }


def measure(name):
    with tempfile.TemporaryDirectory() as folder:
        runs = contenders(name, Path(folder))
    expected = runs["PyTorch"]()
    error = np.abs(runs["pantile"]() - expected).max() / np.abs(expected).max()
    times = {each: [] for each in runs}
    for _ in range(9):
        for each, run in runs.items():
            start = time.perf_counter()
            run()
            times[each].append(1e3 * (time.perf_counter() - start))
    medians = {each: statistics.median(samples) for each, samples in times.items()}
    speed = min(medians["PyTorch"], medians["ONNX Runtime"]) / medians["pantile"]
    figures = ", ".join(f"{each} {median:.1f} ms" for each, median in medians.items())
    print(f"{name}: {figures}; {speed:.2f}x, error {error:.1e} of the largest value", flush=True)
    return speed


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
    with torch.no_grad():
        print(f"geometric mean {statistics.geometric_mean(map(measure, sys.argv[1:])):.2f}x")
