"""What the tests of the Python package share."""

import contextlib
import ctypes
import functools
from pathlib import Path

import numpy as np
import pantile
from programs import ProgramTest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
N, K = 45, 71


@functools.cache
def linear(**options):
    return pantile.compile("linear", shape={"M": None, "N": N, "K": K}, **options)


@functools.cache
def accumulate():
    names = ["scale", "x", "pairs", "total", "offset", "negates", "base", "rows"]
    shape = {"M": None, "N": None}
    return pantile.compile_cpp(HERE / "kernels.hpp", "sample::accumulate", shape=shape, argument_names=names)


capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class TensorHead(ctypes.Structure):
    _fields_ = [("data", ctypes.c_size_t), ("device_type", ctypes.c_int32), ("device", ctypes.c_int32)]


class DeviceTensor:
    """Exports the shape, type and strides of a NumPy array, with an address on a device of DLPack's."""

    def __init__(self, like, device_type, address, device=0):
        self.like, self.device_type, self.address, self.device, self.streams = like, device_type, address, device, []

    def __dlpack_device__(self):
        return self.device_type, self.device

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.like.__dlpack__()
        head = TensorHead.from_address(capsule_pointer(capsule, b"dltensor"))
        head.data, head.device_type, head.device = self.address, self.device_type, self.device
        return capsule


class PackageTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.generator = np.random.default_rng(7)

    def random(self, *shape):
        return self.generator.standard_normal(shape, dtype=np.float32)

    def layer(self, rows=37):
        return self.random(rows, K), self.random(N, K), self.random(N)

    def check_linear(self, y, x, w, bias):
        x, w, bias = (np.asarray(each, np.float64) for each in (x, w, bias))
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(y, np.einsum("mk,nk->mn", x, w) + bias, atol=1e-4)

    @contextlib.contextmanager
    def refused(self, *parts):
        with self.assertRaises(pantile.Error) as caught:
            yield
        self.assertNotIsInstance(caught.exception, pantile.InternalError)
        for part in parts:
            self.assertIn(part, str(caught.exception))
