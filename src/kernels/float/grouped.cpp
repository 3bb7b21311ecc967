// A 3 x 3 convolution in narrow groups, where a GEMM would have too few columns. A vector holds the
// outputs of one or several groups, and each lane is given its own group's inputs in turn.
// Neighbouring outputs share those.

#include "kernels/float/convolutions.h"
#include "kernels/float/epilogue.h"
#include "kernels/simd/integers.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

// Each of these gives every lane the first input of its group, and after next() the following one.

/// For a group that fills the vector.
struct OneGroup {
  explicit OneGroup(int64_t /*width*/) {}
  HWY_INLINE Vector operator()(const float* group) const { return splat(group[input]); }
  HWY_INLINE void next() { ++input; }

  int64_t input = 0;
};

HWY_INLINE Integers first_lanes(int64_t width) {
  return hn::And(hn::Iota(kIntegerTag, 0), splat_integer(static_cast<int32_t>(-width)));
}

/// For groups of up to 16 bytes, within which lanes move fastest.
struct ShortGroups {
  static constexpr int32_t kOneLane = 0x04040404;

  explicit ShortGroups(int64_t width)
      : bytes(hn::And(first_lanes(width), splat_integer(3)) * splat_integer(kOneLane) +
              splat_integer(0x03020100)) {}
  HWY_INLINE Vector operator()(const float* groups) const {
    const Integers bits = hn::BitCast(kIntegerTag, kWhole.load(groups));
    return hn::BitCast(kTag, hn::TableLookupBytes(bits, bytes));
  }
  HWY_INLINE void next() { bytes += splat_integer(kOneLane); }

  Integers bytes;
};

struct LongGroups {
  explicit LongGroups(int64_t width) : lanes(first_lanes(width)) {}
  HWY_INLINE Vector operator()(const float* groups) const {
    return hn::TableLookupLanes(kWhole.load(groups), hn::IndicesFromVec(kTag, lanes));
  }
  HWY_INLINE void next() { lanes += splat_integer(1); }

  Integers lanes;
};

/// Writes the outputs from `x`, but for the first `done`.
template <int kStride, typename Spread>
HWY_FLATTEN void convolve_groups(const GroupedRow& row, int64_t x, int64_t done) {
  constexpr int kOutputs = kGroupedOutputs;
  constexpr int kInputs = (kOutputs - 1) * kStride + 3;
  const int64_t channels = row.window.channels;
  const int64_t width = row.width;
  const int64_t left = x * kStride - row.window.pad;
  const bool pads_left = left < 0;
  const bool pads_right = left + kInputs > row.window.input_width;
  const float* residual = row.epilogue.residual;
  const Bounds bounds = bounds_of(row.epilogue);
  const Spread first_input(width);
  for (int64_t c = 0; c < channels; c += kLanes) {
    Vector sums[kOutputs];
    unroll<kOutputs>([&](int i) { sums[i] = bias_at(row.epilogue, kWhole, c); });
    for (int64_t y = 0; y < row.input.count; ++y) {
      const float* second = row.input.data + row.input.offsets[y] + (left + 1) * channels + c;
      const float* first = pads_left ? row.zeros : second - channels;
      const float* last = pads_right ? row.zeros : second + (kInputs - 2) * channels;
      const float* weights = row.weights + c / kLanes * width * row.weights_stride + y * 3 * kLanes;
      Spread spread = first_input;
      for (int64_t input = 0; input < width;
           ++input, spread.next(), weights += row.weights_stride) {
        // Loading the pixels again is cheaper than keeping them, for which registers are short.
        asm volatile("" ::: "memory");
        Vector taps[3];
        unroll<3>([&](int k) { taps[k] = in_register(kWhole.load(weights + k * kLanes)); });
        unroll<kInputs>([&](int i) {
          const Vector value = spread(i == 0             ? first
                                      : i == kInputs - 1 ? last
                                                         : second + (i - 1) * channels);
          unroll<3>([&](int k) {
            const int output = (i - k) / kStride;
            if (i < k || (i - k) % kStride != 0 || output >= kOutputs) return;
            sums[output] = hn::MulAdd(value, taps[k], sums[output]);
          });
        });
      }
    }
    unroll<kOutputs>([&](int i) {
      if (i < done) return;
      const int64_t at = (x + i) * row.output_pixel_stride + c;
      if (residual != nullptr) sums[i] += kWhole.load(residual + at);
      kWhole.store(bounds.clamped(sums[i]), row.output + at);
    });
  }
}

template <int kStride>
auto groups_of(int64_t width) {
  if constexpr (kLanes > 8) {
    if (width > 4 && width < kLanes) return convolve_groups<kStride, LongGroups>;
  }
  return width < kLanes ? convolve_groups<kStride, ShortGroups>
                        : convolve_groups<kStride, OneGroup>;
}

}  // namespace

void grouped(const GroupedRow& row) {
  const auto convolve = row.window.stride == 1 ? groups_of<1>(row.width) : groups_of<2>(row.width);
  const int64_t outputs = row.window.output_width;
  for (int64_t x = 0; x < outputs; x += kGroupedOutputs) {
    const int64_t start = lesser(x, outputs - kGroupedOutputs);
    convolve(row, start, x - start);
  }
  const Block written{row.output, row.output_pixel_stride, outputs, row.window.channels};
  if (const Bounds bounds = bounds_of(row.epilogue); bounds.rounds) round_block(bounds, written);
  activate(row.epilogue, written);
}

}  // namespace pellucid::kernels::PELLUCID_ISA
