#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {
namespace {

template <int kTile, int kStride, typename Transforms = WinogradTransforms<kTile, kStride>>
constexpr Winograd kWinograd{kTile,
                             kStride,
                             Transforms::kSide,
                             Transforms::kFilterSide,
                             Transforms::weights,
                             screen_tiles<kTile, kStride>,
                             Transforms::input,
                             Transforms::output};

}  // namespace

// No code of this instruction set may run at start-up, before the processor is known to have it.
constinit const Kernels kKernels{
    .lanes = kLanes,
    .panel_columns = kPanelVectors * kLanes,
    .last_panel_columns = kLastPanelVectors * kLanes,
    .multiply = multiply,
    .pack_panel = pack_panel,
    .narrow = narrow,
    .widen = widen,
    .combine_rows = combine_rows,
    .dot_rows = dot_rows,
    .depthwise = depthwise,
    .winograd = {kWinograd<2, 1>, kWinograd<4, 1>, kWinograd<2, 2>, kWinograd<4, 2>},
    .pool = pool,
    .unary = unary,
    .binary = binary,
    .affine = affine,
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
