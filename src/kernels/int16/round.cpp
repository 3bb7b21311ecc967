// Scales the factors of a GEMM by their norms, and rounds them to int16.

#include "kernels/int16/int16.h"
#include "kernels/simd/float_rows.h"
#include "kernels/simd/fold.h"

namespace pellucid::kernels::PELLUCID_ISA::int16 {
namespace {

/// Between these, a sum of squares has neither overflowed nor lost its digits.
constexpr float kLeastSquares = 1e-30F;
constexpr float kMostSquares = 1e37F;

/// NaN and what is out of range become any integer.
HWY_INLINE Integers nearest(Vector x) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_cvtps_epi32(x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_cvtps_epi32(x.raw)};
#else
  return {_mm_cvtps_epi32(x.raw)};
#endif
}

HWY_INLINE void store_rounded(Vector low, Vector high, uint16_t* to) {
  const auto a = nearest(low).raw;
  const auto b = nearest(high).raw;
  // Packing alternates between its operands in each 128 bits.
#if HWY_TARGET == HWY_AVX3
  const Integers levels{_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
                                                 _mm512_packs_epi32(a, b))};
#elif HWY_TARGET == HWY_AVX2
  const Integers levels{_mm256_permute4x64_epi64(_mm256_packs_epi32(a, b), 0b11'01'10'00)};
#else
  const Integers levels{_mm_packs_epi32(a, b)};
#endif
  hn::StoreU(levels, kIntegerTag, reinterpret_cast<int32_t*>(to));
}

/// Writes `value(r, lanes, i)` for the vectors of kRows rows, and zeros up to a pair of vectors.
template <int kRows, typename Value>
HWY_INLINE void write_rows(int64_t length, uint16_t* const (&to)[kRows], const Value& value) {
  const auto write = [&](int64_t i, auto low, auto high) {
    unroll<kRows>(
        [&](int r) { store_rounded(value(r, low, i), value(r, high, i + kLanes), to[r] + i); });
  };
  int64_t i = 0;
  for (; i + 2 * kLanes <= length; i += 2 * kLanes) write(i, kWhole, kWhole);
  if (length - i > kLanes) return write(i, kWhole, Part{length - i - kLanes});
  for_each_vector(length - i, [&](auto lanes, int64_t /*start*/) {
    unroll<kRows>([&](int r) { store_rounded(value(r, lanes, i), zeros(), to[r] + i); });
  });
}

/// For a slice whose squares leave the range of floats. Returns its scale.
HWY_FLATTEN HWY_NOINLINE float round_extreme_row(const float* row, const float* equalizers,
                                                 int64_t length, uint16_t* to) {
  const auto element = [&](auto lanes, int64_t i) {
    return lanes.load(row + i) * lanes.load(equalizers + i);
  };
  const float largest = fold<Extreme<true>>(
      length, [&](auto lanes, int64_t i) { return hn::Abs(element(lanes, i)); });
  // Any levels will do for these.
  if (largest == 0 || __builtin_isnan(largest) != 0) return largest;
  const bool is_infinite = largest == kInfinity;
  const float unit = largest < kSmallestScaled ? kSmallestScaled : largest;
  // Beside an infinity only infinities count, by their signs.
  const auto reduced = [&](auto lanes, int64_t i) {
    const Vector x = element(lanes, i);
    return is_infinite ? hn::IfThenElseZero(hn::IsInf(x), hn::CopySign(splat(1), x))
                       : x / splat(unit);
  };
  const float squares = fold<Sum>(length, [&](auto lanes, int64_t i) {
    const Vector x = reduced(lanes, i);
    return x * x;
  });
  const float step = hn::GetLane(hn::Sqrt(at_least(splat(squares), splat(1)))) / kRowNorm;
  write_rows<1>(length, {to}, [&](int /*row*/, auto lanes, int64_t i) {
    return reduced(lanes, i) / splat(step);
  });
  return unit * step;
}

/// One slice of up to a vector's lanes of rows, whose roots and quotients take one instruction
/// each. Rows go in fours, which share the equalizers; the last is repeated to fill its four.
HWY_INLINE void round_slice(const float* const* rows, int64_t count, DepthSlice slice,
                            const float* equalizers, uint16_t* const* to, int64_t place,
                            float* scales) {
  const auto [offset, length] = slice;
  const auto element = [&](const float* row, auto lanes, int64_t i) {
    return lanes.load(row + i) * lanes.load(equalizers + i);
  };
  constexpr hn::FixedTag<float, 4> kFour;
  alignas(sizeof(Vector)) float squares[kLanes];
  kWhole.store(splat(1), squares);
  for (int64_t first = 0; first < count; first += 4) {
    Vector sums[4] = {zeros(), zeros(), zeros(), zeros()};
    for_each_vector(length, [&](auto lanes, int64_t i) {
      unroll<4>([&](int r) {
        const Vector x = element(rows[first + r] + offset, lanes, i);
        sums[r] = hn::MulAdd(x, x, sums[r]);
      });
    });
    hn::StoreU(sums_of(sums), kFour, squares + first);
  }

  const Vector totals = kWhole.load(squares);
  const Vector steps = hn::Sqrt(totals) * splat(1 / kRowNorm);
  alignas(sizeof(Vector)) float factors[kLanes];
  kWhole.store(steps, scales);
  kWhole.store(splat(1) / steps, factors);
  for (int64_t first = 0; first < count; first += 4) {
    const float* from[4];
    uint16_t* into[4];
    Vector factor[4];
    unroll<4>([&](int r) {
      from[r] = rows[first + r] + offset;
      into[r] = to[first + r] + place;
      factor[r] = splat(factors[first + r]);
    });
    write_rows<4>(length, into, [&](int r, auto lanes, int64_t i) {
      return element(from[r], lanes, i) * factor[r];
    });
  }

  const auto is_usual = hn::And(totals >= splat(kLeastSquares), totals <= splat(kMostSquares));
  if (HWY_LIKELY(hn::AllTrue(kTag, is_usual))) return;
  for (int64_t r = 0; r < count; ++r) {
    if (squares[r] >= kLeastSquares && squares[r] <= kMostSquares) continue;
    scales[r] = round_extreme_row(rows[r] + offset, equalizers, length, to[r] + place);
  }
}

/// One slice of one vector of columns, whose rows are `width` apart.
HWY_INLINE void round_columns(const float* from, int64_t width, int64_t length,
                              const float* factors, uint32_t* to) {
  const auto weight = [&](int64_t k) { return kWhole.load(from + k * width) * splat(factors[k]); };
  const int64_t last = length - 1;
  // Both passes take two rows at a time, to hide the latency.
  Vector largest = splat(kSmallestScaled);
  for (int64_t k = 0; k < length; k += 2) {
    largest = hn::Max(largest, hn::Max(hn::Abs(weight(k)), hn::Abs(weight(lesser(k + 1, last)))));
  }
  const Vector inverse = splat(1) / at_most(largest, splat(0x1p126F));
  const auto reduced = [&](int64_t k) { return k < length ? weight(k) * inverse : zeros(); };
  Vector even = zeros();
  Vector odd = zeros();
  for (int64_t k = 0; k < length; k += 2) {
    even = hn::MulAdd(reduced(k), reduced(k), even);
    odd = hn::MulAdd(reduced(k + 1), reduced(k + 1), odd);
  }
  // A value that is not finite leaves its column's scale so.
  const Vector step = at_least(hn::Sqrt(even + odd) * splat(1 / kColumnNorm),
                               largest * inverse * splat(1 / kRowNorm));
  const Vector factor = splat(1) / step;
  // A tiny scale for a column of zeros would make subnormal products, which are slow.
  kWhole.store(hn::IfThenZeroElse(even + odd == zeros(), step / inverse),
               reinterpret_cast<float*>(to));
  for (int64_t k = 0; k < length; k += 2) {
    to += width;
    const Integers low = hn::And(nearest(reduced(k) * factor), splat_integer(0xFFFF));
    const Integers high = hn::ShiftLeft<16>(nearest(reduced(k + 1) * factor));
    hn::StoreU(hn::Or(low, high), kIntegerTag, reinterpret_cast<int32_t*>(to));
  }
}

}  // namespace

HWY_FLATTEN void round_rows(FloatRows rows, DepthSlices slices, const float* equalizers,
                            RoundedRows to) {
  static_assert(kLanes <= kRoundedTogether && 2 * kLanes <= kSliceAlignment);
  for (int64_t first = 0; first < rows.count; first += kLanes) {
    const int64_t count = lesser(kLanes, rows.count - first);
    const float* from[kLanes];
    uint16_t* into[kLanes];
    for (int64_t r = 0; r < kLanes; ++r) {
      const int64_t row = first + lesser(r, count - 1);
      from[r] = row_of(rows, row);
      into[r] = to.data + row * to.stride;
    }
    int64_t depth = 0;
    int64_t place = 0;
    for (int64_t s = 0; s < slices.count; ++s) {
      round_slice(from, count, slices.data[s], equalizers + depth, into, place,
                  to.scales + s * to.scales_stride + first);
      depth += slices.data[s].length;
      place += aligned_length(slices.data[s].length);
    }
  }
}

HWY_FLATTEN void round_panel(const float* panel, int64_t width, DepthSlices slices,
                             const float* factors, uint32_t* to) {
  for (int64_t s = 0; s < slices.count; ++s) {
    const int64_t length = slices.data[s].length;
    for (int64_t column = 0; column < width; column += kLanes) {
      round_columns(panel + column, width, length, factors, to + column);
    }
    panel += length * width;
    factors += length;
    to += (1 + pairs_in(length)) * width;
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA::int16
