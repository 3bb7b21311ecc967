#pragma once

// Lowerings onto plain loops, for the types and functions that have no vector kernel. Each follows
// Backend::lower().

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// Whether a value has enough elements to repay a lowering. The reference kernels, which take less
/// time to plan, keep the arithmetic on shapes.
inline bool is_worth_a_loop(std::string_view name, const Target& target) {
  constexpr int64_t kLeastElements = 256;
  const Dim count = product(target.builder.fact(name).dims.value());
  return count.number() >= kLeastElements;
}

/// Any elementwise operator that element_loops.h has a loop for.
bool lower_typed_elementwise(const Node& node, const Target& target);
/// ReduceSum, ReduceMax and ReduceMin, and ReduceMean of float64.
bool lower_typed_reduction(const Node& node, const Target& target);
/// ArgMax and ArgMin.
bool lower_arg_extreme(const Node& node, const Target& target);
bool lower_cumulative_sum(const Node& node, const Target& target);
bool lower_top_k(const Node& node, const Target& target);

}  // namespace pellucid::cpu
