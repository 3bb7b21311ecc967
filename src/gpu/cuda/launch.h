#pragma once

#include <cuda_runtime_api.h>

#include "gpu/device/kernels/portable.h"

namespace pellucid::gpu {
struct Work;
}

namespace pellucid::cuda {

/// Queues one of our own kernels, on the current device.
cudaError_t launch(const gpu::Work& work, const gpu::Pointers& at, cudaStream_t stream);

}  // namespace pellucid::cuda
