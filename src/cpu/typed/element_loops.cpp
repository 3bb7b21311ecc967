#include "cpu/typed/element_loops.h"

#include <cmath>
#include <functional>

#include "cpu/typed/extremes.h"
#include "ops/math/arithmetic.h"

namespace pellucid::cpu {
namespace {

using enum ElementFunction;

/// Loops store booleans as bytes, of which the compiler makes better vectors.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename T, typename Function>
bool map_loop(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict x = static_cast<const T*>(inputs[0]);
  auto* __restrict y = static_cast<Stored<decltype(Function()(T{}))>*>(output);
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i) y[i] = Function()(x[i]);
  return true;
}

template <typename T, typename Function>
bool zip_loop(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict a = static_cast<const T*>(inputs[0]);
  const auto* __restrict b = static_cast<const T*>(inputs[1]);
  auto* __restrict y = static_cast<Stored<decltype(Function()(T{}, T{}))>*>(output);
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i) y[i] = Function()(a[i], b[i]);
  return true;
}

template <typename T, typename Function>
constexpr ElementLoop mapping(Function /*function*/) {
  return map_loop<T, Function>;
}

template <typename T, typename Function>
constexpr ElementLoop zipping(Function /*function*/) {
  return zip_loop<T, Function>;
}

/// For int64, the divisor is not zero. For the other types the result of that is arbitrary.
template <typename T>
T quotient(T a, T b) {
  if constexpr (sizeof(T) < sizeof(int64_t)) {
    // These quotients are exact in a wider float, of which there are vectors. 2^31 wraps around.
    using Wide = std::conditional_t<sizeof(T) == 1, float, double>;
    const Wide exact = static_cast<Wide>(a) / static_cast<Wide>(b);
    return static_cast<T>(
        static_cast<int32_t>(std::abs(exact) < Wide{0x1p31} ? exact : -Wide{0x1p31}));
  } else {
    // Dividing in 32 bits is several times as fast on many processors.
    if (static_cast<uint64_t>(a | b) >> 32 == 0) {
      return static_cast<uint32_t>(a) / static_cast<uint32_t>(b);
    }
    return b == -1 ? kNegate(a) : a / b;
  }
}

template <typename T, ElementFunction kFunction>
bool division_loop(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict a = static_cast<const T*>(inputs[0]);
  const auto* __restrict b = static_cast<const T*>(inputs[1]);
  auto* __restrict y = static_cast<T*>(output);
  T zeros = 0;
  for (int64_t i = 0; i < count; ++i) {
    // A loop of vectors cannot stop halfway.
    if constexpr (sizeof(T) < sizeof(int64_t)) {
      zeros |= b[i] == 0 ? static_cast<T>(-1) : 0;
    } else if (b[i] == 0) {
      return false;
    }
    T result = quotient(a[i], b[i]);
    if constexpr (kFunction != kQuotient) result = kSubtract(a[i], kMultiply(result, b[i]));
    if constexpr (kFunction == kModulo && std::is_signed_v<T>) {
      const bool has_other_sign = (result != 0) & ((result ^ b[i]) < 0);
      result = kAdd(result, has_other_sign ? b[i] : T{0});
    }
    y[i] = result;
  }
  return zeros == 0;
}

/// Each bound is one value, repeated.
template <typename T>
bool clip_loop(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict x = static_cast<const T*>(inputs[0]);
  const T least = *static_cast<const T*>(inputs[1]);
  const T most = *static_cast<const T*>(inputs[2]);
  auto* __restrict y = static_cast<T*>(output);
  for (int64_t i = 0; i < count; ++i) {
    const T raised = x[i] < least ? least : x[i];
    y[i] = most < raised ? most : raised;
  }
  return true;
}

ElementLoop boolean_loop(ElementFunction function) {
  switch (function) {
    case kAnd:
      return zipping<uint8_t>(std::bit_and<uint8_t>());
    case kOr:
      return zipping<uint8_t>(std::bit_or<uint8_t>());
    case kXor:
      return zipping<uint8_t>(std::bit_xor<uint8_t>());
    case kEqual:
      return zipping<uint8_t>(std::equal_to<>());
    case kNot:
      return mapping<uint8_t>([](uint8_t x) { return x == 0; });
    default:
      return nullptr;
  }
}

template <typename T>
ElementLoop integer_loop(ElementFunction function) {
  using Bits = std::make_unsigned_t<T>;
  switch (function) {
    case kQuotient:
      return division_loop<T, kQuotient>;
    case kModulo:
      return division_loop<T, kModulo>;
    case kRemainder:
      return division_loop<T, kRemainder>;
    case kBitwiseAnd:
      return zipping<Bits>(std::bit_and<Bits>());
    case kBitwiseOr:
      return zipping<Bits>(std::bit_or<Bits>());
    case kBitwiseXor:
      return zipping<Bits>(std::bit_xor<Bits>());
    case kAbs:
      return mapping<T>([](T x) { return x > 0 || std::is_unsigned_v<T> ? x : kNegate(x); });
    case kSign:
      return mapping<T>([](T x) { return static_cast<T>(x > 0 ? 1 : x == 0 ? 0 : -1); });
    default:
      return nullptr;
  }
}

/// Those that float32 has no vector kernel for.
template <typename T>
ElementLoop real_loop(ElementFunction function) {
  switch (function) {
    case kRound:
      return mapping<T>([](T x) { return std::rint(x); });
    case kSign:
      return mapping<T>([](T x) -> T { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; });
    case kIsNan:
      return mapping<T>([](T x) { return is_nan(x); });
    case kIsInf:
      return mapping<T>([](T x) { return std::abs(x) == kTop<T>; });
    case kReciprocal:
      return mapping<T>([](T x) { return 1 / x; });
    case kSoftsign:
      return mapping<T>([](T x) { return x / (1 + std::abs(x)); });
    case kPowHalf:
      return mapping<T>([](T x) {
        const T root = std::sqrt(x + 0);
        return x == kBottom<T> ? kTop<T> : root;
      });
    default:
      return nullptr;
  }
}

ElementLoop double_loop(ElementFunction function) {
  switch (function) {
    case kQuotient:
      return zipping<double>(std::divides<>());
    case kAbs:
      return mapping<double>([](double x) { return std::abs(x); });
    case kCeil:
      return mapping<double>([](double x) { return std::ceil(x); });
    case kFloor:
      return mapping<double>([](double x) { return std::floor(x); });
    case kSqrt:
      return mapping<double>([](double x) { return std::sqrt(x); });
    default:
      return real_loop<double>(function);
  }
}

template <typename T>
ElementLoop number_loop(ElementFunction function) {
  switch (function) {
    case kSum:
      return zipping<T>(kAdd);
    case kDifference:
      return zipping<T>(kSubtract);
    case kProduct:
      return zipping<T>(kMultiply);
    case kMax:
      return zipping<T>(kBranchlessMaximum);
    case kMin:
      return zipping<T>(kBranchlessMinimum);
    case kEqual:
      return zipping<T>(std::equal_to<>());
    case kLess:
      return zipping<T>(std::less<>());
    case kLessOrEqual:
      return zipping<T>(std::less_equal<>());
    case kSquare:
      return mapping<T>([](T x) { return kMultiply(x, x); });
    case kCube:
      return mapping<T>([](T x) { return kMultiply(kMultiply(x, x), x); });
    case kClip:
      return clip_loop<T>;
    case kNeg:
      return mapping<T>(kNegate);
    default:
      if constexpr (std::is_integral_v<T>) {
        return integer_loop<T>(function);
      } else {
        return double_loop(function);
      }
  }
}

template <typename T>
bool choose(const void* const* inputs, void* output, int64_t count) {
  const auto* __restrict condition = static_cast<const uint8_t*>(inputs[0]);
  const auto* __restrict yes = static_cast<const T*>(inputs[1]);
  const auto* __restrict no = static_cast<const T*>(inputs[2]);
  auto* __restrict y = static_cast<T*>(output);
  for (int64_t i = 0; i < count; ++i) {
    const T if_true = yes[i];
    const T if_false = no[i];
    y[i] = condition[i] != 0 ? if_true : if_false;
  }
  return true;
}

template <typename T>
void spread(const void* from, int64_t stride, bool repeats, int64_t rows, int64_t columns,
            void* to) {
  const auto* __restrict x = static_cast<const T*>(from);
  auto* __restrict y = static_cast<T*>(to);
  for (int64_t row = 0; row < rows; ++row, x += stride, y += columns) {
    for (int64_t i = 0; i < columns; ++i) y[i] = x[repeats ? 0 : i];
  }
}

}  // namespace

ElementLoop function_loop(ElementFunction function, ElementType type) {
  switch (type) {
    case ElementType::kBool:
      return boolean_loop(function);
    case ElementType::kFloat32:
      if (function == kAcos) return arc_cosines;
      if (function == kAsin) return arc_sines;
      return function == kPow ? powers : real_loop<float>(function);
    case ElementType::kFloat64:
      return number_loop<double>(function);
    case ElementType::kInt64:
      return number_loop<int64_t>(function);
    case ElementType::kInt32:
      return number_loop<int32_t>(function);
    case ElementType::kUint8:
      return number_loop<uint8_t>(function);
    default:
      return nullptr;
  }
}

ElementLoop choice_loop(ElementType type) {
  ElementLoop loop = nullptr;
  if (kRunnableTypes.kSet.contains(type))
    visit_width(type, [&]<typename T>(T) { loop = choose<T>; });
  return loop;
}

SpreadLoop spread_loop(ElementType type) {
  SpreadLoop loop = nullptr;
  visit_width(type, [&]<typename T>(T) { loop = spread<T>; });
  return loop;
}

}  // namespace pellucid::cpu
