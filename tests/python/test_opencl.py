"""Xe kernels on the caller's OpenCL queue, on whichever device can run them."""

import ctypes
import subprocess
import sys
import unittest
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np
from common import DeviceTensor, N, PackageTest, linear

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
    def setUp(self):
        super().setUp()
        self.kernel = linear(target="xe-bmg", dtype="f32")

    def test_host_arrays_need_no_queue(self):
        x, w, bias = self.layer()
        self.check_linear(self.kernel(np.asfortranarray(x), w, bias), x, w, bias)

    def test_unified_shared_memory_in_place(self):
        x, w, bias = self.layer()
        shared = [queue.shared(each) for each in (x, w, bias)]
        y = self.kernel(*shared, out=queue.shared(poisoned(37, N)), stream=queue)
        queue.finish()
        self.check_linear(y, x, w, bias)

        wide = queue.shared(poisoned(37, N + 8))
        views = [DeviceTensor(each, DLPACK_ONEAPI, each.ctypes.data) for each in [*shared, wide[:, 3 : N + 3]]]
        self.kernel(*views[:3], out=views[3], stream=queue.int_ptr)
        queue.finish()
        self.check_linear(wide[:, 3 : N + 3], x, w, bias)
        self.assertEqual(np.isnan(wide).sum(), 37 * 8)

    def test_buffers(self):
        x, w, bias = self.layer()
        y = self.kernel(*map(queue.buffer, (x, w, bias)), out=queue.buffer(poisoned(37, N)), stream=queue)
        self.check_linear(queue.read(y), x, w, bias)

    def test_refusals(self):
        x, w, bias, y = map(queue.shared, (*self.layer(), poisoned(37, N)))
        with self.refused("the pointer for w is not unified shared memory"):
            self.kernel(x, w.copy(), bias, out=y, stream=queue)
        with self.refused("pass one as out="):
            self.kernel(x, w, bias, stream=queue)
        with self.refused("w: it is in an OpenCL buffer, and OpenCL buffers and pointers cannot be mixed"):
            self.kernel(x, queue.buffer(w), bias, out=y, stream=queue)
        with self.refused("x: it is in a oneAPI device's memory, so pass a queue"):
            self.kernel(DeviceTensor(x, DLPACK_ONEAPI, x.ctypes.data), w, bias, out=y)
        with self.refused("is no queue for Xe"):
            self.kernel(x, w, bias, out=y, stream=SimpleNamespace(cuda_stream=7))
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
