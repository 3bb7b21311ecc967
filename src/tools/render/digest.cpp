#include "tools/render/digest.h"

#include <bit>
#include <functional>

namespace pellucid {
namespace {

uint64_t combine(uint64_t seed, uint64_t value) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const uint64_t product = (std::rotl(seed, 23) + value + 1) * kGoldenRatio;
  return product ^ (product >> 32);
}

struct Hasher {
  uint64_t operator()(int64_t value) const { return value; }
  uint64_t operator()(float value) const { return std::bit_cast<uint32_t>(value); }
  uint64_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
  uint64_t operator()(const Tensor& tensor) const { return digest(tensor); }
  uint64_t operator()(const Subgraph& /*graph*/) const { return 0; }
  uint64_t operator()(const AttributeReference& value) const { return (*this)(value.name); }
  uint64_t operator()(const OpaqueAttribute& value) const { return (*this)(value.bytes); }

  template <typename T>
  uint64_t operator()(const std::vector<T>& items) const {
    uint64_t hash = items.size();
    for (const T& item : items) hash = combine(hash, (*this)(item));
    return hash;
  }
};

}  // namespace

uint64_t digest(const Tensor& tensor) {
  const Hasher hasher;
  uint64_t hash = combine(static_cast<uint64_t>(tensor.type()), hasher(tensor.shape()));
  if (tensor.type() != ElementType::kString) {
    const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
    return combine(hash, hasher(bytes));
  }
  for (const std::string& text : tensor.values<std::string>()) hash = combine(hash, hasher(text));
  return hash;
}

uint64_t digest(const AttributeValue& value) {
  return combine(value.index(), std::visit(Hasher(), value));
}

}  // namespace pellucid
