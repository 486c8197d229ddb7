"""What a call on a command list asks of Level Zero, on a stand-in for its loader. No kernel runs."""

import ctypes
import os
import unittest

import pantile
from common import DeviceTensor, PackageTest

probe = ctypes.CDLL(os.environ["PANTILE_PROBE"])
probe.probe_shared_memory.restype = probe.probe_level_zero_word.restype = ctypes.c_size_t
DLPACK_ONEAPI = 14


class LevelZero(PackageTest):
    def test_the_callers_handles_and_pointers(self):
        add = pantile.compile("broadcast_add", target="xe-bmg", shape={"M": None, "N": 64}, dtype="f32")
        x, bias, y = (
            DeviceTensor(self.random(*shape), DLPACK_ONEAPI, probe.probe_shared_memory(ctypes.c_size_t(1 << 16)))
            for shape in [(37, 64), (64,), (37, 64)]
        )
        for handles in [(16, 32, 48), (16, 32, 64), (80, 96, 48)]:
            probe.probe_level_zero_reset()
            add(x, bias, out=y, stream=pantile.LevelZeroQueue(*handles))
            words = [probe.probe_level_zero_word(ctypes.c_size_t(position)) for position in range(7)]
            self.assertEqual(tuple(words[:3]), handles)
            self.assertEqual((set(words[3:6]), words[6]), ({x.address, bias.address, y.address}, 37))
        with self.refused("the pointer for bias is not unified shared memory"):
            add(x, bias.like, out=y, stream=pantile.LevelZeroQueue(16, 32, 48))

    def test_a_missing_handle(self):
        with self.refused("must hold three handles"):
            pantile.LevelZeroQueue(0, 32, 48)


if __name__ == "__main__":
    unittest.main()
