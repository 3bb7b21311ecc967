#include "kernels/dot_products.h"

#include "kernels/families.h"

namespace pellucid::kernels::PELLUCID_ISA {

constinit const DotProductKernels kDotProductKernels{
    .quantized = &kQuantizedKernels,
    .blocks = &kBlockKernels,
    .byte_depthwise = &kByteDepthwiseKernel,
#if HWY_ARCH_X86
    .fast = &kFastKernels,
#endif
};

}  // namespace pellucid::kernels::PELLUCID_ISA
