"""For each kernel of hopper_kernels.cpp: its arguments, what it computes, and the libraries that do the same."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


@dataclass
class Problem:
    inputs: list
    outputs: list  # Shapes and types, in order.
    formula: Callable  # Gives the first output. On inputs widened to f32, it is the reference.
    peers: dict = field(default_factory=dict)  # By default, the formula as it is and under torch.compile.
    peer_inputs: list | None = None
    tolerance: float = 2**-7  # Of each element's size plus the typical size: one rounding to bf16 is 2^-9.


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def bf16(*shape):
    return [(shape, torch.bfloat16)]


def attend(q, k, v, is_causal, backend):
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=is_causal)[0]


def attention(B, D, Q=None, S=None, E=None, M=None, N=None, is_causal=False):
    backends = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}
    return Problem(
        [normal(B, Q or M, D), normal(B, S or N, D), normal(B, S or N, E or D)],
        bf16(B, Q or M, D),
        lambda *qkv: attend(*qkv, is_causal, SDPBackend.EFFICIENT_ATTENTION),
        {name: lambda *qkv, each=each: attend(*qkv, is_causal, each) for name, each in backends.items()},
        tolerance=2**-4,
    )


def causal_attention(**sizes):
    return attention(**sizes, is_causal=True)


def decode_by_sums(**sizes):
    return attention(**sizes, Q=1)


def rms_norm(M, N):
    return Problem([normal(M, N), normal(N)], bf16(M, N), lambda x, gain: functional.rms_norm(x, (N,), gain, 1e-5))


def layer_norm(M, N):
    outputs = [*bf16(M, N), ((M,), torch.float32)]
    return Problem(
        [normal(M, N), normal(N), normal(N)], outputs, lambda x, *rest: functional.layer_norm(x, (N,), *rest)
    )


def softmax(M, N):
    return Problem([normal(M, N)], bf16(M, N), lambda x: torch.softmax(x, 1))


def cross_entropy(M, N):
    inputs = [normal(M, N), torch.randint(N, (M,), dtype=torch.int32, device="cuda")]
    return Problem(
        inputs, [((M,), torch.float32)], lambda x, y: functional.cross_entropy(x, y.long(), reduction="none")
    )


def rope(B, S, D, Half):
    def turn(x, cosine, sine):
        even, odd = x[..., 0::2], x[..., 1::2]
        return torch.stack([even * cosine - odd * sine, even * sine + odd * cosine], -1).flatten(-2).to(x.dtype)

    angles = normal(S, Half, dtype=torch.float32)
    return Problem([normal(B, S, D), angles.cos(), angles.sin()], bf16(B, S, D), turn)


def row_sums(M, N):
    return Problem([normal(M, N, dtype=torch.float32)], [((M,), torch.float32)], lambda x: x.sum(1), tolerance=1e-4)


def column_sums(M, N):
    return Problem([normal(M, N)], [((N,), torch.float32)], lambda x: x.sum(0, dtype=torch.float32), tolerance=1e-4)


def transpose(M, N):
    return Problem([normal(M, N)], bf16(N, M), lambda x: x.T.contiguous(), tolerance=0)


def broadcast_add(M, N):
    return Problem([normal(M, N), normal(N)], bf16(M, N), lambda x, bias: x + bias)


def embedding(V, M, N):
    inputs = [normal(V, N), torch.randint(V, (M,), dtype=torch.int32, device="cuda")]
    return Problem(inputs, bf16(M, N), lambda table, ids: functional.embedding(ids, table), tolerance=0)


def convolution(x, weights, as_torch, shape, **settings):
    """`as_torch` has the weights as PyTorch orders them."""

    def convolve(images, filters):
        return functional.conv2d(images.permute(0, 3, 1, 2), filters, **settings).permute(0, 2, 3, 1)

    filters = as_torch.contiguous(memory_format=torch.channels_last)
    return Problem([x, weights], bf16(*shape), convolve, {"cuDNN": convolve}, [x, filters])


def depthwise_conv(B, H, W, C, KH, KW, OH, OW):
    weights = normal(KH, KW, C)
    return convolution(normal(B, H, W, C), weights, weights.permute(2, 0, 1)[:, None], (B, OH, OW, C), groups=C)


def conv3x3(B, H, W, C, F, KH, KW):
    weights = normal(KH, KW, C, F)
    return convolution(normal(B, H, W, C), weights, weights.permute(3, 2, 0, 1), (B, H, W, F), padding=1)


def linear(M, N, K):
    return Problem(
        [normal(M, K), normal(N, K), normal(N)], bf16(M, N), functional.linear, {"cuBLASLt": functional.linear}
    )


def weight_gradient(M, N, K):
    peers = {"cuBLASLt": lambda dy, x: torch.mm(dy.T, x, out_dtype=torch.float32)}
    return Problem([normal(M, N), normal(M, K)], [((N, K), torch.float32)], lambda dy, x: dy.T @ x, peers, None, 1e-3)


def matmul_f32(M, N, K):
    inputs = [normal(M, K, dtype=torch.float32), normal(K, N, dtype=torch.float32)]
    return Problem(inputs, [((M, N), torch.float32)], torch.mm, {"cuBLAS": torch.mm}, tolerance=2e-5)


def with_wide_weights(inputs, weights):
    x = inputs[0]
    peers = {"cuBLASLt, bf16 weights": functional.linear}
    return Problem(inputs, bf16(len(x), len(weights)), functional.linear, peers, [x, weights.bfloat16()])


def linear_w8(M, N, K):
    weights = torch.randint(-128, 128, (N, K), dtype=torch.int8, device="cuda")
    scales = 2.0 ** torch.randint(-9, -5, (N,), device="cuda")
    return with_wide_weights([normal(M, K), weights, scales], weights * scales[:, None])


def linear_w4(M, N, K):
    packed = torch.randint(256, (N, K // 2), dtype=torch.uint8, device="cuda")
    scales = normal(N, K // 128)
    weights = (torch.stack([packed & 15, packed >> 4], -1).flatten(1).bfloat16() - 8) * scales.repeat_interleave(128, 1)
    return with_wide_weights([normal(M, K), packed, scales], weights)


def linear_fp8(M, N, K):
    scales = normal(N, dtype=torch.float32)
    rows, one = torch.ones(M, 1, device="cuda"), torch.ones((), device="cuda")
    peers = {
        "cuBLASLt": lambda x, w, each: torch._scaled_mm(x, w.T, rows, each[None], out_dtype=torch.bfloat16),
        "cuBLASLt, one scale": lambda x, w, _: torch._scaled_mm(x, w.T, one, one, out_dtype=torch.bfloat16),
    }
    inputs = [normal(M, K, dtype=torch.float8_e4m3fn), normal(N, K, dtype=torch.float8_e4m3fn), scales]
    return Problem(inputs, bf16(M, N), lambda x, w, each: x @ w.T * each, peers)


def swiglu(M, N, K):
    inputs = [normal(M, K), normal(N, K), normal(N, K)]
    return Problem(inputs, bf16(M, N), lambda x, gate, up: functional.silu(x @ gate.T) * (x @ up.T))
