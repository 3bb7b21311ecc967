#include "ops/math/random_seed.h"

#include <atomic>
#include <bit>
#include <string_view>

#include "graph/subgraphs.h"
#include "ops/math/random_stream.h"
#include "ops/schema/registry.h"

namespace pellucid {
namespace {

/// The standard's `seed` is a float, which has too few bits to keep many nodes apart.
constexpr std::string_view kAssignedSeed = "__seed";

// Without a lock, which a fork could find taken.
std::atomic<int64_t> process_seed = 0;
std::atomic<bool> has_process_seed = false;

uint64_t mixed(uint64_t seed, std::string_view name) {
  for (const char letter : name) seed = RandomStream(seed).bits() + static_cast<uint8_t>(letter);
  return RandomStream(seed).bits();
}

}  // namespace

void set_default_seed(int64_t seed) {
  process_seed = seed;
  has_process_seed = true;
}

std::optional<int64_t> default_seed() {
  return has_process_seed ? std::optional(process_seed.load()) : std::nullopt;
}

void assign_seeds(Graph& graph, uint64_t seed) {
  for (Node& node : graph.nodes) {
    // By names, not positions, so that it does not matter which other nodes a run needs.
    uint64_t own = seed;
    for (const std::string& output : node.outputs) own = mixed(own, output);
    edit_subgraphs(node, [&](Graph& subgraph) { assign_seeds(subgraph, own); });
    const Operator* op = find_operator(node);
    if (op != nullptr && op->is_random != nullptr && op->is_random(node)) {
      node.attributes.set(kAssignedSeed, static_cast<int64_t>(own));
    }
  }
}

std::optional<uint64_t> seed_of(const Node& node) {
  if (node.attributes.has("seed")) {
    if (node.is("Dropout")) return node.attributes.required<int64_t>("seed");
    return std::bit_cast<uint32_t>(node.attributes.required<float>("seed"));
  }
  if (const auto* assigned = node.attributes.find<int64_t>(kAssignedSeed)) return *assigned;
  return std::nullopt;
}

}  // namespace pellucid
