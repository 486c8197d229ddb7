"""An outside project writes, compiles and runs a kernel of its own."""

import os
import shutil
import unittest
from pathlib import Path

from programs import ProgramTest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


class Consumer(ProgramTest):
    def build_and_run(self, *options):
        self.call("cmake", "-S", HERE / "project", "-B", "build", *options)
        self.call("cmake", "--build", "build")
        distances = [sum((3 * row + k - 2 + 5 * k) ** 2 for k in range(3)) for row in range(2)]
        self.assertEqual([float(word) for word in self.call("build/consumer").split()], distances)


class Installed(Consumer):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder / "prefix"
        self.call("cmake", "--install", os.environ["PANTILE_BUILD"], "--prefix", self.prefix)

    def test_find_package(self):
        self.assertIn("linear", self.call("prefix/bin/pantile", "list"))
        self.build_and_run(f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_released_include_paths(self):
        paths = (HERE / "released_headers.txt").read_text().split()
        self.assertEqual([path for path in paths if not (self.prefix / "include" / path).exists()], [])

    def test_program_written_against_the_first_release(self):
        self.call("cmake", "-S", HERE / "released", "-B", "build", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.call("cmake", "--build", "build")
        self.call("ctest", "--test-dir", "build", "--output-on-failure", "--no-tests=error")


class Fetched(Consumer):
    def test_headers_alone_with_gcc(self):
        origin = self.folder / "origin"
        for name in ["include", "cmake"]:
            shutil.copytree(ROOT / name, origin / name)
        shutil.copy(ROOT / "CMakeLists.txt", origin)
        git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        self.call(*git, "init", "--initial-branch=main")
        self.call(*git, "add", ".")
        self.call(*git, "commit", "--no-gpg-sign", "--message=Add the library")
        self.build_and_run(f"-DPANTILE_URL={origin.as_uri()}", "-DCMAKE_CXX_COMPILER=g++")


if __name__ == "__main__":
    unittest.main()
