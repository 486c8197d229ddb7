"""The inspector's limits of time and memory. Times are CPU times, so other processes count for little."""

import functools
import os
import time
import unittest
from pathlib import Path

from desktop import SAMPLES, DesktopTest

LAYOUT = "#xegpu.layout<sg_layout = [8, 4], sg_data = [32, 64], lane_layout = [1, 16], lane_data = [1, 1]>"


def function(name, lines, variant):
    """Every seventh op depends on `variant`, so each pass changes the text all through."""
    body = "".join(
        f"    %{number + 1} = arith.{'mulf' if number % 7 == variant % 7 else 'addf'} %{number}, %{number // 2} "
        f"fastmath<contract> {{origin = {number % 1000} : i64}} : vector<8x16xf32>\n"
        for number in range(lines)
    )
    return f"  func.func @{name}(%0: vector<8x16xf32>) {{\n{body}  }}\n"


def dump(body):
    return f"// -----// IR Dump After Canonicalizer (canonicalize) //----- //\n{body}\n"


class SlowFrameError(AssertionError):
    pass


def repeated_after_a_slow_frame(test):
    """A virtual machine's pauses count as CPU time. A frame that is really slow is slow in a second run too."""

    @functools.wraps(test)
    def run(self):
        try:
            test(self)
        except SlowFrameError:
            self.program.kill()
            self.program.wait()
            test(self)

    return run


class Speed(DesktopTest):
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.program.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self):
        return int(Path(f"/proc/{self.program.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000

    def settle(self):
        self.until(lambda: not self.state()["busy"], "the survey to end")

    def check_frames(self, what):
        slowest = self.state()["slowest_frame_ms"]
        print(f"{what}: the slowest of {self.state()['frames']} frames took {slowest:.1f} ms")
        if slowest >= 16:
            raise SlowFrameError(f"{what}: a frame took {slowest:.1f} ms, and the limit is 16")

    def open_large(self, what, dumps):
        path = self.folder / "large.log"
        with path.open("w") as log:
            while log.tell() < 100e6:
                log.writelines(dumps)
        started = time.monotonic()
        self.start(path)
        self.see("after 0 canonicalize")
        waited, spent = time.monotonic() - started, self.cpu_seconds()
        self.settle()
        print(f"{path.stat().st_size / 1e6:.0f} MB of {what}: open in {waited:.2f} s, {spent:.2f} s of CPU time")
        self.assertLess(min(waited, spent), 2)

    def check_memory(self):
        print(f"at most {self.peak_megabytes():.0f} MB resident")
        self.assertLess(self.peak_megabytes(), 500)

    @repeated_after_a_slow_frame
    def test_a_log_of_large_modules(self):
        self.open_large("100,000-line modules", [dump(f"module {{\n{function('f', 100000, n)}}}") for n in range(2)])
        self.press("Down", "d", "bracketright", "Next", "slash")
        self.type("%5")
        self.press("Return")
        self.press("N", "u", "Down")
        self.see("after 2 canonicalize")
        self.click("Ops")
        self.see("arith.mulf", exact=True)
        self.check_frames("100,000 lines")
        self.check_memory()

    @repeated_after_a_slow_frame
    def test_a_log_of_many_small_functions(self):
        dumps = [function(f"f{n // 4}", 20, n).strip().replace("\n  ", "\n") for n in range(400)]
        self.open_large("20-line functions", [dump(each) for each in dumps])
        self.press("h", "End", "Up")
        self.check_frames("a long list of passes")
        self.check_memory()

    @repeated_after_a_slow_frame
    def test_a_large_layout(self):
        path = self.folder / "layout.log"
        types = "vector<256x256xf16>, vector<256x256xf16> -> vector<256x256xf32>"
        line = f"%2 = xegpu.dpas %0, %1 {{layout_a = {LAYOUT}, layout_b = {LAYOUT}, layout_cd = {LAYOUT}}} : {types}"
        path.write_text(dump(f"module {{\n  {line}\n}}"))
        self.start(path)
        self.see("C %2 256×256 f32")
        self.press("o")
        self.miss("C %2")
        self.press("c", "c", "c", "v", "v", *["plus"] * 6)
        self.see("zoom 11.4×")
        self.check_frames("256×256")

    def test_an_idle_window(self):
        self.start(SAMPLES / "version-1.trace")
        self.settle()
        time.sleep(1)
        frames, before = self.state()["frames"], self.cpu_seconds()
        time.sleep(3)
        print(f"idle for 3 s: {self.cpu_seconds() - before:.2f} s of CPU time")
        self.assertEqual(self.state()["frames"], frames)
        self.assertLess(self.cpu_seconds() - before, 0.03)


if __name__ == "__main__":
    unittest.main()
