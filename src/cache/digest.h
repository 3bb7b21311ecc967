#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/threads/thread_pool.h"

namespace pellucid {

/// Tells contents apart, unless someone has made them collide on purpose.
struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const Digest&) const = default;
};

/// One for each of `contents`, whatever the number of threads.
std::vector<Digest> digests_of(std::span<const std::string_view> contents, const Threads& threads);

Digest combined(std::span<const Digest> digests);

}  // namespace pellucid
