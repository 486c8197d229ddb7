"""Compiles tiled kernels, and calls them on NumPy arrays and DLPack tensors.

linear = pantile.compile("linear", shape={"M": None, "N": 32, "K": 64})
y = linear(x, w, bias)
"""

from . import _native
from ._compile import compile, compile_cpp
from ._errors import Error, InternalError
from ._kernel import Argument, Kernel, load
from ._queues import LevelZeroQueue
from ._trace import show

__all__ = ["Argument", "Error", "InternalError", "Kernel", "LevelZeroQueue", "compile", "compile_cpp", "load", "show"]
__version__: str = _native.version
