// Brings the rows of A to the norm of the columns, and finds those whose error would show.

#include "kernels/paired/paired.h"
#include "kernels/simd/float_rows.h"

namespace pellucid::kernels::PELLUCID_ISA::paired {
namespace {

/// Sums that run side by side, to hide the latency.
constexpr int kChains = 4;

HWY_INLINE Vector joined(const Vector (&sums)[kChains]) {
  return sums[0] + sums[1] + (sums[2] + sums[3]);
}

struct RowSums {
  float magnitudes;
  float squares;
};

/// Copies a row's runs one after the other, times the equalizers, and fills the last vector up.
HWY_INLINE RowSums equalize_row(const float* row, DepthSlices runs, const float* equalizers,
                                float* to) {
  Vector magnitudes[kChains] = {zeros(), zeros(), zeros(), zeros()};
  Vector squares[kChains] = {zeros(), zeros(), zeros(), zeros()};
  for (const DepthSlice* run = runs.data; run != runs.data + runs.count; ++run) {
    const auto [offset, length] = *run;
    const float* const from = row + offset;
    const auto take = [&](int chain, auto lanes, int64_t i) {
      const Vector x = lanes.load(from + i) * lanes.load(equalizers + i);
      kWhole.store(x, to + i);
      magnitudes[chain] += hn::Abs(x);
      squares[chain] = hn::MulAdd(x, x, squares[chain]);
    };
    int64_t done = 0;
    for (; done + kChains * kLanes <= length; done += kChains * kLanes) {
      unroll<kChains>([&](int chain) { take(chain, kWhole, done + chain * kLanes); });
    }
    for_each_vector(length - done, [&](auto lanes, int64_t i) { take(0, lanes, done + i); });
    equalizers += length;
    to += length;
  }
  kWhole.store(zeros(), to);
  return {sum_of(joined(magnitudes)), sum_of(joined(squares))};
}

/// Divides an equalized row by `scale`, into row `r` of a tile, and works out its corrections.
HWY_INLINE void normalize_row(const float* row, const Division& slices, float scale, float* tile,
                              int64_t r) {
  const Vector factor = splat(scale > 0 ? 1 / scale : 0);
  for (int64_t slice = 0; slice < slices.parts; ++slice) {
    float* const header = tile;
    tile += kHeaderSize;
    const auto add_products = [&](Vector& products) {
      const Vector x = kWhole.load(row) * factor;
      kWhole.store(x, tile + r * kLanes);
      products = hn::NegMulAdd(x, hn::Reverse2(kTag, x), products);
      row += kLanes;
      tile += kChunkSize;
    };
    Vector products[kChains] = {zeros(), zeros(), zeros(), zeros()};
    int64_t rest = slices.size_of(slice);
    for (; rest >= kChains; rest -= kChains) {
      unroll<kChains>([&](int chain) { add_products(products[chain]); });
    }
    for (; rest > 0; --rest) add_products(products[0]);
    // Of each four steps, the first two are paired for one vector and the others for the other.
    constexpr hn::Half<Tag> kHalf;
    const Vector all = joined(products);
    const auto four = hn::LowerHalf(kHalf, all) + hn::UpperHalf(kHalf, all);
    header[r * kPanelVectors] = hn::GetLane(four);
    header[r * kPanelVectors + 1] = hn::GetLane(hn::Broadcast<2>(four));
    header[kScalesPlace + r] = scale;
  }
}

}  // namespace

int64_t room_for(int64_t rows, int64_t depth) {
  // After the tiles, one row as it is equalized.
  return (rows + kTileRows - 1) / kTileRows * tile_size(depth) + (vectors_for(depth) + 1) * kLanes;
}

HWY_FLATTEN void scale_rows(const Gemm& gemm, DepthSlices runs, const float* surveyed,
                            ScaledRows to) {
  const Survey survey(surveyed, gemm.depth);
  const FloatRows rows{gemm.a, gemm.a_stride, gemm.row_offsets, gemm.c.rows};
  const Division slices = slices_of(gemm.depth);
  const int64_t stride = tile_size(gemm.depth);
  float* const equalized = to.data + (rows.count + kTileRows - 1) / kTileRows * stride;
  int32_t paired = 0;
  int64_t plain = rows.count;
  for (int32_t row = 0; row < rows.count; ++row) {
    const auto [magnitudes, squares] =
        equalize_row(row_of(rows, row), runs, survey.equalizers, equalized);
    const bool is_spread = squares >= kLeastSquares && squares <= kMostSquares &&
                           magnitudes * magnitudes >= kLeastSpread * squares;
    if (is_spread || magnitudes == 0) {
      normalize_row(equalized, slices, __builtin_sqrtf(squares) / survey.norm,
                    to.data + paired / kTileRows * stride, paired % kTileRows);
      to.order[paired++] = row;
    } else {
      to.order[--plain] = row;
    }
  }
  *to.paired = paired;
}

}  // namespace pellucid::kernels::PELLUCID_ISA::paired
