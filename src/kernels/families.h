#pragma once

// The kernels of the instruction set being compiled for. kernels.h describes them.

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

/// A GEMM's tile is 6 rows of this many vectors. With the weights' vectors and one broadcast
/// value it takes 15 of 16 registers, or 29 of 32.
inline constexpr int kPanelVectors = kRegisters / 8;
/// With 16 registers a vector left over joins the last panel, since alone it would wait on loads.
inline constexpr int kLastPanelVectors = kRegisters == 16 ? 3 : 4;
static_assert(kLastPanelVectors * kLanes <= kMostPanelColumns);

void multiply(const Gemm& gemm);
void pack_panel(const float* from, int64_t depth_stride, int64_t column_stride, int64_t depth,
                int64_t columns, float* to);
bool narrow(Storage storage, const float* x, int64_t count, void* y);
void widen(Storage storage, const void* x, int64_t count, float* y);
void truncate_to_bytes(bool is_signed, const float* x, int64_t count, uint8_t* y);
int64_t saturate(int64_t rounds);

void combine_rows(WindowRows rows, const float* weights, float bias, const float* residual,
                  float* y, int64_t length);
void dot_rows(Source x, int64_t rows, int64_t length, const float* weights, const float* addend,
              float* y);
void depthwise(const DepthwiseRow& row);
void pool(const PoolRow& row);
void pool_band(const PoolBand& band);
bool blend_pixels(const PixelBlend& blend);

void unary(Function function, Source x, Block y);
void binary(Binary operation, Source a, Source b, Block y);
void affine(Source x, Source scale, Source shift, Block y);
void rescale(const Rescaling& how, Source x, Block y);
void compare(Comparison comparison, bool integers, Source a, Source b, Flags y);
void select(Condition condition, Source yes, Source no, Block y);
void transpose(Source x, Block y);

void reduce_rows(Reduction kind, Source x, int64_t rows, int64_t length, float divisor, float* y);
void reduce_columns(Reduction kind, Source x, int64_t rows, int64_t length, float divisor,
                    float* y);
void deviate_rows(Source x, int64_t rows, int64_t length, Deviations y);
void deviate_columns(Source x, int64_t rows, int64_t length, Deviations y);
void softmax(bool logarithm, Source x, Block y);
void weigh(const Weighting& how, Block scores, RowWeights* rows);
void normalize(const Normalization& how, Source x, Block y);

extern const AttentionKernels kAttentionKernels;
extern const ConvolutionKernels kConvolutionKernels;
extern const QuantizedKernels kQuantizedKernels;
extern const BlockKernels kBlockKernels;
extern const ByteKernels kByteKernels;
extern const ByteDepthwiseKernel kByteDepthwiseKernel;
extern const FastKernels kFastKernels;
extern const PairedKernels kPairedKernels;

}  // namespace pellucid::kernels::PELLUCID_ISA
