#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "c_api/table/table.h"
#include "session/value.h"

namespace pellucid::c_api {

struct OrtMemoryInfo {
  enum class Device : int { kCpu = 0, kGpu = 1 };

  std::string name = "Cpu";
  /// OrtAllocatorType and OrtMemType, which are only handed back.
  int allocator_type = 0;
  int memory_type = 0;
  int id = 0;
  Device device = Device::kCpu;

  static OrtMemoryInfo at(Location location);
  /// Throws unless the device can be used.
  Location location() const;

  bool operator==(const OrtMemoryInfo&) const = default;
};

/// Callers call and implement this, so its layout is onnxruntime's. The functions after `info` are
/// of later versions, and Pellucid calls none of them.
struct OrtAllocator {
  uint32_t version;
  void* (*alloc)(OrtAllocator* self, size_t bytes);
  void (*free)(OrtAllocator* self, void* memory);
  const OrtMemoryInfo* (*info)(const OrtAllocator* self);
  void* (*reserve)(OrtAllocator* self, size_t bytes);
  OrtStatus* (*get_stats)(const OrtAllocator* self, struct OrtKeyValuePairs** out);
  void* (*alloc_on_stream)(OrtAllocator* self, size_t bytes, void* stream);
  OrtStatus* (*shrink)(OrtAllocator* self);
};

/// Pellucid's one allocator, which has no state, so that the order of releases never matters.
OrtAllocator& host_allocator();
/// The same, but throws for memory on a device.
OrtAllocator& allocator_for(const OrtMemoryInfo& info);

struct FreeWith {
  OrtAllocator* allocator;
  void operator()(void* memory) const { allocator->free(allocator, memory); }
};
template <typename T>
using Allocated = std::unique_ptr<T, FreeWith>;

/// Null for no bytes. Throws if the allocator has none.
void* allocate_bytes(OrtAllocator& allocator, size_t bytes);

template <typename T>
Allocated<T> allocate(OrtAllocator& allocator, size_t count) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some arrays are of pointers.
  return {static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), {&allocator}};
}

// Copies with terminators, which the caller frees with `allocator`: each text, and the array.
char* copy_text(std::string_view text, OrtAllocator& allocator);
char** copy_texts(std::span<const std::string> texts, OrtAllocator& allocator);

/// Throws unless a caller's buffer of `size` elements holds `needed`.
void require_buffer(size_t size, size_t needed);

/// onnxruntime's two steps: with `out` null the caller only learns the size.
template <typename T>
void copy_to_buffer(std::span<const T> items, T* out, size_t& size) {
  const size_t given = std::exchange(size, items.size());
  if (out == nullptr) return;
  require_buffer(given, items.size());
  std::copy(items.begin(), items.end(), out);
}
/// The terminator counts.
inline void copy_to_buffer(const std::string& text, char* out, size_t& size) {
  copy_to_buffer(std::span(text.c_str(), text.size() + 1), out, size);
}

void define_memory(Table& table);

}  // namespace pellucid::c_api
