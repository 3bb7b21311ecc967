#include "gpu/simulator/device_memory.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <system_error>

#include <sys/mman.h>

#include "gpu/device/device.h"

namespace pellucid::simulator {
namespace {

constexpr size_t kCapacity = size_t{4} << 30;

struct Region {
  std::byte* start = static_cast<std::byte*>(
      mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  /// The size of the block at each offset.
  std::map<size_t, size_t> blocks;
  std::recursive_mutex mutex;

  size_t end() const {
    return blocks.empty() ? 0 : blocks.rbegin()->first + blocks.rbegin()->second;
  }

  void protect(size_t bytes, int protection) const {
    if (mprotect(start, bytes, protection) != 0)
      throw std::system_error(errno, std::generic_category());
  }
};

/// Never destroyed, since tensors may outlive main.
Region& region() {
  static Region& the_one = *new Region;
  return the_one;
}

}  // namespace

std::byte* allocate_on_device(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  const std::lock_guard lock(region().mutex);
  size_t offset = 0;
  for (const auto& [taken, size] : region().blocks) {
    if (taken - offset >= bytes) break;
    offset =
        (taken + size + gpu::kDeviceAlignment - 1) / gpu::kDeviceAlignment * gpu::kDeviceAlignment;
  }
  if (bytes > kCapacity - offset) return nullptr;
  region().blocks[offset] = bytes;
  std::byte* block = region().start + offset;
  with_device_memory([&] { std::memset(block, 0xFF, bytes); });
  return block;
}

void free_on_device(void* block) {
  const std::lock_guard lock(region().mutex);
  region().blocks.erase(static_cast<std::byte*>(block) - region().start);
}

bool is_on_device(const void* start, size_t bytes) {
  const std::lock_guard lock(region().mutex);
  const size_t offset =
      reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(region().start);
  const auto next = region().blocks.upper_bound(offset);
  if (offset >= kCapacity || next == region().blocks.begin()) return false;
  const auto [begin, size] = *std::prev(next);
  return offset + bytes <= begin + size;
}

size_t bytes_on_device() {
  const std::lock_guard lock(region().mutex);
  size_t bytes = 0;
  for (const auto& [offset, size] : region().blocks) bytes += size;
  return bytes;
}

void with_device_memory(const std::function<void()>& work) {
  const std::lock_guard lock(region().mutex);
  const size_t bytes = region().end();
  region().protect(bytes, PROT_READ | PROT_WRITE);
  work();
  region().protect(bytes, PROT_NONE);
}

}  // namespace pellucid::simulator
