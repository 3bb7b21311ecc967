#include "core/system/memory.h"

#include <algorithm>
#include <cstdlib>

#include "core/fail.h"
#include "core/system/memory_budget.h"
#include "core/system/system.h"

namespace pellucid {
namespace {

thread_local int return_pages_scopes = 0;

/// Frees a block, and stops counting it.
struct Release {
  void operator()(std::byte* aligned) {
    if (return_pages_scopes > 0) system::discard({aligned, bytes});
    std::free(block);
    reservation = {};
  }

  void* block;
  size_t bytes;
  Reservation reservation;
};

std::shared_ptr<std::byte> allocate_aligned(size_t bytes, Reservation reservation) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = bytes < kHugePage ? kAlignment : kHugePage;
  // Aligned here, because glibc's own aligned blocks can fail to be reused: a heap then grows by
  // one output with every run.
  size_t room = bytes + alignment;
  void* const block = room < bytes ? nullptr : std::malloc(room);
  if (block == nullptr) fail(ErrorKind::kRuntime, "out of memory: cannot allocate {} bytes", bytes);
  void* memory = block;
  std::align(alignment, bytes, memory, room);
  // Huge pages are filled faster than small ones, and seldom miss the TLB.
  if (bytes >= kHugePage) system::prefer_huge_pages(memory, bytes);
  return {static_cast<std::byte*>(memory), Release{block, bytes, std::move(reservation)}};
}

}  // namespace

std::shared_ptr<std::byte> allocate(size_t bytes) {
  // With what a small block's alignment and owner take. A large one's slack is never touched.
  return allocate_aligned(bytes, Reservation(std::max(bytes, bytes + 2 * kAlignment)));
}

std::shared_ptr<std::byte> allocate_uncounted(size_t bytes) { return allocate_aligned(bytes, {}); }

ReturnPagesScope::ReturnPagesScope() { ++return_pages_scopes; }

ReturnPagesScope::~ReturnPagesScope() { --return_pages_scopes; }

}  // namespace pellucid
