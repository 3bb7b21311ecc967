// Scales the factors of a GEMM by powers of two, and rounds them to float16. A NaN or an infinity
// stays what it is.

#include "kernels/float16/float16.h"
#include "kernels/simd/float_rows.h"
#include "kernels/simd/fold.h"

namespace pellucid::kernels::PELLUCID_ISA::float16 {
namespace {

/// The largest that is not NaN.
struct LargestNumber {
  static constexpr float kNeutral = 0;
  static HWY_INLINE Vector combine(Vector a, Vector b) { return Vector(vmaxnmq_f32(a.raw, b.raw)); }
  static HWY_INLINE float finish(Vector x) { return vmaxnmvq_f32(x.raw); }
};

/// The power of two that `largest` is divided by to come just below `limit`. It and its reciprocal
/// are normal floats.
HWY_INLINE Vector scale_for(Vector largest, float limit) {
  const Vector exponent_bits = splat(kInfinity);
  return hn::And(clamp(largest, splat(1e-30F), splat(0x1p127F)), exponent_bits) * splat(2 / limit);
}

HWY_INLINE void store_halves(Vector x, void* to) {
  vst1_u8(static_cast<uint8_t*>(to), vreinterpret_u8_f16(vcvt_f16_f32(x.raw)));
}

}  // namespace

HWY_FLATTEN void round_rows(FloatRows rows, DepthSlices slices, const float* equalizers,
                            RoundedRows to) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* own_equalizers = equalizers;
    uint16_t* halves = to.data + row * to.stride;
    for (int64_t s = 0; s < slices.count; ++s) {
      const auto [offset, length] = slices.data[s];
      const float* from = row_of(rows, row) + offset;
      const auto element = [&](auto lanes, int64_t i) {
        return lanes.load(from + i) * lanes.load(own_equalizers + i);
      };
      const float largest = fold<LargestNumber>(
          length, [&](auto lanes, int64_t i) { return hn::Abs(element(lanes, i)); });
      const float scale = hn::GetLane(scale_for(splat(largest), kRowLimit));
      to.scales[s * to.scales_stride + row] = scale;
      const Vector factor = splat(1 / scale);
      for_each_vector(length, [&](auto lanes, int64_t i) {
        store_halves(element(lanes, i) * factor, halves + i);
      });
      own_equalizers += length;
      halves += aligned_length(length);
    }
  }
}

HWY_FLATTEN void round_panel(const float* panel, int64_t width, DepthSlices slices,
                             const float* factors, uint32_t* to) {
  for (int64_t s = 0; s < slices.count; ++s) {
    const int64_t length = slices.data[s].length;
    for (int64_t column = 0; column < width; column += kLanes) {
      const auto weight = [&](int64_t k) {
        return kWhole.load(panel + k * width + column) * splat(factors[k]);
      };
      Vector largest = zeros();
      for (int64_t k = 0; k < length; ++k)
        largest = LargestNumber::combine(largest, hn::Abs(weight(k)));
      const Vector scale = scale_for(largest, kColumnLimit);
      vst1q_u32(to + column, vreinterpretq_u32_f32(scale.raw));
      const Vector factor = splat(1) / scale;
      for (int64_t k = 0; k < 2 * pairs_in(length); ++k) {
        store_halves(k < length ? weight(k) * factor : zeros(),
                     to + width + (k * width + column) / 2);
      }
    }
    panel += length * width;
    factors += length;
    to += (1 + pairs_in(length)) * width;
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA::float16
