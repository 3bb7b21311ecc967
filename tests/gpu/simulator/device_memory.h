#pragma once

// Memory that the host cannot touch: outside with_device_memory(), any access is a segmentation
// fault.

#include <cstddef>
#include <functional>

namespace pellucid::simulator {

/// Full of NaNs. Null when there is no room.
std::byte* allocate_on_device(size_t bytes);
void free_on_device(void* block);

/// Whether all these bytes lie within one live block.
bool is_on_device(const void* start, size_t bytes = 1);
size_t bytes_on_device();

void with_device_memory(const std::function<void()>& work);

}  // namespace pellucid::simulator
