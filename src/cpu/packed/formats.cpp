#include "cpu/packed/formats.h"

namespace pellucid::cpu {
namespace {

template <typename Format>
Packing packing_of(const Format& format, const Weight& weight, const Target& target) {
  constexpr bool kIsKept = requires { Format::kIsKept; };
  Packing packing{.format = FormatKey::of(format),
                  .pack = [&](const Tensor& plain) { return format.pack(plain, target); },
                  .is_kept = kIsKept};
  if constexpr (requires { &Format::unpack; }) {
    if (format.can_unpack(weight)) {
      packing.unpack = [format, &kernels = target.kernels](const Tensor& form, Tensor& plain) {
        format.unpack(form, plain, kernels);
      };
    }
  }
  return packing;
}

}  // namespace

Weight packed(const Weight& weight, const PackedFormat& format, const Target& target) {
  return target.builder.packed(
      weight,
      std::visit([&](const auto& each) { return packing_of(each, weight, target); }, format));
}

}  // namespace pellucid::cpu
