// The GEMM behind MatMul, Gemm and every convolution but the depthwise one. A is read in
// place, one broadcast value at a time; B is packed; a tile of C stays in registers.

#include "kernels/float/epilogue.h"
#include "kernels/simd/division.h"
#include "kernels/simd/halves.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// Accumulators take three quarters of the registers. Beyond 8 rows, the pointers to A would not
/// fit x86's integer registers.
constexpr int tile_rows(int vectors) {
  return static_cast<int>(lesser(8, kRegisters * 3 / 4 / vectors));
}

/// A panel is cut into slices of about this depth, so that one stays in the first-level cache, or
/// nearly, while all rows pass over it.
constexpr int64_t kSliceDepth = kLanes == 16 ? 256 : 512;

constexpr int64_t kCacheLine = 64;

/// One slice of one panel, and what becomes of its sums.
struct Slice {
  const Gemm& gemm;
  const int64_t* depth_offsets;
  int64_t depth;
  const float* b;
  /// For weights of 16 bits: the slice's first tile reads them here, and writes `b` for the others.
  const void* halves;
  float* widened;
  float* c;
  /// Added to the sums: the residual, or the earlier slices' sums. May be null.
  const float* addend;
  /// Lanes of the last vector that are inside C.
  int64_t last_lanes;
  Bounds bounds;
  /// The weights that follow this slice are fetched meanwhile, a step for each one of depth.
  uintptr_t prefetch;
  int64_t prefetch_step;
  Vector bias[kLastPanelVectors];
};

template <int kRows, int kVectors, typename Lanes>
HWY_INLINE void store_tile(Vector (&sums)[kRows][kVectors], const Slice& slice, int64_t row,
                           Lanes last) {
  const int64_t stride = slice.gemm.c.stride;
  const auto for_each_sum = [&](const auto& body) {
    unroll<kRows>([&](int r) {
      unroll<kVectors - 1>([&](int v) { body(sums[r][v], kWhole, r * stride + v * kLanes); });
      body(sums[r][kVectors - 1], last, r * stride + (kVectors - 1) * kLanes);
    });
  };
  if (slice.addend != nullptr) {
    const float* addend = slice.addend + row * stride;
    for_each_sum([&](Vector& sum, auto lanes, int64_t at) { sum += lanes.load(addend + at); });
  }
  if (slice.bounds.clamps) {
    for_each_sum(
        [&](Vector& sum, auto /*lanes*/, int64_t /*at*/) { sum = slice.bounds.clamped(sum); });
  }
  float* c = slice.c + row * stride;
  for_each_sum([&](Vector& sum, auto lanes, int64_t at) { lanes.store(sum, c + at); });
}

/// Computes `tiles` tiles, one below the other from `row`.
template <int kRows, int kVectors, Storage kStorage = Storage::kFloat32>
HWY_FLATTEN void multiply_tiles(Slice& slice, int64_t row, int64_t tiles) {
  const Gemm& gemm = slice.gemm;
  for (; tiles > 0; --tiles, row += kRows) {
    const float* a[kRows];
    if (gemm.row_offsets != nullptr) {
      unroll<kRows>([&](int r) { a[r] = gemm.a + gemm.row_offsets[row + r]; });
    } else {
      unroll<kRows>([&](int r) { a[r] = gemm.a + (row + r) * gemm.a_stride; });
    }
    // Hides how the pointers are related, lest the compiler recompute them in the loop.
    unroll<kRows>([&](int r) { asm("" : "+r"(a[r])); });

    Vector sums[kRows][kVectors];
    unroll<kRows>([&](int r) { unroll<kVectors>([&](int v) { sums[r][v] = slice.bias[v]; }); });

    const float* b = slice.b;
    const auto* halves = static_cast<const uint16_t*>(slice.halves);
    float* widened = slice.widened;
    const auto accumulate = [&](int64_t offset) {
      Vector weights[kVectors];
      if constexpr (kStorage != Storage::kFloat32) {
        unroll<kVectors>([&](int v) { weights[v] = load_stored<kStorage>(halves, v * kLanes); });
        unroll<kVectors>([&](int v) { kWhole.store(weights[v], widened + v * kLanes); });
        halves += kVectors * kLanes;
        widened += kVectors * kLanes;
      } else {
        unroll<kVectors>([&](int v) { weights[v] = in_register(kWhole.load(b + v * kLanes)); });
        b += kVectors * kLanes;
      }
      unroll<kRows>([&](int r) {
        const Vector x = splat(a[r][offset]);
        unroll<kVectors>([&](int v) { sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]); });
      });
    };
    const int64_t* offset = slice.depth_offsets;
    const int64_t* const end = offset + slice.depth;
    uintptr_t prefetch = slice.prefetch;
    // Two steps at a time spare a narrow front end, but need one more register.
    constexpr int kSteps = kRows * kVectors + kVectors + 2 <= kRegisters ? 2 : 1;
    if (slice.depth % kSteps != 0) accumulate(*offset++);
    const int64_t prefetch_step = lesser(kCacheLine, kSteps * slice.prefetch_step);
    for (; offset != end; offset += kSteps, prefetch += prefetch_step) {
      // NOLINTNEXTLINE(*-no-int-to-ptr): it may run past the weights, which a pointer must not.
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
      unroll<kSteps>([&](int step) { accumulate(offset[step]); });
    }
    slice.prefetch = prefetch;

    if (HWY_LIKELY(slice.last_lanes == kLanes)) {
      store_tile(sums, slice, row, kWhole);
    } else {
      store_tile(sums, slice, row, Part{slice.last_lanes});
    }
  }
}

using TileFunction = void (*)(Slice&, int64_t, int64_t);

struct TileFunctions {
  TileFunction by_vectors_and_rows[kLastPanelVectors + 1][tile_rows(1) + 1] = {};
  /// For whole panels.
  TileFunction float16_by_rows[tile_rows(kPanelVectors) + 1] = {};
  TileFunction bfloat16_by_rows[tile_rows(kPanelVectors) + 1] = {};

  template <int kVectors = kLastPanelVectors, int kRows = tile_rows(kVectors)>
  constexpr TileFunctions filled() {
    by_vectors_and_rows[kVectors][kRows] = multiply_tiles<kRows, kVectors>;
    if constexpr (kVectors == kPanelVectors) {
      float16_by_rows[kRows] = multiply_tiles<kRows, kVectors, Storage::kFloat16>;
      bfloat16_by_rows[kRows] = multiply_tiles<kRows, kVectors, Storage::kBfloat16>;
    }
    if constexpr (kRows > 1)
      return filled<kVectors, kRows - 1>();
    else if constexpr (kVectors > 1)
      return filled<kVectors - 1>();
    else
      return *this;
  }
};

constexpr TileFunctions kTileFunctions = TileFunctions().filled();

/// Weights of 16 bits are widened by the first tile, beside its arithmetic.
void multiply_slice(Slice& slice, int64_t vectors, const Division& tiles) {
  int64_t done = 0;
  if (slice.halves != nullptr && vectors == kPanelVectors) {
    const auto& widening = slice.gemm.b_storage == Storage::kFloat16
                               ? kTileFunctions.float16_by_rows
                               : kTileFunctions.bfloat16_by_rows;
    widening[tiles.size_of(0)](slice, 0, 1);
    done = 1;
  } else if (slice.halves != nullptr) {
    widen(slice.gemm.b_storage, slice.halves, slice.depth * vectors * kLanes, slice.widened);
  }
  const auto& functions = kTileFunctions.by_vectors_and_rows[vectors];
  if (done < tiles.longer) {
    functions[tiles.size + 1](slice, done * (tiles.size + 1), tiles.longer - done);
    done = tiles.longer;
  }
  functions[tiles.size](slice, done * tiles.size + tiles.longer, tiles.parts - done);
}

/// Even tiles keep the last from having too few sums to hide a multiply-add's latency.
void multiply_panel(const Gemm& gemm, int64_t column, int64_t columns, const Division& tiles,
                    const Division& slices) {
  alignas(kCacheLine) float widened[kSliceDepth * kLastPanelVectors * kLanes];
  const bool widens = gemm.b_storage != Storage::kFloat32;
  const int64_t vectors = vectors_for(columns);
  const Epilogue& epilogue = gemm.epilogue;
  const int64_t step_bytes = vectors * kLanes * bytes_of(gemm.b_storage);
  Slice slice{
      .gemm = gemm,
      .depth_offsets = gemm.depth_offsets,
      .widened = widened,
      .c = gemm.c.data + column,
      .addend = epilogue.residual == nullptr ? nullptr : epilogue.residual + column,
      .last_lanes = columns - (vectors - 1) * kLanes,
      .prefetch_step = (step_bytes + tiles.parts - 1) / tiles.parts,
  };
  for_each_vector(columns, [&](auto lanes, int64_t i) {
    slice.bias[i / kLanes] = bias_at(epilogue, lanes, column + i);
  });

  const auto* b = static_cast<const char*>(gemm.b) + column * gemm.depth * bytes_of(gemm.b_storage);
  for (int64_t part = 0; part < slices.parts; ++part) {
    slice.depth = slices.size_of(part);
    if (part == slices.parts - 1) slice.bounds = bounds_of(epilogue);
    slice.b = widens ? widened : reinterpret_cast<const float*>(b);
    slice.halves = widens ? b : nullptr;
    b += slice.depth * step_bytes;
    slice.prefetch = reinterpret_cast<uintptr_t>(b);

    multiply_slice(slice, vectors, tiles);

    slice.depth_offsets += slice.depth;
    slice.addend = slice.c;
    for (Vector& bias : slice.bias) bias = zeros();
  }
  if (slice.bounds.rounds) {
    round_block(slice.bounds, {slice.c, gemm.c.stride, gemm.c.rows, columns});
  }
}

/// One row has too few sums in a panel to hide a multiply-add's latency, and uses each weight
/// once, so several panels stream side by side. The sums are those of multiply_panel(), bit for
/// bit.
constexpr int kRowVectors = 8;

template <Storage kStorage>
HWY_FLATTEN void multiply_row(const Gemm& gemm, int64_t column, const Division& slices) {
  const Epilogue& epilogue = gemm.epilogue;
  const float* a = gemm.a + (gemm.row_offsets == nullptr ? 0 : gemm.row_offsets[0]);
  const int64_t* offset = gemm.depth_offsets;
  int64_t b = column * gemm.depth;
  const int64_t panel_size = gemm.depth * kPanelVectors * kLanes;
  float* c = gemm.c.data + column;
  const float* addend = epilogue.residual == nullptr ? nullptr : epilogue.residual + column;
  for (int64_t part = 0; part < slices.parts; ++part, addend = c) {
    Vector sums[kRowVectors];
    unroll<kRowVectors>([&](int v) {
      sums[v] = part == 0 ? bias_at(epilogue, kWhole, column + v * kLanes) : zeros();
    });
    for (int64_t k = slices.size_of(part); k > 0; --k, b += kPanelVectors * kLanes) {
      const Vector x = splat(a[*offset++]);
      unroll<kRowVectors>([&](int v) {
        const int64_t at = b + v / kPanelVectors * panel_size + v % kPanelVectors * kLanes;
        sums[v] = hn::MulAdd(x, load_stored<kStorage>(gemm.b, at), sums[v]);
      });
    }
    const Bounds bounds = part == slices.parts - 1 ? bounds_of(epilogue) : Bounds{};
    unroll<kRowVectors>([&](int v) {
      if (addend != nullptr) sums[v] += kWhole.load(addend + v * kLanes);
      kWhole.store(bounds.clamps || bounds.rounds ? bounds(sums[v]) : sums[v], c + v * kLanes);
    });
  }
}

}  // namespace

void multiply(const Gemm& gemm) {
  const Block& c = gemm.c;
  const Division slices(gemm.depth, kSliceDepth);
  const Division tiles(c.rows, tile_rows(kPanelVectors));
  int64_t column = 0;
  if (c.rows == 1) {
    // What remains must not be part of a last panel, which may be wider than the others.
    constexpr int64_t kStep = kRowVectors * kLanes;
    constexpr int64_t kJoined = (kLastPanelVectors - kPanelVectors) * kLanes;
    const auto stream = gemm.b_storage == Storage::kFloat32   ? multiply_row<Storage::kFloat32>
                        : gemm.b_storage == Storage::kFloat16 ? multiply_row<Storage::kFloat16>
                                                              : multiply_row<Storage::kBfloat16>;
    for (; c.columns - column == kStep || c.columns - column > kStep + kJoined; column += kStep) {
      stream(gemm, column, slices);
    }
    if (column == c.columns) return activate(gemm.epilogue, c);
  }
  for (; c.columns - column > kLastPanelVectors * kLanes; column += kPanelVectors * kLanes) {
    multiply_panel(gemm, column, kPanelVectors * kLanes, tiles, slices);
  }
  const int64_t rest = c.columns - column;
  multiply_panel(gemm, column, rest, {c.rows, tile_rows(static_cast<int>(vectors_for(rest)))},
                 slices);
  activate(gemm.epilogue, c);
}

HWY_FLATTEN int64_t saturate(int64_t rounds) {
  constexpr int kChains = kRegisters * 3 / 4;
  Vector sums[kChains];
  unroll<kChains>([&](int i) { sums[i] = splat(static_cast<float>(rounds + i)); });
  for (int64_t round = 0; round < rounds; ++round) {
    unroll<kChains>([&](int i) { sums[i] = hn::MulAdd(sums[i], splat(0.5F), splat(1)); });
  }
  Vector total = zeros();
  unroll<kChains>([&](int i) { total += sums[i]; });
  [[maybe_unused]] volatile float used = sum_of(total);
  return rounds * kChains * kLanes * 2;
}

}  // namespace pellucid::kernels::PELLUCID_ISA
