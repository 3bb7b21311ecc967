#pragma once

#include <cstddef>
#include <memory>

namespace pellucid {

/// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

/// Uninitialised memory aligned to kAlignment. Throws Error when there is none.
std::shared_ptr<std::byte> allocate(size_t bytes);

}  // namespace pellucid
