#include "kernels/families.h"
#include "kernels/simd/batch.h"
#include "kernels/simd/fold.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <typename Body>
HWY_INLINE void visit(Reduction kind, const Body& body) {
  switch (kind) {
    case Reduction::kSum:
      return body(Sum{});
    case Reduction::kMax:
      return body(Extreme<true>{});
    case Reduction::kMin:
      return body(Extreme<false>{});
  }
}

/// Combines `rows` rows into `y`, for kVectors vectors of columns.
template <typename Kind, int kVectors, typename Lanes>
HWY_INLINE void fold_columns(const float* x, int64_t stride, int64_t rows, Lanes lanes, float* y) {
  Vector parts[kVectors];
  unroll<kVectors>([&](int v) { parts[v] = splat(Kind::kNeutral); });
  for (int64_t row = 0; row < rows; ++row) {
    unroll<kVectors>([&](int v) {
      parts[v] = Kind::combine(parts[v], lanes.load(x + row * stride + v * kLanes));
    });
  }
  unroll<kVectors>([&](int v) {
    lanes.store(Kind::combine(lanes.load(y + v * kLanes), parts[v]), y + v * kLanes);
  });
}

/// A band of rows at a time keeps the reads close to sequential. Its height grows with the square
/// root of the rows, so that neither level of the sum has many terms.
int64_t band_height(int64_t rows) {
  int64_t band = 8;
  while (band * band * 16 < rows) band *= 2;
  return band;
}

}  // namespace

HWY_FLATTEN void reduce_rows(Reduction kind, Source x, int64_t rows, int64_t length, float divisor,
                             float* y) {
  visit(kind, [&]<typename Kind>(Kind) {
    for (int64_t row = 0; row < rows; ++row) {
      y[row] = fold_row<Kind>(x.data + row * x.stride, length) / divisor;
    }
  });
}

HWY_FLATTEN void reduce_columns(Reduction kind, Source x, int64_t rows, int64_t length,
                                float divisor, float* y) {
  const int64_t band = band_height(rows);
  constexpr int kAtOnce = 4;
  visit(kind, [&]<typename Kind>(Kind) {
    for_each_vector(length,
                    [&](auto lanes, int64_t i) { lanes.store(splat(Kind::kNeutral), y + i); });
    for (int64_t top = 0; top < rows; top += band) {
      const float* from = x.data + top * x.stride;
      const int64_t height = lesser(band, rows - top);
      int64_t done = 0;
      for (; done + kAtOnce * kLanes <= length; done += kAtOnce * kLanes) {
        fold_columns<Kind, kAtOnce>(from + done, x.stride, height, kWhole, y + done);
      }
      for_each_vector(length - done, [&](auto lanes, int64_t i) {
        fold_columns<Kind, 1>(from + done + i, x.stride, height, lanes, y + done + i);
      });
    }
  });
  if (divisor == 1) return;
  for_each_vector(length, [&](auto lanes, int64_t i) {
    lanes.store(lanes.load(y + i) / splat(divisor), y + i);
  });
}

HWY_FLATTEN void deviate_rows(Source x, int64_t rows, int64_t length, Deviations y) {
  for (int64_t row = 0; row < rows; ++row, x.data += x.stride) {
    const Vector center = splat(y.centers[row]);
    const auto deviation = [&](auto lanes, int64_t i) { return lanes.load(x.data + i) - center; };
    y.sums[row] = fold<Sum>(length, deviation);
    y.squares[row] = fold<Sum>(
        length, [&](auto lanes, int64_t i) { return deviation(lanes, i) * deviation(lanes, i); });
  }
}

HWY_FLATTEN void deviate_columns(Source x, int64_t rows, int64_t length, Deviations y) {
  const int64_t band = band_height(rows);
  const auto add = [](Vector a, Vector b) { return a + b; };
  for (int64_t top = 0; top < rows; top += band) {
    for_each_batch(length, [&](auto lanes, int64_t i) {
      const auto center = lanes.load(y.centers + i);
      auto sum = each([](Vector) { return zeros(); }, center);
      auto squares = sum;
      for (int64_t row = top; row < lesser(rows, top + band); ++row) {
        const auto deviation = each([](Vector v, Vector c) { return v - c; },
                                    lanes.load(x.data + row * x.stride + i), center);
        sum = each(add, sum, deviation);
        squares = each([](Vector s, Vector d) { return hn::MulAdd(d, d, s); }, squares, deviation);
      }
      lanes.store(top == 0 ? sum : each(add, sum, lanes.load(y.sums + i)), y.sums + i);
      lanes.store(top == 0 ? squares : each(add, squares, lanes.load(y.squares + i)),
                  y.squares + i);
    });
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
