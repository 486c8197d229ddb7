"""Reading IR in a real window: opening, finding, wrapping, and what the window remembers."""

import json
import os
import shutil
import time
import unittest

from desktop import SAMPLES, DesktopTest

LONG_LINE = "  %0 = a.b {" + ", ".join(f"field{number} = {number}" for number in range(40)) + ", needle} : i32"


def dump(name, *lines):
    return f"// -----// IR Dump After {name} //----- //\nmodule {{\n" + "".join(f"{each}\n" for each in lines) + "}\n"


class Reading(DesktopTest):
    def is_inside_code_pane(self, words):
        """`words` must be on a line whose start may be out of sight."""
        whole, left, _, right, _ = self.see(words)
        end = left + (right - left) * (whole.index(words) + len(words)) / len(whole)
        return self.see("after ")[1] < end < self.see("Layout", exact=True)[1]

    def test_long_lines_scroll_to_a_match_or_wrap(self):
        (self.folder / "long.log").write_text(dump("one", LONG_LINE, "  c.d %0"))
        self.start("long.log")
        self.miss("needle}")
        self.type("/needle")
        self.assertTrue(self.is_inside_code_pane("needle}"))
        self.miss("field0 ")
        self.press("Return", "w")
        self.assertLess(self.see("field0 ")[2], self.see("needle")[2] + 200)
        self.assertLess(self.see("field0 ")[2] + 60, self.see("c.d %0")[2])
        self.click("c.d %0")
        self.see("c.d", exact=True)

    def test_a_unified_diff_and_hidden_panes_are_remembered(self):
        self.start(SAMPLES / "after.log", "--pass", 1)
        height = self.see("after 1 cse")[4] - self.see("after 1 cse")[2]
        self.press("U", "1", "3", "t", "ctrl+equal", "ctrl+equal")
        self.miss("9 passes")
        old, new = self.see("arith.muli %0, %1"), self.see("arith.muli %0, %0")
        self.assertEqual(old[1], new[1])
        self.assertLess(old[2], new[2])
        self.quit()

        self.start(SAMPLES / "after.log", "--pass", 1, "--diff")
        self.assertEqual(self.see("arith.muli %0, %1")[1], self.see("arith.muli %0, %0")[1])
        self.assertFalse({"Layout", "9 passes"} & set(self.texts()))
        self.assertAlmostEqual((self.see("after 1 cse")[4] - self.see("after 1 cse")[2]) / height, 1.25, delta=0.03)
        self.click("Passes")
        self.see("9 passes")
        kept = self.folder / ".config/pantile/inspector.json"
        self.assertFalse(json.loads(kept.read_text())["is_dark"])
        self.quit()

        kept.write_text('{"zoom": "large"')
        self.start(SAMPLES / "after.log")
        self.see("Layout", exact=True)
        self.assertEqual(kept.read_text(), '{"zoom": "large"')

    def test_filters_and_searches_the_passes(self):
        self.start(SAMPLES / "after.log")
        self.xdotool("key", "ctrl+p", "type", "CANON\r")
        self.see("4 of 9 passes")
        self.press("Down")
        self.see("after 5 canonicalize")
        self.press("ctrl+p", "BackSpace", "ctrl+f")
        self.type("memref.alloc\rA")
        self.see("4 of 9 passes")
        self.press("Down")
        self.see("after 6 canonicalize")
        self.see("memref.alloc", exact=True)
        self.see("1 of 1")

    def test_opens_by_path_from_a_list_and_from_recent_files(self):
        (self.folder / "logs").mkdir()
        shutil.copy(SAMPLES / "failed.log", self.folder / "logs")
        shutil.copy(SAMPLES / "before.log", self.folder / "logs")
        self.start(SAMPLES / "after.log")
        self.xdotool("key", "ctrl+o", "type", "--delay", 0, "~/logs/../logs/failed.log\r")
        self.see("failed", exact=True)
        self.press("ctrl+o", "BackSpace")
        self.click("logs/")
        self.click("before.log")
        self.see("9 passes")
        self.click("Open")
        self.click("samples/after.log")
        self.see("after.log", exact=True)

    def test_a_held_key_repeats(self):
        self.start(SAMPLES / "after.log")
        self.type("/xyz")
        self.see("xyz", exact=True)
        # Two presses alone would leave a letter.
        for _ in range(2):
            self.act("keydown", "BackSpace", "sleep", 2, "keyup", "BackSpace")
        self.miss("All passes")

    def test_a_click_waits_for_the_text_before_it(self):
        self.start(SAMPLES / "after.log")
        _, left, top, _, _ = self.see("Wrap", exact=True)
        words = "linalg.fill ins(%arg0 : f32) outs(%0 : tensor<4xf32>)"
        self.xdotool("type", "--delay", 0, "--args", 1, "/" + words, "mousemove", int(left), int(top) + 3, "click", 1)
        self.see(words, exact=True)
        self.see("1 of 1")
        self.see("9 passes")

    def test_the_selection_stays_with_its_op_and_in_its_place(self):
        def body(before):
            return [f"  pad.op{number}" for number in range(before)] + ["  %0 = tt.dot %a, %b, %c"] + ["  z.z"] * 60

        (self.folder / "a.log").write_text(dump("one", *body(70)) + dump("two", "  %1 = tt.dot %x, %y, %z", *body(130)))
        self.start("a.log")
        top = self.see("tt.dot %a")[2]
        self.press("Down")
        self.see("after 1 two")
        self.assertEqual(self.see("tt.dot %a")[2], top)

    def test_a_source_that_has_changed_is_not_passed_off_as_current(self):
        path = self.folder / "add.mlir"
        module = """func.func @f(%a: tensor<64xf32>) -> tensor<64xf32> {
          %e = tensor.empty() : tensor<64xf32>
          %0 = linalg.add ins(%a, %a : tensor<64xf32>, tensor<64xf32>) outs(%e : tensor<64xf32>) -> tensor<64xf32>
          return %0 : tensor<64xf32>
        }"""
        path.write_text(module)
        self.pantile("compile add.mlir --target xe-bmg --trace a.trace")
        self.start("a.trace", "--pass", 1)
        self.click("arith.addf")
        self.see("add.mlir:3", exact=True)
        path.write_text("// rewritten\n" * 9)
        self.see("add.mlir:3, as it was compiled; the file has changed since")
        path.unlink()
        self.see("add.mlir:3", exact=True)
        self.see("linalg.add")

        # A log holds no source, so only the times of the files tell.
        (self.folder / "b.log").write_text(dump("one", '  a.b loc("add.mlir":3:1)'))
        path.write_text(module)
        os.utime(path, (time.time() + 5,) * 2)
        self.xdotool("key", "ctrl+o", "type", "b.log\r")
        self.click("a.b loc")
        self.see("add.mlir:3, changed since it was compiled")


if __name__ == "__main__":
    unittest.main()
