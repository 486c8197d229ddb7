"""Limits on the processor time of compiling, checking and refusing, for the inputs that the tests use."""

import contextlib
import os
import resource
import statistics

import test_fusion
import test_messages
import test_reading
import test_stock
from common import ImportTest


@contextlib.contextmanager
def timed(seconds):
    """Appends to `seconds` the processor time of the programs that ran inside."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    yield
    seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


class Limits(ImportTest):
    def test_a_file_of_kernels_compiles_in_five_seconds(self):
        name, seconds = self.file(test_messages.SOURCE, "kernel.cpp"), []
        with timed(seconds):
            self.call(os.environ["CXX"], "-std=c++20", f"-I{test_messages.INCLUDE}", "-c", name)
        print(f"a file of kernels: {seconds[0]:.1f} s")
        self.assertLess(seconds[0], 5)

    def test_ten_times_the_operations_take_about_ten_times_as_long(self):
        seconds = []
        for length in (300, 3000):
            name = self.file(test_fusion.chain(length))
            with timed(seconds):
                self.tile_ir(name)
        print(f"chains of 300 and 3000 steps: {seconds[0]:.2f} s and {seconds[1]:.2f} s")
        self.assertLess(seconds[1], 20 * seconds[0])

    def test_each_stock_kernel_is_checked_in_ten_seconds(self):
        times = {}
        for target, kernel, element in test_stock.Stock.choices(self):
            with self.subTest(target=target, kernel=kernel, element=element):
                with timed(times.setdefault(target, [])):
                    self.pantile(f"check {kernel} --target {target} --type {element}")
                self.assertLess(times[target][-1], 10)
        for target, own in times.items():
            print(f"{target}: {len(own)} checks, median {statistics.median(own):.1f} s, slowest {max(own):.1f} s")


class Refusals(test_reading.RefusalTest):
    """Runs those tests again, and allows each refusal a second."""

    def refusal(self, path, *words):
        seconds = []
        with timed(seconds):
            text = super().refusal(path, *words)
        self.assertLess(seconds[0], 1, text)
        return text
