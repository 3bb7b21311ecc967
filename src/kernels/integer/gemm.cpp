// Int8 GEMM. A tile of sums stays in registers, and A is read in place through tables.

#include "kernels/integer/output.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

using Weights = IntegerPanels<const uint8_t>;

constexpr int kMostTileRows = 6;

/// The rows of A. The last is repeated to fill a tile.
struct RowsOfA {
  const uint8_t* starts[kMostIntegerRows + kMostTileRows];
  /// Of each row's bytes, if B has zero points.
  int32_t sums[kMostIntegerRows + kMostTileRows];
};

/// It wraps around, as the products' sums do.
HWY_FLATTEN int32_t sum_of_row(const IntegerGemm& gemm, const uint8_t* row) {
  constexpr uint8_t kFlip = kTakesSigned ? kSignBit : 0;
  const int64_t run = gemm.run;
  auto sums = hn::SumsOf8(hn::Zero(kByteTag));
  uint64_t total = 0;
  for (int64_t step = 0; step < gemm.steps; step += (run + kStepDepth - 1) / kStepDepth) {
    const uint8_t* bytes = row + gemm.step_offsets[step];
    int64_t done = 0;
    for (; done + kStepBytes <= run; done += kStepBytes) {
      sums += hn::SumsOf8(hn::LoadU(kByteTag, bytes + done) ^ hn::Set(kByteTag, kFlip));
    }
#if HWY_TARGET == HWY_AVX3
    sums += hn::SumsOf8(hn::MaskedLoad(hn::FirstN(kByteTag, run - done), kByteTag, bytes + done));
#else
    for (constexpr hn::Full64<uint8_t> kEight; done + 8 <= run; done += 8) {
      total += hn::GetLane(hn::SumsOf8(hn::LoadU(kEight, bytes + done) ^ hn::Set(kEight, kFlip)));
    }
    for (; done < run; ++done) total += bytes[done] ^ kFlip;
#endif
    total -= run * kFlip;
  }
  return static_cast<int32_t>(total +
                              hn::GetLane(hn::SumOfLanes(hn::Repartition<uint64_t, Tag>(), sums)));
}

/// Copies a row of A as int16, one step after the other.
HWY_FLATTEN void widen_row(const IntegerGemm& gemm, const uint8_t* row, int16_t* to) {
  const int64_t run_steps = (gemm.run + kStepDepth - 1) / kStepDepth;
  const int64_t run = run_steps * kStepDepth;
  for (int64_t step = 0; step < gemm.steps; step += run_steps, to += run) {
    const uint8_t* bytes = row + gemm.step_offsets[step];
    // The last piece overlaps the one before.
    const auto widen_in = [&](auto pieces) {
      constexpr int64_t kSize = hn::MaxLanes(pieces);
      const auto widen_at = [&](int64_t at) {
        const auto piece = hn::LoadU(hn::Rebind<uint8_t, decltype(pieces)>(), bytes + at);
        hn::StoreU(hn::PromoteTo(pieces, piece), pieces, to + at);
      };
      for (int64_t at = 0; at + kSize < run; at += kSize) widen_at(at);
      widen_at(run - kSize);
    };
    if (run >= 2 * kLanes) {
      widen_in(kShortTag);
    } else if (run >= 2 * kStepDepth) {
      widen_in(hn::CappedTag<int16_t, 2 * kStepDepth>());
    } else {
      widen_in(hn::CappedTag<int16_t, kStepDepth>());
    }
  }
}

/// How to multiply in one step: in `kParts`, each a word of A times a vector of weights.
struct ByteSteps {
  static constexpr int kRows = kIntegerTileRows;
  static constexpr int kParts = 1;

  static HWY_INLINE int64_t offset(const int64_t* table, int64_t step) { return table[step]; }
  static HWY_INLINE Integers factor(const uint8_t* a, int /*part*/) { return byte_factor(a); }
  static HWY_INLINE Integers weights(const uint8_t* b, int /*part*/) { return load_step(b); }
  static HWY_INLINE Integers add(Integers sums, Integers a, Integers b) {
    return add_byte_products(sums, a, b);
  }
};

struct WideSteps {
  static constexpr int kRows = kMostTileRows;
  static constexpr int kParts = 2;

  static HWY_INLINE int64_t offset(const int64_t* /*table*/, int64_t step) {
    return step * kStepDepth * kParts;
  }
  static HWY_INLINE Integers factor(const uint8_t* a, int part) {
    return int16_factor(a + part * sizeof(int32_t));
  }
  static HWY_INLINE Integers weights(const uint8_t* b, int part) {
    const auto* half = reinterpret_cast<const int8_t*>(b) + part * kStepBytes / kParts;
    const auto bytes = hn::LoadU(hn::Rebind<int8_t, decltype(kShortTag)>(), half);
    return hn::BitCast(kIntegerTag, hn::PromoteTo(kShortTag, bytes));
  }
  static HWY_INLINE Integers add(Integers sums, Integers a, Integers b) {
    return add_int16_products(sums, a, b);
  }
};

/// One panel of B, and what becomes of its sums.
struct Panel {
  Panel(const IntegerGemm& whole, const Weights& b, const RowsOfA& rows, int64_t column)
      : gemm(whole),
        a(rows),
        vector((gemm.b.first + column) / kLanes),
        weights(b.step_of(vector, 0)),
        steps(gemm.steps),
        first_extras(b.first_extras + vector),
        extras(b.extras),
        zero_points(*b.has_zero_points != 0 ? b.zero_points + vector * kLanes : nullptr),
        output(gemm.c, column, lesser(kIntegerPanelColumns, gemm.b.count - column),
               b.column_sums + vector * kLanes, gemm.a_zero_point) {}

  const IntegerGemm& gemm;
  const RowsOfA& a;
  int64_t vector;
  const uint8_t* weights;
  /// Those that are not in the output's first sums yet.
  int64_t steps;
  const int32_t* first_extras;
  const ExtraStep* extras;
  /// Null when all are 0.
  const int32_t* zero_points;
  OutputPanel output;
};

#ifndef PELLUCID_HAS_DOT_PRODUCT
template <int kRows, int kVectors>
HWY_INLINE void add_extra_steps(Integers (&sums)[kRows][kVectors], const uint8_t* const (&a)[kRows],
                                const Panel& panel) {
  const int64_t* const offsets = panel.gemm.step_offsets;
  unroll<kVectors>([&](int v) {
    const ExtraStep* extra = panel.extras + panel.first_extras[v];
    for (const ExtraStep* const end = panel.extras + panel.first_extras[v + 1]; extra != end;) {
      Shorts pairs[kRows];
      unroll<kRows>([&](int r) { pairs[r] = hn::Zero(kShortTag); });
      for (const ExtraStep* const group_end = extra + extra->group; extra != group_end; ++extra) {
        const int64_t k = offsets[extra->step];
        const Integers weights = load_step(extra->weights);
        unroll<kRows>([&](int r) { pairs[r] += pair_sums(byte_factor(a[r] + k), weights); });
      }
      unroll<kRows>([&](int r) { sums[r][v] = add_pairs(sums[r][v], pairs[r]); });
    }
  });
}
#endif

/// Computes the rows [row, end), in tiles.
template <typename Steps, int kRows, int kVectors>
HWY_FLATTEN HWY_NOINLINE void multiply_tiles(const Panel& panel, int64_t row, int64_t end,
                                             PanelPrefetcher prefetcher) {
  const OutputPanel& output = panel.output;
  const int64_t* const offsets = panel.gemm.step_offsets;
  const int64_t steps = panel.steps;
  for (; row < end; row += kRows) {
    const uint8_t* a[kRows];
    unroll<kRows>([&](int r) { a[r] = panel.a.starts[row + r]; });
    Integers sums[kRows][kVectors];
    unroll<kRows>(
        [&](int r) { unroll<kVectors>([&](int v) { sums[r][v] = output.first_sums[v]; }); });

    const uint8_t* b = panel.weights;
    for (int64_t step = 0; step < steps; ++step, b += kVectors * kStepBytes) {
      prefetcher.step();
      const int64_t k = Steps::offset(offsets, step);
      unroll<Steps::kParts>([&](int part) {
        Integers weights[kVectors];
        unroll<kVectors>([&](int v) { weights[v] = Steps::weights(b + v * kStepBytes, part); });
        unroll<kRows>([&](int r) {
          const Integers x = Steps::factor(a[r] + k, part);
          unroll<kVectors>([&](int v) { sums[r][v] = Steps::add(sums[r][v], x, weights[v]); });
        });
      });
    }
#ifndef PELLUCID_HAS_DOT_PRODUCT
    if constexpr (Steps::kParts == 1) add_extra_steps(sums, a, panel);
#endif
    if (panel.zero_points != nullptr) {
      unroll<kRows>([&](int r) {
        const Integers row_sum = splat_integer(panel.a.sums[row + r]);
        unroll<kVectors>(
            [&](int v) { sums[r][v] -= row_sum * load_step(panel.zero_points + v * kLanes); });
      });
    }

    output.store(sums, row, lesser(kRows, end - row));
  }
}

/// A few rows left over go one by one, and more of them as a tile that repeats its last row.
template <typename Steps, int kVectors>
void multiply_rows(const Panel& panel) {
  const int64_t rows = panel.gemm.rows;
  const int64_t left = rows % Steps::kRows;
  const int64_t tiled = left <= Steps::kRows / 3 ? rows - left : rows;
  constexpr int64_t kBytes = kVectors * kStepBytes;
  const PanelPrefetcher prefetcher(panel.weights + panel.steps * kBytes, kBytes,
                                   greater(rows / Steps::kRows, 1));
  if (tiled > 0) multiply_tiles<Steps, Steps::kRows, kVectors>(panel, 0, tiled, prefetcher);
  if (tiled < rows) multiply_tiles<Steps, 1, kVectors>(panel, tiled, rows, prefetcher);
}

/// One row waits for memory, so whole panels that lie `apart` columns are read side by side.
template <typename Steps>
HWY_FLATTEN HWY_NOINLINE void sum_streams(const IntegerGemm& gemm, const Weights& all,
                                          const uint8_t* a, int64_t column, int64_t apart,
                                          Integers* results) {
  constexpr int kVectors = kIntegerPanelVectors;
  const int64_t in_b = gemm.b.first + column;
  for (int64_t i = 0; i < kStreams; ++i) {
    __builtin_prefetch(all.column_sums + in_b + i * apart);
    __builtin_prefetch(all.first_extras + (in_b + i * apart) / kLanes);
  }
  const uint8_t* b = all.step_of(in_b / kLanes, 0);
  const int64_t stride = apart * gemm.steps * kStepDepth;
  Integers sums[kStreams * kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kStreams * kVectors; ++i) sums[i] = splat_integer(0);
  for (int64_t step = 0; step < gemm.steps; ++step, b += kVectors * kStepBytes) {
    const uint8_t* const x = a + Steps::offset(gemm.step_offsets, step);
#pragma GCC unroll 16
    for (int i = 0; i < kStreams * kVectors; ++i) {
      const uint8_t* weights = b + i / kVectors * stride + i % kVectors * kStepBytes;
      if (i % kVectors * kStepBytes % kCacheLineBytes == 0) prefetch_ahead(weights, kStreamAhead);
      unroll<Steps::kParts>([&](int part) {
        sums[i] = Steps::add(sums[i], Steps::factor(x, part), Steps::weights(weights, part));
      });
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kStreams * kVectors; ++i) results[i] = sums[i];
}

template <typename Steps>
void multiply_streams(const IntegerGemm& gemm, const Weights& b, const RowsOfA& a, int64_t column,
                      int64_t apart) {
  Integers sums[kStreams * kIntegerPanelVectors];
  sum_streams<Steps>(gemm, b, a.starts[0], column, apart, sums);
  for (int64_t i = 0; i < kStreams; ++i) {
    Panel panel(gemm, b, a, column + i * apart);
    for (int v = 0; v < kIntegerPanelVectors; ++v) {
      panel.output.first_sums[v] += sums[i * kIntegerPanelVectors + v];
    }
    panel.steps = 0;
    multiply_rows<Steps, kIntegerPanelVectors>(panel);
  }
}

template <typename Steps>
void multiply_panels(const IntegerGemm& gemm, const Weights& b, const RowsOfA& a) {
  const int64_t columns = gemm.b.count;
  const int64_t part =
      gemm.rows == 1 ? columns / (kStreams * kIntegerPanelColumns) * kIntegerPanelColumns : 0;
  for (int64_t column = 0; column < part; column += kIntegerPanelColumns) {
    multiply_streams<Steps>(gemm, b, a, column, part);
  }
  for (int64_t column = kStreams * part; column < columns; column += kIntegerPanelColumns) {
    const Panel panel(gemm, b, a, column);
    with_panel_vectors(columns - column,
                       [&]<int kVectors> { multiply_rows<Steps, kVectors>(panel); });
  }
}

}  // namespace

void multiply_integers(const IntegerGemm& gemm) {
  const Weights b(static_cast<const uint8_t*>(gemm.b.data), gemm.steps, gemm.b.all);
  const bool has_zero_points = *b.has_zero_points != 0;
  const bool is_wide = kMayWiden && *b.is_wide != 0;
  RowsOfA a;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    a.starts[row] =
        gemm.a + (gemm.row_offsets != nullptr ? gemm.row_offsets[row] : row * gemm.a_stride);
    if (has_zero_points) a.sums[row] = sum_of_row(gemm, a.starts[row]);
    if (is_wide) {
      uint8_t* const wide = static_cast<uint8_t*>(gemm.scratch) + row * wide_row_bytes(gemm.steps);
      widen_row(gemm, a.starts[row], reinterpret_cast<int16_t*>(wide));
      a.starts[row] = wide;
    }
  }
  for (int64_t row = gemm.rows; row < gemm.rows + kMostTileRows; ++row) {
    a.starts[row] = a.starts[row - 1];
    a.sums[row] = 0;
  }

  if (!is_wide) {
    multiply_panels<ByteSteps>(gemm, b, a);
  } else if constexpr (kMayWiden) {
    multiply_panels<WideSteps>(gemm, b, a);
  }
  activate_floats(gemm.c, 0, gemm.rows, gemm.b.count);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
