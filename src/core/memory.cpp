#include "core/memory.h"

#include <new>

#include "core/fail.h"

namespace pellucid {

std::shared_ptr<std::byte> allocate(size_t bytes) {
  static constexpr std::align_val_t kAligned{kAlignment};
  auto* memory = static_cast<std::byte*>(::operator new(bytes, kAligned, std::nothrow));
  if (memory == nullptr)
    fail(ErrorKind::kRuntime, "out of memory: cannot allocate {} bytes", bytes);
  return {memory, [](std::byte* owned) { ::operator delete(owned, kAligned); }};
}

}  // namespace pellucid
