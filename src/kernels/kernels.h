#pragma once

// What the vector kernels take: pointers, sizes and strides, all counted in floats. This header is
// shared by code built for different instruction sets, so it must define no function.

#include <cstdint>

namespace pellucid::kernels {

/// Rows to write.
struct Block {
  float* data = nullptr;
  int64_t stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

/// Rows to read, as many and as long as those of the Block that they go with.
struct Source {
  const float* data = nullptr;
  int64_t stride = 0;
  /// Each row is one value, repeated. Only the elementwise kernels allow it.
  bool repeats = false;
};

/// Booleans to read, like a Source.
struct Condition {
  const uint8_t* data = nullptr;
  int64_t stride = 0;
  bool repeats = false;
};

/// Booleans to write, like a Block.
struct Flags {
  uint8_t* data = nullptr;
  int64_t stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

enum class Comparison { kEqual, kLess, kLessOrEqual };

enum class Unary {
  kIdentity,
  kAbs,
  kAtan,
  kCeil,
  kCelu,   ///< alpha (e^(x / alpha) - 1) below zero, for a positive alpha.
  kClamp,  ///< To [alpha, beta].
  kCos,
  kCube,
  kElu,  ///< alpha (e^x - 1) below zero.
  kErf,
  kExp,
  kFloor,
  kGelu,
  kGeluTanh,
  kHardSigmoid,  ///< alpha x + beta, clamped to [0, 1].
  kHardSwish,
  kLeakyRelu,  ///< alpha x below zero.
  kLog,
  kMish,
  kNeg,
  kReciprocal,
  kRoundToBfloat16,  ///< As a cast to that type and back.
  kRoundToFloat16,
  kRoundToStep,  ///< Clamped to [alpha, beta], NaN to alpha; then the nearest multiple of `step`.
  kSelu,         ///< kElu times beta.
  kSigmoid,
  kSilu,
  kSin,
  kSoftplus,
  kSqrt,
  kSquare,
  kTanh,
  kThresholdedRelu,  ///< Zero unless above alpha.
};

struct Function {
  Unary kind = Unary::kIdentity;
  float alpha = 0;
  float beta = 0;
  float step = 0;
};

enum class Binary { kAdd, kSub, kMul, kDiv, kMin, kMax, kPRelu };

enum class Reduction { kSum, kMax, kMin };

/// How floats lie in memory.
enum class Storage { kFloat32, kFloat16, kBfloat16 };

/// What follows a GEMM, in this order. Any pointer may be null.
struct Epilogue {
  /// One for each output column or channel.
  const float* bias = nullptr;
  /// Laid out like the output, which may be the same memory.
  const float* residual = nullptr;
  Function function;
  /// PRelu's, one for each output column or channel.
  const float* slopes = nullptr;
};

/// C = epilogue(A B). Tables say where A's elements are, which makes any convolution a GEMM.
struct Gemm {
  /// A(r, k) is a[row_offsets[r] + depth_offsets[k]], or without row_offsets, has r * a_stride for
  /// the first term.
  const float* a = nullptr;
  int64_t a_stride = 0;
  const int64_t* row_offsets = nullptr;
  const int64_t* depth_offsets = nullptr;
  int64_t depth = 0;
  /// Panels as pack_panel() writes them, one after the other. See Kernels::panel_columns.
  const void* b = nullptr;
  /// The sums are the same for all, bit for bit.
  Storage b_storage = Storage::kFloat32;
  Block c;
  Epilogue epilogue;
};

/// How a window slides along an image row whose channels are innermost.
struct RowWindow {
  int64_t channels = 0;
  int64_t input_width = 0;
  int64_t output_width = 0;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
  /// From the end of one pixel's channels to the next pixel, where they are part of a wider image.
  int64_t input_gap = 0;
  int64_t output_gap = 0;
};

/// The input rows under a window, without those in the padding.
struct WindowRows {
  /// Row i starts at data + offsets[i].
  const float* data = nullptr;
  const int64_t* offsets = nullptr;
  int64_t count = 0;
};

/// One output row of a convolution with a filter for each channel.
struct DepthwiseRow {
  RowWindow window;
  WindowRows input;
  /// For each vector of channels, `weights_stride` apart, a vector for each tap of those rows.
  /// Then the same for the last `lanes` channels, if there are that many.
  const float* weights = nullptr;
  int64_t weights_stride = 0;
  float* output = nullptr;
  Epilogue epilogue;
};

struct PoolRow {
  RowWindow window;
  WindowRows input;
  /// Null for a maximum. For an average, pixel x is its sum over `row_count * counts[x]`.
  const float* counts = nullptr;
  float row_count = 1;
  float* output = nullptr;
};

/// Some output rows of one plane, pooled with vectors along the rows.
struct PoolBand {
  /// Has one channel, and a stride of at most `lanes`.
  RowWindow window;
  /// The window of output row r covers heights[r] rows of the plane, `row_step` apart, from
  /// tops[r].
  const float* plane = nullptr;
  const int64_t* tops = nullptr;
  const int64_t* heights = nullptr;
  int64_t row_step = 0;
  /// Null for a maximum. An average is its sum over `row_counts[r] * counts[x]`.
  const float* counts = nullptr;
  const float* row_counts = nullptr;
  /// Room for a padded row for each output row, long enough for whole vectors of outputs. The
  /// caller fills in the padding.
  Block padded;
  float* output = nullptr;
};

/// Pixels with their channels innermost, each made of several of an image's: its anchor times its
/// total, plus its taps' weighted differences from that anchor.
struct PixelBlend {
  const float* image = nullptr;
  int64_t channels = 0;
  /// A multiple of 4.
  int64_t taps = 0;
  int64_t points = 0;
  /// For each tap, an entry for each point. Positions and anchors count pixels.
  const int32_t* positions = nullptr;
  const float* weights = nullptr;
  const int32_t* anchors = nullptr;
  const float* totals = nullptr;
  float* output = nullptr;
};

/// (x - center) * scale + shift, clamped. Either all three repeat, or none.
struct Rescaling {
  Source center;
  Source scale;
  Source shift;
  float least = 0;
  float most = 0;
};

/// Normalises each row. Without `centers` it is an RMS normalisation.
struct Normalization {
  bool centers = true;
  float epsilon = 0;
  const float* scale = nullptr;
  /// May be null.
  const float* shift = nullptr;
};

/// The sums of some runs of values' differences from their `centers`, and of the squares of those.
struct Deviations {
  const float* centers = nullptr;
  float* sums = nullptr;
  float* squares = nullptr;
};

/// How attention turns scores into weights: the softmax of scale * score + mask.
struct Weighting {
  /// Positive.
  float scale = 1;
  /// Its data may be null. Its rows do not repeat a value.
  Source mask;
  /// Row r has only its first `first_sees + r` scores, at least one. The others weigh nothing.
  int64_t first_sees = 0;
  /// Whether a row weighs nothing if its softmax is NaN.
  bool zeroes_nan = false;
};

/// A row's weights are e^(x - peak), where x is what the softmax takes.
struct RowWeights {
  /// The largest x, but without a mask not yet scaled.
  float peak;
  /// Their sum: 0 if every x is -inf, and NaN if the softmax is NaN for another reason.
  float total;
};

/// The widest panel of any instruction set.
inline constexpr int64_t kMostPanelColumns = 64;

struct AttentionKernels;
struct BlockKernels;
struct ByteDepthwiseKernel;
struct ByteKernels;
struct ConvolutionKernels;
struct FastKernels;
struct PairedKernels;
struct QuantizedKernels;

/// The kernels of one instruction set. Those that map a Source to a Block may work in place.
struct Kernels {
  int64_t lanes;
  /// B is cut into panels of `panel_columns`, until at most `last_panel_columns` remain for the
  /// last.
  int64_t panel_columns;
  int64_t last_panel_columns;

  void (*multiply)(const Gemm& gemm);
  /// Writes `depth` rows of `columns`, each filled up with zeros to whole vectors.
  void (*pack_panel)(const float* from, int64_t depth_stride, int64_t column_stride, int64_t depth,
                     int64_t columns, float* to);
  /// To and from a type of 16 bits, as Cast. The first says whether that lost nothing.
  bool (*narrow)(Storage storage, const float* x, int64_t count, void* y);
  void (*widen)(Storage storage, const void* x, int64_t count, float* y);
  /// To uint8 or int8, as Cast.
  void (*truncate_to_bytes)(bool is_signed, const float* x, int64_t count, uint8_t* y);
  /// y = bias + the sum of each row times its weight + residual, which may be null, or `y` itself.
  void (*combine_rows)(WindowRows rows, const float* weights, float bias, const float* residual,
                       float* y, int64_t length);
  /// y[r] = row r of x times `weights`, summed, + addend[r], which may be null, or `y` itself.
  void (*dot_rows)(Source x, int64_t rows, int64_t length, const float* weights,
                   const float* addend, float* y);
  void (*depthwise)(const DepthwiseRow& row);
  void (*pool)(const PoolRow& row);
  void (*pool_band)(const PoolBand& band);
  /// Says whether all its results are finite.
  bool (*blend_pixels)(const PixelBlend& blend);

  void (*unary)(Function function, Source x, Block y);
  void (*binary)(Binary operation, Source a, Source b, Block y);
  /// x * scale + shift. Either both of those repeat, or neither.
  void (*affine)(Source x, Source scale, Source shift, Block y);
  void (*rescale)(const Rescaling& how, Source x, Block y);
  /// With `integers`, the operands' bits are those of int32.
  void (*compare)(Comparison comparison, bool integers, Source a, Source b, Flags y);
  void (*select)(Condition condition, Source yes, Source no, Block y);
  /// y(r, c) = x(c, r), bit for bit, so it moves any type of four bytes.
  void (*transpose)(Source x, Block y);

  /// Reduces each of `rows` rows of `length` to one value, over `divisor`.
  void (*reduce_rows)(Reduction kind, Source x, int64_t rows, int64_t length, float divisor,
                      float* y);
  /// Reduces `rows` rows of `length` to one such row, over `divisor`.
  void (*reduce_columns)(Reduction kind, Source x, int64_t rows, int64_t length, float divisor,
                         float* y);
  /// For each of `rows` rows of `length`, or for each of their columns.
  void (*deviate_rows)(Source x, int64_t rows, int64_t length, Deviations y);
  void (*deviate_columns)(Source x, int64_t rows, int64_t length, Deviations y);
  void (*softmax)(bool logarithm, Source x, Block y);
  /// Leaves out the softmax's division. Rows must have room for whole vectors.
  void (*weigh)(const Weighting& how, Block scores, RowWeights* rows);
  void (*normalize)(const Normalization& how, Source x, Block y);

  const AttentionKernels* attention;
  const ConvolutionKernels* convolution;
  const QuantizedKernels* quantized;
  const BlockKernels* blocks;
  const ByteKernels* bytes;
  const ByteDepthwiseKernel* byte_depthwise;
  /// Null where products of 16 bits are no faster.
  const FastKernels* fast;
  /// Null where additions have no units of their own.
  const PairedKernels* paired;

  /// Does multiply-adds on registers for a time in proportion to `rounds`; returns the flops done.
  int64_t (*saturate)(int64_t rounds);
};

// Each exists only on its own architecture, and may be used only if the processor has the set.
namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}

}  // namespace pellucid::kernels
