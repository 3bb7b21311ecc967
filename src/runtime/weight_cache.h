#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "pellucid/tensor.h"

namespace pellucid {

/// Weights rearranged for a kernel, shared by all plans. A form lives as long as a plan uses it.
/// Not thread-safe: a program plans one plan at a time.
class WeightCache {
 public:
  /// Calls `pack` unless the form that `algorithm` names exists already for this weight.
  /// `algorithm` must tell apart everything, other than the weight, that the result depends on.
  std::shared_ptr<const Tensor> get(const Tensor& weight, std::string algorithm,
                                    const std::function<Tensor()>& pack);

 private:
  using Key = std::tuple<const std::byte*, Shape, std::string>;

  std::map<Key, std::weak_ptr<const Tensor>> forms_;
  size_t sweep_at_ = 64;
};

}  // namespace pellucid
