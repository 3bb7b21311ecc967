#pragma once

// From the sums of one panel to an IntegerOutput.

#include "kernels/float/epilogue.h"
#include "kernels/integer/panels.h"

namespace pellucid::kernels::PELLUCID_ISA {

/// A ByteResult for the vectors of one row, in their own order.
class Narrower {
 public:
  explicit HWY_INLINE Narrower(const ByteResult& result)
      : most_(splat(static_cast<float>(result.most - result.zero))),
        shift_(hn::Set(kShortTag, static_cast<int16_t>(result.zero - result.least))),
        least_(hn::Set(kByteTag, static_cast<uint8_t>(result.least))) {}

  /// The bytes count up from the lower bound, so that saturation applies it.
  template <int kVectors>
  HWY_INLINE Bytes operator()(const Vector (&x)[kVectors]) const {
    const auto half = [&](int first) {
      const Integers low = nearest(x[lesser(first, kVectors - 1)]);
      const Integers high = nearest(x[lesser(first + 1, kVectors - 1)]);
      return hn::SaturatedAdd(bytes::narrow(low, high), shift_);
    };
    const Shorts low = half(0);
    return in_order(bytes::narrow(low, kVectors > 2 ? half(2) : low)) + least_;
  }

 private:
  /// x86 itself turns NaN, and numbers far below zero, into the least integer.
  HWY_INLINE Integers nearest(Vector x) const {
    if constexpr (HWY_ARCH_ARM) x = number_at_least(x, splat(-kInfinity));
    return bytes::nearest(at_most(x, most_));
  }

  static HWY_INLINE Bytes in_order(Bytes x) {
#if HWY_TARGET == HWY_AVX3
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    x.raw = _mm512_permutexvar_epi32(order, x.raw);
#elif HWY_TARGET == HWY_AVX2
    x.raw = _mm256_permutevar8x32_epi32(x.raw, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#endif
    return x;
  }

  Vector most_;
  Shorts shift_;
  Bytes least_;
};

/// Stores the first `count` bytes, which reach into the last of `kVectors`.
template <int kVectors>
HWY_INLINE void store_bytes(Bytes x, int64_t count, uint8_t* to) {
  if (HWY_LIKELY(count == kVectors * kLanes)) {
    __builtin_memcpy(to, &x.raw, kVectors * kLanes);
  } else {
    bytes::store_part(x, to, count);
  }
}

/// Some columns of an IntegerOutput.
struct OutputPanel {
  /// `column_sums` are those of the panel's weights.
  OutputPanel(const IntegerOutput& all, int64_t first_column, int64_t columns,
              const int32_t* column_sums, int32_t a_zero_point);

  /// Stores `rows` rows of sums, from `row` of the output on. The sums include `first_sums`, and
  /// have as many vectors as the panel.
  template <int kVectors>
  void store(const Integers (*sums)[kVectors], int64_t row, int64_t rows) const;

  /// The same in registers, if `only_rounds`, for the first `rows` of kRows.
  template <int kRows, int kVectors>
  HWY_INLINE void store_rounded(const Integers (&sums)[kRows][kVectors], int64_t row,
                                int64_t rows) const {
    const Narrower narrowed(output.result);
    const int64_t stride = output.stride;
    const int64_t width = count;
    uint8_t* to = static_cast<uint8_t*>(output.data) + row * stride + column;
    Vector factors[kVectors];
    unroll<kVectors>([&](int v) { factors[v] = scales[v]; });
    unroll<kRows>([&](int r) {
      if (r >= rows) return;
      Vector values[kVectors];
      unroll<kVectors>([&](int v) { values[v] = hn::ConvertTo(kTag, sums[r][v]) * factors[v]; });
      store_bytes<kVectors>(narrowed(values), width, to + r * stride);
    });
  }

  const IntegerOutput& output;
  int64_t column;
  int64_t count;
  /// Whether the sums are scaled and rounded to bytes, and no more.
  bool only_rounds;
  /// The offsets, and what makes up for A's zero point.
  Integers first_sums[kIntegerPanelVectors];
  Vector scales[kIntegerPanelVectors];
  Vector bias[kIntegerPanelVectors];
};

}  // namespace pellucid::kernels::PELLUCID_ISA
