#include "core/convert.h"

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/element_types.h"

namespace pellucid {
namespace {

template <typename T>
constexpr bool kIsHalf = kHalves.kSet.contains(kElementTypeOf<T>);

template <typename To, typename From>
To convert_element(From value) {
  if constexpr (kIsHalf<From>) {
    return convert_element<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To::from(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> &&
                       kIntegers.kSet.contains(kElementTypeOf<To>)) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename T>
std::vector<T> to_vector(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  Tensor target = Tensor::view(kElementTypeOf<T>, {tensor.size()}, values.data());
  convert_into(tensor, target);
  return values;
}

}  // namespace

void convert_into(const Tensor& source, Tensor& target) {
  visit_type(kRunnableTypes, source.type(), [&]<typename From>(From) {
    const std::span<const From> from = source.values<From>();
    visit_type(kRunnableTypes, target.type(), [&]<typename To>(To) {
      To* to = target.values<To>().data();
      for (const From value : from) *to++ = convert_element<To>(value);
    });
  });
}

Tensor convert(const Tensor& tensor, ElementType type) {
  if (tensor.type() == type) return tensor;
  Tensor result(type, tensor.shape());
  convert_into(tensor, result);
  return result;
}

std::vector<int64_t> to_integers(const Tensor& tensor) { return to_vector<int64_t>(tensor); }

std::vector<double> to_doubles(const Tensor& tensor) { return to_vector<double>(tensor); }

}  // namespace pellucid
