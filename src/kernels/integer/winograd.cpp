// Winograd's method in integers. The filters' transform is scaled to whole numbers, so the result
// is a known multiple of the true sum. All of it is exact in int32's wrapping arithmetic, and the
// true sum can be recovered if it is small enough, which is_exact() sees from the filters.

#include "kernels/integer/output.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <int kBits, typename V>
HWY_INLINE V doubled(V x) {
  return hn::ShiftLeft<kBits>(x);
}

/// The transforms along one axis.
template <int kTile>
struct Axis;

template <>
struct Axis<2> {
  /// A transformed filter is at most 9 times its largest weight, so any fits int16.
  static constexpr int kMostWeight = UINT8_MAX;
  /// The result is the sum times 2^kShift, and times a number with this inverse.
  static constexpr int kShift = 2;
  static constexpr int32_t kInverse = 1;

  static HWY_INLINE void filter(const Shorts (&g)[3], Shorts (&u)[4]) {
    u[0] = g[0] + g[0];
    u[1] = g[0] + g[2] + g[1];
    u[2] = g[0] + g[2] - g[1];
    u[3] = g[2] + g[2];
  }
  static HWY_INLINE void input(const Shorts (&d)[4], Shorts (&v)[4]) {
    v[0] = d[0] - d[2];
    v[1] = d[1] + d[2];
    v[2] = d[2] - d[1];
    v[3] = d[1] - d[3];
  }
  static HWY_INLINE void output(const Integers (&m)[4], Integers (&y)[2]) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] - m[3];
  }
};

/// The filters' transform is scaled by 24, but its last row only by 6; output() makes up for that.
template <>
struct Axis<4> {
  static constexpr int kMostWeight = INT16_MAX / (12 * 12);
  static constexpr int kShift = 6;
  static constexpr int32_t kInverse = 0x38E3'8E39;
  static_assert(9 << kShift == 24 * 24 && 9U * kInverse == 1);

  static HWY_INLINE void filter(const Shorts (&g)[3], Shorts (&u)[6]) {
    const Shorts six = hn::Set(kShortTag, 6);
    u[0] = g[0] * six;
    u[1] = hn::Neg(doubled<2>(g[0] + g[2] + g[1]));
    u[2] = hn::Neg(doubled<2>(g[0] + g[2] - g[1]));
    u[3] = g[0] + doubled<2>(g[2]) + doubled<1>(g[1]);
    u[4] = g[0] + doubled<2>(g[2]) - doubled<1>(g[1]);
    u[5] = g[2] * six;
  }
  static HWY_INLINE void input(const Shorts (&d)[6], Shorts (&v)[6]) {
    const Shorts even = d[4] - d[2];
    const Shorts odd = d[3] - d[1];
    const Shorts even_by_4 = d[4] - doubled<2>(d[2]);
    const Shorts odd_by_4 = d[3] - doubled<2>(d[1]);
    v[0] = doubled<2>(d[0] - d[2]) + even;
    v[1] = even_by_4 + odd_by_4;
    v[2] = even_by_4 - odd_by_4;
    v[3] = even + (odd + odd);
    v[4] = even - (odd + odd);
    v[5] = d[5] - d[3] - doubled<2>(odd);
  }
  static HWY_INLINE void output(const Integers (&m)[6], Integers (&y)[4]) {
    const Integers near_sum = m[1] + m[2];
    const Integers near_difference = m[1] - m[2];
    const Integers far_sum = m[3] + m[4];
    const Integers far_difference = doubled<1>(m[3] - m[4]);
    y[0] = m[0] + near_sum + far_sum;
    y[1] = near_difference + far_difference;
    y[2] = near_sum + doubled<2>(far_sum);
    y[3] = near_difference + doubled<2>(far_difference + m[5]);
  }
};

/// Applies `transform` down the columns of the values `load(y, x)`, then along the rows, and calls
/// `store(y, x, value)`.
template <int kFrom, int kTo, typename V>
HWY_INLINE void transform_both_axes(void (&transform)(const V (&)[kFrom], V (&)[kTo]),
                                    const auto& load, const auto& store) {
  V halfway[kTo][kFrom];
  V from[kFrom];
  V to[kTo];
  unroll<kFrom>([&](int x) {
    unroll<kFrom>([&](int y) { from[y] = load(y, x); });
    transform(from, to);
    unroll<kTo>([&](int y) { halfway[y][x] = to[y]; });
  });
  unroll<kTo>([&](int y) {
    transform(halfway[y], to);
    unroll<kTo>([&](int x) { store(y, x, to[x]); });
  });
}

constexpr int64_t kTaps = 9;
/// A step takes two channels.
constexpr int64_t steps_for(int64_t channels) { return (channels + 1) / 2; }

/// Less its zero point.
HWY_INLINE int weight_at(const IntegerFilters& filters, int64_t filter, int64_t index) {
  const uint8_t flip = filters.is_signed ? kSignBit : 0;
  return (filters.data[filter * filters.channels * kTaps + index] ^ flip) -
         (filters.zero_points.data[filter * filters.zero_points.stride] ^ flip);
}

/// Where the parts of the scratch memory lie. The transformed inputs come first, by position and
/// then by tile; then one panel's products, by tile and then by position.
struct Scratch {
  Scratch(int64_t positions, int64_t channels, int64_t tiles)
      : tile_bytes(vectors_for(steps_for(channels)) * kStepBytes),
        // An odd number of cache lines, so that a tile's positions fall into different sets.
        position_bytes(whole_lines(tiles * tile_bytes) | kCacheLineBytes),
        products(positions * position_bytes),
        size(products + tiles * positions * kIntegerPanelVectors * kStepBytes) {}

  int64_t tile_bytes;
  int64_t position_bytes;
  int64_t products;
  int64_t size;
};

/// Calls `body(i, image, y, x)` for each tile of the run, with the place of its first pixel.
template <int kTile>
HWY_INLINE void for_each_tile(const IntegerTiles& tiles, const auto& body) {
  const int64_t across = (tiles.width + kTile - 1) / kTile;
  const int64_t down = (tiles.height + kTile - 1) / kTile;
  int64_t x = tiles.first % across * kTile;
  int64_t y = tiles.first / across % down * kTile;
  int64_t image = tiles.first / across / down;
  for (int64_t i = 0; i < tiles.count; ++i) {
    body(i, image, y, x);
    x += kTile;
    if (x < tiles.width) continue;
    x = 0;
    y += kTile;
    if (y < tiles.height) continue;
    y = 0;
    ++image;
  }
}

template <int kTile>
HWY_FLATTEN HWY_NOINLINE void transform_inputs(const IntegerTiles& tiles, const Scratch scratch) {
  constexpr int kSide = kTile + 2;
  constexpr hn::Rebind<int8_t, decltype(kShortTag)> kNarrow;
  const int64_t channels = tiles.channels;
  const int64_t height = (tiles.height + kTile - 1) / kTile * kTile + 2;
  const int64_t row_bytes = ((tiles.width + kTile - 1) / kTile * kTile + 2) * channels;
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    const int8_t* from = tiles.input + (image * height + top) * row_bytes + left * channels;
    uint8_t* to = static_cast<uint8_t*>(tiles.scratch) + i * scratch.tile_bytes;
    for (int64_t c = 0; c < channels; c += 2 * kLanes, to += kStepBytes) {
      transform_both_axes(
          Axis<kTile>::input,
          [&](int y, int x) {
            return hn::PromoteTo(kShortTag,
                                 hn::LoadU(kNarrow, from + y * row_bytes + x * channels + c));
          },
          [&](int y, int x, Shorts value) {
            store_step(hn::BitCast(kIntegerTag, value),
                       to + (y * kSide + x) * scratch.position_bytes);
          });
    }
  });
}

/// The product of one position's transformed inputs and filters.
struct PositionGemm {
  const uint8_t* a;
  int64_t a_stride;
  const uint8_t* b;
  int64_t steps;
  Integers* c;
  int64_t c_stride;
};

template <int kRows, int kVectors>
HWY_FLATTEN HWY_NOINLINE void multiply_position(const PositionGemm gemm, int64_t row, int64_t end,
                                                PanelPrefetcher prefetcher) {
  for (; row < end; row += kRows) {
    const uint8_t* a[kRows];
    unroll<kRows>([&](int r) { a[r] = gemm.a + (row + r) * gemm.a_stride; });
    // Hides how the pointers are related, lest the compiler recompute them in the loop.
    unroll<kRows>([&](int r) { asm("" : "+r"(a[r])); });
    Integers sums[kRows][kVectors];
    unroll<kRows>(
        [&](int r) { unroll<kVectors>([&](int v) { sums[r][v] = hn::Zero(kIntegerTag); }); });
    const uint8_t* b = gemm.b;
    for (int64_t k = 0; k < gemm.steps * kStepDepth; k += kStepDepth, b += kVectors * kStepBytes) {
      prefetcher.step();
      Integers weights[kVectors];
      unroll<kVectors>([&](int v) { weights[v] = load_step(b + v * kStepBytes); });
      unroll<kRows>([&](int r) {
        const Integers x = int16_factor(a[r] + k);
        unroll<kVectors>(
            [&](int v) { sums[r][v] = add_int16_products(sums[r][v], x, weights[v]); });
      });
    }
    unroll<kRows>([&](int r) {
      unroll<kVectors>([&](int v) { gemm.c[(row + r) * gemm.c_stride + v] = sums[r][v]; });
    });
  }
}

template <int kVectors>
void multiply_positions(PositionGemm gemm, int64_t positions, int64_t position_bytes,
                        int64_t rows) {
  constexpr int kRows = 4;
  constexpr int64_t kBytes = kVectors * kStepBytes;
  const int64_t tiled = rows / kRows * kRows;
  for (; positions > 0; --positions) {
    const uint8_t* const next = gemm.b + gemm.steps * kBytes;
    const PanelPrefetcher prefetcher(next, kBytes, greater(rows / kRows, 1));
    if (tiled > 0) multiply_position<kRows, kVectors>(gemm, 0, tiled, prefetcher);
    if (tiled < rows) multiply_position<1, kVectors>(gemm, tiled, rows, prefetcher);
    gemm.a += position_bytes;
    gemm.b = next;
    gemm.c += kVectors;
  }
}

/// From one vector of a tile's products to its sums. In both, neighbours are `stride` apart.
template <int kTile>
HWY_FLATTEN HWY_NOINLINE void transform_output(const Integers* products, int64_t stride,
                                               Integers first_sums, Integers* sums) {
  using Transforms = Axis<kTile>;
  transform_both_axes(
      Transforms::output, [&](int y, int x) { return products[(y * (kTile + 2) + x) * stride]; },
      [&](int y, int x, Integers multiple) {
        if constexpr (Transforms::kInverse != 1) multiple *= splat_integer(Transforms::kInverse);
        sums[(y * kTile + x) * stride] = hn::ShiftRight<Transforms::kShift>(multiple) + first_sums;
      });
}

template <int kTile, int kVectors>
HWY_FLATTEN void store_tiles(const IntegerTiles& tiles, const Integers* products,
                             const OutputPanel& panel) {
  constexpr int64_t kPositions = (kTile + 2) * (kTile + 2);
  for_each_tile<kTile>(tiles, [&](int64_t i, int64_t image, int64_t top, int64_t left) {
    Integers sums[kTile][kTile][kVectors];
    for (int v = 0; v < kVectors; ++v) {
      transform_output<kTile>(products + i * kPositions * kVectors + v, kVectors,
                              panel.first_sums[v], reinterpret_cast<Integers*>(sums) + v);
    }
    const int64_t pixels = lesser(kTile, tiles.width - left);
    for (int64_t y = 0; y < lesser(kTile, tiles.height - top); ++y) {
      const int64_t pixel = (image * tiles.height + top + y) * tiles.width + left;
      panel.store(sums[y], pixel, pixels);
    }
  });
}

template <int kTile>
void activate_tiles(const IntegerTiles& tiles) {
  for_each_tile<kTile>(tiles, [&](int64_t, int64_t image, int64_t top, int64_t left) {
    for (int64_t y = top; y < lesser(top + kTile, tiles.height); ++y) {
      const int64_t pixel = (image * tiles.height + y) * tiles.width + left;
      activate_floats(tiles.output, pixel, lesser(kTile, tiles.width - left), tiles.filters.count);
    }
  });
}

}  // namespace

template <int kTile>
bool IntegerWinogradKernels<kTile>::is_exact(const IntegerFilters& filters) {
  for (int64_t filter = 0; filter < filters.count; ++filter) {
    int64_t total = 0;
    for (int64_t i = 0; i < filters.channels * kTaps; ++i) {
      const int size = __builtin_abs(weight_at(filters, filter, i));
      if (size > Axis<kTile>::kMostWeight) return false;
      total += size;
    }
    // Inputs are signed bytes, whose zero point is taken off afterwards.
    if (total * -INT8_MIN > INT32_MAX >> Axis<kTile>::kShift) return false;
  }
  return true;
}

// The packed form has, for each panel, for each position, for each step, each of the panel's
// vectors. The sum of each filter's weights follows.

template <int kTile>
int64_t IntegerWinogradKernels<kTile>::packed_bytes(int64_t channels, int64_t filters) {
  return vectors_for(filters) * ((kTile + 2) * (kTile + 2) * steps_for(channels) + 1) * kStepBytes;
}

template <int kTile>
HWY_FLATTEN void IntegerWinogradKernels<kTile>::pack(const IntegerFilters& filters, void* to) {
  constexpr int kSide = kTile + 2;
  const int64_t steps = steps_for(filters.channels);
  const IntegerPanels<uint8_t> panels(static_cast<uint8_t*>(to), kSide * kSide * steps,
                                      filters.count);
  for (int64_t vector = 0; vector < panels.vectors; ++vector) {
    int32_t sums[kLanes] = {};
    for (int64_t step = 0; step < steps; ++step) {
      int16_t taps[kTaps][kLanes][2] = {};
      for (int64_t i = 0; i < lesser(kLanes, filters.count - vector * kLanes); ++i) {
        for (int64_t k = 0; k < lesser(2, filters.channels - 2 * step) * kTaps; ++k) {
          const int weight = weight_at(filters, vector * kLanes + i, 2 * step * kTaps + k);
          taps[k % kTaps][i][k / kTaps] = static_cast<int16_t>(weight);
          sums[i] += weight;
        }
      }
      transform_both_axes(
          Axis<kTile>::filter,
          [&](int y, int x) { return hn::BitCast(kShortTag, load_step(taps[y * 3 + x])); },
          [&](int y, int x, Shorts value) {
            store_step(int16_step(hn::BitCast(kIntegerTag, value)),
                       panels.step_of(vector, (y * kSide + x) * steps + step));
          });
    }
    store_step(load_step(sums), panels.column_sums + vector * kLanes);
  }
}

template <int kTile>
int64_t IntegerWinogradKernels<kTile>::scratch_bytes(int64_t channels, int64_t tiles) {
  return whole_lines(Scratch((kTile + 2) * (kTile + 2), channels, tiles).size);
}

template <int kTile>
void IntegerWinogradKernels<kTile>::convolve(const IntegerTiles& tiles) {
  constexpr int64_t kPositions = (kTile + 2) * (kTile + 2);
  const Scratch scratch(kPositions, tiles.channels, tiles.count);
  transform_inputs<kTile>(tiles, scratch);

  const int64_t steps = steps_for(tiles.channels);
  const PackedColumns& filters = tiles.filters;
  const IntegerPanels<const uint8_t> panels(static_cast<const uint8_t*>(filters.data),
                                            kPositions * steps, filters.all);
  auto* const inputs = static_cast<uint8_t*>(tiles.scratch);
  auto* const products = reinterpret_cast<Integers*>(inputs + scratch.products);
  for (int64_t column = 0; column < filters.count; column += kIntegerPanelColumns) {
    const int64_t first = filters.first + column;
    const OutputPanel panel(tiles.output, column,
                            lesser(kIntegerPanelColumns, filters.count - column),
                            panels.column_sums + first, tiles.zero_point);
    with_panel_vectors(filters.count - column, [&]<int kVectors> {
      multiply_positions<kVectors>({inputs, scratch.tile_bytes, panels.step_of(first / kLanes, 0),
                                    steps, products, kPositions * kVectors},
                                   kPositions, scratch.position_bytes, tiles.count);
      store_tiles<kTile, kVectors>(tiles, products, panel);
    });
  }
  if (!tiles.output.gives_bytes) activate_tiles<kTile>(tiles);
}

template struct IntegerWinogradKernels<2>;
template struct IntegerWinogradKernels<4>;

}  // namespace pellucid::kernels::PELLUCID_ISA
