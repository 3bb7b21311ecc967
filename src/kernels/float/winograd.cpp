// Winograd's transforms of a square tile: along its columns, then along its rows.

#include "kernels/float/epilogue.h"
#include "kernels/float/winograd_points.h"
#include "kernels/float/winograd_tiles.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Applies `line` in both directions to the square `read(y, x)`, and gives `write(y, x, value)` the
/// result, row by row.
template <int kIn, int kOut, typename Transform, typename Read, typename Write>
HWY_INLINE void transform_square(const Transform& line, const Read& read, const Write& write) {
  Vector halfway[kOut][kIn];
  unroll<kIn>([&](int x) {
    Vector column[kIn];
    Vector result[kOut];
    unroll<kIn>([&](int y) { column[y] = read(y, x); });
    line(column, result);
    unroll<kOut>([&](int y) { halfway[y][x] = result[y]; });
  });
  unroll<kOut>([&](int y) {
    Vector result[kOut];
    line(halfway[y], result);
    unroll<kOut>([&](int x) { write(y, x, result[x]); });
  });
}

}  // namespace

template <int kTile, int kStride>
void WinogradTransforms<kTile, kStride>::weights(const float* taps, int64_t count, float* out,
                                                 int64_t position_stride) {
  for_each_vector(count, [&](auto lanes, int64_t i) {
    transform_square<3, kFilterSide>(
        [](const auto& in, auto& result) { Filtering<kTile, kStride>::filter(in, result); },
        [&](int y, int x) { return lanes.load(taps + (y * 3 + x) * count + i); },
        [&](int y, int x, Vector value) {
          lanes.store(value, out + (y * kFilterSide + x) * position_stride + i);
        });
  });
}

template <int kTile, int kStride>
void WinogradTransforms<kTile, kStride>::input(const WinogradInput& input,
                                               const WinogradTiles& tiles) {
  const int64_t channels = input.size.channels;
  const int64_t position_stride = tiles.position_stride;
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    float* to = tiles.data + i * tiles.tile_stride;
    const float* pixels[kSide][kSide];
    for (int x = 0; x < kSide; ++x) {
      find_column(input, image, top * kStride, left * kStride + x, pixels[x]);
    }
    for_each_vector(channels, [&](auto lanes, int64_t c) {
      transform_square<kSide, kSide>(
          [](const auto& in, auto& result) { Filtering<kTile, kStride>::input(in, result); },
          [&](int y, int x) { return lanes.load(pixels[x][y] + c); },
          [&](int y, int x, Vector value) {
            lanes.store(value, to + (y * kSide + x) * position_stride + c);
          });
    });
  });
}

template <int kTile, int kStride>
void WinogradTransforms<kTile, kStride>::output(const WinogradTiles& tiles,
                                                const Epilogue& epilogue, float* data,
                                                ImageSize size) {
  const int64_t channels = size.channels;
  const int64_t pixel_stride = size.pixel_stride;
  const int64_t row_stride = size.width * pixel_stride;
  const int64_t position_stride = tiles.position_stride;
  const float* residual = epilogue.residual;
  const Bounds bounds = bounds_of(epilogue);
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    const float* from = tiles.data + i * tiles.tile_stride;
    const int64_t corner = (image * size.height + top) * row_stride + left * pixel_stride;
    const int64_t rows = lesser(kTile, size.height - top);
    const int64_t columns = lesser(kTile, size.width - left);
    const auto finish = [&](auto lanes, int64_t c, Vector bias, int y, int x, Vector sum) {
      if (y >= rows || x >= columns) return;
      const int64_t at = corner + y * row_stride + x * pixel_stride + c;
      sum += bias;
      if (residual != nullptr) sum += lanes.load(residual + at);
      lanes.store(bounds.clamped(sum), data + at);
    };
    if (HWY_UNLIKELY(tiles.is_direct[i])) {
      for (int place = 0; place < kTile * kTile; ++place) {
        for_each_vector(channels, [&](auto lanes, int64_t c) {
          finish(lanes, c, bias_at(epilogue, lanes, c), place / kTile, place % kTile,
                 lanes.load(from + place * position_stride + c));
        });
      }
    } else {
      for_each_vector(channels, [&](auto lanes, int64_t c) {
        const Vector bias = bias_at(epilogue, lanes, c);
        transform_square<kSide, kTile>(
            [](const auto& in, auto& result) { Filtering<kTile, kStride>::output(in, result); },
            [&](int y, int x) { return lanes.load(from + (y * kSide + x) * position_stride + c); },
            [&](int y, int x, Vector sum) { finish(lanes, c, bias, y, x, sum); });
      });
    }
    for (int64_t y = 0; y < rows; ++y) {
      const Block row{data + corner + y * row_stride, pixel_stride, columns, channels};
      if (bounds.rounds) round_block(bounds, row);
      activate(epilogue, row);
    }
  });
}

template struct WinogradTransforms<2, 1>;
template struct WinogradTransforms<4, 1>;
template struct WinogradTransforms<2, 2>;
template struct WinogradTransforms<4, 2>;

}  // namespace pellucid::kernels::PELLUCID_ISA
