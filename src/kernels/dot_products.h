#pragma once

// An instruction set that only adds dot products of integers has only the kernels that gain by
// them, and takes the rest from a plainer set. Like kernels.h, this header must define no function.

#include "kernels/kernels.h"

namespace pellucid::kernels {

struct DotProductKernels {
  const QuantizedKernels* quantized;
  const BlockKernels* blocks;
  const ByteDepthwiseKernel* byte_depthwise;
  const FastKernels* fast;
};

namespace avxvnni {
extern const DotProductKernels kDotProductKernels;
}
namespace avx512vnni {
extern const DotProductKernels kDotProductKernels;
}
namespace dotprod {
extern const DotProductKernels kDotProductKernels;
}

}  // namespace pellucid::kernels
