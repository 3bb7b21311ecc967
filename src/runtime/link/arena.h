#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace pellucid {

/// Memory that is needed from one moment to another, both included.
struct Lifetime {
  size_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct ArenaLayout {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

/// Places the blocks in one arena, aligned, so that those alive at the same time do not overlap.
ArenaLayout lay_out_arena(std::span<const Lifetime> blocks);

}  // namespace pellucid
