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

/// A ByteTerm's values. A byte in the low bits of 2^23 adds its own value to that.
class AddendReader {
 public:
  explicit HWY_INLINE AddendReader(const ByteTerm& addend)
      : bits_(splat_integer(addend.is_signed ? kSignBit : 0) |
              hn::BitCast(kIntegerTag, splat(kBase))),
        zero_(splat(kBase + static_cast<float>(bytes::as_unsigned(addend.zero, addend.is_signed)))),
        ratio_(splat(addend.ratio)) {}

  HWY_INLINE Vector operator()(Whole /*lanes*/, const uint8_t* from) const {
    return value_of(hn::LoadU(kNarrow, from));
  }

  HWY_INLINE Vector operator()(Part lanes, const uint8_t* from) const {
#if HWY_TARGET == HWY_AVX3
    return value_of(hn::MaskedLoad(hn::FirstN(kNarrow, lanes.count), kNarrow, from));
#else
    uint8_t bytes[kLanes] = {};
    __builtin_memcpy(bytes, from, lanes.count);
    return (*this)(kWhole, bytes);
#endif
  }

 private:
  static constexpr float kBase = 0x1p23F;
  static constexpr hn::Rebind<uint8_t, Tag> kNarrow{};

  HWY_INLINE Vector value_of(hn::Vec<decltype(kNarrow)> bytes) const {
    const Vector raised = hn::BitCast(kTag, hn::PromoteTo(kIntegerTag, bytes) ^ bits_);
    return bytes::rounded((raised - zero_) * ratio_);
  }

  Integers bits_;
  Vector zero_;
  Vector ratio_;
};

class FirstRounder {
 public:
  HWY_INLINE FirstRounder(const ByteResult& result, const ByteTerm& term)
      : least_(splat(static_cast<float>(result.least - result.zero))),
        most_(splat(static_cast<float>(result.most - result.zero))),
        zero_(splat(kIntegerRounder + static_cast<float>(term.zero - result.zero))),
        ratio_(splat(term.ratio)) {}

  HWY_INLINE Vector operator()(Vector x) const {
    const Vector within = number_at_most(number_at_least(x, least_), most_);
    return bytes::rounded((within + splat(kIntegerRounder) - zero_) * ratio_);
  }

 private:
  Vector least_;
  Vector most_;
  Vector zero_;
  Vector ratio_;
};

/// Some columns of an IntegerOutput.
class OutputPanel {
 public:
  /// `column_sums` are those of the panel's weights.
  OutputPanel(const IntegerOutput& all, int64_t first_column, int64_t columns,
              const int32_t* column_sums, int32_t a_zero_point);

  /// Stores the first `rows` rows of a tile, from `row` of the output on. The sums include
  /// `first_sums`, and have as many vectors as the panel.
  template <int kRows, int kVectors>
  HWY_INLINE void store(const Integers (&sums)[kRows][kVectors], int64_t row, int64_t rows) const {
    // With AVX-512's masks, a part of a vector costs no more than a whole one.
    constexpr bool kMasks = kLanes == 16;
    if (kRows > 1 && HWY_LIKELY(rows == kRows && (kMasks || last_lanes_ == kLanes))) {
      if constexpr (kMasks) return store_tile(sums, row, Part{last_lanes_});
      return store_tile(sums, row, kWhole);
    }
    Integers spilled[kRows][kVectors];
    unroll<kRows>([&](int r) { unroll<kVectors>([&](int v) { spilled[r][v] = sums[r][v]; }); });
    store_rows(spilled, row, rows);
  }

  /// The offsets, and what makes up for A's zero point.
  Integers first_sums[kIntegerPanelVectors];

 private:
  template <int kVectors>
  void store_rows(const Integers (*sums)[kVectors], int64_t row, int64_t rows) const;

  /// Each stage passes over all the tile, which stays in registers.
  template <int kRows, int kVectors, typename Lanes>
  HWY_INLINE void store_tile(const Integers (&sums)[kRows][kVectors], int64_t row,
                             Lanes last) const {
    const int64_t stride = output_.stride;
    const int64_t corner = row * stride + column_;
    Vector values[kRows][kVectors];
    const auto for_each_value = [&](const auto& body) {
      unroll<kRows>([&](int r) { unroll<kVectors>([&](int v) { body(values[r][v], r, v); }); });
    };
    const auto for_each_place = [&](auto* data, const auto& body) {
      unroll<kRows>([&](int r) {
        auto* const start = data + corner + r * stride;
        unroll<kVectors - 1>([&](int v) { body(values[r][v], kWhole, start + v * kLanes); });
        body(values[r][kVectors - 1], last, start + (kVectors - 1) * kLanes);
      });
    };

    if (output_.scales.data == nullptr) {
      for_each_value([&](Vector& y, int r, int v) { y = hn::BitCast(kTag, sums[r][v]); });
    } else {
      for_each_value([&](Vector& y, int r, int v) {
        y = bytes::rounded(hn::ConvertTo(kTag, sums[r][v]) * scales_[v]);
      });
    }
    if (output_.bias != nullptr) for_each_value([&](Vector& y, int, int v) { y += bias_[v]; });
    if (output_.rounds_first) for_each_value([&](Vector& y, int, int) { y = first_rounding_(y); });
    if (output_.addend != nullptr) {
      for_each_place(output_.addend,
                     [&](Vector& y, auto lanes, auto* at) { y += addend_(lanes, at); });
    }
    if (output_.gives_bytes) {
      // A copy, since a store of bytes might change anything else.
      const Narrower narrowed = narrower_;
      uint8_t* const to = static_cast<uint8_t*>(output_.data) + corner;
      unroll<kRows>(
          [&](int r) { store_bytes<kVectors>(narrowed(values[r]), last, to + r * stride); });
      return;
    }
    if (const float* residual = output_.epilogue.residual) {
      for_each_place(residual, [&](Vector& y, auto lanes, auto* at) { y += lanes.load(at); });
    }
    if (bounds_.clamps) for_each_value([&](Vector& y, int, int) { y = bounds_.clamped(y); });
    for_each_place(static_cast<float*>(output_.data),
                   [&](Vector& y, auto lanes, float* at) { lanes.store(y, at); });
  }

  template <int kVectors, typename Lanes>
  static HWY_INLINE void store_bytes(Bytes x, Lanes last, uint8_t* to) {
    if (HWY_LIKELY(last.size() == kLanes)) {
      __builtin_memcpy(to, &x.raw, kVectors * kLanes);
    } else {
      bytes::store_part(x, to, (kVectors - 1) * kLanes + last.size());
    }
  }

  Vector scales_[kIntegerPanelVectors];
  Vector bias_[kIntegerPanelVectors];
  FirstRounder first_rounding_;
  AddendReader addend_;
  Narrower narrower_;
  const IntegerOutput& output_;
  Bounds bounds_;
  int64_t column_;
  /// Of the last vector, that are inside the output.
  int64_t last_lanes_;
};

/// Applies to finished rows of floats what OutputPanel leaves of their epilogue.
void activate_floats(const IntegerOutput& output, int64_t row, int64_t rows, int64_t columns);

}  // namespace pellucid::kernels::PELLUCID_ISA
