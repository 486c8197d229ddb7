"""The inspector as its user meets it: keys and clicks in a real window, and its command line."""

import os
import re
import shutil
import struct
import time
import unittest
from xml.etree import ElementTree

from desktop import SAMPLES, DesktopTest
from dropping import drop


class Window(DesktopTest):
    def test_steps_through_a_log(self):
        self.start(SAMPLES / "after.log")
        self.see("after 0 symbol-dce")
        self.see('{note = "%s %n ##hidden <b>&"}')
        self.press("Down", "d")
        self.see("after 1 cse")
        self.assertLess(self.see("arith.muli %0, %1")[1], self.see("arith.muli %0, %0")[1])
        self.press("d", "h")
        self.see("4 of 9 passes")
        self.press("Down")
        self.see("after 4 one-shot-bufferize")
        self.click("%alloc = memref.alloc")
        self.see("3 uses:")
        self.press("Down")
        self.see("after 6 canonicalize")
        self.see("2 uses:")
        self.click("4 one-shot-bufferize")
        self.see("after 4 one-shot-bufferize")
        self.press("Home")
        self.click("Ops")
        self.see("tensor.empty", exact=True)

    def test_searches_and_copies(self):
        self.start(SAMPLES / "after.log")
        self.press("slash")
        self.type("arith.")
        self.see("1 of 3")
        self.press("Return")
        self.press("n", "n")
        self.see("3 of 3")
        self.press("ctrl+c", "ctrl+f")
        self.press("ctrl+v")
        self.see("1 of 1")
        self.assertEqual(self.texts().count("    %2 = arith.muli %0, %1 : i32"), 2)

    def test_shows_a_failure_on_its_line(self):
        self.start(SAMPLES / "failed.log")
        self.see("failed", exact=True)
        line = self.see('    %0 = "foo.bar"(%arg0) : (tensor<4xf32>) -> tensor<4xf32> loc(#l')
        note = self.see("↑ op was not bufferized")
        self.assertTrue(line[4] <= note[2] < line[4] + 10)

    def test_starts_from_a_stock_kernel_and_compiles_again(self):
        self.start()
        self.click("xe-bmg")
        self.click("linear_relu")
        self.see("for xe-bmg")
        self.see("A × B = C")
        self.fill_in("as tile=M:128", "tile=M:32,N:48")
        self.see("linear_relu_0: tile=M:32,N:48")
        self.fill_in("as M=512", "Q=1")
        self.see("'Q' is not a dimension")
        self.see_pass("xe-distribute-lanes")
        self.fill_in("Q=1", "M=96")
        self.see("for xe-bmg M=96")
        self.press("End")
        self.see("OpFunctionCall")
        self.click("xe-bmg")
        self.click("nv-sm90")
        self.see("for nv-sm90 M=96")

    def test_stays_alive_while_the_compiler_works(self):
        shutil.copy(shutil.which("pantile-inspector"), self.folder)
        slow = self.folder / "pantile"
        gate = self.folder / "gate"
        slow.write_text(
            f'#!/bin/sh\nwhile [ -e "{gate}" ]; do sleep 0.05; done\nexec "{shutil.which("pantile")}" "$@"\n'
        )
        slow.chmod(0o755)
        self.display = self.display | {"PATH": f"{self.folder}{os.pathsep}{os.environ['PATH']}"}
        self.start("matmul", "--pass", 0)
        self.see("Compile", exact=True)
        gate.touch()
        self.press("F5", "Down")
        self.see("compiling…")
        self.see("after 1 ")
        gate.unlink()
        self.miss("compiling…")

    def test_links_source_lines_and_ops(self):
        self.start("linear", "--pass", 0)
        self.click("total = total + load(bias, n)")
        self.click("arith.addf")
        self.see("arith.addf", exact=True)
        place = self.see("stock.hpp:")[0]
        self.xdotool("key", "ctrl+p", "type", "distribute-lanes\r")
        self.press("Down")
        self.see_pass("xe-distribute-lanes")
        self.see("arith.addf", exact=True)
        self.see(place, exact=True)
        self.press("ctrl+p", "BackSpace", "Return", "End")
        self.see_pass("emit-spirv")
        self.see("OpFAdd", exact=True)
        self.see("from llvm.fadd in")
        self.see(place, exact=True)
        self.see("from llvm.fadd on line")
        self.click("auto total =")
        self.click("fold<K>(zeros")
        self.miss(place)

    def test_explores_and_exports_a_layout(self):
        self.start("linear", "--type", "f16")
        title = self.see("8×16 f32")
        self.point_at(title[1] + 3, title[2] + 36)
        self.see("from row 0 of A and column 0 of B")
        self.see("lane 0", exact=True)
        self.press("o")
        self.miss("2 joined cells are one VNNI dword")
        title = self.see("8×16 f32")
        self.click_at(title[1] + 100, title[2] + 75)
        self.see("register 1", exact=True)
        self.point_at(700, 3)
        self.see("lane 3", exact=True)
        self.press("plus")
        self.see("zoom  1.5×")
        self.press("v", "c")
        self.see("Lanes across, registers down")
        (self.folder / "layout.svg").write_text("precious")
        self.press("e")
        with self.slow_frames():
            self.press("Return")
        self.see("That file exists")
        self.assertEqual((self.folder / "layout.svg").read_text(), "precious")
        self.press("Return")
        self.see("Saved layout.svg")
        words = list(ElementTree.parse(self.folder / "layout.svg").getroot().itertext())
        self.assertIn("7,15", words)
        self.assertTrue(any(each.startswith("coloured by register") for each in words))

    def test_shows_an_aie_design(self):
        self.start(SAMPLES / "version-1.trace")
        self.see("npu1: 1 cores at work, 2 FIFOs")
        self.click("core 0,2")
        self.see("core 0,2: 2560 of 65536 bytes")
        self.click("DMA")
        self.see("128 of 128")
        self.press("p")
        self.see("Pause")
        self.miss("128 of 128")
        self.click("Timeline")
        self.see(" 40%")
        track = self.see("core 0,2")
        self.point_at(track[1] + 200, track[2] + 5)
        self.see("wait for blocks")

    def test_simulates_an_aie_kernel(self):
        self.start("linear", "--target", "aie-npu1", "--shape", "M=64,N=64,K=64")
        self.see("cores at work")
        self.click("Timeline")
        self.see("This trace has no simulated run")
        self.click("Simulate")
        self.see("Grey is waiting")
        self.see("core tile")

    def test_checks_a_kernel_and_follows_an_element(self):
        self.start("linear", "--target", "aie-npu1", "--shape", "M=64,N=64,K=64")
        self.see("cores at work")
        self.assertNotIn("✓", self.texts())
        self.click("Check")
        right = int(re.search(r"(\d+) right", self.see(" right, none wrong, 0 not checked")[0])[1])
        self.assertGreater(right, 10)
        self.until(lambda: self.texts().count("✓") == right, "a tick for each pass")
        self.click("Follow")
        self.click("pick in w")
        title = self.see("w 64x64")
        self.click_at(title[1] + 3, title[2] + 35)
        self.see("the way of w[0,0]")
        self.see_pass("aie-older-acquires")
        self.see("a DMA copies it to")
        self.see("aievec.matmul at stock.hpp:")

    def test_checks_a_log_and_lights_the_wrong_elements(self):
        log = self.call(
            "mlir-opt",
            SAMPLES.parents[2] / "examples/09_dropped_transpose.mlir",
            "--gpu-lower-to-xevm-pipeline=xegpu-op-level=workgroup binary-format=llvm",
            "--mlir-print-ir-after-all",
            "--mlir-disable-threading",
            "-o",
            "result.mlir",
        )
        (self.folder / "passes.log").write_text(log)
        self.start("passes.log")
        self.click("Check")
        self.see("add --grid X,Y,Z")
        self.fill_in("as 4,4,1", "2,3")
        self.see("after 4 xegpu-wg-to-sg-distribute")
        self.assertEqual([each for each in self.texts() if each in ("●", "✓", "✗", "?")][:6], list("●✓✓✓✗?"))
        self.assertGreater(self.see("↑ arg2[0, 0] is")[2], self.see("xegpu.load_nd %3")[2])
        self.see("240 wrong elements are lit")
        title = self.see("16×16 f16")
        self.point_at(title[1] + 40, title[2] + 36)
        self.see(", and should hold")
        self.press("x")
        self.miss("wrong elements are lit")

    def test_opens_a_dropped_file_and_reloads_it(self):
        path = self.folder / "a %s ##.log"
        shutil.copy(SAMPLES / "after.log", path)
        self.start()
        drop(self.display["DISPLAY"], int(self.window), path)
        self.see("a %s ##.log")
        self.see("9 passes")
        path.write_text((SAMPLES / "after.log").read_text().partition("  return %1 : i32")[0])
        self.see("2 passes")
        self.see("The file is cut short")

    def test_compiles_a_file_again_when_it_changes(self):
        path = self.folder / "add.mlir"
        module = """func.func @f(%a: tensor<64xf32>) -> tensor<64xf32> {
          %e = tensor.empty() : tensor<64xf32>
          %0 = linalg.add ins(%a, %a : tensor<64xf32>, tensor<64xf32>) outs(%e : tensor<64xf32>) -> tensor<64xf32>
          return %0 : tensor<64xf32>
        }"""
        path.write_text(module)
        self.start(path, "--target", "xe-bmg", "--pass", 1)
        self.see("for xe-bmg")
        self.see("arith.addf")
        path.write_text(module.replace("linalg.add", "linalg.mul"))
        self.see("arith.mulf")
        path.write_text(module.replace("return %0", "return %9"))
        self.see("(as written)")
        self.assertGreater(self.see("↑ ")[2], self.see("return %9")[2])

    def test_has_keys_panes_and_sizes_to_change(self):
        self.start(SAMPLES / "after.log")
        before = self.see("after 0 symbol-dce")
        self.point_at(before[1] - 11, 400)
        self.act("mousedown", 1)
        self.point_at(before[1] + 89, 400)
        self.act("mouseup", 1)
        self.assertAlmostEqual(self.see("after 0 symbol-dce")[1], before[1] + 100, delta=3)
        self.press("ctrl+equal", "ctrl+equal", "question")
        self.see("next and previous pass")
        self.press("Escape")
        after = self.see("after 0 symbol-dce")
        self.assertAlmostEqual((after[3] - after[1]) / (before[3] - before[1]), 1.25, delta=0.03)
        self.quit()


class CommandLine(DesktopTest):
    def inspect(self, *words, **options):
        return self.call("pantile-inspector", *words, **({"environment": self.display} | options))

    def test_takes_screenshots(self):
        pictures = []
        for theme in ("dark", "dark", "light"):
            self.inspect(SAMPLES / "version-1.trace", "--size", "900x500", "--theme", theme, "--screenshot", "a.png")
            pictures.append((self.folder / "a.png").read_bytes())
            self.assertEqual(struct.unpack(">4s12xII", pictures[-1][:24]), (b"\x89PNG", 900, 500))
        self.assertEqual(pictures[0], pictures[1])
        self.assertNotEqual(pictures[0], pictures[2])

    def test_opens_what_pantile_trace_wrote(self):
        self.pantile("compile matmul --target nv-sm90", environment={"PANTILE_TRACE": "a.trace"})
        self.inspect("a.trace", "--svg", "a.svg", environment={"DISPLAY": ""})
        words = "".join(ElementTree.parse(self.folder / "a.svg").getroot().itertext())
        self.assertIn("swizzled in memory", words)

    def test_refuses_clearly(self):
        trace = (SAMPLES / "version-1.trace").read_text()
        (self.folder / "newer.trace").write_text(trace.replace('"version":1', '"version":2'))
        (self.folder / "corrupt.trace").write_text(trace.replace('"layouts":[]', '"layouts":', 1))
        (self.folder / "empty.trace").write_text("")
        log = SAMPLES / "after.log"
        for words, cause in [
            (["newer.trace"], "newer.trace: it has format version 2"),
            (["corrupt.trace"], "corrupt.trace: record 3 is damaged"),
            (["empty.trace"], "empty.trace: it is not a pantile trace"),
            (["absent.trace"], "absent.trace: cannot read it"),
            (["."], "cannot read it"),
            (["conv9"], "'conv9' is not a stock kernel"),
            (["linear", "--target", "z80"], "'z80' is not a target"),
            ([log, "--pass", "9"], "there is no pass 9"),
            ([log, "--pass", "licm"], "there is no pass licm"),
            ([log, "--line", "0"], "there is no line 0"),
            ([log, "--element", "1,1"], "no layout with an element at 1,1"),
            ([log, "--svg", "a.svg"], "has no layout to draw"),
        ]:
            with self.subTest(words):
                self.assertIn(cause, self.inspect(*words, "--screenshot", "a.png", status=2))
        self.assertIn("cannot write it", self.inspect(log, "--screenshot", "absent/a.png", status=2))
        self.assertIn("cannot open a window", self.inspect(log, status=2, environment={"DISPLAY": ""}))
        self.assertEqual({each.suffix for each in self.folder.iterdir()}, {".trace"})

    def test_an_idle_window_draws_nothing(self):
        self.start(SAMPLES / "version-1.trace")
        self.until(lambda: not self.state()["busy"], "the background work to end")
        time.sleep(1)
        frames = self.state()["frames"]
        time.sleep(1)
        self.assertEqual(self.state()["frames"], frames)


if __name__ == "__main__":
    unittest.main()
