"""Equal layers and cached programs cost little. Times are those of the whole command, as medians."""

import statistics
import time

from programs import ProgramTest
from test_driver import chain

TARGETS = ["cpu", "xe-pvc", "nv-sm90", "aie-npu2"]


class Scaling(ProgramTest):
    def seconds(self, line, cache="off"):
        times = []
        for _ in range(11):
            start = time.perf_counter()
            self.pantile(f"compile {line} -o package", environment={"PANTILE_CACHE": cache})
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def test_a_hundred_equal_layers_take_at_most_three_times_one(self):
        for layers in (1, 100):
            (self.folder / f"{layers}.mlir").write_text(chain(layers, 512))
        for target in TARGETS:
            with self.subTest(target):
                one, hundred = (self.seconds(f"{layers}.mlir --target {target}") for layers in (1, 100))
                print(f"{target}: one layer {one:.3f} s, 100 layers {hundred:.3f} s, {hundred / one:.2f} times")
                self.assertLess(hundred, 3 * one)

    def test_a_cached_compile_takes_at_most_a_fifth(self):
        for target in TARGETS:
            for size in (512, 4096):
                with self.subTest(target, size=size):
                    line = f"linear --target {target} --shape M={size},N={size},K={size}"
                    fresh, cached = (self.seconds(line, cache) for cache in ("off", "cache"))
                    print(f"{target}, {size}: fresh {fresh:.3f} s, cached {cached:.3f} s, {cached / fresh:.2f} of it")
                    self.assertLess(cached, fresh / 5)
