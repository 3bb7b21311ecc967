#include "runtime/weight_cache.h"

#include <utility>

namespace pellucid {

std::shared_ptr<const Tensor> WeightCache::get(const Tensor& weight, std::string algorithm,
                                               const std::function<Tensor()>& pack) {
  if (forms_.size() >= sweep_at_) {
    std::erase_if(forms_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * forms_.size() + 64;
  }
  std::weak_ptr<const Tensor>& entry =
      forms_[{weight.data(), weight.shape(), std::move(algorithm)}];
  if (auto form = entry.lock()) return form;

  // Holding the weight keeps its address, which is the key, from being reused.
  const auto both = std::make_shared<std::pair<Tensor, Tensor>>(weight, pack());
  std::shared_ptr<const Tensor> form(both, &both->second);
  entry = form;
  return form;
}

}  // namespace pellucid
