"""Running, timing and tuning from the command line, on an OpenCL device."""

import json
import re
import subprocess
import sys
import unittest

from programs import ProgramTest


def manifest_of(package):
    return json.loads(package.read_bytes().split(b"\n", 2)[1])


class Commands(ProgramTest):
    def test_run(self):
        self.assertIn("all agree", self.pantile("run softmax --target xe-bmg --device opencl --shape M=9,N=700"))

    def test_a_sample_of_each_kind_of_kernel(self):
        for kernel, shape in [
            ("matmul", "M=40,N=50,K=300 --schedule tile=M:16,N:32,K:32"),
            ("linear_w4", "M=9,N=45,K=271 --schedule tile=M:8,N:16,K:32"),
            ("causal_attention", "B=1,M=33,N=40,D=16 --schedule tile=M:16,N:16"),
            ("conv2d", "B=1,H=5,W=19,C=32,KH=2,KW=3,N=21"),
            ("rms_norm", "M=9,N=200 --schedule tile=M:2,N:64"),
        ]:
            with self.subTest(kernel):
                self.assertIn(
                    "all agree", self.pantile(f"run {kernel} --target xe-bmg --device opencl --shape {shape}")
                )

    def test_a_missing_device_is_explained(self):
        message = self.pantile(
            "run softmax --target xe-pvc --device opencl", status=2, environment={"OCL_ICD_VENDORS": str(self.folder)}
        )
        self.assertIn("found none. It needs an Intel Arc", message)

    def test_the_tuner_records_the_fastest_and_keeps_the_rest(self):
        self.pantile("compile linear --target xe-pvc --shape M=dynamic,N=48,K=64 --candidates 3 -o plain")
        self.call("pantile-bench", "tune", "plain", "--shape", "M=40", "--rounds", "3", "-o", "tuned")
        before, after = (manifest_of(self.folder / name) for name in ["plain", "tuned"])
        entrants = [after, *after["candidates"]]
        self.assertCountEqual(
            [each["kernels"] for each in entrants], [each["kernels"] for each in [before, *before["candidates"]]]
        )
        times = [each["tuning"]["microseconds"] for each in entrants]
        self.assertEqual(len(times), 3)
        self.assertLessEqual(times[0], 1.02 * min(times))
        self.assertGreater(times[0], 0)
        self.assertEqual(after["tuning"]["shape"], "M=40,N=48,K=64")

        self.call("pantile-bench", "tuned", "--shape", "M=7", "--rounds", "3", "--json", "times")
        (row,) = json.loads((self.folder / "times").read_text())["rows"]
        self.assertEqual((row["fault"], row["detail"]), ("", after["kernels"][0]["schedule"]))

    def test_one_command_compiles_tunes_and_saves(self):
        self.pantile("tune linear --target xe-pvc --shape M=dynamic,N=48,K=64 --at M=40 --candidates 2 -o tuned")
        tuned = manifest_of(self.folder / "tuned")
        self.assertEqual(tuned["tuning"]["shape"], "M=40,N=48,K=64")
        self.assertLessEqual(tuned["tuning"]["microseconds"], 1.02 * tuned["candidates"][0]["tuning"]["microseconds"])


if __name__ == "__main__":
    listing = subprocess.run(["pantile", "list"], capture_output=True, text=True, check=True).stdout
    if not re.search(r"^  opencl .*\((hardware|a CPU)", listing, re.MULTILINE):
        print("skipped: no OpenCL device can run Xe code")
        sys.exit(77)
    unittest.main()
