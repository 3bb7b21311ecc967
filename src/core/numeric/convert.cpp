#include "core/numeric/convert.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/numeric/narrow.h"
#include "core/system/memory_budget.h"
#include "core/tensor/element_types.h"

namespace pellucid {
namespace {

template <typename T>
constexpr bool kIsHalf = kHalfTypes.kSet.contains(kElementTypeOf<T>);

// Between float32 and the half types there are no branches, so that loops are vectorised. A NaN
// keeps its payload, so that every half comes back from float32 as it was.

constexpr int32_t choose(bool condition, int32_t if_true, int32_t if_false) {
  const int32_t mask = -static_cast<int32_t>(condition);
  return (if_true & mask) | (if_false & ~mask);
}

constexpr int32_t kFloatInfinity = 0x7F800000;
/// The difference between the exponent fields of float32 and float16.
constexpr int32_t kRebias = (127 - 15) << 23;

inline float to_float(Float16 value) {
  const int32_t magnitude = value.bits & 0x7FFF;
  const int32_t normal = (magnitude << 13) + choose(magnitude >= 0x7C00, 2 * kRebias, kRebias);
  const auto subnormal = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((value.bits & 0x8000) << 16 |
                              choose(magnitude < 0x400, subnormal, normal));
}

inline float to_float(Bfloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

inline uint16_t float16_bits(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t magnitude = bits & 0x7FFFFFFF;
  const int32_t normal = (magnitude - kRebias + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // The last place of 0.5 is the least float16, so this sum rounds as it should.
  const int32_t subnormal =
      std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  const int32_t number = choose(normal < 0x400, subnormal, choose(normal < 0x7C00, normal, 0x7C00));
  const int32_t payload = magnitude >> 13 & 0x3FF;
  const int32_t nan = 0x7C00 | choose(payload == 0, 0x200, payload);
  return (bits >> 16 & 0x8000) | choose(magnitude > kFloatInfinity, nan, number);
}

inline uint16_t bfloat16_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const auto upper = static_cast<int32_t>(bits >> 16);
  const auto number = static_cast<int32_t>((bits + 0x7FFF + (upper & 1)) >> 16);
  const int32_t nan = upper | choose((upper & 0x7F) == 0, 0x40, 0);
  return choose(static_cast<int32_t>(bits & 0x7FFFFFFF) > kFloatInfinity, nan, number);
}

template <typename To, typename From>
inline To convert_element(From value) {
  if constexpr (kIsHalf<From>) {
    return convert_element<To>(to_float(value));
  } else if constexpr (kIsHalf<To> && (std::is_same_v<From, float> || sizeof(From) <= 2)) {
    const auto exact = static_cast<float>(value);
    return {std::is_same_v<To, Float16> ? float16_bits(exact) : bfloat16_bits(exact)};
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

template <typename To, typename From>
void convert_elements(const From* __restrict from, To* __restrict to, int64_t count) {
  // At -O2, g++ vectorises only loops of a fixed length. The common conversions are worth the code.
  if constexpr (std::is_same_v<From, float> || std::is_same_v<To, float>) {
    constexpr int kBlock = 16;
    for (; count >= kBlock; count -= kBlock, from += kBlock, to += kBlock) {
      for (int i = 0; i < kBlock; ++i) to[i] = convert_element<To>(from[i]);
    }
  }
  for (int64_t i = 0; i < count; ++i) to[i] = convert_element<To>(from[i]);
}

void convert_from_narrow(const Tensor& source, Tensor& target) {
  const ElementType exact = widened_type(source.type());
  if (target.type() == exact) return widen_into(source, target);
  Tensor wide(exact, source.shape());
  widen_into(source, wide);
  convert_into(wide, target);
}

template <typename T>
std::vector<T> to_vector(const Tensor& tensor) {
  count_table(tensor.size(), sizeof(T));
  std::vector<T> values(tensor.size());
  Tensor target = Tensor::view(kElementTypeOf<T>, {tensor.size()}, values.data());
  convert_into(tensor, target);
  return values;
}

}  // namespace

void convert_into(const Tensor& source, Tensor& target) {
  if (source.type() == target.type() && (kNarrowTypes | kRunnableTypes).contains(source.type())) {
    if (source.data() != target.data())
      std::copy_n(source.data(), source.byte_size(), target.data());
    return;
  }
  if (kNarrowTypes.contains(target.type())) return narrow_into(source, target, true);
  if (kNarrowTypes.contains(source.type())) return convert_from_narrow(source, target);
  visit_type(kRunnableTypes, source.type(), [&]<typename From>(From) {
    visit_type(kRunnableTypes, target.type(), [&]<typename To>(To) {
      convert_elements(reinterpret_cast<const From*>(source.data()),
                       reinterpret_cast<To*>(target.data()), source.size());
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
