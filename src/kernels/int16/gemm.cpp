// The GEMM of int16. A step takes two neighbouring levels of a row, in every lane, and two of each
// column. A slice's sums are exact; they are scaled and added to C in float32.

#include "kernels/families.h"
#include "kernels/int16/int16.h"
#include "kernels/simd/division.h"

namespace pellucid::kernels::PELLUCID_ISA::int16 {
namespace {

/// sum + a.low * b.low + a.high * b.high, in each lane. In assembly, since g++ copies the
/// accumulators around VNNI's intrinsics, and puts off the additions after the others.
HWY_INLINE void add_pairs(Integers& sum, Integers a, Integers b) {
  auto own = sum.raw;  // An array's element, as an operand, would keep the array in memory.
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(own) : "v"(a.raw), "v"(b.raw));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(own) : "x"(a.raw), "x"(b.raw));
#elif defined(__AVX2__)
  decltype(own) products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+v"(own), "=&v"(products)
      : "v"(a.raw), "v"(b.raw));
#else
  own = _mm_add_epi32(own, _mm_madd_epi16(a.raw, b.raw));
  asm("" : "+x"(own));
#endif
  sum = Integers{own};
}

HWY_INLINE Integers splat_pair(const uint16_t* levels) {
  int32_t pair = 0;
  __builtin_memcpy(&pair, levels, sizeof(pair));
  return splat_integer(pair);
}

HWY_INLINE Integers load_pairs(const uint32_t* words) {
  return hn::LoadU(kIntegerTag, reinterpret_cast<const int32_t*>(words));
}

HWY_INLINE Vector load_scales(const uint32_t* words) {
  return hn::BitCast(kTag, load_pairs(words));
}

/// Beside the sums, the registers hold the weights, a row's pair and one product.
constexpr int rows_for(int vectors) {
  return static_cast<int>(lesser(8, (kRegisters - vectors - 2) / vectors));
}

constexpr int64_t kLineBytes = 64;

/// One slice of one panel, and what becomes of its sums.
struct Slice {
  const FastGemm& gemm;
  const uint16_t* a;
  const float* row_scales;
  int64_t pairs;
  /// The columns' scales, then their pairs.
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

HWY_INLINE Vector scaled(Integers sum, float row_scale, Vector column_scales, Vector bias) {
  return hn::MulAdd(hn::ConvertTo(kTag, sum), splat(row_scale) * column_scales, bias);
}

template <int kRows, int kVectors, typename Lanes>
HWY_INLINE void store_tile(const Integers (&sums)[kRows][kVectors], const Slice& slice, int64_t row,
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
    unroll<kVectors>([&](int v) {
      results[v] =
          scaled(sums[r][v], row_scales[r], load_scales(column_scales + v * kLanes), slice.bias[v]);
    });
    if (addend != nullptr) {
      for_each_result(
          [&](Vector& x, auto lanes, int64_t i) { x += lanes.load(addend + start + i); });
    }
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

/// Computes `tiles` tiles, one below the other from `row`.
template <int kRows, int kVectors>
HWY_FLATTEN void multiply_tiles(Slice& slice, int64_t row, int64_t tiles) {
  for (; tiles > 0; --tiles, row += kRows) {
    // The pointers are to the rows' ends, so that one index counts up to zero.
    const uint16_t* a[kRows];
    unroll<kRows>([&](int r) {
      const uint16_t* end = slice.a + (row + r) * slice.gemm.a.stride + 2 * slice.pairs;
      asm("" : "+r"(end));
      a[r] = end;
    });
    Integers sums[kRows][kVectors];
    unroll<kRows>([&](int r) { unroll<kVectors>([&](int v) { sums[r][v] = splat_integer(0); }); });

    const uint32_t* b = slice.b + kVectors * kLanes;
    const auto accumulate = [&](int64_t k) {
      Integers weights[kVectors];
      unroll<kVectors>([&](int v) { weights[v] = load_pairs(b + v * kLanes); });
      b += kVectors * kLanes;
      unroll<kRows>([&](int r) {
        const Integers x = splat_pair(a[r] + 2 * k);
        unroll<kVectors>([&](int v) { add_pairs(sums[r][v], x, weights[v]); });
      });
    };
    int64_t k = -slice.pairs;
    if (k % 2 != 0) accumulate(k++);
    uintptr_t prefetch = slice.prefetch;
    const int64_t prefetch_step = lesser(kLineBytes, 2 * slice.prefetch_step);
    for (; k != 0; k += 2, prefetch += prefetch_step) {
      // NOLINTNEXTLINE(*-no-int-to-ptr): it may run past the weights, which a pointer must not.
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
      accumulate(k);
      accumulate(k + 1);
    }
    slice.prefetch = prefetch;

    if (HWY_LIKELY(slice.last_lanes == kLanes)) {
      store_tile(sums, slice, row, kWhole);
    } else {
      store_tile(sums, slice, row, Part{slice.last_lanes});
    }
  }
}

struct TileFunctions {
  void (*by_vectors_and_rows[kLastPanelVectors + 1][rows_for(1) + 1])(Slice&, int64_t,
                                                                      int64_t) = {};

  template <int kVectors = kLastPanelVectors, int kRows = rows_for(kVectors)>
  constexpr TileFunctions filled() {
    by_vectors_and_rows[kVectors][kRows] = multiply_tiles<kRows, kVectors>;
    if constexpr (kRows > 1)
      return filled<kVectors, kRows - 1>();
    else if constexpr (kVectors > 1)
      return filled<kVectors - 1>();
    else
      return *this;
  }
};

constexpr TileFunctions kTileFunctions = TileFunctions().filled();

void multiply_panel(const FastGemm& gemm, int64_t column, int64_t columns) {
  const int64_t vectors = vectors_for(columns);
  const Division tiles(gemm.c.rows, rows_for(static_cast<int>(vectors)));
  Slice slice{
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
  const auto& functions = kTileFunctions.by_vectors_and_rows[vectors];
  for (int64_t s = 0; s < gemm.slices.count; ++s) {
    const int64_t length = gemm.slices.data[s].length;
    slice.pairs = pairs_in(length);
    slice.clamps = gemm.clamps && s == gemm.slices.count - 1;
    const uint32_t* next = slice.b + (1 + slice.pairs) * vectors * kLanes;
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

/// One row waits for its weights, so four panels stream side by side. The results are those of
/// multiply_panel(), bit for bit.
constexpr int kStreams = 4;

HWY_FLATTEN void multiply_row(const FastGemm& gemm, int64_t column) {
  constexpr int kVectors = kStreams * kPanelVectors;
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  const int64_t panel_words = gemm.column_words * kWidth;
  const auto place = [&](int v) {
    return v / kPanelVectors * panel_words + v % kPanelVectors * kLanes;
  };
  const uint16_t* a = gemm.a.data;
  const uint32_t* b = gemm.b + column * gemm.column_words;
  float* c = gemm.c.data + column;
  const float* addend = gemm.residual == nullptr ? nullptr : gemm.residual + column;
  for (int64_t s = 0; s < gemm.slices.count; ++s, addend = c) {
    const int64_t length = gemm.slices.data[s].length;
    const uint32_t* scales = b;
    b += kWidth;
    Integers sums[kVectors];
    unroll<kVectors>([&](int v) { sums[v] = splat_integer(0); });
    for (int64_t k = 0; k < length; k += 2, b += kWidth) {
      const Integers x = splat_pair(a + k);
      unroll<kVectors>([&](int v) { add_pairs(sums[v], x, load_pairs(b + place(v))); });
    }
    unroll<kVectors>([&](int v) {
      const Vector bias =
          s == 0 && gemm.bias != nullptr ? kWhole.load(gemm.bias + column + v * kLanes) : zeros();
      Vector x = scaled(sums[v], gemm.a.scales[s * gemm.a.scales_stride],
                        load_scales(scales + place(v)), bias);
      if (addend != nullptr) x += kWhole.load(addend + v * kLanes);
      if (gemm.clamps && s == gemm.slices.count - 1)
        x = clamp(x, splat(gemm.least), splat(gemm.most));
      kWhole.store(x, c + v * kLanes);
    });
    a += aligned_length(length);
  }
}

}  // namespace

void multiply(const FastGemm& gemm) {
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  const int64_t columns = gemm.c.columns;
  int64_t column = 0;
  if (gemm.c.rows == 1) {
    // What remains must not be part of a last panel, which may be wider than the others.
    constexpr int64_t kStep = kStreams * kWidth;
    constexpr int64_t kJoined = kLastPanelVectors * kLanes - kWidth;
    for (; columns - column == kStep || columns - column > kStep + kJoined; column += kStep) {
      multiply_row(gemm, column);
    }
    if (column == columns) return;
  }
  for (; columns - column > kLastPanelVectors * kLanes; column += kWidth) {
    multiply_panel(gemm, column, kWidth);
  }
  multiply_panel(gemm, column, columns - column);
}

HWY_FLATTEN int64_t saturate(int64_t rounds) {
  constexpr int kSums = kRegisters * 3 / 4;
  Integers sums[kSums];
  unroll<kSums>([&](int i) { sums[i] = splat_integer(static_cast<int32_t>(rounds + i)); });
  Integers factor = splat_integer(3);
  for (int64_t round = 0; round < rounds; ++round) {
    unroll<kSums>([&](int i) {
      asm volatile("" : "+v"(factor.raw));  // Or the product would be taken out of the loop.
      add_pairs(sums[i], factor, factor);
    });
  }
  Integers total = splat_integer(0);
  unroll<kSums>([&](int i) { total += sums[i]; });
  [[maybe_unused]] volatile int32_t used = hn::GetLane(total);
  return rounds * kSums * kLanes * 4;
}

}  // namespace pellucid::kernels::PELLUCID_ISA::int16
