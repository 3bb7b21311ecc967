#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "pellucid/error.h"

namespace pellucid {

/// What a model may ask of the process. docs/limits.md describes each.
struct Limits {
  /// Of subgraphs, function calls and types. The code that walks them recurses.
  size_t nesting = 64;
  size_t rank = 64;
  /// With those of subgraphs, and with functions inlined.
  size_t nodes = 1'000'000;
  /// What constant folding may add, besides as much again as the model's constants.
  size_t folded_bytes = size_t{64} << 20;
  /// The bytes that all sessions together may hold. In limits(), it follows the machine.
  size_t memory = std::numeric_limits<int64_t>::max();
  /// What the entries in a cache's folder may take.
  size_t cache_bytes = size_t{16} << 30;
};

/// The process's limits: the defaults, as the environment adjusts them at the first call. Throws
/// kInvalidArgument for a variable with a bad value.
const Limits& limits();

/// For tests and fuzzers, while no other thread is in the engine.
void set_limits(const Limits& limits);

/// Throws `cause`, followed by the name of `limit` and of its variable.
[[noreturn]] void fail_at_limit(size_t Limits::* limit, ErrorKind kind, std::string_view cause);

/// Throws unless a tensor may have so many axes.
void require_allowed_rank(size_t rank, ErrorKind kind);

}  // namespace pellucid
