#pragma once

#include <cstddef>
#include <memory>

namespace pellucid {

/// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

/// Uninitialised memory aligned to kAlignment. Throws Error when there is none.
std::shared_ptr<std::byte> allocate(size_t bytes);
/// The same for a pool, which counts a block only while it is in use.
std::shared_ptr<std::byte> allocate_uncounted(size_t bytes);

/// While one lives, the pages of what this thread frees go back to the system at once. The heap
/// would keep them for later allocations.
class ReturnPagesScope {
 public:
  ReturnPagesScope();
  ReturnPagesScope(const ReturnPagesScope&) = delete;
  ReturnPagesScope& operator=(const ReturnPagesScope&) = delete;
  ~ReturnPagesScope();
};

}  // namespace pellucid
