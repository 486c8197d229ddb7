"""The Python of docs/tutorial.md. It writes linear.trace in the current folder."""

from pathlib import Path

import numpy as np
import pantile

header = Path(__file__).with_name("kernels.hpp")
random = np.random.default_rng(1)

pantile.compile_cpp(
    header, "tutorial::linear_relu<f16>", target="xe-bmg", shape={"M": 512, "N": 512, "K": 512}, trace="linear.trace"
)

softmax = pantile.compile_cpp(header, "tutorial::softmax", shape={"M": None, "N": None})
x = 30 * random.standard_normal((9, 301), dtype=np.float32)
weights = np.exp(x - x.max(axis=1, keepdims=True), dtype=np.float64)
np.testing.assert_allclose(softmax(x), weights / weights.sum(axis=1, keepdims=True), atol=1e-6)

attention = pantile.compile_cpp(header, "tutorial::attention<f32>", shape={"B": None, "M": None, "N": None, "D": 24})
q, k, v = np.split(random.standard_normal((2, 75, 3 * 24), dtype=np.float32), 3, axis=2)
scores = np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(24))
np.testing.assert_allclose(attention(q, k, v), scores / scores.sum(axis=2, keepdims=True) @ v, atol=1e-5)
