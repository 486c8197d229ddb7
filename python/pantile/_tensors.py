"""What differs between array libraries: exporting a tensor, and making one.

PyTorch and CuPy are never imported here. If a caller has a tensor of one, it is loaded already.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy

from ._errors import Error

# Each element type under the name that NumPy and PyTorch give it.
DTYPE_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "bool": "bool",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
}
NOT_IN_NUMPY = ("bf16", "f8e4m3", "f8e5m2")
DLPACK_CUDA_DEVICES = (2, 13)
# DLPack reserves 0, and has this number for CUDA's legacy default stream.
DLPACK_DEFAULT_STREAM = 1


def element_named(dtype: object) -> str:
    """Takes pantile's name of an element type, or a dtype of NumPy or PyTorch."""
    name = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    return next((ours for ours, theirs in DTYPE_NAMES.items() if theirs == name), name)


def torch_of(tensor: object) -> Any:
    """The module `torch` if the tensor is one of its own, and otherwise None."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(tensor, torch.Tensor) else None


def cupy_of(tensor: object) -> Any:
    """As `torch_of`, for CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(tensor, cupy.ndarray) else None


def export(value: Any, stream: int) -> object:
    """What the launcher takes for an argument. It finds a NumPy array's memory, and reads a scalar, by itself."""
    if type(value) is numpy.ndarray:
        return value
    if (torch := torch_of(value)) is not None:
        if value.is_neg():
            raise Error(
                "a tensor's negation is still pending, so its memory does not hold its values; call resolve_neg"
            )
        # Tensor.__dlpack__ takes longer than a launch, and refuses parameters. No event is needed on torch's stream.
        return torch.to_dlpack(value)
    if isinstance(value, numpy.generic):
        return value.item()
    if not hasattr(value, "__dlpack_device__") or value.__dlpack_device__()[0] not in DLPACK_CUDA_DEVICES:
        return value
    # The producer makes that stream wait for its own work on the tensor.
    try:
        return value.__dlpack__(stream=stream or DLPACK_DEFAULT_STREAM, max_version=(1, 0))
    except TypeError:
        return value.__dlpack__(stream=stream or DLPACK_DEFAULT_STREAM)


def empty(like: Any, element: str, shape: Sequence[int], is_on_host: bool) -> Any:
    """A PyTorch tensor if `like` is one. Otherwise a NumPy array, or on a device an array of the same library."""
    name = DTYPE_NAMES[element]
    if (torch := torch_of(like)) is not None:
        return like.new_empty(shape, dtype=getattr(torch, name))
    if is_on_host and element not in NOT_IN_NUMPY:
        return numpy.empty(shape, name)
    if (cupy := cupy_of(like)) is not None and element not in NOT_IN_NUMPY:
        with like.device:
            return cupy.empty(shape, name)
    library = like.__array_namespace__() if not is_on_host and hasattr(like, "__array_namespace__") else None
    # A NumPy array may lie in unified shared memory, but a new one would not.
    if library is None or library is numpy or not hasattr(library, name):
        raise Error(f"cannot make a tensor of {element} to go with a {type(like).__name__}; pass one as out=")
    return library.empty(tuple(shape), dtype=getattr(library, name), device=like.device)
