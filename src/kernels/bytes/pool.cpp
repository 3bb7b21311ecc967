// Maxima and means of int8.

#include "kernels/simd/bytes.h"

namespace pellucid::kernels::PELLUCID_ISA::bytes {
namespace {

constexpr hn::Rebind<uint8_t, Tag> kQuarterTag;

/// Averages kVectors * kLanes channels from `first` on, or the first `count` of one vector's.
template <int kVectors, bool kIsWhole = true>
HWY_INLINE void average_channels(const ByteWindow& window, const ByteTerm& x, float divisor,
                                 const ByteResult& result, int64_t first, uint8_t* y,
                                 int64_t count = kLanes) {
  const auto flip = hn::Set(kQuarterTag, x.is_signed ? kSignBit : 0);
  const auto taps = static_cast<int32_t>(window.rows * window.columns);
  Integers sums[kVectors];
  unroll<kVectors>(
      [&](int v) { sums[v] = splat_integer(-taps * as_unsigned(x.zero, x.is_signed)); });
  uint8_t part[kLanes] = {};
  for (int64_t row = 0; row < window.rows; ++row) {
    const uint8_t* pixel = window.data + row * window.row_stride + first;
    for (int64_t column = 0; column < window.columns; ++column, pixel += window.column_stride) {
      if (!kIsWhole) __builtin_memcpy(part, pixel, count);
      unroll<kVectors>([&](int v) {
        const auto values = hn::LoadU(kQuarterTag, kIsWhole ? pixel + v * kLanes : part);
        sums[v] = sums[v] + hn::PromoteTo(kIntegerTag, hn::Xor(values, flip));
      });
    }
  }
  const auto bound = [&](int32_t value) {
    return splat_integer(as_unsigned(value, result.is_signed));
  };
  unroll<kVectors>([&](int v) {
    // A product with the divisor's inverse would miss exact ties.
    const Vector steps = hn::ConvertTo(kTag, sums[v]) * splat(x.ratio) / splat(divisor);
    const Integers mean = hn::Min(hn::Max(nearest(steps) + bound(result.zero), bound(result.least)),
                                  bound(result.most));
    hn::StoreU(hn::Xor(hn::DemoteTo(kQuarterTag, mean),
                       hn::Set(kQuarterTag, result.is_signed ? kSignBit : 0)),
               kQuarterTag, kIsWhole ? y + first + v * kLanes : part);
  });
  if (!kIsWhole) __builtin_memcpy(y, part, count);
}

}  // namespace

HWY_FLATTEN void maximum(const uint8_t* x, int64_t stride, int64_t rows, int64_t length,
                         bool is_signed, uint8_t* y) {
  const Bytes flip = sign_flip(is_signed);
  const auto largest = [&](const auto& load_row) {
    Bytes most = hn::Xor(load_row(x), flip);
    for (int64_t row = 1; row < rows; ++row) {
      most = hn::Max(most, hn::Xor(load_row(x + row * stride), flip));
    }
    return hn::Xor(most, flip);
  };
  if (length < kSize) {
    store_part(largest([&](const uint8_t* row) { return load_part(row, length); }), y, length);
    return;
  }
  for (int64_t done = 0; done < length; done += kSize) {
    const int64_t i = lesser(done, length - kSize);
    store(largest([&](const uint8_t* row) { return load(row + i); }), y + i);
  }
}

HWY_FLATTEN void average(const ByteWindow& window, const ByteTerm& x, float divisor,
                         const ByteResult& result, uint8_t* y) {
  const int64_t channels = window.channels;
  if (channels < kLanes)
    return average_channels<1, false>(window, x, divisor, result, 0, y, channels);
  int64_t done = 0;
  for (; done + kSize <= channels; done += kSize) {
    average_channels<kQuarters>(window, x, divisor, result, done, y);
  }
  for (; done < channels; done += kLanes) {
    average_channels<1>(window, x, divisor, result, lesser(done, channels - kLanes), y);
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA::bytes
