#pragma once

#include <mutex>
#include <unordered_map>

#include "ops/schema/evaluate.h"
#include "runtime/weights/weight.h"

namespace pellucid {

/// The reference kernels of a graph's nodes. Each is prepared once, whatever the plans, so a forest
/// is built once and a seeded generator goes on where it stopped. Thread-safe.
class KernelCache {
 public:
  const Kernel& of(const Node& node) {
    const std::lock_guard lock(mutex_);
    Kernel& kernel = kernels_[&node];
    if (!kernel) kernel = reference_kernel(node);
    return kernel;
  }

  /// One weight, whatever the plans, for the `value` of a node without inputs.
  Weight weight_of(const Node& node, const Tensor& value) {
    const std::lock_guard lock(mutex_);
    return weights_.try_emplace(&node, value).first->second;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const Node*, Kernel> kernels_;
  std::unordered_map<const Node*, Weight> weights_;
};

}  // namespace pellucid
