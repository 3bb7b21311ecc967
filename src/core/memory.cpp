#include "core/memory.h"

#include <new>

#include "core/fail.h"
#include "core/system.h"

namespace pellucid {

std::shared_ptr<std::byte> allocate(size_t bytes) {
  // Huge pages are filled several times faster than small ones, and seldom miss the TLB.
  constexpr size_t kHugePage = size_t{2} << 20;
  const std::align_val_t alignment{bytes < kHugePage ? kAlignment : kHugePage};
  auto* memory = static_cast<std::byte*>(::operator new(bytes, alignment, std::nothrow));
  if (memory == nullptr) {
    fail(ErrorKind::kRuntime, "out of memory: cannot allocate {} bytes", bytes);
  }
  if (bytes >= kHugePage) system::prefer_huge_pages(memory, bytes);
  return {memory, [alignment](std::byte* owned) { ::operator delete(owned, alignment); }};
}

}  // namespace pellucid
