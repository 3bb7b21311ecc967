// Reductions and running sums along an axis.

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/typed/axis_loops.h"
#include "cpu/typed/extremes.h"

namespace pellucid::cpu {
namespace {

template <typename T, const auto& kCombine>
T fold_line(const T* x, int64_t length) {
  // Separate parts, so that floats may be combined as vectors.
  constexpr int64_t kParts = 8;
  T total = x[0];
  int64_t done = 1;
  if (std::is_floating_point_v<T> && length >= 2 * kParts) {
    std::array<T, kParts> parts;
    std::copy_n(x, kParts, parts.begin());
    for (done = kParts; done + kParts <= length; done += kParts) {
#pragma GCC unroll 1
      for (int64_t i = 0; i < kParts; ++i) parts[i] = kCombine(parts[i], x[done + i]);
    }
    total = parts[0];
    for (int64_t i = 1; i < kParts; ++i) total = kCombine(total, parts[i]);
  }
  for (; done < length; ++done) total = kCombine(total, x[done]);
  return total;
}

template <typename T, const auto& kCombine>
void fold_lines(const Lines& lines, void* results) {
  const auto [data, count, length, stride, step] = lines;
  const auto* __restrict x = static_cast<const T*>(data);
  auto* __restrict y = static_cast<T*>(results);
  if (step == 1) {
    for (int64_t i = 0; i < count; ++i) y[i] = fold_line<T, kCombine>(x + i * stride, length);
    return;
  }
  std::copy_n(x, count, y);
  for (int64_t k = 1; k < length; ++k) {
    for (int64_t i = 0; i < count; ++i) y[i] = kCombine(y[i], x[k * step + i]);
  }
}

/// Lines that lie side by side go so many at a time.
constexpr int64_t kSummedAtOnce = 1024;

template <typename T>
void sum_side_by_side(const T* __restrict x, int64_t count, int64_t length, int64_t step,
                      T* __restrict y) {
  for (int64_t i = 0; i < count; ++i) y[i] = kAdd(T{0}, x[i]);
  // A short sum of float32 rounds too little to need Kahan's correction.
  constexpr int64_t kLongestPlain = 128;
  if (!std::is_same_v<T, float> || length <= kLongestPlain) {
    for (int64_t k = 1; k < length; ++k) {
      const T* before = y + (k - 1) * step;
      for (int64_t i = 0; i < count; ++i) y[k * step + i] = kAdd(before[i], x[k * step + i]);
    }
  } else if constexpr (std::is_same_v<T, float>) {
    std::array<float, kSummedAtOnce> excess;
    std::fill_n(excess.begin(), count, 0.0F);
    for (int64_t k = 1; k < length; ++k) {
      const float* before = y + (k - 1) * step;
      for (int64_t i = 0; i < count; ++i) {
        const float term = x[k * step + i] - excess[i];
        const float sum = before[i] + term;
        const float error = (sum - before[i]) - term;
        excess[i] = std::abs(error) < kTop<float> ? error : 0;
        y[k * step + i] = sum;
      }
    }
  }
}

template <typename T>
void sum_lines(const Lines& lines, bool exclusive, void* sums) {
  const auto [data, count, whole_length, stride, step] = lines;
  const auto* x = static_cast<const T*>(data);
  auto* y = static_cast<T*>(sums);
  int64_t length = whole_length;
  if (exclusive) {
    for (int64_t i = 0; i < count; ++i) y[i * stride] = 0;
    if (--length == 0) return;
    y += step;
  }
  if (std::abs(step) > 1) {
    for (int64_t i = 0; i < count; i += kSummedAtOnce) {
      sum_side_by_side(x + i, std::min(kSummedAtOnce, count - i), length, step, y + i);
    }
    return;
  }
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  for (int64_t i = 0; i < count; ++i) {
    Total total = 0;
    for (int64_t k = 0, at = i * stride; k < length; ++k, at += step) {
      total = kAdd(total, Total{x[at]});
      y[at] = static_cast<T>(total);
    }
  }
}

}  // namespace

LineLoop reduction_loop(kernels::Reduction kind, ElementType type) {
  constexpr Types<double, int64_t, int32_t> kReduced;
  if (!kReduced.kSet.contains(type)) return nullptr;
  LineLoop loop = nullptr;
  visit_type(kReduced, type, [&]<typename T>(T) {
    loop = kind == kernels::Reduction::kSum   ? fold_lines<T, kAdd>
           : kind == kernels::Reduction::kMax ? fold_lines<T, kBranchlessMaximum>
                                              : fold_lines<T, kBranchlessMinimum>;
  });
  return loop;
}

RunningSumLoop running_sum_loop(ElementType type) {
  constexpr Types<float, double, int64_t, int32_t> kSummed;
  RunningSumLoop loop = nullptr;
  if (kSummed.kSet.contains(type)) {
    visit_type(kSummed, type, [&]<typename T>(T) { loop = sum_lines<T>; });
  }
  return loop;
}

}  // namespace pellucid::cpu
