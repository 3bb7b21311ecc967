#pragma once

// Bringing a past into its present, which may start at the same address.

#include <algorithm>
#include <cstring>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// Both are row-major: a slab for each head, with a row of bytes for each token.
struct CacheMove {
  /// Moves the first `kept(slab)` rows of each slab. With `clears` the others become zero, unless
  /// the present is the past.
  template <typename Kept>
  void keep(const Frame& frame, const Kept& kept, bool clears) const {
    const std::byte* from = frame.at<std::byte>(past);
    std::byte* to = frame.at<std::byte>(present);
    if (from == to && past_bytes == present_bytes) return;
    const auto move_part = [&](int64_t slab, int64_t begin, int64_t end) {
      const int64_t middle = std::clamp(kept(slab) * row_bytes, begin, end);
      std::byte* target = to + slab * present_bytes;
      if (middle > begin && (from != to || slab > 0)) {
        std::memmove(target + begin, from + slab * past_bytes + begin, middle - begin);
      }
      if (clears) std::memset(target + middle, 0, end - middle);
    };
    if (from == to) {
      // The slabs move apart, so the last goes first.
      for (int64_t slab = slabs; slab-- > 0;) move_part(slab, 0, present_bytes);
      return;
    }
    frame.threads.for_ranges(
        slabs * present_bytes, 4 * kGrain, [&](int64_t begin, int64_t end, int) {
          for (int64_t slab = begin / present_bytes; slab * present_bytes < end; ++slab) {
            const int64_t start = slab * present_bytes;
            move_part(slab, std::max<int64_t>(begin - start, 0),
                      std::min(end - start, present_bytes));
          }
        });
  }

  void keep_all(const Frame& frame) const {
    keep(frame, [this](int64_t /*slab*/) { return past_bytes / row_bytes; }, false);
  }

  std::byte* row_at(const Frame& frame, int64_t slab, int64_t row) const {
    return frame.at<std::byte>(present) + slab * present_bytes + row * row_bytes;
  }

  /// May be nowhere, if no row is kept.
  Address past;
  Address present;
  int64_t slabs = 0;
  int64_t row_bytes = 0;
  /// Of one slab.
  int64_t past_bytes = 0;
  int64_t present_bytes = 0;
};

/// From the node's input `past`, if it has one, to `present`, which is not empty and has its tokens
/// along `axis`. Allows the two to share their memory.
CacheMove plan_cache_move(const Node& node, size_t past, const Operand& present, int axis,
                          const Target& target);

}  // namespace pellucid::cpu
