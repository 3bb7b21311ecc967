#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {

// No code of this instruction set may run at start-up, before the processor is known to have it.
constinit const Kernels kKernels{
    .lanes = kLanes,
    .panel_columns = kPanelVectors * kLanes,
    .last_panel_columns = kLastPanelVectors * kLanes,
    .multiply = multiply,
    .pack_panel = pack_panel,
    .narrow = narrow,
    .widen = widen,
    .truncate_to_bytes = truncate_to_bytes,
    .combine_rows = combine_rows,
    .dot_rows = dot_rows,
    .depthwise = depthwise,
    .pool = pool,
    .pool_band = pool_band,
    .blend_pixels = blend_pixels,
    .unary = unary,
    .binary = binary,
    .affine = affine,
    .rescale = rescale,
    .compare = compare,
    .select = select,
    .transpose = transpose,
    .reduce_rows = reduce_rows,
    .reduce_columns = reduce_columns,
    .deviate_rows = deviate_rows,
    .deviate_columns = deviate_columns,
    .softmax = softmax,
    .weigh = weigh,
    .normalize = normalize,
    .attention = &kAttentionKernels,
    .convolution = &kConvolutionKernels,
    .quantized = &kQuantizedKernels,
    .blocks = &kBlockKernels,
    .bytes = &kByteKernels,
    .byte_depthwise = &kByteDepthwiseKernel,
#if HWY_ARCH_X86
    .fast = &kFastKernels,
#endif
#if HWY_TARGET == HWY_AVX2
    .paired = &kPairedKernels,
#endif
    .saturate = saturate,
};

}  // namespace pellucid::kernels::PELLUCID_ISA
