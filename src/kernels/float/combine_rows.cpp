// Products of a vector and a matrix that is read in place, with nothing packed.

#include "kernels/families.h"
#include "kernels/simd/fold.h"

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
  for (; done + 4 * kLanes <= length; done += 4 * kLanes) combine.operator()<4>(kWhole, done);
  for (; done + 3 * kLanes <= length; done += 3 * kLanes) combine.operator()<3>(kWhole, done);
  for (; done + 2 * kLanes <= length; done += 2 * kLanes) combine.operator()<2>(kWhole, done);
  for_each_vector(length - done,
                  [&](auto lanes, int64_t i) { combine.template operator()<1>(lanes, done + i); });
}

HWY_FLATTEN void dot_rows(Source x, int64_t rows, int64_t length, const float* weights,
                          const float* addend, float* y) {
  constexpr hn::FixedTag<float, 4> kFour;
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4, x.data += 4 * x.stride) {
    Vector sums[4] = {zeros(), zeros(), zeros(), zeros()};
    for_each_vector(length, [&](auto lanes, int64_t i) {
      const Vector weight = lanes.load(weights + i);
      unroll<4>([&](int r) {
        sums[r] = hn::MulAdd(lanes.load(x.data + r * x.stride + i), weight, sums[r]);
      });
    });
    const auto start = addend == nullptr ? hn::Zero(kFour) : hn::LoadU(kFour, addend + row);
    hn::StoreU(sums_of(sums) + start, kFour, y + row);
  }
  for (; row < rows; ++row, x.data += x.stride) {
    Vector sum = zeros();
    for_each_vector(length, [&](auto lanes, int64_t i) {
      sum = hn::MulAdd(lanes.load(x.data + i), lanes.load(weights + i), sum);
    });
    y[row] = sum_of(sum) + (addend == nullptr ? 0 : addend[row]);
  }
}

}  // namespace pellucid::kernels::PELLUCID_ISA
