// The paired GEMM. Two steps of depth take three multiply-adds and two additions for a row's two
// vectors: one vector is paired, and the other multiplied as usual. That keeps both kinds of unit
// busy, and needs so few registers that a tile has five rows. The vectors take turns, or the usual
// one's sums would wait for each other.

#include "kernels/float/epilogue.h"
#include "kernels/paired/paired.h"
#include "kernels/simd/float_rows.h"
#include "kernels/simd/streams.h"

namespace pellucid::kernels::PELLUCID_ISA::paired {
namespace {

/// One slice of one panel, and what becomes of its sums.
struct Slice {
  /// In the first tile.
  const float* header;
  int64_t tile_size;
  const int32_t* order;
  int64_t c_stride;
  float* c;
  /// The residual, or the earlier slices' sums. May be null.
  const float* addend;
  Bounds bounds;
  const float* b;
  int64_t depth;
  /// The weights that follow this slice are fetched meanwhile.
  uintptr_t prefetch;
  int64_t prefetch_step;
  Vector column_scales[kPanelVectors];
  Vector column_corrections[kPanelVectors];
  Vector bias[kPanelVectors];
};

/// Two steps for one row. In assembly, since the compiler's order needs a register more.
HWY_INLINE void add_pair(Vector& paired, Vector& usual, const float* a,
                         const Vector (&for_paired)[2], const Vector (&for_usual)[2]) {
  auto paired_sum = paired.raw;
  auto usual_sum = usual.raw;
  auto x = splat(a[0]).raw;
  auto y = splat(a[1]).raw;
  asm("vfmadd231ps %[u0], %[x], %[usual]\n\t"
      "vfmadd231ps %[u1], %[y], %[usual]\n\t"
      "vaddps %[p1], %[x], %[x]\n\t"
      "vaddps %[p0], %[y], %[y]\n\t"
      "vfmadd231ps %[x], %[y], %[paired]"
      : [paired] "+x"(paired_sum), [usual] "+&x"(usual_sum), [x] "+&x"(x), [y] "+&x"(y)
      : [p0] "x"(for_paired[0].raw), [p1] "x"(for_paired[1].raw), [u0] "x"(for_usual[0].raw),
        [u1] "x"(for_usual[1].raw));
  paired = Vector{paired_sum};
  usual = Vector{usual_sum};
}

template <int kRows>
HWY_INLINE void store_tile(Vector (&sums)[kRows][kPanelVectors], const Slice& slice,
                           const float* scales, const int64_t (&starts)[kRows]) {
  const auto for_each_sum = [&](const auto& body) {
    unroll<kRows>([&](int r) { unroll<kPanelVectors>([&](int v) { body(sums[r][v], r, v); }); });
  };
  for_each_sum([&](Vector& sum, int r, int v) {
    sum = hn::MulAdd(sum, splat(scales[r]) * slice.column_scales[v], slice.bias[v]);
  });
  if (const float* const addend = slice.addend) {
    for_each_sum(
        [&](Vector& sum, int r, int v) { sum += kWhole.load(addend + starts[r] + v * kLanes); });
  }
  if (slice.bounds.clamps) {
    for_each_sum([&](Vector& sum, int /*r*/, int /*v*/) { sum = slice.bounds.clamped(sum); });
  }
  float* const c = slice.c;
  for_each_sum([&](Vector& sum, int r, int v) { kWhole.store(sum, c + starts[r] + v * kLanes); });
}

/// Computes `count` tiles from `tile` on, of which only the first kRows rows exist.
template <int kRows>
HWY_FLATTEN HWY_NOINLINE void multiply_tiles(Slice& slice, int64_t tile, int64_t count) {
  const float* header = slice.header + tile * slice.tile_size;
  const int32_t* order = slice.order + tile * kTileRows;
  const float* const end = slice.b + slice.depth * kPanelWidth;
  uintptr_t prefetch = slice.prefetch;
  for (; count > 0; --count, header += slice.tile_size, order += kTileRows) {
    Vector sums[kRows][kPanelVectors];
    int64_t starts[kRows];
    unroll<kRows>([&](int r) {
      unroll<kPanelVectors>([&](int v) {
        sums[r][v] = splat(header[r * kPanelVectors + v]) + slice.column_corrections[v];
      });
      starts[r] = order[r] * slice.c_stride;
      __builtin_prefetch(slice.c + starts[r]);
    });

    const float* a = header + kHeaderSize;
    const float* b = slice.b;
    do {
      // NOLINTNEXTLINE(*-no-int-to-ptr): it may run past the weights, which a pointer must not.
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
      prefetch += slice.prefetch_step;
      unroll<kLanes / 2>([&](int pair) {
        Vector weights[kPanelVectors][2];
        unroll<2>([&](int step) {
          const float* const from = b + (2 * pair + step) * kPanelWidth;
          unroll<kPanelVectors>([&](int v) { weights[v][step] = kWhole.load(from + v * kLanes); });
        });
        const int paired = pair % kPanelVectors;
        unroll<kRows>([&](int r) {
          add_pair(sums[r][paired], sums[r][1 - paired], a + r * kLanes + 2 * pair, weights[paired],
                   weights[1 - paired]);
        });
      });
      a += kChunkSize;
      b += kLanes * kPanelWidth;
    } while (b != end);
    store_tile(sums, slice, header + kScalesPlace, starts);
  }
  slice.prefetch = prefetch;
}

constexpr void (*kTileFunctions[kTileRows])(Slice&, int64_t, int64_t) = {
    nullptr, multiply_tiles<1>, multiply_tiles<2>, multiply_tiles<3>, multiply_tiles<4>};

/// Writes the scaled weights of a slice that starts at step `start`. That is done in each run, so
/// that one copy of the weights serves both methods.
HWY_FLATTEN void scale_weights(const Gemm& panel, const float* inverses, int64_t start,
                               const Slice& slice, float* to) {
  const Vector factors[kPanelVectors] = {inverse_or_zero(slice.column_scales[0]),
                                         inverse_or_zero(slice.column_scales[1])};
  const int64_t end = lesser(start + slice.depth, panel.depth);
  float* const last = to + slice.depth * kPanelWidth;
  with_weights(panel, [&](const auto& load) {
    for (int64_t k = start; k < end; ++k, to += kPanelWidth) {
      const float inverse = inverses[k];
      unroll<kPanelVectors>([&](int v) {
        kWhole.store(scaled_weight(load(k * kPanelWidth + v * kLanes), inverse, factors[v]),
                     to + v * kLanes);
      });
    }
  });
  for (; to != last; to += kLanes) kWhole.store(zeros(), to);
}

/// Some columns of `gemm`, with no activation but a clamp.
Gemm columns_of(Gemm gemm, int64_t column, int64_t columns) {
  gemm.b = static_cast<const char*>(gemm.b) + column * gemm.depth * bytes_of(gemm.b_storage);
  gemm.c.data += column;
  gemm.c.columns = columns;
  Epilogue& epilogue = gemm.epilogue;
  if (epilogue.bias != nullptr) epilogue.bias += column;
  if (epilogue.residual != nullptr) epilogue.residual += column;
  if (epilogue.function.kind != Unary::kClamp) epilogue.function = {};
  epilogue.slopes = nullptr;
  return gemm;
}

void multiply_paired_rows(const Gemm& panel, const ScaledRows& rows,
                          const Survey<const float>& survey, const float* scales) {
  alignas(kCacheLineBytes) float scaled[kMostSliceVectors * kLanes * kPanelWidth];
  const Division slices = slices_of(panel.depth);
  const int64_t tiles = *rows.paired / kTileRows;
  const int64_t rest = *rows.paired % kTileRows;
  const int64_t step_bytes = kPanelWidth * bytes_of(panel.b_storage);
  Slice slice{
      .header = rows.data,
      .tile_size = tile_size(panel.depth),
      .order = rows.order,
      .c_stride = panel.c.stride,
      .c = panel.c.data,
      .addend = panel.epilogue.residual,
      .prefetch_step = lesser(kCacheLineBytes, kLanes * step_bytes / greater(tiles, 1) + 1),
  };
  bool is_in_place = panel.b_storage == Storage::kFloat32 && survey.equalizes == 0;
  unroll<kPanelVectors>([&](int v) {
    slice.column_scales[v] = kWhole.load(scales + v * kLanes);
    slice.bias[v] = bias_at(panel.epilogue, kWhole, v * kLanes);
    is_in_place = is_in_place && hn::AllTrue(kTag, slice.column_scales[v] == splat(1));
  });
  for (int64_t part = 0, start = 0; part < slices.parts; ++part, start += slice.depth) {
    slice.depth = slices.size_of(part) * kLanes;
    if (part == slices.parts - 1) slice.bounds = bounds_of(panel.epilogue);
    slice.prefetch = reinterpret_cast<uintptr_t>(panel.b) + (start + slice.depth) * step_bytes;
    unroll<kPanelVectors>([&](int v) {
      slice.column_corrections[v] = kWhole.load(scales + (1 + part) * kPanelWidth + v * kLanes);
    });
    if (is_in_place && start + slice.depth <= panel.depth) {
      slice.b = static_cast<const float*>(panel.b) + start * kPanelWidth;
    } else {
      scale_weights(panel, survey.inverse_equalizers, start, slice, scaled);
      slice.b = scaled;
    }

    multiply_tiles<kTileRows>(slice, 0, tiles);
    if (rest > 0) kTileFunctions[rest](slice, tiles, 1);

    slice.header += kHeaderSize + slice.depth * kTileRows;
    slice.addend = slice.c;
    for (Vector& bias : slice.bias) bias = zeros();
  }
}

/// The rows that were not paired lie anywhere, so their results are gathered side by side.
void multiply_other_rows(const Gemm& panel, const ScaledRows& rows) {
  constexpr int64_t kMostRows = 48;
  int64_t offsets[kMostRows];
  float results[kMostRows * kPanelWidth];
  const auto copy_row = [](const float* from, float* to) {
    __builtin_memcpy(to, from, kPanelWidth * sizeof(float));
  };
  const float* const residual = panel.epilogue.residual;
  Gemm gathered = panel;
  gathered.row_offsets = offsets;
  if (residual != nullptr) gathered.epilogue.residual = results;
  for (int64_t first = *rows.paired; first < panel.c.rows; first += kMostRows) {
    gathered.c = {results, kPanelWidth, lesser(kMostRows, panel.c.rows - first), kPanelWidth};
    const int32_t* const order = rows.order + first;
    for (int64_t i = 0; i < gathered.c.rows; ++i) {
      offsets[i] =
          panel.row_offsets != nullptr ? panel.row_offsets[order[i]] : order[i] * panel.a_stride;
      if (residual != nullptr)
        copy_row(residual + order[i] * panel.c.stride, results + i * kPanelWidth);
    }
    PELLUCID_ISA::multiply(gathered);
    for (int64_t i = 0; i < gathered.c.rows; ++i) {
      copy_row(results + i * kPanelWidth, panel.c.data + order[i] * panel.c.stride);
    }
  }
}

}  // namespace

void multiply(const Gemm& gemm, ScaledRows rows, const float* surveyed, int64_t column) {
  if (*rows.paired == 0) return PELLUCID_ISA::multiply(gemm);
  const Survey survey(surveyed, gemm.depth);
  const int64_t whole = whole_columns(gemm.c.columns);
  for (int64_t done = 0; done < whole; done += kPanelWidth) {
    const Gemm panel = columns_of(gemm, done, kPanelWidth);
    if (const float* const scales = survey.panel_at(column + done); can_pair(scales)) {
      multiply_paired_rows(panel, rows, survey, scales);
      if (*rows.paired < gemm.c.rows) multiply_other_rows(panel, rows);
    } else {
      PELLUCID_ISA::multiply(panel);
    }
  }
  if (whole < gemm.c.columns)
    PELLUCID_ISA::multiply(columns_of(gemm, whole, gemm.c.columns - whole));
  activate(gemm.epilogue, gemm.c);
}

}  // namespace pellucid::kernels::PELLUCID_ISA::paired
