#pragma once

#include <optional>
#include <string_view>

namespace pellucid::gpu {

class Device;

/// The index in "cuda" or "cuda:1"; none for "cpu". Throws kInvalidArgument for any other name.
std::optional<int> cuda_index_of(std::string_view name);

/// Loads the CUDA module at the first call. The device lives as long as the process. Throws
/// kUnsupported, with the reason, when it cannot be used.
Device& cuda_device(int index);

/// Whether there is a GPU for cuda_device(0). Loads the module only if the driver has one, and does
/// not start CUDA where the driver can tell without, so a process that forks afterwards can use it.
bool has_cuda_device();

}  // namespace pellucid::gpu
