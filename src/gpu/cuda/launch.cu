// Spreads the kernels of device/kernels over threads.

#include <cuda_runtime.h>

#include "gpu/cuda/launch.h"
#include "gpu/device/work.h"

namespace pellucid::cuda {
namespace {

using gpu::kBlock;
using gpu::kWarp;
using gpu::Pointers;

/// One thread, a warp or a block. See gpu/device/kernels/rows.h.
template <uint32_t kLanes>
struct Team {
  uint32_t lane;

  template <typename Term, typename Combine>
  __device__ float fold(uint32_t length, float start, const Term& term,
                        const Combine& combine) const {
    float value = gpu::fold_lane(lane, kLanes, length, start, term, combine);
    if constexpr (kLanes >= kWarp) {
      for (uint32_t distance = kWarp / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(~0U, value, distance));
      }
    }
    if constexpr (kLanes > kWarp) {
      __shared__ float of_warp[kLanes / kWarp];
      if (lane % kWarp == 0) of_warp[lane / kWarp] = value;
      __syncthreads();
      value = start;
      for (const float part : of_warp) value = combine(value, part);
      __syncthreads();  // The next fold may write there.
    }
    return value;
  }

  template <typename Body>
  __device__ void for_each(uint32_t length, const Body& body) const {
    for (uint32_t i = lane; i < length; i += kLanes) body(i);
  }
};

// Grid constants are read where they lie. Otherwise, indexing one makes each thread copy it.

template <typename Kernel>
__global__ void __launch_bounds__(kBlock)
    compute_elements(const __grid_constant__ Kernel kernel, const __grid_constant__ Pointers at) {
  const uint32_t element = blockIdx.x * kBlock + threadIdx.x;
  if (element < kernel.elements()) kernel.compute(element, at);
}

/// A team has one row, so its lanes leave together and all meet at each shuffle and barrier.
template <typename Kernel, uint32_t kLanes>
__global__ void __launch_bounds__(kBlock)
    compute_rows(const __grid_constant__ Kernel kernel, const __grid_constant__ Pointers at) {
  const uint32_t row = blockIdx.x * (kBlock / kLanes) + threadIdx.x / kLanes;
  if (row < kernel.rows.count) kernel.compute(row, Team<kLanes>{threadIdx.x % kLanes}, at);
}

template <typename Kernel>
cudaError_t start(void (*function)(Kernel, Pointers), uint32_t items, uint32_t items_of_block,
                  Kernel kernel, Pointers at, cudaStream_t stream) {
  void* arguments[] = {&kernel, &at};
  const uint32_t blocks = (items + items_of_block - 1) / items_of_block;
  return cudaLaunchKernel(function, dim3(blocks), dim3(kBlock), arguments, 0, stream);
}

struct Launcher {
  const Pointers& at;
  cudaStream_t stream;

  template <gpu::WorksOnElements Kernel>
  cudaError_t operator()(const Kernel& kernel) const {
    return start<Kernel>(compute_elements<Kernel>, kernel.elements(), kBlock, kernel, at, stream);
  }

  template <gpu::WorksOnRows Kernel>
  cudaError_t operator()(const Kernel& kernel) const {
    const uint32_t lanes = kernel.rows.lanes();
    void (*function)(Kernel, Pointers) = compute_rows<Kernel, kBlock>;
    if (lanes == kWarp) function = compute_rows<Kernel, kWarp>;
    if (lanes == 1) function = compute_rows<Kernel, 1>;
    return start(function, kernel.rows.count, kBlock / lanes, kernel, at, stream);
  }

  cudaError_t operator()(const gpu::Convolution&) const { return cudaErrorInvalidValue; }
  cudaError_t operator()(const gpu::Gemm&) const { return cudaErrorInvalidValue; }
};

}  // namespace

cudaError_t launch(const gpu::Work& work, const Pointers& at, cudaStream_t stream) {
  return std::visit(Launcher{at, stream}, work.kind);
}

}  // namespace pellucid::cuda
