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

}  // namespace pellucid::gpu
