// The module's one CUDA source, compiled for the host.

#include <cuda_runtime.h>

#include "gpu/device/work.h"
#include "gpu/simulator/mocks/runtime.h"
#include "gpu/simulator/mocks/threads.h"

// NOLINTBEGIN(*-identifier-naming, *-suspicious-include)

#undef __shared__
#undef __launch_bounds__
#define __shared__ static thread_local
#define __launch_bounds__(threads)
#define blockIdx pellucid::simulator::block_index
#define threadIdx pellucid::simulator::thread_index
#define __syncthreads pellucid::simulator::meet_block
#define __shfl_xor_sync(lanes, value, mask) pellucid::simulator::exchange_in_warp(value, mask)

template <typename Kernel>
cudaError_t cudaLaunchKernel(void (*function)(Kernel, pellucid::gpu::Pointers), dim3 blocks,
                             dim3 threads, void** arguments, size_t /*shared_bytes*/,
                             cudaStream_t stream) {
  using namespace pellucid;
  if (simulator::is_due_to_fail()) return cudaErrorUnknown;
  if (blocks.x == 0 || threads.x > 1024) return cudaErrorInvalidConfiguration;
  const auto kernel = *static_cast<const Kernel*>(arguments[0]);
  const auto at = *static_cast<const gpu::Pointers*>(arguments[1]);
  simulator::require_usable(at, 1);
  simulator::stream_of(stream).push([=] {
    simulator::run_grid(blocks.x, threads.x, gpu::WorksOnRows<Kernel>,
                        [&] { function(kernel, at); });
  });
  return cudaSuccess;
}

#include "gpu/cuda/launch.cu"

// NOLINTEND(*-identifier-naming, *-suspicious-include)
