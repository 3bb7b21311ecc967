#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <unordered_map>

#include "graph/graph.h"
#include "pellucid/tensor.h"

namespace pellucid {

/// A way to rearrange a weight for a kernel.
struct Packing {
  /// Must tell apart everything, other than the weight, that the result depends on.
  std::string name;
  std::function<Tensor()> pack;
  /// The exact inverse, if there is one. It may be called long after planning.
  std::function<void(const Tensor& packed, Tensor& plain)> unpack;
};

/// Packed weights, shared by all plans of a program. A form lives as long as a plan uses it.
/// Thread-safe.
///
/// A weight need not be in memory twice. Once it has a form that can be unpacked, the pages of a
/// droppable weight go back to the system, and are filled again, at the same address, on demand.
class WeightCache {
 public:
  /// Makes droppable the large initializers that only GEMMs read, in subgraphs too.
  void allow_dropping(const Graph& graph);

  /// Packs `weight`, unless that form exists already.
  std::shared_ptr<const Tensor> get(const Tensor& weight, Packing packing);

  /// Makes the elements of one weight, or of all, readable from now on.
  void keep(const Tensor& weight);
  void keep_all();

 private:
  using Key = std::tuple<const std::byte*, Shape, std::string>;

  struct Droppable {
    Tensor plain;
    /// Set while the elements are dropped: writes them back.
    std::function<void(Tensor&)> restore;
  };

  std::mutex mutex_;
  std::map<Key, std::weak_ptr<const Tensor>> forms_;
  size_t sweep_at_ = 64;
  std::unordered_map<const std::byte*, Droppable> droppable_;
};

}  // namespace pellucid
