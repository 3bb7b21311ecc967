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

/// Adds kRows rows to the sums in the row before `y`. As in Kahan's method, `excess` is what those
/// have gained by rounding, and is taken from the next term.
template <int kRows>
void add_corrected(const float* __restrict x, int64_t count, int64_t step,
                   const float* __restrict before, float* __restrict excess, float* __restrict y) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < count; ++i) {
    float sum = before[i];
    float error = 0;
    for (int k = 0; k < kRows; ++k) {
      const float term = k == 0 ? x[i] - excess[i] : x[k * step + i];
      const float next = sum + term;
      error = k == 0 ? (next - sum) - term : error + ((next - sum) - term);
      y[k * step + i] = sum = next;
    }
    excess[i] = std::abs(error) < kTop<float> ? error : 0;
  }
}

template <typename T>
void sum_side_by_side(const T* __restrict x, int64_t count, int64_t length, int64_t step,
                      T* __restrict y) {
  for (int64_t i = 0; i < count; ++i) y[i] = kAdd(T{0}, x[i]);
  int64_t k = 1;
  if constexpr (std::is_same_v<T, float>) {
    // So many terms may be added plainly: at worst they are off by 3e-5 of their magnitudes' sum.
    constexpr int64_t kMostPlain = 512;
    constexpr int kRows = 3;
    std::array<float, kSummedAtOnce> excess;
    std::fill_n(excess.begin(), count, 0.0F);
    for (; length > kMostPlain && k + kRows <= length; k += kRows) {
      add_corrected<kRows>(x + k * step, count, step, y + (k - 1) * step, excess.data(),
                           y + k * step);
    }
  }
  for (; k < length; ++k) {
    const T* before = y + (k - 1) * step;
    for (int64_t i = 0; i < count; ++i) y[k * step + i] = kAdd(before[i], x[k * step + i]);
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
