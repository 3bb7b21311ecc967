#include "core/numeric/float_classes.h"

#include <cstring>
#include <limits>

namespace pellucid {
namespace {

template <typename Word, int kMantissaBits, bool kHasSlowSubnormals = true>
struct Format {
  using Bits = Word;
  static constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() >> 1;
  static constexpr Bits kMantissa = (Bits{1} << kMantissaBits) - 1;
  static constexpr Bits kInfinity = kMagnitude - kMantissa;

  static Bits magnitude_at(const std::byte* data, int64_t index) {
    Bits bits = 0;
    std::memcpy(&bits, data + index * sizeof(Bits), sizeof(Bits));
    return bits & kMagnitude;
  }
  static bool is_subnormal(Bits magnitude) {
    return kHasSlowSubnormals && magnitude != 0 && magnitude <= kMantissa;
  }
};

template <typename Visitor>
void visit_format(ElementType type, const Visitor& visitor) {
  if (type == ElementType::kFloat64) visitor(Format<uint64_t, 52>());
  if (type == ElementType::kFloat32) visitor(Format<uint32_t, 23>());
  if (type == ElementType::kBfloat16) visitor(Format<uint16_t, 7>());
  if (type == ElementType::kFloat16) visitor(Format<uint16_t, 10, false>());
}

}  // namespace

FloatCounts& FloatCounts::operator+=(const FloatCounts& other) {
  elements += other.elements;
  subnormal += other.subnormal;
  infinite += other.infinite;
  nan += other.nan;
  return *this;
}

FloatCounts count_floats(const Tensor& tensor) {
  FloatCounts counts;
  visit_format(tensor.type(), [&]<typename F>(F) {
    FloatCounts found{.elements = tensor.size()};
    for (int64_t i = 0; i < found.elements; ++i) {
      const auto magnitude = F::magnitude_at(tensor.data(), i);
      found.subnormal += F::is_subnormal(magnitude) ? 1 : 0;
      found.infinite += magnitude == F::kInfinity ? 1 : 0;
      found.nan += magnitude > F::kInfinity ? 1 : 0;
    }
    counts = found;
  });
  return counts;
}

Tensor without_subnormals(const Tensor& tensor) {
  Tensor copy = tensor.clone();
  visit_format(tensor.type(), [&]<typename F>(F) {
    auto* bits = reinterpret_cast<typename F::Bits*>(copy.data());
    for (int64_t i = 0; i < copy.size(); ++i) {
      const typename F::Bits magnitude = bits[i] & F::kMagnitude;
      if (F::is_subnormal(magnitude)) bits[i] -= magnitude;
    }
  });
  return copy;
}

}  // namespace pellucid
