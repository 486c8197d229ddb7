"""What kernels and buffers an imported file becomes."""

import re
import unittest

from common import CASES, ImportTest, function


def main_loop(text):
    """The first loop of a listing, with its values numbered in order of appearance."""
    loop = re.search(r"^( *)[^\n]*scf\.for .*?^\1}", text, re.DOTALL | re.MULTILINE)[0]
    names = {}
    return re.sub(r"%[\w-]+", lambda found: names.setdefault(found[0], f"%{len(names)}"), loop)


def chain(length, shape="33x40xf32"):
    """Every step has a constant of its own and uses the value before it twice."""
    lines = []
    for step in range(length):
        lines += [
            f"%c{step} = arith.constant dense<{step}.5> : T",
            f"%p{step} = arith.mulf %v{step}, %c{step} : T",
            f"%v{step + 1} = linalg.max ins(%p{step}, %v{step} : T, T) outs(%v0 : T) -> T",
        ]
    return function("%v0: T", "T", lines, f"%v{length}").replace("T", f"tensor<{shape}>")


class FusionTest(ImportTest):
    def counts(self, path):
        text = self.tile_ir(path)
        return text.count("scf.forall ("), text.count("memref.alloc(")

    def test_kernels_and_temporaries(self):
        expected = {
            "linear_bias_f16": (1, 0),
            "matmul_bias_gelu_f16": (1, 0),
            "constant_weights_f32": (1, 0),
            "depthwise_nchw_pad_bias_f32": (1, 0),
            "scalar_broadcast_unit_dims_f16": (1, 0),
            "matmul_index_mask_f16": (1, 0),
            "unused_accumulator_f32": (1, 0),
            "mlp_relu_f16": (2, 1),
            "value_used_twice_f32": (2, 0),
            "older/unsigned_expand_shape": (1, 0),
            "frameworks/torch_linear_3d_bf16": (1, 0),
            "dynamic/merged_batch_i8": (1, 0),
        }
        for name, counts in expected.items():
            self.assertEqual(self.counts(CASES / f"{name}.mlir"), counts, name)

    def test_a_linear_layer_has_the_main_loop_of_the_template(self):
        for stage in ("tile", "xegpu"):
            line = f"compile --target xe-bmg --emit {stage}"
            imported = main_loop(self.pantile(line, CASES / "linear_bias_f16.mlir"))
            self.assertIn("vector.contract" if stage == "tile" else "xegpu.dpas", imported)
            self.assertEqual(imported, main_loop(self.pantile(line, "linear", "--type", "f16")))

    def test_bytes_with_a_zero_point_reach_the_matrix_unit(self):
        self.assertIn(
            "xegpu.dpas", self.pantile("compile --target xe-pvc --emit xegpu", CASES / "matmul_u8_s8_zero_point.mlir")
        )

    def test_a_producer_joins_the_product(self):
        lines = [
            "%wide = arith.sitofp %w : tensor<40x40xi8> to T",
            "%scaled = arith.mulf %wide, %scale : T",
            "%y = linalg.matmul ins(%x, %scaled : T, T) outs(%x : T) -> T",
        ]
        text = function("%x: T, %w: tensor<40x40xi8>, %scale: T", "T", lines).replace("T", "tensor<40x40xf16>")
        self.assertEqual(self.counts(self.file(text)), (1, 0))

    def test_layers_share_a_bias_and_reuse_two_temporaries(self):
        lines = ["%rows = linalg.broadcast ins(%bias : tensor<48xf16>) outs(%v0 : T) dimensions = [0]"]
        lines += [f"%v{n + 1} = linalg.matmul ins(%v{n}, %w : T, T) outs(%rows : T) -> T" for n in range(8)]
        text = function("%v0: T, %w: T, %bias: tensor<48xf16>", "T", lines, "%v8").replace("T", "tensor<48x48xf16>")
        self.assertEqual(self.counts(self.file(text)), (1, 2))
        self.assertEqual(self.tile_ir(self.file(text)).count("call @"), 8)

    def test_a_schedule_names_the_product_as_the_template_does(self):
        self.assertIn(
            "tile=M:16,N:32,K:16",
            self.pantile("compile --target xe-pvc --schedule tile=M:16,N:32,K:16", CASES / "matmul_ta_f16.mlir"),
        )

    def test_a_long_chain_is_cut_into_kernels_and_stays_right(self):
        name = self.file(chain(150).replace("f32", "i32").replace(".5>", ">").replace("mulf", "addi"))
        self.assertGreater(self.counts(name)[0], 1)
        self.assertIn("all agree", self.pantile("run --target xe-pvc", name))


if __name__ == "__main__":
    unittest.main()
