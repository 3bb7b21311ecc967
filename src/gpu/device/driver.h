#pragma once

// Questions to NVIDIA's driver, which need neither the CUDA module nor the libraries that it links.

#include <optional>
#include <utility>

namespace pellucid::gpu {

/// Turing, the oldest compute capability that CUDA 13 supports.
inline constexpr std::pair kLeastCapability{7, 5};

/// Whether CUDA's first device would be a GPU that the module supports. Asks the driver's
/// management library, which unlike CUDA survives a fork. Nothing where that cannot tell.
std::optional<bool> survey_gpus();

/// Starts CUDA's driver. Throws, with the reason, unless it has a device.
void start_driver();

}  // namespace pellucid::gpu
