#pragma once

// What the int8 GEMM and convolutions take. Like kernels.h, this header must define no function.

#include <cstdint>

#include "kernels/bytes/bytes.h"
#include "kernels/kernels.h"

namespace pellucid::kernels {

/// An int8 GEMM takes this many bytes of depth in one step.
inline constexpr int64_t kStepDepth = 4;
inline constexpr int64_t kMostIntegerRows = 256;
/// So many bytes after an input that was copied for the kernels may be read, and count for nothing.
inline constexpr int64_t kInputSlack = 64;

/// The offset of a weight that only fills up a step.
inline constexpr int64_t kNoWeight = INT64_MIN;

/// Where the weights of a matrix of bytes lie, before they are packed.
struct IntegerMatrix {
  int64_t columns = 0;
  int64_t column_stride = 0;
  int64_t steps = 0;
  /// kStepDepth for each step.
  const int64_t* depth_offsets = nullptr;
  bool is_signed = false;
};

/// Those of a matrix's columns, `stride` apart, in the matrix's own type.
struct ZeroPoints {
  const uint8_t* data = nullptr;
  int64_t stride = 0;
};

/// What becomes of a product's sums, in the order of the fields. Each operation is rounded to
/// float32 on its own, so that all instruction sets give the same bits. Any pointer may be null.
struct IntegerOutput {
  /// One for each column.
  const int32_t* offsets = nullptr;
  /// The sums are multiplied by factor * scales / divisor. Without scales they are stored as int32.
  float factor = 1;
  Source scales;
  float divisor = 1;
  /// One for each column. It is divided by the divisor too.
  const float* bias = nullptr;
  /// Whether the product is rounded to bytes of its own, which are then a term of a sum.
  bool rounds_first = false;
  ByteResult first_result;
  ByteTerm first_term;
  /// Laid out like the output, which may be the same memory.
  const uint8_t* addend = nullptr;
  ByteTerm addend_term;

  bool gives_bytes = false;
  /// NaN becomes the least byte.
  ByteResult result;
  /// For floats. It has no bias.
  Epilogue epilogue;

  void* data = nullptr;
  /// In elements.
  int64_t stride = 0;
};

/// The columns of a packed matrix that one call multiplies by.
struct PackedColumns {
  const void* data = nullptr;
  /// Of the whole matrix.
  int64_t all = 0;
  /// It starts a panel, and is the first column of the output.
  int64_t first = 0;
  int64_t count = 0;
};

/// C = (A - zero point) (B - zero points). The sums are exact, but for wrapping around.
struct IntegerGemm {
  /// Step s of row r is at a + row_offsets[r] + step_offsets[s]. Without row_offsets, the first
  /// term is r * a_stride.
  const uint8_t* a = nullptr;
  int64_t a_stride = 0;
  const int64_t* row_offsets = nullptr;
  const int64_t* step_offsets = nullptr;
  /// At most kMostIntegerRows.
  int64_t rows = 0;
  int64_t steps = 0;
  /// A row is made of runs of so many bytes, each filled up to whole steps by any that follow it.
  int64_t run = 0;
  int32_t a_zero_point = 0;
  /// IntegerGemmKernels::row_scratch_bytes() for each row.
  void* scratch = nullptr;
  PackedColumns b;
  IntegerOutput c;
};

/// 3 x 3 filters, in ONNX's order.
struct IntegerFilters {
  const uint8_t* data = nullptr;
  int64_t count = 0;
  int64_t channels = 0;
  bool is_signed = false;
  ZeroPoints zero_points;
};

/// A run of the square tiles that cover a batch of outputs, in reading order.
struct IntegerTiles {
  /// Channels innermost, and padded so that all tiles are whole.
  const int8_t* input = nullptr;
  int64_t channels = 0;
  int32_t zero_point = 0;
  /// Of one image of the output.
  int64_t height = 0;
  int64_t width = 0;
  int64_t first = 0;
  int64_t count = 0;
  /// IntegerWinograd::scratch_bytes(), aligned to a cache line.
  void* scratch = nullptr;
  PackedColumns filters;
  /// From the batch's first pixel on.
  IntegerOutput output;
};

/// F(tile x tile, 3 x 3) with transforms in int16, which gives the sums of the direct method.
struct IntegerWinograd {
  int tile;
  /// Whether nothing can overflow with these filters, whatever the input.
  bool (*is_exact)(const IntegerFilters& filters);
  int64_t (*packed_bytes)(int64_t channels, int64_t filters);
  void (*pack)(const IntegerFilters& filters, void* to);
  int64_t (*scratch_bytes)(int64_t channels, int64_t tiles);
  void (*convolve)(const IntegerTiles& tiles);
};

struct IntegerGemmKernels {
  int64_t panel_columns;
  /// The kind of byte that A must have.
  bool takes_signed;
  /// Whether the size of a packed matrix depends on its weights.
  bool splits_weights;
  /// Multiply-adds in a cycle, of bytes and of int16, on a usual processor that has this set.
  int64_t byte_rate;
  int64_t int16_rate;

  /// A multiple of a cache line.
  int64_t (*most_packed_bytes)(int64_t steps, int64_t columns);
  /// Returns how many bytes it took.
  int64_t (*pack)(const IntegerMatrix& matrix, const uint8_t* from, ZeroPoints zero_points,
                  void* to);
  void (*unpack)(const IntegerMatrix& matrix, const void* packed, uint8_t* to);
  /// Copies pixels of bytes with the bits of `flip` flipped, so that their channels are innermost.
  /// They are so already if `channel_stride` is 1, and otherwise lie in planes.
  void (*copy_pixels)(const uint8_t* from, int64_t pixels, int64_t channels, int64_t channel_stride,
                      uint8_t flip, uint8_t* to);
  int64_t (*row_scratch_bytes)(int64_t steps);
  void (*multiply)(const IntegerGemm& gemm);
  IntegerWinograd winograd[2];

  /// As Kernels::saturate, with products of bytes and of int16.
  int64_t (*saturate_bytes)(int64_t rounds);
  int64_t (*saturate_int16)(int64_t rounds);
};

}  // namespace pellucid::kernels
