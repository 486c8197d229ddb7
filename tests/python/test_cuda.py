"""What a call on CUDA tensors asks of the driver, on a stand-in with two GPUs. No kernel runs."""

import ctypes
import os
import unittest
from types import SimpleNamespace

import numpy as np
import pantile
from common import DeviceTensor, PackageTest

probe = ctypes.CDLL(os.environ["PANTILE_PROBE"])
for function in [probe.probe_allocate, probe.probe_stream_of, probe.probe_stream, probe.probe_pointer]:
    function.restype = ctypes.c_size_t
DLPACK_CUDA = 2


class DeviceArray(DeviceTensor):
    """Its address is in the stand-in's memory."""

    def __init__(self, like, device=0):
        super().__init__(like, DLPACK_CUDA, probe.probe_allocate(device, ctypes.c_size_t(1 << 20)), device)

    def __array_namespace__(self):
        return SimpleNamespace(
            float32=np.float32, empty=lambda shape, dtype, device: DeviceArray(np.empty(shape, dtype), device)
        )


class Cuda(PackageTest):
    @classmethod
    def setUpClass(cls):
        cls.add = pantile.compile("broadcast_add", target="nv-sm90", shape={"M": None, "N": 64}, dtype="f32")

    def tensors(self, device=0):
        probe.probe_reset(ctypes.c_size_t(3))
        return [DeviceArray(self.random(*shape), device) for shape in [(37, 64), (64,), (37, 64)]]

    def check_launch(self, tensors, device, stream):
        self.assertEqual(probe.probe_launch_count(), 1)
        pointers = {probe.probe_pointer(ctypes.c_size_t(position)) for position in range(3)}
        self.assertEqual(pointers, {each.address for each in tensors})
        self.assertEqual((probe.probe_device(), probe.probe_stream(), probe.probe_extent()), (device, stream, 37))

    def test_the_default_stream(self):
        x, bias, y = self.tensors()
        self.add(x, bias, out=y)
        self.check_launch([x, bias, y], 0, 0)
        self.assertEqual(x.streams, [1])

    def test_the_callers_stream_on_each_gpu(self):
        for device in [1, 0]:
            handle = probe.probe_stream_of(device)
            by_protocol = SimpleNamespace(__cuda_stream__=lambda handle=handle: (0, handle))
            for stream in [handle, SimpleNamespace(cuda_stream=handle), SimpleNamespace(ptr=handle), by_protocol]:
                x, bias, _ = self.tensors(device)
                y = self.add(x, bias, stream=stream)
                self.check_launch([x, bias, y], device, handle)
                self.assertEqual((y.like.shape, y.streams, bias.streams), ((37, 64), [handle], [handle]))

    def test_a_view_is_not_copied(self):
        x, bias, y = self.tensors()
        x.like = self.random(37, 100)[:, :64]
        self.add(x, bias, out=y)
        self.check_launch([x, bias, y], 0, 0)

    def test_refusals(self):
        x, bias, y = self.tensors()
        with self.refused("bias: it is in the host's memory, but broadcast_add was compiled for nv-sm90"):
            self.add(x, bias.like, out=y)
        with self.refused("bias belongs to GPU 1, but broadcast_add is loaded on GPU 0"):
            self.add(x, DeviceArray(bias.like, 1), out=y)
        with self.refused("the stream belongs to GPU 1"):
            self.add(x, bias, out=y, stream=probe.probe_stream_of(1))
        with self.refused("'fast' is no CUDA stream"):
            self.add(x, bias, out=y, stream="fast")
        with self.refused("x: it is in a CUDA device's memory, but transpose was compiled for cpu"):
            pantile.compile("transpose", shape={"M": 37, "N": 64})(x)
        self.assertEqual(probe.probe_launch_count(), 0)


if __name__ == "__main__":
    unittest.main()
