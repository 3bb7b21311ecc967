#pragma once

#include "gpu/device/kernels/elementwise.h"

namespace pellucid::gpu {

/// Output `o` reads the inputs `o * stride - pad_begin + k * dilation` for k in [0, kernel).
struct Window {
  int input = 1;
  int output = 1;
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  int pad_begin = 0;
  int pad_end = 0;

  auto operator<=>(const Window&) const = default;

  PELLUCID_HOST_DEVICE int tap(int place, int k) const {
    return place * stride - pad_begin + k * dilation;
  }
  PELLUCID_HOST_DEVICE bool is_inside(int at) const { return at >= 0 && at < input; }
};

/// Over the last two axes of a row-major input. Every window meets the input.
struct Pooling {
  enum class Kind : uint8_t { kMax, kAverage, kAverageWithPadding };

  Kind kind = Kind::kMax;
  Window y;
  Window x;
  uint32_t count = 0;
  /// Of the output.
  Divisor height;
  Divisor width;

  PELLUCID_HOST_DEVICE uint32_t elements() const { return count; }

  PELLUCID_HOST_DEVICE void compute(uint32_t element, const Pointers& at) const {
    uint32_t plane = element;
    const auto output_x = static_cast<int>(width.split(plane));
    const auto output_y = static_cast<int>(height.split(plane));
    const float* image = at.in(0) + int64_t{plane} * y.input * x.input;
    float result = kind == Kind::kMax ? -INFINITY : 0;
    int taps = 0;
    for (int ky = 0; ky < y.kernel; ++ky) {
      const int row = y.tap(output_y, ky);
      for (int kx = 0; kx < x.kernel; ++kx) {
        const int column = x.tap(output_x, kx);
        if (y.is_inside(row) && x.is_inside(column)) {
          const float value = image[row * x.input + column];
          result = kind == Kind::kMax ? maximum(result, value) : result + value;
          ++taps;
        } else if (kind == Kind::kAverageWithPadding && row < y.input + y.pad_end &&
                   column < x.input + x.pad_end) {
          ++taps;
        }
      }
    }
    at.out()[element] = kind == Kind::kMax ? result : result / static_cast<float>(taps);
  }
};

}  // namespace pellucid::gpu
