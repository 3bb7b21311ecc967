#pragma once

// The process's seed, for the random nodes that have none of their own.

#include <cstdint>
#include <optional>

#include "graph/graph.h"

namespace pellucid {

/// For the sessions that are made from now on. Thread-safe.
void set_default_seed(int64_t seed);
/// Nothing until one is set.
std::optional<int64_t> default_seed();

/// Gives each random node, in subgraphs too, another seed that follows from `seed`.
void assign_seeds(Graph& graph, uint64_t seed);

/// The node's own seed, or else the one that it was assigned.
std::optional<uint64_t> seed_of(const Node& node);

}  // namespace pellucid
