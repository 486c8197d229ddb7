"""Xe kernels on the caller's OpenCL queue, on whichever device can run them."""

import ctypes
import subprocess
import sys
import unittest
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np
import pantile
from common import DeviceTensor, N, PackageTest

# From cl.h and dlpack.h.
ANY_DEVICE, DEVICE_NAME, COPY_HOST_POINTER = 0xFFFFFFFF, 0x102B, 1 << 5
DLPACK_OPENCL, DLPACK_ONEAPI = 4, 14


class Queue:
    """A queue on the first device that `pantile list` says can run Xe code."""

    def __init__(self, listing):
        self.cl = cl = ctypes.CDLL("libOpenCL.so.1")
        for function in ["Context", "CommandQueueWithProperties", "Buffer"]:
            getattr(cl, f"clCreate{function}").restype = c_void_p
        cl.clGetExtensionFunctionAddressForPlatform.restype = c_void_p
        platform, self.device = next(
            (platform, device)
            for platform in self.listed(cl.clGetPlatformIDs)
            for device in self.listed(cl.clGetDeviceIDs, platform, c_uint64(ANY_DEVICE))
            if any(f"{self.name_of(device)} ({kind}" in listing for kind in ["hardware", "a CPU, with"])
        )
        self.context = c_void_p(cl.clCreateContext(None, 1, byref(self.device), None, None, None))
        self.int_ptr = cl.clCreateCommandQueueWithProperties(self.context, self.device, None, None)
        signature = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_void_p, c_size_t, c_uint, c_void_p)
        self.allocate = signature(cl.clGetExtensionFunctionAddressForPlatform(platform, b"clSharedMemAllocINTEL"))

    @staticmethod
    def listed(function, *leading):
        found, count = (c_void_p * 64)(), c_uint()
        function(*leading, len(found), found, byref(count))
        return [c_void_p(each) for each in found[: count.value]]

    def name_of(self, device):
        name = ctypes.create_string_buffer(256)
        self.cl.clGetDeviceInfo(device, DEVICE_NAME, c_size_t(len(name)), name, None)
        return name.value.decode()

    def shared(self, values):
        address = self.allocate(self.context, self.device, None, values.nbytes, 64, None)
        copy = np.frombuffer((ctypes.c_char * values.nbytes).from_address(address), values.dtype).reshape(values.shape)
        copy[...] = values
        return copy

    def buffer(self, values):
        flags, size = c_uint64(COPY_HOST_POINTER), c_size_t(values.nbytes)
        handle = self.cl.clCreateBuffer(self.context, flags, size, c_void_p(values.ctypes.data), None)
        return DeviceTensor(values, DLPACK_OPENCL, handle)

    def read(self, buffer):
        values = np.empty_like(buffer.like)
        span = c_size_t(0), c_size_t(values.nbytes), c_void_p(values.ctypes.data)
        self.cl.clEnqueueReadBuffer(c_void_p(self.int_ptr), c_void_p(buffer.address), 1, *span, 0, None, None)
        return values

    def finish(self):
        self.cl.clFinish(c_void_p(self.int_ptr))


def poisoned(*shape):
    return np.full(shape, np.nan, np.float32)


class OpenCL(PackageTest):
    @classmethod
    def setUpClass(cls):
        # A CPU's driver takes far longer to build a matmul.
        cls.kernel = pantile.compile("broadcast_add", target="xe-bmg", shape={"M": None, "N": N}, dtype="f32")

    def inputs(self):
        return self.random(37, N), self.random(N)

    def test_host_arrays_need_no_queue(self):
        x, bias = self.inputs()
        np.testing.assert_array_equal(self.kernel(np.asfortranarray(x), bias), x + bias)

    def test_unified_shared_memory_in_place(self):
        x, bias = self.inputs()
        shared = [queue.shared(each) for each in (x, bias)]
        y = self.kernel(*shared, out=queue.shared(poisoned(37, N)), stream=queue)
        queue.finish()
        np.testing.assert_array_equal(y, x + bias)

        wide = queue.shared(poisoned(37, N + 8))
        views = [DeviceTensor(each, DLPACK_ONEAPI, each.ctypes.data) for each in [*shared, wide[:, 3 : N + 3]]]
        self.kernel(*views[:2], out=views[2], stream=queue.int_ptr)
        queue.finish()
        np.testing.assert_array_equal(wide[:, 3 : N + 3], x + bias)
        self.assertEqual(np.isnan(wide).sum(), 37 * 8)

    def test_buffers(self):
        x, bias = self.inputs()
        y = self.kernel(*map(queue.buffer, (x, bias)), out=queue.buffer(poisoned(37, N)), stream=queue)
        np.testing.assert_array_equal(queue.read(y), x + bias)

    def test_refusals(self):
        x, bias, y = map(queue.shared, (*self.inputs(), poisoned(37, N)))
        with self.refused("the pointer for bias is not unified shared memory"):
            self.kernel(x, bias.copy(), out=y, stream=queue)
        with self.refused("pass one as out="):
            self.kernel(x, bias, stream=queue)
        with self.refused("bias: it is in an OpenCL buffer, and OpenCL buffers and pointers cannot be mixed"):
            self.kernel(x, queue.buffer(bias), out=y, stream=queue)
        with self.refused("x: it is in a oneAPI device's memory, so pass a queue"):
            self.kernel(DeviceTensor(x, DLPACK_ONEAPI, x.ctypes.data), bias, out=y)
        with self.refused("is no queue for Xe"):
            self.kernel(x, bias, out=y, stream=SimpleNamespace(cuda_stream=7))
        queue.finish()
        self.assertTrue(np.isnan(y).all())


if __name__ == "__main__":
    lines = subprocess.run(["pantile", "list"], capture_output=True, text=True, check=True).stdout.splitlines()
    usable = [line for line in lines if line.split()[0] == "opencl" and line.endswith(("(hardware)", "builtins)"))]
    if not usable:
        print("skipped: no OpenCL device can run Xe code")
        sys.exit(77)
    queue = Queue(usable[0])
    unittest.main()
