// Int8 GEMM. x86 multiplies twice as many int8 values as floats, but adds each pair of
// products in 16 bits, with saturation. IntegerWeights are packed so that this never happens.

#include "kernels/float/epilogue.h"
#include "kernels/simd/integers.h"
#include "kernels/simd/streams.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

constexpr hn::Repartition<uint8_t, Tag> kUnsignedTag;
constexpr hn::Repartition<int8_t, Tag> kWeightTag;
using Weights = hn::Vec<decltype(kWeightTag)>;

/// Of one step of one vector of columns.
constexpr int64_t kStepBytes = kStepDepth * kLanes;
constexpr int64_t kExtraBytes = sizeof(int32_t) + kStepBytes;

/// Two vectors of weights, the broadcast bytes, a constant and the products take six registers.
constexpr int kTileRows = kRegisters == 16 ? 4 : 6;

// Highway 1.0 cannot multiply bytes. add_step() adds to each sum its four products.
#if HWY_ARCH_ARM
/// NEON multiplies bytes of one kind only, so it takes this much off A's.
constexpr int32_t kShiftOfA = kSignBit;

HWY_INLINE Integers add_step(Integers sums, Integers a, Weights b) {
  const int8x16_t x = veorq_s8(vreinterpretq_s8_s32(a.raw), vdupq_n_s8(INT8_MIN));
  const int16x8_t pairs =
      vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(b.raw)), vmull_high_s8(x, b.raw));
  return Integers(vpadalq_s16(sums.raw, pairs));
}
#else
constexpr int32_t kShiftOfA = 0;

/// The addition is spelled out, since g++ would regroup it, or copy each sum in each step.
HWY_INLINE Integers add_step(Integers sums, Integers a, Weights b) {
#if HWY_TARGET == HWY_AVX3
  const __m512i fours = _mm512_madd_epi16(_mm512_maddubs_epi16(a.raw, b.raw), _mm512_set1_epi16(1));
  asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(fours));
#elif HWY_TARGET == HWY_AVX2
  const __m256i fours = _mm256_madd_epi16(_mm256_maddubs_epi16(a.raw, b.raw), _mm256_set1_epi16(1));
  asm("vpaddd %1, %0, %0" : "+x"(sums.raw) : "x"(fours));
#else
  const __m128i fours = _mm_madd_epi16(_mm_maddubs_epi16(a.raw, b.raw), _mm_set1_epi16(1));
  asm("paddd %1, %0" : "+x"(sums.raw) : "x"(fours));
#endif
  return sums;
}
#endif

HWY_INLINE int32_t load_word(const void* from) {
  int32_t word = 0;
  __builtin_memcpy(&word, from, sizeof(word));
  return word;
}

HWY_FLATTEN int32_t sum_of_uint8(const uint8_t* bytes, int64_t count) {
  Integers sums = hn::Zero(kIntegerTag);
  int64_t done = 0;
  for (; done + kStepBytes <= count; done += kStepBytes) {
    sums = add_step(sums, hn::BitCast(kIntegerTag, hn::LoadU(kUnsignedTag, bytes + done)),
                    hn::Set(kWeightTag, 1));
  }
  auto total = static_cast<uint32_t>(hn::GetLane(hn::SumOfLanes(kIntegerTag, sums)));
  total += static_cast<uint32_t>(done * kShiftOfA);
  for (; done < count; ++done) total += bytes[done];
  return static_cast<int32_t>(total);
}

/// One panel, and what becomes of its sums.
struct Panel {
  const IntegerGemm& gemm;
  const int32_t* row_sums;
  /// Within C.
  int64_t column;
  /// Lanes of the last vector that are inside C.
  int64_t last_lanes;
  const int8_t* steps;
  /// Of the steps that are not in `first_sums` yet.
  int64_t depth;
  const int32_t* first_extras;
  Bounds bounds;
  /// The next panel is fetched meanwhile, so many bytes for each step.
  uintptr_t prefetch;
  int64_t prefetch_step;
  Integers first_sums[kIntegerPanelVectors];
  Integers zero_points[kIntegerPanelVectors];
  Vector scales[kIntegerPanelVectors];
  Vector bias[kIntegerPanelVectors];
};

template <int kRows, int kVectors, typename Lanes>
HWY_INLINE void store_tile(Integers (&sums)[kRows][kVectors], const Panel& panel, int64_t row,
                           Lanes last) {
  const IntegerGemm& gemm = panel.gemm;
  const int64_t stride = gemm.c.stride;
  const int64_t corner = row * stride + panel.column;
  Vector values[kRows][kVectors];
  const auto for_each_value = [&](const auto& body) {
    unroll<kRows>([&](int r) {
      unroll<kVectors - 1>([&](int v) { body(values[r][v], kWhole, r * stride + v * kLanes); });
      body(values[r][kVectors - 1], last, r * stride + (kVectors - 1) * kLanes);
    });
  };
  if (gemm.scales.data == nullptr) {
    unroll<kRows>([&](int r) {
      unroll<kVectors>([&](int v) { values[r][v] = hn::BitCast(kTag, sums[r][v]); });
    });
  } else {
    unroll<kRows>([&](int r) {
      unroll<kVectors>([&](int v) {
        values[r][v] = hn::MulAdd(hn::ConvertTo(kTag, sums[r][v]), panel.scales[v], panel.bias[v]);
      });
    });
  }
  if (gemm.epilogue.residual != nullptr) {
    const float* residual = gemm.epilogue.residual + corner;
    for_each_value([&](Vector& y, auto lanes, int64_t at) { y += lanes.load(residual + at); });
  }
  if (const Bounds& bounds = panel.bounds; bounds.clamps) {
    for_each_value([&](Vector& y, auto /*lanes*/, int64_t /*at*/) { y = bounds.clamped(y); });
  } else if (bounds.rounds) {
    for_each_value([&](Vector& y, auto /*lanes*/, int64_t /*at*/) { y = bounds.rounded(y); });
  }
  float* c = gemm.c.data + corner;
  for_each_value([&](Vector& y, auto lanes, int64_t at) { lanes.store(y, c + at); });
}

/// Computes `tiles` tiles, one below the other from `row`.
template <int kRows, int kVectors>
HWY_FLATTEN HWY_NOINLINE void multiply_tiles(Panel& panel, int64_t row, int64_t tiles) {
  const IntegerGemm& gemm = panel.gemm;
  uintptr_t prefetch = panel.prefetch;
  for (; tiles > 0; --tiles, row += kRows) {
    const uint8_t* a[kRows];
    unroll<kRows>([&](int r) { a[r] = gemm.a + (row + r) * gemm.a_stride; });
    // Hides how the pointers are related, lest the compiler recompute them in the loop.
    unroll<kRows>([&](int r) { asm("" : "+r"(a[r])); });

    Integers sums[kRows][kVectors];
    unroll<kRows>(
        [&](int r) { unroll<kVectors>([&](int v) { sums[r][v] = panel.first_sums[v]; }); });

    const int8_t* b = panel.steps;
    const int64_t depth = panel.depth;
    const int64_t prefetch_step = panel.prefetch_step;
    for (int64_t k = 0; k < depth; k += kStepDepth, b += kVectors * kStepBytes) {
      // NOLINTNEXTLINE(*-no-int-to-ptr): it may run past the weights, which a pointer must not.
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
      prefetch += prefetch_step;
      Weights weights[kVectors];
      unroll<kVectors>([&](int v) { weights[v] = hn::LoadU(kWeightTag, b + v * kStepBytes); });
      unroll<kRows>([&](int r) {
        const Integers x = splat_integer(load_word(a[r] + k));
        unroll<kVectors>([&](int v) { sums[r][v] = add_step(sums[r][v], x, weights[v]); });
      });
    }
    unroll<kVectors>([&](int v) {
      const int8_t* extra = gemm.b.extras + panel.first_extras[v] * kExtraBytes;
      const int8_t* const end = gemm.b.extras + panel.first_extras[v + 1] * kExtraBytes;
      for (; extra != end; extra += kExtraBytes) {
        const int64_t k = load_word(extra);
        const Weights weights = hn::LoadU(kWeightTag, extra + sizeof(int32_t));
        unroll<kRows>([&](int r) {
          sums[r][v] = add_step(sums[r][v], splat_integer(load_word(a[r] + k)), weights);
        });
      }
    });
    if (gemm.b.zero_points != nullptr) {
      unroll<kRows>([&](int r) {
        const Integers row_sum = splat_integer(panel.row_sums[row + r]);
        unroll<kVectors>([&](int v) { sums[r][v] -= row_sum * panel.zero_points[v]; });
      });
    }

    if (HWY_LIKELY(panel.last_lanes == kLanes)) {
      store_tile(sums, panel, row, kWhole);
    } else {
      store_tile(sums, panel, row, Part{panel.last_lanes});
    }
  }
  panel.prefetch = prefetch;
}

/// Whole tiles, then the rows that remain one by one: an addition's latency needs no hiding.
template <int kVectors>
void multiply_rows(Panel& panel) {
  const int64_t rows = panel.gemm.c.rows;
  const int64_t tiles = rows / kTileRows;
  const int64_t passes = tiles + rows % kTileRows;
  panel.prefetch_step = (kVectors * kStepBytes + passes - 1) / passes;
  multiply_tiles<kTileRows, kVectors>(panel, 0, tiles);
  multiply_tiles<1, kVectors>(panel, tiles * kTileRows, rows % kTileRows);
}

HWY_FLATTEN void describe_columns(Panel& panel, int64_t columns) {
  const IntegerGemm& gemm = panel.gemm;
  const IntegerWeights& b = gemm.b;
  for_each_vector(columns, [&](auto lanes, int64_t i) {
    const int64_t v = i / kLanes;
    const int64_t in_c = panel.column + i;
    const int64_t in_b = gemm.first_column + in_c;
    panel.first_sums[v] =
        splat_integer(kShiftOfA - gemm.a_zero_point) * hn::LoadU(kIntegerTag, b.column_sums + in_b);
    if (b.zero_points != nullptr) {
      panel.zero_points[v] = hn::LoadU(kIntegerTag, b.zero_points + in_b);
      // The column sums, less their zero points, make up for only a part of the shift.
      panel.first_sums[v] +=
          panel.zero_points[v] * splat_integer(static_cast<int32_t>(kShiftOfA * b.depth));
    }
    if (gemm.offsets != nullptr) {
      int32_t offsets[kLanes] = {};
      __builtin_memcpy(offsets, gemm.offsets + in_c, lesser(kLanes, columns - i) * sizeof(int32_t));
      panel.first_sums[v] += hn::LoadU(kIntegerTag, offsets);
    }
    if (const Source& scales = gemm.scales; scales.data != nullptr) {
      panel.scales[v] = splat(gemm.factor) *
                        (scales.repeats ? splat(*scales.data) : lanes.load(scales.data + in_c)) /
                        splat(gemm.divisor);
      panel.bias[v] = bias_at(gemm.epilogue, lanes, in_c);
    }
  });
}

constexpr int64_t kPanelColumns = kIntegerPanelVectors * kLanes;

Panel panel_at(const IntegerGemm& gemm, const int32_t* row_sums, int64_t column) {
  const int64_t columns = lesser(kPanelColumns, gemm.c.columns - column);
  const int64_t vectors = vectors_for(columns);
  const int64_t in_b = gemm.first_column + column;
  const int8_t* steps = gemm.b.steps + in_b * gemm.depth;
  Panel panel{.gemm = gemm,
              .row_sums = row_sums,
              .column = column,
              .last_lanes = columns - (vectors - 1) * kLanes,
              .steps = steps,
              .depth = gemm.depth,
              .first_extras = gemm.b.first_extras + in_b / kLanes,
              .bounds = bounds_of(gemm.epilogue),
              .prefetch = reinterpret_cast<uintptr_t>(steps + vectors * kLanes * gemm.depth)};
  describe_columns(panel, columns);
  return panel;
}

/// One row waits for memory, so whole panels that lie `apart` columns are read side by side.
HWY_FLATTEN HWY_NOINLINE void sum_streams(const IntegerGemm& gemm, int64_t column, int64_t apart,
                                          Integers* results) {
  constexpr int kVectors = kIntegerPanelVectors;
  const int64_t in_b = gemm.first_column + column;
  for (int64_t i = 0; i < kStreams; ++i) {
    __builtin_prefetch(gemm.b.column_sums + in_b + i * apart);
    __builtin_prefetch(gemm.b.first_extras + (in_b + i * apart) / kLanes);
  }
  const int8_t* b = gemm.b.steps + in_b * gemm.depth;
  const int64_t stride = apart * gemm.depth;
  Integers sums[kStreams * kVectors] = {};
  for (int64_t k = 0; k < gemm.depth; k += kStepDepth, b += kVectors * kStepBytes) {
    const Integers x = splat_integer(load_word(gemm.a + k));
#pragma GCC unroll 8
    for (int i = 0; i < kStreams * kVectors; ++i) {
      const int8_t* weights = b + i / kVectors * stride + i % kVectors * kStepBytes;
      if (i % kVectors * kStepBytes % kCacheLineBytes == 0) prefetch_ahead(weights, kStreamAhead);
      sums[i] = add_step(sums[i], x, hn::LoadU(kWeightTag, weights));
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kStreams * kVectors; ++i) results[i] = sums[i];
}

void multiply_streams(const IntegerGemm& gemm, const int32_t* row_sums, int64_t column,
                      int64_t apart) {
  Integers sums[kStreams * kIntegerPanelVectors];
  sum_streams(gemm, column, apart, sums);
  for (int64_t i = 0; i < kStreams; ++i) {
    Panel panel = panel_at(gemm, row_sums, column + i * apart);
    for (int v = 0; v < kIntegerPanelVectors; ++v)
      panel.first_sums[v] += sums[i * kIntegerPanelVectors + v];
    panel.depth = 0;
    multiply_tiles<1, kIntegerPanelVectors>(panel, 0, 1);
  }
}

}  // namespace

void multiply_integers(const IntegerGemm& gemm) {
  const Block& c = gemm.c;
  int32_t row_sums[kMostIntegerRows];
  for (int64_t row = 0; gemm.b.zero_points != nullptr && row < c.rows; ++row) {
    row_sums[row] = sum_of_uint8(gemm.a + row * gemm.a_stride, gemm.depth);
  }
  const int64_t part = c.rows == 1 ? c.columns / (kStreams * kPanelColumns) * kPanelColumns : 0;
  for (int64_t column = 0; column < part; column += kPanelColumns) {
    multiply_streams(gemm, row_sums, column, part);
  }
  for (int64_t column = kStreams * part; column < c.columns; column += kPanelColumns) {
    Panel panel = panel_at(gemm, row_sums, column);
    c.columns - column <= kLanes ? multiply_rows<1>(panel)
                                 : multiply_rows<kIntegerPanelVectors>(panel);
  }
  activate(gemm.epilogue, c);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
