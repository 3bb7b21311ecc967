#pragma once

// A polynomial is a long chain of steps that each wait for the one before, and a processor does not
// look far enough ahead to overlap several such chains by itself. So they are computed for a batch
// of vectors, step by step.

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

struct Batch {
  /// With two or three values alive for each, 16 registers hold no more.
  static constexpr int kSize = 4;
  Vector vectors[kSize];
};

/// `formula` of each vector of some batches, or of single vectors.
template <typename Formula, typename... Others>
HWY_INLINE Batch each(const Formula& formula, const Batch& first, const Others&... others) {
  Batch result;
  unroll<Batch::kSize>(
      [&](int i) { result.vectors[i] = formula(first.vectors[i], others.vectors[i]...); });
  return result;
}

template <typename Formula, typename... Others>
HWY_INLINE Vector each(const Formula& formula, Vector first, Others... others) {
  return formula(first, others...);
}

/// Access to a batch in memory, like Whole.
struct Several {
  HWY_INLINE Batch load(const float* from) const {
    Batch batch;
    unroll<Batch::kSize>([&](int i) { batch.vectors[i] = kWhole.load(from + i * kLanes); });
    return batch;
  }
  HWY_INLINE void store(const Batch& batch, float* to) const {
    unroll<Batch::kSize>([&](int i) { kWhole.store(batch.vectors[i], to + i * kLanes); });
  }
};

/// Like for_each_vector(), but `lanes` is a Several as long as a batch remains.
template <typename Body>
HWY_INLINE void for_each_batch(int64_t count, const Body& body) {
  constexpr int64_t kStep = Batch::kSize * kLanes;
  int64_t done = 0;
  for (; done + kStep <= count; done += kStep) body(Several{}, done);
  for_each_vector(count - done, [&](auto lanes, int64_t i) { body(lanes, done + i); });
}

}  // namespace pellucid::kernels::PELLUCID_ISA
