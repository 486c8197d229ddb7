"""The forms that a file may take, and what is said of those that cannot be compiled."""

import random
import re
import resource
import subprocess
import unittest

import numpy as np
from common import CASES, ImportTest, function

VECTOR = "tensor<8xf32>"


def on_vectors(*lines):
    return function("%a: T", "T", lines).replace("T", VECTOR)


class FormsTest(ImportTest):
    def test_encodings_and_printed_forms_change_nothing(self):
        for name in ("constant_weights_f32", "depthwise_nchw_pad_bias_f32", "mlp_relu_f16"):
            case = CASES / f"{name}.mlir"
            text = case.read_text()
            self.call("mlir-opt", case, "--emit-bytecode", "-o", "case.mlirbc")
            forms = {
                "mark and CRLF": "\ufeff" + text.replace("\n", "\r\n"),
                "CR": text.replace("\n", "\r"),
                "UTF-16": text.encode("utf-16"),
                "locations": self.call("mlir-opt", case, "--mlir-print-debuginfo"),
                "generic": self.call("mlir-opt", case, "--mlir-print-op-generic", "--mlir-print-debuginfo"),
                "generalised": self.call("mlir-opt", case, "--linalg-generalize-named-ops"),
                "bytecode": (self.folder / "case.mlirbc").read_bytes(),
            }
            expected = self.tile_ir(case)
            for form, contents in forms.items():
                self.assertEqual(self.tile_ir(self.file(contents)), expected, f"{name}, {form}")

    def test_older_names_in_comments_and_strings_are_left_alone(self):
        text = '// util.func loc( "\n' + on_vectors('%y = arith.negf %a {note = "loc( \\" util.func // ("} : T')
        self.assertIn("arith.negf", self.tile_ir(self.file(text)))

    def test_the_entry_is_the_only_public_function_or_the_one_named(self):
        first = on_vectors("%y = arith.negf %a : T")
        second = on_vectors("%y = math.exp %a : T").replace("@main", '@"2nd.one"')
        self.assertNotIn("math.exp", self.tile_ir(self.file(first + second.replace("func @", "func private @"))))
        self.assertIn("math.exp", self.tile_ir(self.file(first + second), "--entry", "2nd.one"))
        self.assertIn(
            "2 public functions; choose with --entry from main, 2nd.one",
            self.pantile("compile case.mlir --target xe-pvc", status=2),
        )
        self.assertIn("named 'third'", self.pantile("compile case.mlir --target xe-pvc --entry third", status=2))

    def test_a_dead_value_may_be_of_any_kind(self):
        self.assertIn(
            "arith.negf", self.tile_ir(self.file(on_vectors("%s = math.atan %a : T", "%y = arith.negf %a : T")))
        )


class RefusalTest(ImportTest):
    def refusal(self, path, *words):
        """Every refusal writes nothing. The limit on addresses stops a runaway before it takes the machine."""
        done = subprocess.run(
            ["pantile", "compile", path, "--target", "xe-pvc", "-o", "package", *words],
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9)),
        )
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertFalse((self.folder / "package").exists())
        return done.stderr

    def test_cases(self):
        causes = {
            "embedding_past_table": ":22: this assertion fails: index must be smaller than dim size",
            "empty": ": it is empty",
            "f64_matmul": ":2: the element type f64",
            "huge_shape": ":2: a dimension has the size 4294967296",
            "shape_mismatch": ":6: .* 48, but found 40",
            "syntax_error": r":7: expected '\)'",
            "unsupported_conv_3d": ":6: linalg.conv_3d is a convolution in three",
        }
        for case in (CASES / "refuse").iterdir():
            self.assertRegex(self.refusal(case), case.name + causes[case.stem])

    def test_errors_name_the_line_in_the_file(self):
        faults = {
            ":3: math.atan is not supported": on_vectors(
                "%n = arith.negf %a : T", '%y = math.atan %n : T loc("m.py":9:1)'
            ),
            ":2: Dialect `torch' not found.*lower the file": on_vectors("%y = torch.aten.relu %a : T"),
            ":2: the file does not hold the values": on_vectors("%y = arith.constant dense_resource<__elided__> : T"),
            ":2: a constant of .* needs 32 bytes, and its resource has 4": on_vectors(
                "%y = arith.constant dense_resource<w> : T"
            )
            + '{-# dialect_resources: {builtin: {w: "0x0400000000000000"}} #-}',
            ":2: expected ']'": on_vectors("%y = linalg.transpose ins(%a : T) outs(%a : T) permutation = [0 1]"),
            ":2: calls are recursive": on_vectors("%y = call @main(%a) : (T) -> T"),
            ":2: custom op 'linalg.elemwise_unary' expected 'outs'": on_vectors(
                "%y = linalg.elemwise_unary ins(%a : T) -> T"
            ),
            ":2: 'linalg.elemwise_binary' op needs 2 inputs": on_vectors(
                "%y = linalg.elemwise_binary ins(%a : T) outs(%a : T) -> T"
            ),
            ":2: math.exp computes in f8E5M2": on_vectors("%y = math.exp %a : T").replace("f32", "f8E5M2"),
            ":2: a dimension has the size 0": on_vectors("%y = arith.negf %a : T").replace("<8x", "<0x"),
            ":1: .* exceeds 1 TiB": on_vectors("%y = arith.negf %a : T").replace("<8x", "<1000000x1000000x"),
            ":2: this has 7 dimensions": on_vectors("%y = arith.negf %a : T").replace("<8x", "<" + "2x" * 7),
            ":1: only tensors and memrefs with a known rank": on_vectors("%y = arith.negf %a : T").replace(
                "<8x", "<*x"
            ),
        }
        for message, text in faults.items():
            for form in (text, "\ufeff" + text.replace("\n", "\r\n")):
                self.assertRegex(self.refusal(self.file(form)), "case.mlir" + message)

    def test_a_line_after_older_spellings_keeps_its_number(self):
        text = (CASES / "older/openvino_linear.mlir").read_text().replace("linalg.add", "linalg.sum")
        self.assertIn("case.mlir:17: ", self.refusal(self.file(text)))

    def test_a_target_points_at_the_product(self):
        self.assertIn(
            "mlp_relu_f16.mlir:7: the tile of N is 5",
            self.refusal(CASES / "mlp_relu_f16.mlir", "--schedule", "tile=N:5"),
        )

    def test_sizes_given_for_dynamic_dimensions_must_agree(self):
        case = CASES / "dynamic/gram_f16.mlir"
        self.assertIn("gram_f16.mlir:7: this assertion fails", self.refusal(case, "--shape", "D0=4,D2=5"))
        self.assertIn("they are D0 to D2", self.refusal(case, "--shape", "M=4"))

    def test_no_assertion_is_dropped_unproved(self):
        def loop(*body, vector="tensor<8xi32>"):
            """The body starts on line 7, and nothing reads the loop's result."""
            lines = [
                "%c0 = arith.constant 0 : index",
                "%c8 = arith.constant 8 : index",
                "%size = tensor.dim %a, %c0 : T",
                "%unused = linalg.map ins(%a : T) outs(%a : T) (%x: i32, %old: i32) {",
                "%i = linalg.index 0 : index",
                *body,
                "linalg.yield %x : i32 }",
            ]
            return self.file(function("%a: T", "T", lines, "%a").replace("T", vector))

        check = 'cf.assert %holds, "too far"'
        below_8, dynamic = "%holds = arith.cmpi slt, %i, %c8 : index", "tensor<?xi32>"
        self.tile_ir(loop(below_8, check))
        self.tile_ir(loop("%holds = arith.cmpi slt, %i, %size : index", check, vector=dynamic))
        self.assertIn(":8: this assertion fails: too far", self.refusal(loop(below_8, check, vector="tensor<9xi32>")))
        self.assertIn(
            ":8: this assertion cannot be proved", self.refusal(loop("%holds = arith.cmpi sle, %x, %old : i32", check))
        )
        self.assertIn(":8: this assertion fails", self.refusal(loop("%holds = arith.cmpi slt, %i, %c0 : index", check)))
        derived = ["%more = arith.addi %size, %c8 : index", "%holds = arith.cmpi eq, %more, %size : index", check]
        for body, length, status in [((below_8, check), 8, 0), ((below_8, check), 9, 2), (derived, 8, 2)]:
            np.save(self.folder / "a.npy", np.zeros(length, "i4"))
            self.pantile("compile -o checked", loop(*body, vector=dynamic))
            text = self.call("pantile-bench", "run", "checked", "--in", "a.npy", "--out", "y.npy", status=status)
            self.assertEqual("this assertion fails: too far" in text, status == 2)
        unproved = loop("%zero = arith.constant 0 : i32 %holds = arith.cmpi sgt, %x, %zero : i32", check)
        self.assertIn("the AIE checks none", self.pantile("compile --target aie-npu2", unproved, status=2))

    def test_a_refusal_lists_all_that_is_unsupported(self):
        lines = [
            "%b = math.atan %a : T",
            "%dead = math.sinh %a : T",
            "%c = arith.remf %b, %a : T",
            "%y = math.atan %c : T",
        ]
        listed = re.findall(r":(\d): (\S+) is not supported", self.refusal(self.file(on_vectors(*lines))))
        self.assertEqual(listed, [("2", "math.atan"), ("4", "arith.remf")])

    def test_an_operation_of_another_project_is_checked(self):
        body = "{ ^bb0(%p: f32, %q: f32): %r = arith.subf %p, %q : f32 tm_tensor.yield %r : f32 }"
        scan = "%s = arith.constant dense<0.0> : tensor<f32> %y:2 = tm_tensor.scan dimension({}) inclusive(true)"
        scan += " ins(%a : T) outs(%a, %s : T, tensor<f32>) {} -> T, tensor<f32>"
        for cause, line in {
            "tm_tensor.scan needs an input, a dimension of it": scan.format(1, body),
            "tm_tensor.scan needs a body of one sum": scan.format(0, body),
            "tm_tensor.scatter needs updates": f"%y = tm_tensor.scatter ins(%a, %a : T, T) outs(%a : T) {body} -> T",
            "tm_tensor.attention needs an": "%y = tm_tensor.attention ins(%a, %a, %a : T, T, T) outs(%a : T) -> T",
            "tm_tensor.sort is not supported": "%y = tm_tensor.sort dimension(0) outs(%a : T) -> T",
        }.items():
            self.assertIn(":2: " + cause, self.refusal(self.file(on_vectors(line))))

    def test_limits(self):
        with open(self.folder / "huge.mlir", "wb") as sparse:
            sparse.truncate(2**31 + 1)
        self.assertIn("the limit is 2 GiB", self.refusal("huge.mlir"))
        with open(self.folder / "huge.mlir", "wb") as sparse:
            sparse.truncate(2**31 - 1)
        self.assertIn("not enough memory", self.refusal("huge.mlir"))
        self.assertIn(":201: brackets nest over 200", self.refusal(self.file("module {\n" * 100_000)))
        self.assertIn(":1000001: the file has over", self.refusal(self.file("%x = a.b\n" * 1_000_001)))
        self.assertIn("nested too deeply", self.refusal(self.file(f"#m = affine_map<(i) -> ({'- ' * 500_000}i)>")))
        doubling = [
            on_vectors(f"%x = call @f{n + 1}(%a) : (T) -> T", f"%y = call @f{n + 1}(%x) : (T) -> T") for n in range(60)
        ] + [on_vectors("%y = arith.negf %a : T")]
        text = "".join(each.replace("@main", f"@f{n}") for n, each in enumerate(doubling))
        self.assertIn("with calls inlined there are over", self.refusal(self.file(text), "--entry", "f0"))

    def test_damaged_bytecode(self):
        self.call("mlir-opt", CASES / "mlp_relu_f16.mlir", "--emit-bytecode", "-o", "whole.mlirbc")
        whole = (self.folder / "whole.mlirbc").read_bytes()
        for length in random.Random(0).sample(range(len(whole)), 10):
            self.assertIn("case.mlir", self.refusal(self.file(whole[:length])))


if __name__ == "__main__":
    unittest.main()
