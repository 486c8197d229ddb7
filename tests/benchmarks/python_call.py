"""What a call from Python costs. The kernel adds eight numbers, so the whole call is an upper bound on the overhead.

Run it with a Python in which `import pantile` works.
"""

import importlib.util
import statistics
import timeit
import unittest

import numpy as np
import pantile

MOST_MICROSECONDS = 10


class PythonCall(unittest.TestCase):
    def measure(self, library, convert):
        add = pantile.compile("broadcast_add", shape={"M": None, "N": 4})
        x, bias, y, wide = (convert(np.ones(shape, np.float32)) for shape in [(2, 4), 4, (2, 4), (2, 8)])
        view = wide[:, :4]
        for name, call in {
            "with out=": lambda: add(x, bias, out=y),
            "allocating": lambda: add(x, bias),
            "a view, with out=": lambda: add(view, bias, out=y),
        }.items():
            np.testing.assert_array_equal(np.asarray(call()), np.full((2, 4), 2))
            microseconds = statistics.median(timeit.repeat(call, number=200, repeat=201)) / 200 * 1e6
            print(f"{library}, {name}: {microseconds:.1f} us")
            with self.subTest(name):
                self.assertLess(microseconds, MOST_MICROSECONDS)

    def test_numpy(self):
        self.measure("NumPy", lambda values: values)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "this Python has no PyTorch")
    def test_torch(self):
        import torch

        self.measure("PyTorch", torch.from_numpy)


if __name__ == "__main__":
    unittest.main()
