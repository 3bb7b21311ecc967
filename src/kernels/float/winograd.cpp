// The transforms of Winograd's minimal filtering, vectorised over channels.
//
// F(m, 3) evaluates at m + 1 points and at infinity. With M(x) the product of (x - p) over the
// points, the input's row for p holds the coefficients of M(x) / (x - p), and that for infinity
// those of M(x). The filter is evaluated at p and divided by M'(p). Output i is the sum over the
// points of p^i times the product, and the last also takes the product at infinity. A square tile
// is transformed along its columns, then along its rows.
//
// With stride 2 the outer taps meet only even inputs, which is F(m, 2), and the middle tap only odd
// ones, which are multiplied as they are: 2m + 1 products in place of 3m.

#include "kernels/float/epilogue.h"
#include "kernels/float/winograd_tiles.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <int kTile, int kStride>
struct Line;

/// Points 0, 1, -1.
template <>
struct Line<2, 1> {
  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&out)[4]) {
    out[0] = hn::Neg(g[0]);
    out[1] = (g[0] + g[2] + g[1]) * splat(0.5F);
    out[2] = (g[0] + g[2] - g[1]) * splat(0.5F);
    out[3] = g[2];
  }

  static HWY_INLINE void input(const Vector (&d)[4], Vector (&out)[4]) {
    out[0] = d[2] - d[0];
    out[1] = d[2] + d[1];
    out[2] = d[2] - d[1];
    out[3] = d[3] - d[1];
  }

  static HWY_INLINE void output(const Vector (&m)[4], Vector (&out)[2]) {
    out[0] = m[0] + m[1] + m[2];
    out[1] = m[1] - m[2] + m[3];
  }
};

/// Points 0, a, -a, b, -b with a = sqrt 2 and b = 1 / a, which err half as much as 1 and 2.
template <>
struct Line<4, 1> {
  static constexpr float kA = 1.41421356F;
  static constexpr float kB = kA / 2;

  /// even + factor * odd, and even - factor * odd.
  static HWY_INLINE void pair(Vector even, float factor, Vector odd, Vector& plus, Vector& minus) {
    plus = hn::MulAdd(splat(factor), odd, even);
    minus = hn::NegMulAdd(splat(factor), odd, even);
  }

  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&out)[6]) {
    constexpr float kOverA = 1.0F / 6;   // 1 / M'(a)
    constexpr float kOverB = -2.0F / 3;  // 1 / M'(b)
    out[0] = g[0];
    pair(hn::MulAdd(splat(2), g[2], g[0]) * splat(kOverA), kA * kOverA, g[1], out[1], out[2]);
    pair(hn::MulAdd(splat(0.5F), g[2], g[0]) * splat(kOverB), kB * kOverB, g[1], out[3], out[4]);
    out[5] = g[2];
  }

  static HWY_INLINE void input(const Vector (&d)[6], Vector (&out)[6]) {
    const auto less = [](Vector x, float factor, Vector y) {
      return hn::NegMulAdd(splat(factor), y, x);
    };
    out[0] = less(d[0] + d[4], 2.5F, d[2]);
    pair(less(d[4], 0.5F, d[2]), kA, less(d[3], 0.5F, d[1]), out[1], out[2]);
    pair(less(d[4], 2, d[2]), kB, less(d[3], 2, d[1]), out[3], out[4]);
    out[5] = less(d[1] + d[5], 2.5F, d[3]);
  }

  static HWY_INLINE void output(const Vector (&m)[6], Vector (&out)[4]) {
    const Vector even_a = m[1] + m[2];
    const Vector even_b = m[3] + m[4];
    const Vector odd_a = m[1] - m[2];
    const Vector odd_b = m[3] - m[4];
    out[0] = m[0] + even_a + even_b;
    out[1] = hn::MulAdd(splat(kA), odd_a, splat(kB) * odd_b);
    out[2] = hn::MulAdd(splat(2), even_a, splat(0.5F) * even_b);
    out[3] = hn::MulAdd(splat(2 * kA), odd_a, hn::MulAdd(splat(kB / 2), odd_b, m[5]));
  }
};

/// Points 0, 1.
template <>
struct Line<2, 2> {
  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&out)[4]) {
    out[0] = hn::Neg(g[0]);
    out[1] = g[0] + g[2];
    out[2] = g[2];
    out[3] = g[1];
  }

  static HWY_INLINE void input(const Vector (&d)[5], Vector (&out)[5]) {
    out[0] = d[2] - d[0];
    out[1] = d[2];
    out[2] = d[4] - d[2];
    out[3] = d[1];
    out[4] = d[3];
  }

  static HWY_INLINE void output(const Vector (&m)[5], Vector (&out)[2]) {
    out[0] = m[0] + m[1] + m[3];
    out[1] = m[1] + m[2] + m[4];
  }
};

/// Points 0, 1, -1, 1/2.
template <>
struct Line<4, 2> {
  static HWY_INLINE void filter(const Vector (&g)[3], Vector (&out)[6]) {
    out[0] = g[0] + g[0];
    out[1] = g[0] + g[2];
    out[2] = (g[2] - g[0]) * splat(1.0F / 3);
    out[3] = hn::MulAdd(splat(0.5F), g[2], g[0]) * splat(-8.0F / 3);
    out[4] = g[2];
    out[5] = g[1];
  }

  static HWY_INLINE void input(const Vector (&d)[9], Vector (&out)[9]) {
    const Vector half = splat(0.5F);
    out[3] = d[6] - d[2];
    out[0] = hn::MulAdd(half, d[0] - d[4], out[3]);
    out[1] = hn::MulAdd(half, d[4] - d[2], d[6]);
    out[2] = hn::MulAdd(half, d[2] - d[4], d[6] - d[4]);
    out[4] = hn::NegMulAdd(half, out[3], d[8] - d[4]);
    unroll<4>([&](int i) { out[5 + i] = d[2 * i + 1]; });
  }

  static HWY_INLINE void output(const Vector (&m)[9], Vector (&out)[4]) {
    const Vector even = m[1] + m[2];
    const Vector odd = m[1] - m[2];
    out[0] = m[0] + m[3] + even + m[5];
    out[1] = hn::MulAdd(splat(0.5F), m[3], odd + m[6]);
    out[2] = hn::MulAdd(splat(0.25F), m[3], even + m[7]);
    out[3] = hn::MulAdd(splat(0.125F), m[3], odd + m[8] + m[4]);
  }
};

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
HWY_FLATTEN void WinogradTransforms<kTile, kStride>::weights(const float* taps, int64_t count,
                                                             float* out, int64_t position_stride) {
  for_each_vector(count, [&](auto lanes, int64_t i) {
    transform_square<3, kFilterSide>(
        [](const auto& in, auto& result) { Line<kTile, kStride>::filter(in, result); },
        [&](int y, int x) { return lanes.load(taps + (y * 3 + x) * count + i); },
        [&](int y, int x, Vector value) {
          lanes.store(value, out + (y * kFilterSide + x) * position_stride + i);
        });
  });
}

template <int kTile, int kStride>
HWY_FLATTEN void WinogradTransforms<kTile, kStride>::input(const WinogradInput& input,
                                                           const WinogradTiles& tiles) {
  const int64_t channels = input.size.channels;
  const int64_t position_stride = tiles.position_stride;
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    float* to = tiles.data + i * tiles.tile_stride;
    const float* pixels[kSide][kSide];
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        pixels[y][x] = pixel_at(input, image, top * kStride + y, left * kStride + x);
      }
    }
    for_each_vector(channels, [&](auto lanes, int64_t c) {
      transform_square<kSide, kSide>(
          [](const auto& in, auto& result) { Line<kTile, kStride>::input(in, result); },
          [&](int y, int x) { return lanes.load(pixels[y][x] + c); },
          [&](int y, int x, Vector value) {
            lanes.store(value, to + (y * kSide + x) * position_stride + c);
          });
    });
  });
}

template <int kTile, int kStride>
HWY_FLATTEN void WinogradTransforms<kTile, kStride>::output(const WinogradTiles& tiles,
                                                            const Epilogue& epilogue, float* data,
                                                            ImageSize size) {
  const int64_t channels = size.channels;
  const int64_t row_stride = size.width * channels;
  const int64_t position_stride = tiles.position_stride;
  const float* residual = epilogue.residual;
  const Bounds bounds = bounds_of(epilogue);
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    const float* from = tiles.data + i * tiles.tile_stride;
    const int64_t corner = (image * size.height + top) * row_stride + left * channels;
    const int64_t rows = lesser(kTile, size.height - top);
    const int64_t columns = lesser(kTile, size.width - left);
    const auto finish = [&](auto lanes, int64_t c, Vector bias, int y, int x, Vector sum) {
      if (y >= rows || x >= columns) return;
      const int64_t at = corner + y * row_stride + x * channels + c;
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
            [](const auto& in, auto& result) { Line<kTile, kStride>::output(in, result); },
            [&](int y, int x) { return lanes.load(from + (y * kSide + x) * position_stride + c); },
            [&](int y, int x, Vector sum) { finish(lanes, c, bias, y, x, sum); });
      });
    }
    for (int64_t y = 0; y < rows; ++y) {
      float* row = data + corner + y * row_stride;
      if (bounds.rounds) round_block(bounds, {row, 0, 1, columns * channels});
      activate(epilogue, {row, channels, columns, channels});
    }
  });
}

template struct WinogradTransforms<2, 1>;
template struct WinogradTransforms<4, 1>;
template struct WinogradTransforms<2, 2>;
template struct WinogradTransforms<4, 2>;

}  // namespace pellucid::kernels::PELLUCID_ISA
