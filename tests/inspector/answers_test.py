"""Other compilers' logs, comparisons and performance figures in a real window, and the exported page in a browser."""

import json
import re
import shutil
import subprocess
import unittest
from collections import Counter
from html.parser import HTMLParser

from desktop import SAMPLES, DesktopTest

# Each lane reads 16 bytes from the start of its own row of 128, as ldmatrix does for a column of a tile.
ROWS = """// -----// IR Dump After rows //----- //
gpu.func @f(%tile: !llvm.ptr<3>) kernel {
  %id = gpu.lane_id
  %row = arith.index_cast %id : index to i32
  %c7 = arith.constant 7 : i32
  %c8 = arith.constant 8 : i32
  %start = arith.muli %row, %c8 : i32
  %phase = arith.andi %row, %c7 : i32
  %mixed = arith.xori %start, %phase : i32
  %0 = llvm.getelementptr %tile[%start] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, vector<8xf16>
  %1 = llvm.getelementptr %tile[%mixed] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, vector<8xf16>
  %plain = nvvm.ldmatrix %0 {num = 4 : i32} : (!llvm.ptr<3>) -> !llvm.struct<(i32, i32, i32, i32)>
  %swizzled = nvvm.ldmatrix %1 {num = 4 : i32} : (!llvm.ptr<3>) -> !llvm.struct<(i32, i32, i32, i32)>
}
"""
TWO_KERNELS = """func.func @f(%x: T, %w: T) -> T {
  %zero = arith.constant dense<0.0> : T
  %a = linalg.matmul ins(%x, %w : T, T) outs(%zero : T) -> T
  %b = linalg.matmul ins(%w, %a : T, T) outs(%zero : T) -> T
  %c = linalg.exp ins(%b : T) outs(%zero : T) -> T
  return %c : T
}
""".replace("T", "tensor<64x64xf32>")
FUNCTION = """define i32 @twice(i32 %x) {
  %cell = alloca i32
  store i32 %x, ptr %cell
  %y = load i32, ptr %cell
  %z = add i32 %y, %y
  ret i32 %z
}
"""


def wavefronts(address_of):
    """Each eight lanes take as many as the most words that they want of one bank."""
    groups = [
        {address_of(lane) // 4 + word for lane in range(first, first + 8) for word in range(4)}
        for first in range(0, 32, 8)
    ]
    return sum(max(Counter(word % 32 for word in words).values()) for words in groups)


class OtherCompilers(DesktopTest):
    def test_opens_what_llvm_prints_from_a_pipe_with_its_times(self):
        (self.folder / "a.ll").write_text(FUNCTION)
        words = [
            "opt",
            "-passes=verify,function(sroa,instcombine)",
            "-print-after-all",
            "-time-passes",
            "-disable-output",
        ]
        with subprocess.Popen([*words, "a.ll"], cwd=self.folder, stderr=subprocess.PIPE) as compiler:
            self.start("-", stdin=compiler.stderr)
        self.see("standard input")
        self.click("InstCombinePass @")
        self.press("d")
        self.assertLess(self.see("%z = add i32 %x, %x")[1], self.see("%z = shl i32 %x, 1")[1])
        self.click("Times")
        self.assertRegex(self.see("1  InstCombinePass")[0], r"^ +\d+\.\d +1 ")

    def test_opens_a_folder_of_dumps_and_reads_it_again(self):
        def run(passes):
            options = ["--allow-unregistered-dialect", "--mlir-print-ir-after-all", "--mlir-print-ir-tree-dir=tree"]
            self.call("mlir-opt", SAMPLES / "input.mlir", f"--pass-pipeline=builtin.module({passes})", *options)

        run("symbol-dce,func.func(cse),inline")
        self.start("tree/")
        self.see("8 passes")
        self.click("cse @twice")
        self.press("d")
        self.assertLess(self.see("arith.muli %0, %1")[1], self.see("arith.muli %0, %0")[1])
        run("symbol-dce,func.func(cse),inline,sccp")
        self.see("9 passes")

    def test_draws_the_layouts_of_triton_and_iree(self):
        self.start(SAMPLES / "triton.log", "--pass", 1)
        self.see("after 1 tritongpu-reduce-data-duplication")
        self.see("C %2 32×32 f32")
        self.see("from #ttg.nvidia_mma")
        self.press("a", "a")
        self.see("No bank conflict")
        self.click("Layout")
        self.click("%x_19")
        self.see("swizzled in memory")
        self.xdotool("key", "ctrl+o", "type", f"{SAMPLES}/iree.log\r")
        self.see("iree.log", exact=True)
        self.press("End")
        self.see("after 1 iree-llvmgpu-configure-tensor")
        self.click("%13 = iree_vector_ext")
        self.see("%13 64×64 f32")


class Performance(DesktopTest):
    def test_counts_the_conflicts_of_a_plain_and_a_swizzled_tile(self):
        (self.folder / "rows.log").write_text(ROWS)
        self.start("rows.log")
        plain, swizzled = wavefronts(lambda row: 128 * row), wavefronts(lambda row: 128 * row + 16 * (row % 8))
        self.assertGreater(plain, swizzled)
        self.press("a")
        self.see(f"{plain // 4}-way bank conflict: {plain} wavefronts")
        title = self.see("banks across, wavefronts down")
        self.point_at(title[1] + 3, title[2] + 36)
        self.see("byte 0, bank 0, wavefront 0")
        self.press("a")
        self.see(f"No bank conflict: {swizzled} wavefronts")

    def test_shows_the_resources_of_a_hopper_kernel(self):
        schedule = "tile=M:64,N:64,K:64 warpgroups=M:1,N:1 cluster=M:1"
        self.start(
            "matmul", "--target", "nv-sm90", "--shape", "M=256,N=512,K=512", "--schedule", schedule, "--tab", "kernel"
        )
        self.see(f"{2 * 256 * 512 * 512 / (2 * (256 * 512 + 512 * 512 + 256 * 512)):.1f} op/B")
        self.see("32 tiles, persistent")
        self.see("ridge at")
        if shutil.which("ptxas"):
            self.pantile(
                "compile matmul --target nv-sm90 --shape M=256,N=512,K=512 --emit ptx -o a.ptx --schedule", schedule
            )
            self.see(
                re.search(r"Used (\d+) registers", self.call("ptxas", "-v", "-arch=sm_90a", "a.ptx"))[1] + " a thread"
            )
        else:
            self.see("put it on the PATH to see registers")
        self.click("Plan")
        self.see("It is the only plan that the schedule")

    def test_tells_why_a_schedule_was_chosen_and_compares_a_runner_up(self):
        words = "matmul --target nv-sm90 --shape M=2048,N=2048,K=4096"
        chosen = re.search(r"tile=\S+", self.pantile(f"compile {words}"))[0]
        self.start(*words.split(), "--tab", "plan")
        self.see("Most go to matmuls")
        heading = self.see("Runners-up; click one")
        other = next(
            each
            for each in self.state()["texts"]
            if each[2] > heading[2] and each[1] >= heading[1] and each[0].startswith("tile=") and chosen not in each[0]
        )
        self.click_at(other[1] + 9, other[2] + 5)
        self.see("The baseline's runners-up")
        self.click("Kernel")
        self.see(other[0].split()[0].removeprefix("tile="), exact=True)
        self.see(chosen.removeprefix("tile="), exact=True)
        self.click("First difference: ")
        self.see("after 0 build-kernel-ir")

    def test_shows_the_resources_of_an_xe_kernel(self):
        schedule = "tile=M:64,N:64,K:32 subgroups=M:2,N:4 registers=256"
        self.start("matmul", "--shape", "M=1024,N=2048,K=64", "--schedule", schedule, "--tab", "kernel")
        self.see("32 of 64 subgroups")
        self.see(f"{(1024 // 64) * (2048 // 64) / (4 * 64):.2f} on 64 cores")
        self.see("256 a subgroup" if shutil.which("ocloc") else "ocloc is not on the PATH")
        # A stack of a Max 1550 has 2048 multiply-adds for each of 64 cores, and 1638.4 GB/s at 1.6 GHz.
        self.see(f"ridge at {2 * 2048 * 64 / (1638.4 / 1.6):.0f} op/B")

    def test_lists_the_kernels_of_a_program_with_their_times_and_source_ops(self):
        (self.folder / "m.mlir").write_text(TWO_KERNELS)
        self.pantile("profile m.mlir --trace a.trace -o a.json")
        first, second = json.loads((self.folder / "a.json").read_text())["kernels"]
        self.start("a.trace", "--tab", "profile")
        self.see("measured on this CPU")
        self.assertIn(f"{first['microseconds']:.1f}    1", self.see(f"B  {first['name']}")[0])
        self.click(f"B  {second['name']}")
        self.see("m.mlir:5  linalg.exp")
        self.click("Plan")
        self.see("weighs no candidates")

    def test_compares_a_runner_up_for_one_kernel_of_a_program(self):
        (self.folder / "m.mlir").write_text(TWO_KERNELS)
        self.start("m.mlir", "--target", "aie-npu2", "--tab", "plan")
        heading = self.see("Runners-up; click one")
        other = next(each for each in self.state()["texts"] if each[2] > heading[2] and each[1] == heading[1])
        self.click_at(other[1] + 9, other[2] + 5)
        self.see(f"f_0_v1: {other[0]}")

    def test_counts_the_conflicts_of_a_line_of_ptx(self):
        self.start("matmul", "--target", "nv-sm90", "--pass", "emit-ptx", "--tab", "access")
        self.type("/stmatrix\r")
        self.see("No bank conflict: 4 wavefronts")
        self.see("before LLVM could merge")

    def test_compiles_on_from_edited_ir(self):
        self.pantile("compile broadcast_add --target xe-pvc --trace a.trace")
        self.start("a.trace", "--pass", "xe-distribute-lanes")
        number = self.see_pass("xe-distribute-lanes")
        self.xdotool("type", "/arith.addf\ri")
        self.see(f"editing after {number} xe-distribute-lanes")
        self.press("Home", "ctrl+Right", "ctrl+Right", "ctrl+Right", "ctrl+shift+Right")
        self.type("arith.subf ")
        self.press("ctrl+Return")
        self.see("edited IR", exact=True)
        self.see("First difference: 0 xe-distribute-lanes")
        self.press("End", "slash")
        self.type("OpFSub")
        self.assertLess(self.see("= OpFAdd")[1], self.see("= OpFSub")[1])

    def test_compares_two_logs(self):
        log = (SAMPLES / "after.log").read_text()
        (self.folder / "other.log").write_text(log.replace("memref.alloc()", "memref.alloca()"))
        self.start(SAMPLES / "after.log", "--compare", "other.log")
        self.see("after 4 one-shot-bufferize")
        self.assertLess(self.see("memref.alloca()")[1], self.see("memref.alloc()")[1])
        self.press("Home", "b")
        self.miss("compared with")
        self.click("Open")
        self.click("As the baseline")
        self.click("other.log")
        self.see("First difference: 4 one-shot-bufferize")
        self.assertIn(
            "absent.log: cannot read it",
            self.call("pantile-inspector", "other.log", "--compare", "absent.log", status=2),
        )


class Page(HTMLParser):
    """The elements of a page, and the text of each that has a class."""

    def __init__(self, markup):
        super().__init__()
        self.tags, self.open, self.text = Counter(), [], {}
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        if tag not in ("input", "meta"):
            self.open.append(dict(attributes).get("class", tag))

    def handle_endtag(self, _):
        self.open.pop()

    def handle_data(self, data):
        for name in self.open:
            self.text[name] = self.text.get(name, "") + data


class Export(DesktopTest):
    def browse(self, address):
        """What the page holds once its script has run. The browser can look up no host."""
        options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
        options += [f"--user-data-dir={self.folder}/browser", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
        markup = self.call(
            "chromium", *options, f"file://{self.folder}/{address}", environment={"HOME": str(self.folder)}
        )
        return Page(markup.partition("</html>")[0])

    def test_a_page_has_passes_diffs_and_layouts_and_keeps_text_as_text(self):
        markup = "</script><img src=x onerror=alert(1)><!--"
        log = (SAMPLES / "triton.log").read_text().replace("ttg.local_alloc %x_18", f'ttg.local_alloc "{markup}" %x_18')
        (self.folder / "<b>.log").write_bytes(
            log.replace("triton-nvidia-interleave-tmem", "<i>&amp;").encode() + b"\xff"
        )
        self.call("pantile-inspector", "<b>.log", "--export", "a.html", environment={"DISPLAY": ""})
        written = Page((self.folder / "a.html").read_text().partition("</html>")[0])
        self.assertEqual([written.tags[each] for each in ("script", "img", "b", "i")], [2, 0, 0, 0])
        if not shutil.which("chromium"):
            self.skipTest("chromium is not installed, so the page's script is not run")
        page = self.browse("a.html#pass=1&diff=1")
        self.assertIn("<b>.log", page.text["header"])
        self.assertIn("<i>&amp;", page.text["nav"])
        self.assertIn(markup, page.text["row new"])
        self.assertIn("ttg.convert_layout", page.text["row old"])
        self.assertEqual([page.tags[each] for each in ("script", "img", "b", "i")], [2, 0, 0, 0])
        line = next(number for number, text in enumerate(log.split("IR Dump")[3].splitlines()) if "tt.dot" in text)
        page = self.browse(f"a.html#pass=1&line={line}")
        self.assertIn("tt.dot", page.text["row selected"])
        self.assertIn("%2 32×32 f32", page.text["aside"])
        self.assertEqual(page.tags["canvas"], 3)

    def test_refuses_to_replace_its_input_or_to_write_half_a_page(self):
        shutil.copy(SAMPLES / "after.log", self.folder)
        self.assertIn("the input", self.call("pantile-inspector", "after.log", "--export", "after.log", status=2))
        self.assertIn("cannot write it", self.call("pantile-inspector", "after.log", "--export", "no/a.html", status=2))
        self.assertEqual([each.name for each in self.folder.iterdir()], ["after.log"])


if __name__ == "__main__":
    unittest.main()
