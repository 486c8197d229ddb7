// Convolutions with padding and strides, whose windows pass every edge of an image.
#include <catch2/catch.hpp>
#include <pantile/kernels/stock.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::kernels;
using namespace support;

namespace {

struct images {
  int count;
  int height;
  int width;
  int channels;
  array pixels;

  [[nodiscard]] double at(std::int64_t image, std::int64_t row, std::int64_t column, std::int64_t channel) const {
    const bool is_inside = row >= 0 && row < height && column >= 0 && column < width;
    return is_inside ? pixels.get((((((image * height) + row) * width) + column) * channels) + channel) : 0;
  }
};

array bytes_as(element type, const std::vector<std::int64_t>& shape) {
  return array_of(type, shape, values_of(random_array(element::i8, shape)));
}

}  // namespace

TEMPLATE_TEST_CASE("a padded convolution whose rows run through images, rows and columns", "[.simt]", f16, f32) {
  const auto [stride, channels, schedule] = GENERATE(table<int, int, std::string>({
      {1, 32, ""},
      {1, 24, "tile=B:2,OH:8,OW:4,N:32"},
      {1, 5, "tile=B:4,OH:1,OW:32 warpgroups=OW:2"},
      {2, 16, "tile=B:4,OH:4,OW:4"},
      {1, 16, "tile=OW:64"},
  }));
  const auto kernel = [&](in<TestType, B, H, W, C> x, in<TestType, KH, KW, C, N> filter, in<f32, OH> shift,
                          out<f32, B, OH, OW, N> y) {
    parallel<B, OH, OW, N>([&](auto b, auto row, auto column, auto n) {
      const auto total = fold_each<KH>(zeros<f32>(b, row, column, n), [&](auto down, auto above) {
        return fold_each<KW>(above, [&](auto across, auto before) {
          return fold<C>(before, [&](auto c, auto acc) {
            return mma(load(x, b, (stride * row) + down - 1, (stride * column) + across - 1, c),
                       load(filter, down, across, c, n), acc);
          });
        });
      });
      store(y, total + load(shift, row) + cast<f32>(coordinate(b)), b, row, column, n);
    });
  };
  INFO("stride " << stride << ", " << channels << " channels, " << schedule);
  constexpr int filters = 40;
  const images x{3, 7, 10, channels, bytes_as(element_of<TestType>, {3, 7, 10, channels})};
  const int rows = (x.height + stride - 1) / stride;
  const int columns = x.width / stride;
  const array filter = bytes_as(element_of<TestType>, {3, 3, channels, filters});
  const array shift = bytes_as(element::f32, {rows});
  auto y = tabulate(x.count * rows * columns, filters, [&](auto pixel, auto n) {
    const std::int64_t image = pixel / columns / rows;
    const std::int64_t row = pixel / columns % rows;
    double total = shift.get(row) + static_cast<double>(image);
    for (int term = 0; term < 9 * channels; ++term) {
      const int tap = term / channels;
      total +=
          x.at(image, (stride * row) + (tap / 3) - 1, (stride * (pixel % columns)) + (tap % 3) - 1, term % channels) *
          filter.get((term * filters) + n);
    }
    return bounds::exactly(total);
  });
  y.shape = {x.count, rows, columns, filters};
  check_kernel(kernel,
               {B{x.count}, H{x.height}, W{x.width}, C{channels}, KH{3}, KW{3}, N{filters}, OH{rows}, OW{columns}},
               {x.pixels, filter, shift}, {y}, on_hopper(schedule));
}

TEST_CASE("a padded depthwise convolution, with its filter turned round", "[.simt]") {
  const auto [taps, channels] = GENERATE(table<int, int>({{3, 64}, {7, 32}, {5, 3}}));
  const auto kernel = [&](in<bf16, B, H, W, C> x, in<bf16, KH, KW, C> filter, out<f32, B, H, W, C> y) {
    parallel<B, H, W, C>([&](auto b, auto row, auto column, auto c) {
      const auto total = fold_each<KH>(zeros<f32>(b, row, column, c), [&](auto down, auto above) {
        return fold_each<KW>(above, [&](auto across, auto acc) {
          return acc + (cast<f32>(load(x, b, row - down + (taps / 2), column - across + (taps / 2), c)) *
                        load(filter, down, across, c));
        });
      });
      store(y, total, b, row, column, c);
    });
  };
  const images x{2, 9, 13, channels, bytes_as(element::bf16, {2, 9, 13, channels})};
  const array filter = bytes_as(element::bf16, {taps, taps, channels});
  auto y = tabulate(x.count * x.height * x.width, channels, [&](auto pixel, auto channel) {
    double total = 0;
    for (int tap = 0; tap < taps * taps; ++tap) {
      total += x.at(pixel / x.width / x.height, (pixel / x.width % x.height) - (tap / taps) + (taps / 2),
                    (pixel % x.width) - (tap % taps) + (taps / 2), channel) *
               filter.get((tap * channels) + channel);
    }
    return bounds::exactly(total);
  });
  y.shape = x.pixels.shape();
  check_kernel(kernel, {B{x.count}, H{x.height}, W{x.width}, C{channels}, KH{taps}, KW{taps}}, {x.pixels, filter}, {y});
}
