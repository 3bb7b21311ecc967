#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "core/numeric/half.h"
#include "pellucid/element_type.h"

namespace pellucid {

/// Whether `number` is one of ONNX's element types other than UNDEFINED.
bool is_element_type(int64_t number);

/// ONNX's name for the type: "float", "double", "int64".
std::string_view onnx_name_of(ElementType type);

/// Bits that an element takes in a tensor: at least 8.
int bits_of(ElementType type);
/// Bits that it takes in a file, where types narrower than a byte are packed.
int stored_bits_of(ElementType type);

size_t byte_size_of(ElementType type, int64_t count);

/// A set of element types.
class TypeSet {
 public:
  constexpr TypeSet() = default;
  constexpr explicit TypeSet(ElementType type) : mask_(uint64_t{1} << static_cast<int>(type)) {}

  constexpr bool contains(ElementType type) const { return (mask_ & TypeSet(type).mask_) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.mask_ |= mask_;
    return other;
  }

 private:
  uint64_t mask_ = 0;
};

/// A list of C++ element types, for visit_type().
template <typename... Ts>
struct Types {
  static constexpr TypeSet kSet = (TypeSet() | ... | TypeSet(kElementTypeOf<Ts>));

  template <typename... Us>
  constexpr Types<Ts..., Us...> operator+(Types<Us...> /*more*/) const {
    return {};
  }
  constexpr operator TypeSet() const { return kSet; }  // NOLINT(*-explicit-*)
};

inline constexpr Types<float, double> kFloats;
inline constexpr Types<Float16, Bfloat16> kHalfTypes;
inline constexpr Types<int8_t, int16_t, int32_t, int64_t> kSignedIntegers;
inline constexpr Types<uint8_t, uint16_t, uint32_t, uint64_t> kUnsignedIntegers;
inline constexpr Types<bool> kBools;
inline constexpr auto kIntegers = kSignedIntegers + kUnsignedIntegers;
inline constexpr auto kNumbers = kFloats + kIntegers;
/// Every type that the engine computes with.
inline constexpr auto kRunnableTypes = kNumbers + kHalfTypes + kBools;

template <ElementType... kTypes>
inline constexpr TypeSet kSetOf = (TypeSet() | ... | TypeSet(kTypes));

inline constexpr TypeSet kStrings = kSetOf<ElementType::kString>;
inline constexpr TypeSet kSmallFloats =
    kSetOf<ElementType::kFloat8E4M3Fn, ElementType::kFloat8E4M3Fnuz, ElementType::kFloat8E5M2,
           ElementType::kFloat8E5M2Fnuz, ElementType::kFloat8E8M0, ElementType::kFloat6E2M3,
           ElementType::kFloat6E3M2, ElementType::kFloat4E2M1>;
inline constexpr TypeSet kSubByteIntegers =
    kSetOf<ElementType::kInt4, ElementType::kUint4, ElementType::kInt2, ElementType::kUint2>;
/// These are only converted and moved.
inline constexpr TypeSet kNarrowTypes = kSmallFloats | kSubByteIntegers;
/// Every element type that the engine can hold.
inline constexpr TypeSet kTensorTypes = kRunnableTypes.kSet | kNarrowTypes | kStrings;
inline constexpr TypeSet kContainers =
    kSetOf<ElementType::kSequence, ElementType::kOptional, ElementType::kMap>;
inline constexpr TypeSet kValueTypes = kTensorTypes | kContainers;
/// These own memory, so they are never copied as bytes, and never lie in an arena.
inline constexpr TypeSet kObjectTypes = kStrings | kContainers;

[[noreturn]] void fail_unsupported_type(ElementType type);

/// Calls `visitor(T{})` with the listed T that stores `type`; throws when there is none.
template <typename... Ts, typename Visitor>
void visit_type(Types<Ts...> /*types*/, ElementType type, Visitor&& visitor) {
  const bool found = ((type == kElementTypeOf<Ts> && (visitor(Ts{}), true)) || ...);
  if (!found) fail_unsupported_type(type);
}

/// Calls `visitor(T{})` with an unsigned integer as wide as `type`, for code that only moves data.
template <typename Visitor>
void visit_width(ElementType type, Visitor&& visitor) {
  if (!(kNarrowTypes | kRunnableTypes).contains(type)) fail_unsupported_type(type);
  switch (bits_of(type)) {
    case 8:
      return visitor(uint8_t{});
    case 16:
      return visitor(uint16_t{});
    case 32:
      return visitor(uint32_t{});
    default:
      return visitor(uint64_t{});
  }
}

/// The same for strings too, whose T is std::string.
template <typename Visitor>
void visit_storage(ElementType type, Visitor&& visitor) {
  if (type == ElementType::kString) return visitor(std::string());
  visit_width(type, visitor);
}

}  // namespace pellucid
