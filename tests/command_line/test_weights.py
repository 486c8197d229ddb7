"""Weights that a linalg file only names, from safetensors files."""

import json
import struct
import unittest

import numpy as np
from programs import ProgramTest

random = np.random.default_rng(3)
TYPES = {"float32": "F32", "float16": "F16", "int32": "I32", "uint8": "U8", "int64": "I64", "bool": "BOOL"}
X, W, B, Y = "tensor<5x7xi32>", "tensor<7x3xi32>", "tensor<5x3xi32>", "tensor<5x3xi32>"


def safetensors(tensors, padding=8):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        offsets = [len(data), len(data := data + values.tobytes())]
        header[name] = {"dtype": TYPES[values.dtype.name], "shape": values.shape, "data_offsets": offsets}
    return with_header(json.dumps(header), data, padding)


def with_header(text, data, padding=8):
    text = text.encode() + b" " * (-len(text) % 8 + padding)
    return struct.pack("<Q", len(text)) + text + data


def layer(start="", arguments=f"%x: {X}", before=""):
    return (
        f"{before}\nfunc.func @f({arguments}) -> {Y} {{\n  {start}\n"
        f"  %y = linalg.matmul ins(%x, %w : {X}, {W}) outs(%b : {B}) -> {Y}\n  return %y : {Y}\n}}\n"
    )


FORMS = {
    "resources": layer(f"%w = arith.constant dense_resource<fc.w> : {W}\n%b = arith.constant dense_resource<b> : {B}"),
    "parameters": layer(
        f"%w = util.global.load @g : {W}\n%b = util.global.load immutable @h : {B}",
        before=f'util.global private @g = #stream.parameter.named<"model"::"fc.w"> : {W}\n'
        f'util.global private @h {{noinline}} = #flow.parameter.named<"b"> : {B}',
    ),
    "globals": layer(
        f"%w = ml_program.global_load_const @fc.w : {W}\n%m = memref.get_global @b : memref<5x3xi32>\n"
        f"%b = bufferization.to_tensor %m restrict : memref<5x3xi32> to {B}",
        before=f"ml_program.global private @fc.w(#ml_program.extern<{W}>) : {W}\n"
        'memref.global "private" @b : memref<5x3xi32>',
    ),
    "arguments": layer(arguments=f'%b: {B}, %x: {X}, %w: {W} {{iree.abi.name = "fc.w"}}'),
}


class Weights(ProgramTest):
    def setUp(self):
        super().setUp()
        self.x, self.w, self.b = (random.integers(-999, 999, shape, "i4") for shape in ((5, 7), (7, 3), (5, 3)))
        np.save(self.folder / "x.npy", self.x)
        self.write("w.safetensors", safetensors({"unused": np.ones(3, "f4"), "fc.w": self.w, "b": self.b}))

    def write(self, name, contents):
        (self.folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())

    def check_run(self, flags, inputs="x.npy"):
        self.pantile(f"run m.mlir {flags} --in {inputs} --out y.npy")
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), self.x @ self.w + self.b)
        (self.folder / "y.npy").unlink()

    def test_every_way_to_name_a_weight(self):
        for name, text in FORMS.items():
            with self.subTest(name):
                self.write("m.mlir", text)
                self.check_run("--weights w.safetensors")
        np.savez(self.folder / "x.npz", x=self.x)
        self.write("m.mlir", FORMS["parameters"])
        self.check_run("--weights w.safetensors", "x.npz")
        self.assertIn("agree", self.pantile("run m.mlir --weights w.safetensors --in x.npy"))
        self.check_run("--weights w.safetensors --target xe-bmg --device model")

    def test_shards_that_are_not_aligned_and_arguments_by_position(self):
        self.write("m.mlir", layer(arguments=f"%w: {W}, %x: {X}, %b: {B}"))
        self.write("1.safetensors", safetensors({"arg0": self.w}, padding=3))
        self.write("2.safetensors", safetensors({"odd": np.ones(1, "u1"), "arg2": self.b}))
        self.check_run("--weights 1.safetensors --weights 2.safetensors")

    def test_a_package_holds_the_weights_of_a_mapped_file(self):
        w, x = random.integers(-(2**30), 2**30, (2, 4_300_003), "i4")
        type = f"tensor<{len(w)}xi32>"
        self.write(
            "m.mlir",
            f"func.func @f(%x: {type}, %w: {type}) -> {type} {{\n"
            f"%y = arith.addi %x, %w : {type}\nreturn %y : {type}\n}}",
        )
        self.write("w.safetensors", safetensors({"first": self.b, "w": w}))
        np.save(self.folder / "x.npy", x)
        self.pantile("compile m.mlir --weights w.safetensors -o package")
        (self.folder / "w.safetensors").unlink()
        self.call("pantile-bench", "run", "package", "--in", "x.npy", "--out", "y.npy")
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), x + w)

    def test_bad_weights_are_refused_with_the_place_and_the_cause(self):
        good = safetensors({"fc.w": self.w, "b": self.b})
        entry = '{"fc.w": {"dtype": "I32", "shape": %s, "data_offsets": %s}}'
        self.write("m.mlir", FORMS["resources"])
        for contents, message in [
            (b"", "w: it is not a safetensors file"),
            (b"PK\3\4" + bytes(40), "w: it is not a safetensors file"),
            (good[:40], "w: it is truncated or damaged: its header has"),
            (
                good[:-1],
                "w: it is truncated or damaged: the tensor 'b' takes bytes 84 to 144 of its data, and there are 143",
            ),
            (with_header('{"fc.w": ', b""), "w: it is damaged: its header is not JSON"),
            (
                with_header(entry % ("[7, -3]", "[0, 84]"), bytes(84)),
                "the tensor 'fc.w' needs a dtype, a shape and two",
            ),
            (with_header(entry % ("[7, 3]", "[0, 80]"), bytes(84)), "the tensor 'fc.w' needs 84 bytes, and has 80"),
            (safetensors({"fc.w": self.w.T}), f"m.mlir:3: 'fc.w' is {W} here, but in w it is 3x7 of I32"),
            (safetensors({"fc.w": self.w.astype("f4")}), f"m.mlir:3: 'fc.w' is {W} here, but in w it is 7x3 of F32"),
            (
                safetensors({"b": self.b, "net.fc.w": self.w}),
                "m.mlir:3: the weights have no tensor 'fc.w'; the nearest is 'net.fc.w'",
            ),
        ]:
            with self.subTest(message):
                self.write("w", contents)
                self.assertIn(message, self.pantile("compile m.mlir --weights w -o package", status=2))
                self.assertFalse((self.folder / "package").exists())

    def test_weights_that_cannot_serve_are_refused(self):
        self.write("m.mlir", FORMS["parameters"])
        self.write("own.mlir", layer(f"%w = arith.constant dense<1> : {W}\n%b = arith.constant dense<1> : {B}"))
        for line, message in [
            ("m.mlir", "m.mlir:4: the file does not hold the values of 'fc.w'; give a safetensors file with --weights"),
            ("own.mlir --weights w.safetensors", "own.mlir: it names none of the tensors"),
            ("m.mlir --weights w.safetensors --weights w.safetensors", "it has a tensor 'b', and so has"),
            ("m.mlir --weights w.safetensors -o w.safetensors", "--weights"),
            ("linear --weights w.safetensors", "linear is a stock kernel"),
        ]:
            with self.subTest(line):
                self.assertIn(message, self.pantile(f"compile {line}", status=2))


if __name__ == "__main__":
    unittest.main()
