"""The cpu target through the programs: objects for C, instruction sets, traces and the benchmark."""

import ctypes
import json
import re
import shutil
import sys
import unittest
from pathlib import Path

from programs import ProgramTest, verdicts_in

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
            ("avx512_bf16", "bf16", "vdpbf16ps.*zmm", "tmm|vfmadd"),
            ("amx", "bf16", "(?s)ldtilecfg.*tdpbf16ps.*tilerelease", "vfmadd"),
            ("amx", "i8", "tdpbssd", "vpdp"),
            ("amx", "f32", "vfmadd", "tmm|ldtilecfg"),
        ]:
            with self.subTest(isa=isa, element=element):
                self.pantile(f"compile linear --target cpu --type {element} --schedule isa={isa} --emit object -o l.o")
                code = self.call("objdump", "-d", "l.o")
                self.assertRegex(code, wanted)
                self.assertNotRegex(code, unwanted)


class Amx(ProgramTest):
    def test_check_runs_every_stage_on_any_processor(self):
        for line in [
            "linear --type bf16 --shape M=37,N=21,K=70",
            "linear --type i8 --shape M=17,N=35,K=70",
            "attention --type bf16 --shape B=1,M=9,N=20,D=8",
        ]:
            with self.subTest(line):
                verdicts = dict(verdicts_in(self.pantile(f"check {line} --schedule isa=amx")))
                self.assertEqual({verdicts["cpu-lower-tiles"], verdicts["reconcile-unrealized-casts"]}, {"right"})

    def test_the_model_stops_where_the_processor_would(self):
        text = self.pantile("compile linear --type bf16 --shape M=9,N=9,K=9 --schedule isa=amx --stop-after cse")
        (self.folder / "k.mlir").write_text(re.sub(r".*ldtilecfg.*\n", "", text))
        self.assertIn("it uses tmm0, which is not configured", self.pantile("check k.mlir", status=1))

    def test_an_object_asks_for_amx_or_says_that_it_is_missing(self):
        self.pantile("compile --schedule isa=amx --emit object -o layers.o", HERE / "two_layers.mlir")
        self.call("cc", "-std=c99", "-pedantic", "-Werror", "-I.", HERE / "two_layers_user.c", "layers.o", "-o", "user")
        has_amx = re.search(r"\bamx\b", self.call("bash", "-c", "pantile doctor || true"))
        self.assertRegex(self.call("./user"), "^status 0, 0 wrong" if has_amx else "^status 1")

    def test_a_trace_holds_the_layout_of_each_tile(self):
        self.pantile("compile linear --type bf16 --schedule isa=amx --trace t.trace")
        records = [json.loads(line) for line in (self.folder / "t.trace").read_text().splitlines()[1:]]
        lowered = next(each for each in records if each.get("name") == "cpu-lower-tiles")
        runs = lowered["attachments"]["code.fragments"]["runs"]
        tiles = {(run["layout"], run["element"], run["first"], run["count"]) for run in runs}
        sums = {(0, "f32", 16 * tile, 16) for tile in range(4)}
        self.assertEqual(tiles, sums | {(side, "bf16", 32 * tile, 32) for side in (1, 2) for tile in (0, 1)})
        self.assertEqual(lowered["layouts"][1]["digits"][:2], [["lane", 16, 1, 2], ["register", 2, 1, 1]])


class Threads(ProgramTest):
    def test_a_launch_from_an_openmp_team_starts_no_threads_of_its_own(self):
        self.pantile("compile softmax --shape M=512,N=512 -o softmax.pantile")
        folder = Path(shutil.which("pantile")).parent
        linking = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lpantile-c"]
        self.call("gcc", "-fopenmp", f"-I{HERE.parent.parent}/include", HERE / "team_user.c", *linking, "-o", "user")
        printed = self.call("./user", environment={"PANTILE_THREADS": "4"})
        self.assertEqual(printed, "2 threads after the team's launches, and 5 after one from outside it\n")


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
