#include "core/tensor/string_memory.h"

#include <memory>
#include <string>
#include <utility>

namespace pellucid {

size_t character_count(const Tensor& tensor) {
  if (tensor.type() != ElementType::kString) return 0;
  size_t count = 0;
  for (const std::string& text : tensor.values<std::string>()) count += text.size();
  return count;
}

Tensor with_reservation(Tensor tensor, Reservation reservation) {
  const auto both =
      std::make_shared<std::pair<Tensor, Reservation>>(std::move(tensor), std::move(reservation));
  return Tensor::view(both->first.type(), both->first.shape(), both->first.data(), both);
}

}  // namespace pellucid
