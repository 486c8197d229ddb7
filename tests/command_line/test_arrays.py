""".npy files as NumPy writes them, against NumPy's own results."""

import pickle
import unittest

import numpy as np
from programs import ProgramTest

random = np.random.default_rng(1)
LINEAR = "run linear --target xe-pvc --device model --in x.npy --in w.npy --in bias.npy --out y.npy"
ADD = "run broadcast_add --target xe-pvc --device model --in x.npy --in bias.npy --out y.npy"


class Arrays(ProgramTest):
    def save(self, name, values, version=None):
        with open(self.folder / f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, values, version)

    def result(self):
        return np.load(self.folder / "y.npy")

    def test_the_linear_layer_agrees_with_numpy(self):
        x, w, bias = (random.normal(size=shape).astype("f2") for shape in [(512, 512), (512, 512), (1, 512)])
        for name, values in [("x", x), ("w", w), ("bias", bias)]:
            self.save(name, values)
        self.assertIn("(a model)", self.pantile(LINEAR))
        self.assertEqual(self.result().dtype, np.float16)
        np.testing.assert_allclose(self.result(), x.astype("f8") @ w.astype("f8").T + bias, rtol=2**-10, atol=1e-3)

    def test_every_version_order_and_byte_order(self):
        for version, order, dtype in [((1, 0), "F", "<f4"), ((2, 0), "C", ">f4"), ((3, 0), "F", ">i2")]:
            with self.subTest(version=version):
                x = np.asarray(random.normal(0, 99, (5, 7)).astype(dtype), order=order)
                bias = random.normal(0, 99, 7).astype(dtype)
                self.save("x", x, version)
                self.save("bias", bias, version)
                self.pantile(ADD)
                np.testing.assert_array_equal(self.result(), x + bias)

    def test_float64_is_narrowed_with_a_note(self):
        x, bias = random.normal(size=(3, 4)), random.normal(size=4)
        self.save("x", x)
        self.save("bias", bias)
        self.assertIn("x.npy: float64 narrowed to f32", self.pantile(ADD))
        np.testing.assert_array_equal(self.result(), x.astype("f4") + bias.astype("f4"))

    def test_bf16_travels_as_float32(self):
        self.save("x", np.array([[256, -3]], "f4"))
        self.save("bias", np.array([3, 0.5], "f4"))
        self.pantile(ADD + " --type bf16")
        self.assertEqual(self.result().dtype, np.float32)
        np.testing.assert_array_equal(self.result(), [[260, -2.5]])

    def model(self, type, operation):
        body = f"%y = {operation} %left, %right : T\nreturn %y : T"
        text = f"func.func @f(%left: T, %right : T) -> T {{\n{body}\n}}"
        (self.folder / "m.mlir").write_text(text.replace("T", f"tensor<{type}>"))

    def test_uint8_gives_the_bits_of_a_signless_i8(self):
        self.model("4xi8", "arith.maxui")
        self.save("a", np.array([200, 3, 255, 127], "u1"))
        self.save("b", np.array([100, 130, 0, 128], "u1"))
        self.pantile("run m.mlir --in a.npy --in b.npy --out y.npy")
        np.testing.assert_array_equal(self.result().view("u1"), [200, 130, 255, 128])

    def test_the_lowest_float_masks_a_half_type(self):
        self.save("x", np.array([[np.finfo("f4").min, 2]], "f4"))
        self.save("bias", np.zeros(2, "f4"))
        for type, lowest in [("f16", -65504), ("bf16", -float.fromhex("0x1.fep127"))]:
            self.assertIn("taken as a mask", self.pantile(f"{ADD} --type {type}"))
            np.testing.assert_array_equal(self.result(), [[lowest, 2]])
        self.save("x", np.array([[-1e9, 2]], "f4"))
        self.assertIn("which f16 cannot hold", self.pantile(f"{ADD} --type f16", status=2))

    def test_int64_is_noted_if_it_fits_and_refused_if_not(self):
        self.save("x", np.array([[5, -7]], "i8"))
        self.save("bias", np.array([1, 2], "i4"))
        self.assertIn("x.npy: int64 narrowed to i32", self.pantile(ADD))
        self.save("x", np.array([[5, 2**31]], "i8"))
        self.assertIn("2147483648, which i32 cannot hold", self.pantile(ADD, status=2))

    def test_a_shape_error_speaks_as_the_file_does(self):
        self.model("?x3xf32", "arith.subf")
        self.save("a", np.ones((2, 3), "f4"))
        for shape, cause in [((2, 4), "2x4, but it must be tensor<?x3xf32>"), ((5, 3), "arguments make that 2x3")]:
            self.save("b", np.ones(shape, "f4"))
            self.assertIn(cause, self.pantile("run m.mlir --shape D0=? --in a.npy --in b.npy", status=2))

    def test_an_archive_gives_inputs_by_name(self):
        self.model("?x3xf32", "arith.subf")
        a, b = random.normal(size=(2, 5, 3)).astype("f4")
        for save, arrays in [
            (np.savez, {"right": b, "left": a, "expected": a}),
            (np.savez_compressed, {"arg1": b, "arg0": a}),
            (np.savez, {"arr_0": a, "arr_1": b}),
        ]:
            save(self.folder / "in.npz", **arrays)
            self.pantile("run m.mlir --in in.npz --out y.npy")
            np.testing.assert_array_equal(self.result(), a - b)
        np.savez(self.folder / "in.npz", bias=b[0], x=a)
        self.pantile("compile broadcast_add --shape M=?,N=3 -o package")
        self.pantile("compile broadcast_add --shape M=?,N=3 --emit kernel -o k.mlir")
        for line in ("pantile run broadcast_add", "pantile run k.mlir", "pantile-bench run package"):
            (self.folder / "y.npy").unlink()
            self.call(*line.split(), "--in", "in.npz", "--out", "y.npy")
            np.testing.assert_array_equal(self.result(), a + b[0])

    def test_a_bad_archive_is_refused(self):
        path, x = self.folder / "in.npz", np.full((2, 3), 7, "i1")
        for arrays, damage, cause in [
            ({"x": x}, bytes, "no array for bias"),
            ({"bias": x[0]}, bytes, "no array for x"),
            ({"other": x}, bytes, "named after an input (x, bias); it has other"),
            ({"x": x, "arr_0": x}, bytes, "for the same input"),
            ({"x": x, "bias": x[0]}, lambda data: data[:-30], "truncated"),
            ({"x": x, "bias": x[0]}, lambda data: data.replace(b"\7" * 6, b"\6" * 6), "damaged"),
        ]:
            with self.subTest(cause=cause):
                np.savez(path, **arrays)
                path.write_bytes(damage(path.read_bytes()))
                self.assertIn(cause, self.pantile("run broadcast_add --in in.npz", status=2))

    def test_a_bad_file_is_named_and_the_old_output_kept(self):
        self.save("x", np.ones((3, 4), "i1"))
        good = (self.folder / "x.npy").read_bytes()
        (self.folder / "y.npy").write_text("old")
        for contents, cause in [
            (b"", "it is empty"),
            (good[:20], "it ends inside its header"),
            (good[:-1], "it is truncated"),
            (pickle.dumps([1]), "it is a pickle"),
            (b"1,2,3\n", "not a .npy file"),
            (np.array([{}], object), "pickled Python objects"),
            (np.ones(4, "c8"), "not a real number"),
            (np.ones(5, "i1"), "its shape is 5, but it must be N with N = 4"),
            (np.ones((4, 1), "i1"), "its shape is 4x1"),
            (np.ones(0, "i1"), "a size outside 1 to"),
            (np.full(4, 200, "u1"), "200, which i8 cannot hold"),
        ]:
            with self.subTest(cause=cause):
                if isinstance(contents, bytes):
                    (self.folder / "bias.npy").write_bytes(contents)
                else:
                    self.save("bias", contents)
                message = self.pantile(ADD, status=2)
                self.assertIn("bias.npy", message)
                self.assertIn(cause, message)
                self.assertEqual((self.folder / "y.npy").read_text(), "old")


if __name__ == "__main__":
    unittest.main()
