"""pantile doctor."""

import os
import shutil
import unittest

from programs import ProgramTest


class Doctor(ProgramTest):
    def test_a_bare_machine(self):
        (self.folder / "file").touch()
        bare = {"PATH": "", "CXX": "", "PANTILE_CACHE": str(self.folder / "file/cache"), "CUDA_VISIBLE_DEVICES": ""}
        report = self.call(shutil.which("pantile"), "doctor", environment=bare)
        self.assertRegex(report, r"cpu +compiles, and runs on this CPU.*\(hardware\)\n  \S")
        self.assertRegex(report, r"nv-sm90 +compiles, and runs on .*model.*\n +No hardware. It needs an H100")
        self.assertRegex(report, r"aie-npu2 +compiles, and runs on .*model.*\n.*aiecc is not on the PATH")
        self.assertRegex(report, r"xe-bmg +compiles, and runs on ")
        self.assertIn("c++ was not found", report)
        self.assertRegex(report, r"ocloc +not on the PATH.*compute runtime.*\n +ptxas +not on the PATH.*CUDA toolkit")
        self.assertIn("file/cache cannot be written", report)

    def test_a_device_that_gives_wrong_numbers(self):
        # The stand-in for NVIDIA's driver runs no kernel.
        environment = {"LD_LIBRARY_PATH": os.environ["PANTILE_STAND_IN"], "CXX": "/bin/true -O1"}
        environment["PATH"] = f"{self.folder}:{os.environ['PATH']}"
        (self.folder / "ocloc").symlink_to("/bin/true")
        report = self.pantile("doctor", status=1, environment=environment)
        self.assertRegex(report, r"nv-sm90 +compiles, but goes wrong on stand-in 0")
        self.assertRegex(report, r"C\+\+ +/bin/true\n")
        self.assertIn(f"{self.folder}/ocloc\n", report)


if __name__ == "__main__":
    unittest.main()
