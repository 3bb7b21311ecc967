// A weighted sum of rows that are read in place: a product with one row and nothing packed.

#include "cpu/kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {

HWY_FLATTEN void combine_rows(WindowRows rows, const float* weights, float bias,
                              const float* residual, float* y, int64_t length) {
  const auto combine = [&]<int kVectors>(auto lanes, int64_t at) {
    Vector sums[kVectors];
    unroll<kVectors>([&](int v) { sums[v] = splat(bias); });
    for (int64_t k = 0; k < rows.count; ++k) {
      const float* row = rows.data + rows.offsets[k] + at;
      const Vector weight = splat(weights[k]);
      unroll<kVectors>(
          [&](int v) { sums[v] = hn::MulAdd(lanes.load(row + v * kLanes), weight, sums[v]); });
    }
    unroll<kVectors>([&](int v) {
      if (residual != nullptr) sums[v] += lanes.load(residual + at + v * kLanes);
      lanes.store(sums[v], y + at + v * kLanes);
    });
  };
  // As many sums at once as remain, to hide a multiply-add's latency.
  int64_t done = 0;
  for (; done + 8 * kLanes <= length; done += 8 * kLanes) combine.operator()<8>(kWhole, done);
  for (; done + 3 * kLanes <= length; done += 3 * kLanes) combine.operator()<3>(kWhole, done);
  for_each_vector(length - done,
                  [&](auto lanes, int64_t i) { combine.template operator()<1>(lanes, done + i); });
}

}  // namespace pellucid::kernels::PELLUCID_ISA
