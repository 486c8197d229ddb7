"""A real model, unedited, from its ONNX file through IREE's importer, against ONNX Runtime.

It downloads 90 MB, and so runs only if PANTILE_TEST_PRETRAINED is set. .ci/run sets it, and installs what it imports.
"""

import os
import sys
import unittest
from pathlib import Path

import numpy as np
from common import ImportTest


class Pretrained(ImportTest):
    def test_a_sentence_encoder(self):
        import onnx
        import onnxruntime
        from huggingface_hub import hf_hub_download

        model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        for value in [*model.graph.input, *model.graph.output]:
            value.type.tensor_type.shape.dim[0].dim_value, value.type.tensor_type.shape.dim[1].dim_value = 3, 21
        onnx.save(model, self.folder / "model.onnx")
        tools = Path(sys.executable).parent
        self.call(tools / "iree-import-onnx", "model.onnx", "--opset-version", "17", "-o", "torch.mlir")
        self.call(tools / "iree-compile", "torch.mlir", "--compile-to=input", "-o", "model.mlir")

        inputs = {
            "input_ids": np.random.default_rng(0).integers(0, 30522, (3, 21)),
            "attention_mask": (np.arange(21) < np.array([[21], [9], [1]])).astype("i8"),
            "token_type_ids": np.zeros((3, 21), "i8"),
        }
        for name, values in inputs.items():
            np.save(self.folder / name, values)
        self.pantile("run model.mlir --out states.npy", *(f"--in={name}.npy" for name in inputs))
        (expected,) = onnxruntime.InferenceSession(self.folder / "model.onnx").run(None, inputs)
        np.testing.assert_allclose(np.load(self.folder / "states.npy"), expected, atol=5e-5)


if __name__ == "__main__":
    if not os.environ.get("PANTILE_TEST_PRETRAINED"):
        print("skipped: PANTILE_TEST_PRETRAINED is not set")
        sys.exit(77)
    unittest.main()
