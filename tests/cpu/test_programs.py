"""The cpu target through the programs: objects for C, instruction sets, traces and the benchmark."""

import ctypes
import json
import shutil
import sys
import unittest
from pathlib import Path

from programs import ProgramTest

HERE = Path(__file__).resolve().parent
COMPILER = sys.argv.pop(1)
PEERS = {"OpenBLAS": "libopenblas.so.0", "oneDNN": "libdnnl.so.2"}


class Objects(ProgramTest):
    def test_an_object_links_into_c_and_cpp_with_only_the_c_library(self):
        self.pantile("compile --target cpu --emit object -o layers.o", HERE / "two_layers.mlir")
        self.assertEqual(self.call("nm", "--undefined-only", "layers.o"), "")
        strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-I."]
        for compiler in (["cc", "-std=c99"], ["gcc", "-std=c11", "-fopenmp"], [COMPILER, "-x", "c++"]):
            self.call(*compiler, *strict, HERE / "two_layers_user.c", "-x", "none", "layers.o", "-o", "user")
            self.assertEqual(self.call("./user"), "status 0, 0 wrong, then 0 2 2\n")
            self.assertNotIn("LLVM", self.call("ldd", "user"))

    def test_a_name_that_leaves_no_room_for_the_header_writes_nothing(self):
        self.assertIn("ends in .o", self.pantile("compile softmax --target cpu --emit object -o s.h", status=2))
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_each_instruction_set_gets_its_own_instructions_and_no_others(self):
        for isa, element, wanted, unwanted in [
            ("avx2", "f16", r"vfmadd\d+ps.*ymm", "zmm|%k[0-7]"),
            ("avx2", "i8", "vpmaddwd.*ymm", "zmm|vpdp"),
            ("avx2_vnni", "u8", r"\{vex\}\s+vpdpbusd.*ymm", "zmm|%k[0-7]"),
            ("avx512", "i8", "vpmaddwd.*zmm", "vpdp"),
            ("avx512_vnni", "i8", "vpdpbusd.*zmm", "vpmaddwd"),
            ("avx512_vnni", "i16", "vpdpwssd.*zmm", "vpdpbusd"),
        ]:
            with self.subTest(isa=isa, element=element):
                self.pantile(f"compile linear --target cpu --type {element} --schedule isa={isa} --emit object -o l.o")
                code = self.call("objdump", "-d", "l.o")
                self.assertRegex(code, wanted)
                self.assertNotRegex(code, unwanted)


class Inspection(ProgramTest):
    def test_the_register_tile_is_a_layout(self):
        tile = json.loads(self.pantile("layout --target cpu --operand c --format json"))
        held = sorted(tuple(element) for lane in tile["lanes"] for element in lane)
        self.assertEqual(held, [(row, column) for row in range(6) for column in range(tile["cols"])])
        self.assertIn((len(tile["lanes"]), tile["cols"]), [(8, 16), (16, 64)])

    def test_a_trace_holds_each_register_of_sums_and_the_assembly(self):
        self.pantile("compile linear --target cpu --schedule isa=avx512 --trace t.trace")
        records = [json.loads(line) for line in (self.folder / "t.trace").read_text().splitlines()[1:]]
        lowered = next(each for each in records if each.get("name") == "cpu-lower-tiles")
        self.assertEqual({value["first"] for value in lowered["values"]}, set(range(24)))
        self.assertEqual({value["count"] for value in lowered["values"]}, {1})
        self.assertRegex(records[-1]["text"], r"vfmadd231ps.*zmm")


class Benchmark(ProgramTest):
    def test_peers_that_are_installed_are_checked_and_timed_on_one_thread_and_on_all(self):
        self.pantile("compile linear_relu --target cpu --shape M=33,N=70,K=50 -o l.pantile")
        environment = {"PANTILE_THREADS": "2", "OPENBLAS_CORETYPE": "Prescott"}
        printed = self.call("pantile-bench", "l.pantile", "--rounds", 1, "--json", "t.json", environment=environment)
        self.assertIn("on 1 thread", printed)
        self.assertIn("on 2 threads", printed)
        self.assertNotIn("Prescott", printed)
        rows = json.loads((self.folder / "t.json").read_text())["rows"]
        installed = [name for name, library in PEERS.items() if can_load(library)]
        self.assertEqual([row["contender"] for row in rows], 2 * [*installed, "l.pantile"])
        self.assertEqual({row["fault"] for row in rows}, {""})

    def test_it_links_neither_llvm_nor_its_peers(self):
        self.assertNotRegex(self.call("ldd", shutil.which("pantile-bench")), "LLVM|openblas|dnnl")

    def test_a_bad_thread_count_is_refused(self):
        printed = self.pantile("run softmax --target cpu", status=2, environment={"PANTILE_THREADS": "many"})
        self.assertIn("PANTILE_THREADS is 'many'", printed)


def can_load(library):
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    unittest.main()
