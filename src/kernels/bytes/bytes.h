#pragma once

// What the kernels from int8 to int8 take, other than the products. Their results are the same on
// every instruction set. Like kernels.h, this header must define no function.

#include <cstdint>

#include "kernels/kernels.h"

namespace pellucid::kernels {

/// Bytes that stand for (byte - zero) * ratio steps of a result.
struct ByteTerm {
  float ratio = 1;
  int32_t zero = 0;
  bool is_signed = false;
};

/// Steps become the byte clamp(nearest even integer + zero, least, most).
struct ByteResult {
  int32_t zero = 0;
  int32_t least = 0;
  int32_t most = 255;
  bool is_signed = false;
};

/// No ratio of a ByteSum or of a mean is larger in size, so that all steps fit an int32.
inline constexpr float kMostRatio = 0x1p14F;

/// y = a + b. Each term is rounded to float32 before they are added.
struct ByteSum {
  ByteTerm a;
  ByteTerm b;
  ByteResult y;
};

/// The pixels under a window, with their channels side by side.
struct ByteWindow {
  const uint8_t* data = nullptr;
  int64_t rows = 0;
  int64_t row_stride = 0;
  int64_t columns = 0;
  int64_t column_stride = 0;
  int64_t channels = 0;
};

struct ByteKernels {
  // These three may work in place.

  /// `table` has 256 entries.
  void (*look_up)(const uint8_t* table, const uint8_t* x, int64_t count, uint8_t* y);
  void (*add)(const ByteSum& how, const uint8_t* a, const uint8_t* b, int64_t count, uint8_t* y);
  /// The exact product of the two integers, times `how.a.ratio` alone.
  void (*multiply)(const ByteSum& how, const uint8_t* a, const uint8_t* b, int64_t count,
                   uint8_t* y);

  /// The largest of `rows` rows of `length`, for each column.
  void (*maximum)(const uint8_t* x, int64_t stride, int64_t rows, int64_t length, bool is_signed,
                  uint8_t* y);
  /// For each channel, the exact sum times the ratio, over `divisor`.
  void (*average)(const ByteWindow& window, const ByteTerm& x, float divisor,
                  const ByteResult& result, uint8_t* y);
  /// Also flips the bits of `flip`. Unlike memcpy, it is quick for short rows.
  void (*copy_rows)(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t length, uint8_t flip,
                    uint8_t* y, int64_t y_stride);
  /// y(r, c) = x(c, r), where y has `rows` and `columns`.
  void (*transpose)(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t columns, uint8_t* y,
                    int64_t y_stride);
};

}  // namespace pellucid::kernels
