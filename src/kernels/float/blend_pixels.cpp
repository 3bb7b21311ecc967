// Interpolation between the pixels of an image, vectorised over channels.

#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {

HWY_FLATTEN bool blend_pixels(const PixelBlend& blend) {
  const int64_t channels = blend.channels;
  const int64_t points = blend.points;
  // Gathers the bits of each result times zero, which is NaN unless the result is finite.
  Vector probe = zeros();
  for (int64_t point = 0; point < points; ++point) {
    const float* anchor = blend.image + blend.anchors[point] * channels;
    const Vector total = splat(blend.totals[point]);
    float* y = blend.output + point * channels;
    for (int64_t tap = 0; tap < blend.taps; tap += 4) {
      const float* pixels[4];
      Vector weights[4];
      unroll<4>([&](int k) {
        const int64_t entry = (tap + k) * points + point;
        pixels[k] = blend.image + blend.positions[entry] * channels;
        weights[k] = splat(blend.weights[entry]);
      });
      for_each_vector(channels, [&](auto lanes, int64_t c) {
        const Vector base = lanes.load(anchor + c);
        Vector sum = zeros();
        unroll<4>(
            [&](int k) { sum = hn::MulAdd(weights[k], lanes.load(pixels[k] + c) - base, sum); });
        sum += tap == 0 ? base * total : lanes.load(y + c);
        probe = hn::Or(probe, sum * zeros());
        lanes.store(sum, y + c);
      });
    }
  }
  return hn::AllFalse(kTag, hn::IsNaN(probe));
}

}  // namespace pellucid::kernels::PELLUCID_ISA
