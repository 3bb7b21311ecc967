#pragma once

// For kernels that wait for their weights.

#include "kernels/simd/simd.h"

namespace pellucid::kernels::PELLUCID_ISA {

inline constexpr int64_t kCacheLineBytes = 64;

/// One core reads memory a third faster in four distant streams than in one, and fastest if it asks
/// for each so many bytes ahead; twice that where arithmetic comes between the loads.
inline constexpr int kStreams = 4;
inline constexpr int64_t kStreamAhead = 512;

/// Asks for the cache line so many bytes after `data`, which may be past the end of its array.
HWY_INLINE void prefetch_ahead(const void* data, int64_t bytes) {
  // NOLINTNEXTLINE(*-no-int-to-ptr): a pointer must not leave its array.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + bytes));
}

}  // namespace pellucid::kernels::PELLUCID_ISA
