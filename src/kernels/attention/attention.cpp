// Products of a few rows with a cache, which streams from memory once for all of them, and the
// making of the cache's rows.

#include "kernels/attention/attention.h"

#include "kernels/attention/float16.h"
#include "kernels/families.h"
#include "kernels/simd/fold.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

/// The cache is read as this many streams side by side, from as many parts of it. The processor's
/// prefetcher then keeps memory busy, which neither one stream nor prefetch instructions achieve.
constexpr int kStreams = 4;
/// A tile has a vector for each row and stream. With one for each row they fill 16 registers.
constexpr int kMostCacheTileRows = kRegisters == 16 ? 3 : 4;

/// The prefetcher takes a few misses to pick a stream up, which can overlap the end of the last.
HWY_INLINE void start_streams(const void* first, int64_t bytes_apart) {
  constexpr int kLines = 4;
  unroll<kStreams * kLines>([&](int i) {
    const uintptr_t line =
        reinterpret_cast<uintptr_t>(first) + i / kLines * bytes_apart + i % kLines * 64;
    // NOLINTNEXTLINE(*-no-int-to-ptr): it may lie beyond the cache, which a pointer must not.
    __builtin_prefetch(reinterpret_cast<const void*>(line));
  });
}

/// Calls `tile.operator()<kRows, kCount>(row, first, step)` to cover `rows` rows of the left-hand
/// side and `count` rows of the cache. A tile takes kCount of the latter, `step` apart.
template <typename T, typename Tile>
HWY_INLINE void for_each_cache_tile(int64_t rows, CacheRows cache, int64_t count,
                                    const Tile& tile) {
  const int64_t part = count / kStreams;
  for (int64_t i = 0; i < part; ++i) {
    if (i + 1 == part) start_streams(cache.next, part * cache.stride * sizeof(T));
    int64_t row = 0;
    for (; row + kMostCacheTileRows <= rows; row += kMostCacheTileRows) {
      tile.template operator()<kMostCacheTileRows, kStreams>(row, i, part);
    }
    if (row + 2 <= rows) {
      tile.template operator()<2, kStreams>(row, i, part);
      row += 2;
    }
    if (row < rows) tile.template operator()<1, kStreams>(row, i, part);
  }
  for (int64_t i = part * kStreams; i < count; ++i) {
    for (int64_t row = 0; row < rows; ++row) tile.template operator()<1, 1>(row, i, 0);
  }
}

template <typename T>
HWY_FLATTEN void dot_with(Source x, CacheRows cache, int64_t length, Block y) {
  const auto tile = [=]<int kRows, int kCount>(int64_t row, int64_t first, int64_t step) {
    const float* left = x.data + row * x.stride;
    const T* right = static_cast<const T*>(cache.data) + first * cache.stride;
    Vector sums[kRows][kStreams];
    unroll<kRows>([&](int r) { unroll<kStreams>([&](int c) { sums[r][c] = zeros(); }); });
    for_each_vector(length, [&](auto lanes, int64_t i) {
      Vector factors[kRows];
      unroll<kRows>([&](int r) { factors[r] = in_register(lanes.load(left + r * x.stride + i)); });
      unroll<kCount>([&](int c) {
        const Vector cached =
            in_register(load_elements(lanes, right + c * step * cache.stride + i));
        unroll<kRows>([&](int r) { sums[r][c] = hn::MulAdd(factors[r], cached, sums[r][c]); });
      });
    });
    unroll<kRows>([&](int r) {
      float totals[kStreams];
      hn::StoreU(sums_of(sums[r]), hn::FixedTag<float, kStreams>(), totals);
      unroll<kCount>([&](int c) { y.data[(row + r) * y.stride + first + c * step] = totals[c]; });
    });
  };
  for_each_cache_tile<T>(y.rows, cache, y.columns, tile);
}

/// The weights stay in registers and the sums in memory, so that each row is read in one go.
template <typename T>
HWY_FLATTEN void combine_with(Source x, CacheRows cache, int64_t count, Block y) {
  for (int64_t row = 0; row < y.rows; ++row) {
    for_each_vector(y.columns,
                    [&](auto, int64_t i) { kWhole.store(zeros(), y.data + row * y.stride + i); });
  }
  const auto tile = [=]<int kRows, int kCount>(int64_t row, int64_t first, int64_t step) {
    const T* right = static_cast<const T*>(cache.data) + first * cache.stride;
    float* result = y.data + row * y.stride;
    Vector weights[kRows][kCount];
    unroll<kRows>([&](int r) {
      const float* left = x.data + (row + r) * x.stride + first;
      unroll<kCount>([&](int c) { weights[r][c] = splat(left[c * step]); });
    });
    for_each_vector(y.columns, [&](auto lanes, int64_t i) {
      Vector sums[kRows];
      unroll<kRows>([&](int r) { sums[r] = kWhole.load(result + r * y.stride + i); });
      unroll<kCount>([&](int c) {
        const Vector cached =
            in_register(load_elements(lanes, right + c * step * cache.stride + i));
        unroll<kRows>([&](int r) { sums[r] = hn::MulAdd(weights[r][c], cached, sums[r]); });
      });
      unroll<kRows>([&](int r) { kWhole.store(sums[r], result + r * y.stride + i); });
    });
  };
  for_each_cache_tile<T>(y.rows, cache, count, tile);
}

void dot_cache(Source x, CacheRows rows, int64_t length, Block y) {
  (rows.storage == Storage::kFloat16 ? dot_with<uint16_t> : dot_with<float>)(x, rows, length, y);
}

void combine_cache(Source x, CacheRows rows, int64_t count, Block y) {
  (rows.storage == Storage::kFloat16 ? combine_with<uint16_t> : combine_with<float>)(x, rows, count,
                                                                                     y);
}

HWY_INLINE void rotate_halves(const Rotation& how, const float* x, float* y) {
  for_each_vector(how.pairs, [&](auto lanes, int64_t i) {
    const Vector a = lanes.load(x + i);
    const Vector b = lanes.load(x + how.pairs + i);
    const auto cosine = [&](int64_t skipped) { return lanes.load(how.cosines + skipped + i); };
    const auto sine = [&](int64_t skipped) { return lanes.load(how.sines + skipped + i); };
    lanes.store(hn::NegMulAdd(b, sine(0), a * cosine(0)), y + i);
    lanes.store(hn::MulAdd(a, sine(how.second), b * cosine(how.second)), y + how.pairs + i);
  });
}

HWY_INLINE void rotate_neighbours(const Rotation& how, const float* x, float* y) {
  int64_t i = 0;
  for (; i + kLanes <= how.pairs; i += kLanes) {
    Vector a;
    Vector b;
    hn::LoadInterleaved2(kTag, x + 2 * i, a, b);
    const Vector cosine = kWhole.load(how.cosines + i);
    const Vector sine = kWhole.load(how.sines + i);
    hn::StoreInterleaved2(hn::NegMulAdd(b, sine, a * cosine), hn::MulAdd(a, sine, b * cosine), kTag,
                          y + 2 * i);
  }
  for (; i < how.pairs; ++i) {
    const float a = x[2 * i];
    const float b = x[2 * i + 1];
    y[2 * i] = a * how.cosines[i] - b * how.sines[i];
    y[2 * i + 1] = b * how.cosines[i] + a * how.sines[i];
  }
}

HWY_FLATTEN void rotate_rows(const Rotation& rotation, Source x, Block y) {
  const Rotation how = rotation;  // Which no store can change.
  const int64_t turned = 2 * how.pairs;
  for (int64_t row = 0; row < y.rows; ++row, x.data += x.stride, y.data += y.stride) {
    how.interleaved ? rotate_neighbours(how, x.data, y.data) : rotate_halves(how, x.data, y.data);
    for_each_vector(y.columns - turned, [&](auto lanes, int64_t i) {
      lanes.store(lanes.load(x.data + turned + i), y.data + turned + i);
    });
  }
}

HWY_FLATTEN void narrow_to_float16(const float* x, int64_t count, uint16_t* y) {
  for_each_vector(count,
                  [&](auto lanes, int64_t i) { store_float16(lanes, lanes.load(x + i), y + i); });
}

}  // namespace

constinit const AttentionKernels kAttentionKernels{
    .dot = dot_cache, .combine = combine_cache, .rotate = rotate_rows, .narrow = narrow_to_float16};

}  // namespace pellucid::kernels::PELLUCID_ISA
