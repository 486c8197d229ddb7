"""A mistake in a kernel gives a first compiler error that says what is wrong, in one sentence."""

import os
import unittest
from pathlib import Path

from programs import ProgramTest

INCLUDE = Path(__file__).resolve().parents[2] / "include"
SOURCE = """
#include <pantile/lang.hpp>
#include <pantile/targets/nv.hpp>
#include <pantile/targets/xe.hpp>
using namespace pantile;
using namespace pantile::dims;
void linear(in<f16, M, K> x, in<f16, N, K> w, in<f16, N> bias, out<f16, M, N> y) {
  parallel<M, N>([&](auto m, auto n) {
    auto sum = fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); });
    store(y, cast<f16>(relu(sum + load(bias, n))), m, n);
  });
}
constexpr xe::schedule arc{.tile{M{256}, N{256}, K{32}}, .subgroups{M{8}, N{4}}};
package build() { return compile<arc>(linear, extents{M{512}, N{512}, K{512}}, xe::bmg); }
"""
WRONG_AXIS = "an index is on the wrong axis; each must run along the tensor's dimension in that position"
MISTAKES = [
    ("load(bias, n)", "load(bias, m)", WRONG_AXIS),
    ("in<f16, N, K> w", "in<bf16, N, K> w", "the operands of mma have different element types; convert one with cast"),
    ("M{8}, N{4}", "M{3}, N{4}", "each tile size must be a multiple of the subgroups along its dimension"),
    ("load(w, n, k)", "load(w, k, n)", WRONG_AXIS),
    ("load(x, m, k)", "load(x, m)", "give one index for each dimension of the tensor"),
    ("in<f16, N> bias", "in<i8, N> bias", "the operands have different element types; convert one with cast"),
    ("cast<f16>", "cast<f32>", "the tile's element type differs from the tensor's; convert it with cast"),
    ("zeros<f32>", "zeros<f16>", "mma accumulates floats in f32 and integers in i32"),
    ("M{8}, N{4}", "M{1}, N{2}", "a subgroup's share of the tile exceeds its registers"),
    ("xe::bmg", "nv::sm90", "the schedule is for another kind of target"),
    ("return mma(", "mma(", "a fold's body must return the next tile, or a std::tuple of the next tiles"),
    ("auto k, auto acc", "auto k, auto acc, auto more", "a fold's body takes the index and then each carried tile"),
    ("load(bias, n)", "load(y, m, n)", "an out tensor cannot be loaded; declare it as inout"),
    ("load(bias, n)", "load(bias, sum)", "a tile that serves as an index must hold integers"),
    ("relu(sum +", "relu((sum & 1) +", "%, &, |, ^, ~, << and >> need integer tiles"),
    ("cast<f16>", "bit_cast<f16>", "bit_cast needs two element types of the same size"),
    (
        "load(bias, n)",
        "(load(bias, n) += sum)",
        "+= and its kin cannot change a tile's element type or add a dimension",
    ),
    ("load(bias, n)", "std::get<0>(argmax<K>([&](auto) { return sum; }))", "the body of argmax or argmin must return"),
    ("store(y,", "when(sum, [] {}), store(y,", "when needs a comparison as its condition"),
    ("store(y,", "when(sum > 0, [](int) {}), store(y,", "the body of when takes nothing"),
    ("store(y,", "atomic_add(y,", "atomic_add needs an inout tensor, or a temporary"),
    ("relu(sum +", "relu(cumsum<K>(sum) +", "the tile lacks the dimension to be summed"),
    (
        "load(x, m, k), load(w, n, k), acc",
        "cast<i64>(load(x, m, k)), cast<i64>(load(w, n, k)), acc",
        "mma does not take i64",
    ),
    (
        "void linear(",
        "static_assert(sizeof(out<i4, M>) > 0); void linear(",
        "i4 and u4 are for inputs with a dimension",
    ),
    ("in<f16, N> bias,", "in<f16, N> bias, float,", "each parameter of a kernel function is an in<...>"),
]


class Messages(ProgramTest):
    def compile(self, compiler, source, *flags, status):
        (self.folder / "kernel.cpp").write_text(source)
        return self.call(compiler, "-std=c++20", f"-I{INCLUDE}", *flags, "kernel.cpp", status=status)

    def precompile(self, compiler):
        """Both compilers look for first.hpp.gch beside a header that -include names."""
        (self.folder / "first.hpp").write_text(SOURCE[: SOURCE.index("using")])
        self.call(compiler, "-std=c++20", f"-I{INCLUDE}", "-xc++-header", "first.hpp", "-o", "first.hpp.gch")
        return "-fsyntax-only", "-include", "first.hpp"

    def test_a_dimension_appears_by_name(self):
        wrong = SOURCE.replace("load(bias, n)", "load(bias, m)")
        self.assertIn('"N"', self.compile(os.environ["CXX"], wrong, "-fsyntax-only", status=1))

    def test_the_first_error_is_the_sentence(self):
        for compiler in ["g++", os.environ["CXX"]]:
            flags = self.precompile(compiler)
            for right, wrong, sentence in MISTAKES:
                with self.subTest(compiler=compiler, mistake=wrong):
                    output = self.compile(compiler, SOURCE.replace(right, wrong), *flags, status=1)
                    first = next(line for line in output.splitlines() if "error" in line)
                    self.assertIn(f"pantile: {sentence}", first)

    def test_the_file_without_a_mistake_compiles(self):
        self.assertEqual(self.compile(os.environ["CXX"], SOURCE, "-fsyntax-only", status=0), "")


if __name__ == "__main__":
    unittest.main()
