"""From what a caller passes as `stream=` to the driver's handles."""

import operator
from dataclasses import astuple, dataclass
from typing import Any

from ._errors import Error
from ._tensors import cupy_of, torch_of

# A stream, queue or command list, and for Level Zero its context and device.
Handles = tuple[int, int, int]
NO_QUEUE: Handles = (0, 0, 0)


def is_handle(value: Any) -> bool:
    return hasattr(value, "__index__") and 0 <= operator.index(value) < 2**64


@dataclass(frozen=True)
class LevelZeroQueue:
    """What `stream=` takes to launch through Level Zero. The context must outlive each kernel that has used it.

    The fields are a ze_context_handle_t, a ze_device_handle_t and a ze_command_list_handle_t, as integers.
    """

    context: int
    device: int
    command_list: int

    def __post_init__(self) -> None:
        if not all(is_handle(each) and each for each in astuple(self)):
            raise Error(f"{self!r} must hold three handles, as integers that are not zero")


def cuda_handles(stream: Any, tensor: Any) -> Handles:
    """With no `stream`, it is the current one of the library that `tensor` belongs to, or else the default stream."""
    if stream is None:
        if (torch := torch_of(tensor)) is not None and tensor.is_cuda:
            # The public call makes a Stream object, which takes longer than the rest of a launch.
            raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
            return raw(tensor.get_device()) if raw else torch.cuda.current_stream(tensor.device).cuda_stream, 0, 0
        if (cupy := cupy_of(tensor)) is not None:
            return cupy.cuda.get_current_stream(tensor.device.id).ptr, 0, 0
        return NO_QUEUE
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1]), 0, 0
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not is_handle(handle):
        raise Error(f"{stream!r} is no CUDA stream; give one of PyTorch's or CuPy's, or a CUstream as an integer")
    return operator.index(handle), 0, 0


def xe_handles(stream: Any) -> Handles:
    if isinstance(stream, LevelZeroQueue):
        return operator.index(stream.command_list), operator.index(stream.context), operator.index(stream.device)
    handle = getattr(stream, "int_ptr", stream)
    if not is_handle(handle) or not handle:
        raise Error(
            f"{stream!r} is no queue for Xe; give one of PyOpenCL's, a cl_command_queue as an integer, or a "
            "pantile.LevelZeroQueue"
        )
    return operator.index(handle), 0, 0
