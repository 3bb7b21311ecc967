#pragma once

// What the GEMMs of int16 and of float16 share: their way through panels, slices and tiles, and
// what becomes of a tile's sums.

#include "kernels/families.h"
#include "kernels/fast.h"
#include "kernels/simd/division.h"
#include "kernels/simd/integers.h"
#include "kernels/simd/streams.h"

namespace pellucid::kernels::PELLUCID_ISA {

constexpr int64_t pairs_in(int64_t length) { return (length + 1) / 2; }
constexpr int64_t aligned_length(int64_t length) {
  return (length + kSliceAlignment - 1) / kSliceAlignment * kSliceAlignment;
}

/// One slice of one panel, and what becomes of its sums.
struct FastSlice {
  const FastGemm& gemm;
  const uint16_t* a;
  const float* row_scales;
  int64_t length;
  /// The columns' scales, then their weights.
  const uint32_t* b;
  float* c;
  /// The residual, or the earlier slices' sums. May be null.
  const float* addend;
  int64_t last_lanes;
  bool clamps;
  /// The weights that follow this slice are fetched meanwhile.
  uintptr_t prefetch;
  int64_t prefetch_step;
  Vector bias[kLastPanelVectors];
};

HWY_INLINE Vector load_scales(const uint32_t* words) {
  return hn::BitCast(kTag, hn::LoadU(hn::RebindToUnsigned<Tag>(), words));
}

HWY_INLINE Vector scaled_sum(Vector sum, float row_scale, Vector column_scales, Vector bias) {
  return hn::MulAdd(sum, splat(row_scale) * column_scales, bias);
}

HWY_INLINE Vector scaled_sum(Integers sum, float row_scale, Vector column_scales, Vector bias) {
  return scaled_sum(hn::ConvertTo(kTag, sum), row_scale, column_scales, bias);
}

template <int kRows, int kVectors, typename Sums, typename Lanes>
HWY_INLINE void store_sums(const Sums (&sums)[kRows][kVectors], const FastSlice& slice, int64_t row,
                           Lanes last) {
  const int64_t stride = slice.gemm.c.stride;
  const float* const row_scales = slice.row_scales + row;
  const uint32_t* const column_scales = slice.b;
  const float* const addend = slice.addend;
  float* const c = slice.c;
  const bool clamps = slice.clamps;
  int64_t start = row * stride;
  unroll<kRows>([&](int r) {
    Vector results[kVectors];
    const auto for_each_result = [&](const auto& body) {
      unroll<kVectors - 1>([&](int v) { body(results[v], kWhole, v * kLanes); });
      body(results[kVectors - 1], last, (kVectors - 1) * kLanes);
    };
    // A residual is added as a bias is, since in a batch of one it is taken for one.
    unroll<kVectors>([&](int v) { results[v] = slice.bias[v]; });
    if (addend != nullptr) {
      for_each_result(
          [&](Vector& x, auto lanes, int64_t i) { x += lanes.load(addend + start + i); });
    }
    unroll<kVectors>([&](int v) {
      results[v] = scaled_sum(sums[r][v], row_scales[r], load_scales(column_scales + v * kLanes),
                              results[v]);
    });
    if (clamps) {
      unroll<kVectors>([&](int v) {
        results[v] = clamp(results[v], splat(slice.gemm.least), splat(slice.gemm.most));
      });
    }
    for_each_result([&](Vector x, auto lanes, int64_t i) { lanes.store(x, c + start + i); });
    start += stride;
    asm("" : "+r"(start));  // One index that moves, not a spilled one for each result.
  });
}

template <int kRows, int kVectors, typename Sums>
HWY_INLINE void store_sums(const Sums (&sums)[kRows][kVectors], const FastSlice& slice,
                           int64_t row) {
  if (HWY_LIKELY(slice.last_lanes == kLanes)) {
    store_sums(sums, slice, row, kWhole);
  } else {
    store_sums(sums, slice, row, Part{slice.last_lanes});
  }
}

/// `Tiles` has the most rows for a number of vectors, `rows_for(vectors)`, and the function
/// `kMultiply<kRows, kVectors>(slice, row, tiles)`, which computes tiles one below the other.
template <typename Tiles>
struct FastTileFunctions {
  void (*by_vectors_and_rows[kLastPanelVectors + 1][Tiles::rows_for(1) + 1])(FastSlice&, int64_t,
                                                                             int64_t) = {};

  template <int kVectors = kLastPanelVectors, int kRows = Tiles::rows_for(kVectors)>
  constexpr FastTileFunctions filled() {
    by_vectors_and_rows[kVectors][kRows] = Tiles::template kMultiply<kRows, kVectors>;
    if constexpr (kRows > 1)
      return filled<kVectors, kRows - 1>();
    else if constexpr (kVectors > 1)
      return filled<kVectors - 1>();
    else
      return *this;
  }
};

template <typename Tiles>
void multiply_fast_panel(const FastGemm& gemm, int64_t column, int64_t columns) {
  static constexpr auto kFunctions = FastTileFunctions<Tiles>().filled();
  const int64_t vectors = vectors_for(columns);
  const Division tiles(gemm.c.rows, Tiles::rows_for(static_cast<int>(vectors)));
  FastSlice slice{
      .gemm = gemm,
      .a = gemm.a.data,
      .row_scales = gemm.a.scales,
      .b = gemm.b + column * gemm.column_words,
      .c = gemm.c.data + column,
      .addend = gemm.residual == nullptr ? nullptr : gemm.residual + column,
      .last_lanes = columns - (vectors - 1) * kLanes,
      .prefetch_step = (vectors * int64_t{sizeof(Vector)} + tiles.parts - 1) / tiles.parts,
  };
  if (gemm.bias != nullptr) {
    for_each_vector(columns, [&](auto lanes, int64_t i) {
      slice.bias[i / kLanes] = lanes.load(gemm.bias + column + i);
    });
  }
  const auto& functions = kFunctions.by_vectors_and_rows[vectors];
  for (int64_t s = 0; s < gemm.slices.count; ++s) {
    const int64_t length = gemm.slices.data[s].length;
    slice.length = length;
    slice.clamps = gemm.clamps && s == gemm.slices.count - 1;
    const uint32_t* next = slice.b + (1 + pairs_in(length)) * vectors * kLanes;
    slice.prefetch = reinterpret_cast<uintptr_t>(next);

    if (tiles.longer > 0) functions[tiles.size + 1](slice, 0, tiles.longer);
    functions[tiles.size](slice, tiles.longer * (tiles.size + 1), tiles.parts - tiles.longer);

    slice.a += aligned_length(length);
    slice.row_scales += gemm.a.scales_stride;
    slice.b = next;
    slice.addend = slice.c;
    for (Vector& bias : slice.bias) bias = zeros();
  }
}

/// All panels from `column` on.
template <typename Tiles>
void multiply_fast_panels(const FastGemm& gemm, int64_t column) {
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  for (; gemm.c.columns - column > kLastPanelVectors * kLanes; column += kWidth) {
    multiply_fast_panel<Tiles>(gemm, column, kWidth);
  }
  multiply_fast_panel<Tiles>(gemm, column, gemm.c.columns - column);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
