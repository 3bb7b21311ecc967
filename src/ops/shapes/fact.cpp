#include "ops/shapes/fact.h"

#include <algorithm>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"

namespace pellucid {

Fact Fact::of(ElementType type, std::span<const int64_t> shape) {
  return {.type = type, .dims = to_dims(shape)};
}

Fact Fact::of(const Tensor& value) {
  // A placeholder for a weight that is held elsewhere.
  if (value.data() == nullptr && value.size() > 0) return of(value.type(), value.shape());
  return {.type = value.type(), .dims = to_dims(value.shape()), .value = value};
}

Fact Fact::container(ElementType type, const Fact& item) {
  const Fact kept{.type = item.type, .dims = item.dims, .item = item.item};
  return {.type = type, .dims = Dims(), .item = std::make_shared<const Fact>(kept)};
}

bool Fact::is_concrete() const {
  return type != ElementType::kUndefined && dims && std::ranges::all_of(*dims, &Dim::is_number);
}

Shape Fact::shape() const { return to_numbers(dims.value()).value(); }

Dims to_dims(std::span<const int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

std::optional<Shape> to_numbers(std::span<const Dim> dims) {
  if (!std::ranges::all_of(dims, &Dim::is_number)) return std::nullopt;
  Shape numbers(dims.size());
  std::ranges::transform(dims, numbers.begin(), &Dim::number);
  return numbers;
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim dim : dims) result = result * dim;
  return result;
}

std::string to_string(std::span<const Dim> dims) {
  std::string text = "[";
  for (const Dim dim : dims) {
    if (text.size() > 1) text += ", ";
    text += dim.is_number() ? std::to_string(dim.number()) : "?";
  }
  return text + "]";
}

std::optional<Dims> known_elements(const Fact& fact) {
  // Far above any real rank, and small enough to cost nothing.
  constexpr int64_t kMostUnknownElements = 64;
  if (!kIntegers.kSet.contains(fact.type)) return std::nullopt;
  if (fact.value) return to_dims(to_integers(*fact.value));
  if (fact.elements) return fact.elements;
  if (!fact.dims) return std::nullopt;
  const Dim count = product(*fact.dims);
  if (!count.is_number() || count.number() > kMostUnknownElements) return std::nullopt;
  return Dims(count.number());
}

}  // namespace pellucid
