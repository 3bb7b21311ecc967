#include "cpu/packed/formats.h"

#include "cache/cache.h"
#include "kernels/convolution.h"
#include "ops/schema/evaluate.h"

namespace pellucid {

// What the formats' other fields stand for in the cache's keys.

template <>
void Encoder::put(const cpu::Parameter& value) {
  put(value.tensor);
}

template <>
void Encoder::put(const kernels::Winograd* const& value) {
  put(std::tuple(value->tile, value->stride, value->side, value->filter_side));
}

template <>
void Encoder::put(const kernels::WinogradLine* const& value) {
  put(std::tuple(value->taps, value->stride, value->side, value->filter_side));
}

template <>
void Encoder::put(const kernels::IntegerWinograd* const& value) {
  put(value->tile);
}

template <>
void Encoder::put(const Node* const& value) {
  put(std::pair(attribute<int64_t>(*value, "axis"), attribute<int64_t>(*value, "block_size")));
}

namespace cpu {
namespace {

/// A smaller weight is packed sooner than a file is opened.
constexpr size_t kLeastCachedBytes = size_t{16} << 10;

Tensor pack_as(const PackedFormat& format, const Tensor& plain, const Target& target) {
  return std::visit([&](const auto& each) { return each.pack(plain, target); }, format);
}

Tensor pack_through(const Cache& cache, const PackedFormat& format, const Tensor& plain,
                    const Target& target) {
  // The name of an instruction set does not tell this.
  const bool uses_float16 = target.kernels.fast != nullptr && target.kernels.fast->uses_float16;
  return cache.find_or_make(encode(plain, format, uses_float16), [&] {
    WeightMemory memory = WeightMemory::for_writing();
    return pack_as(format, plain, {target.builder, target.kernels, memory});
  });
}

template <typename Format>
Packing packing_of(const Format& format, const Weight& weight, const Target& target) {
  constexpr bool kIsKept = requires { Format::kIsKept; };
  Packing packing{.format = FormatKey::of(format), .is_kept = kIsKept};
  if constexpr (requires { &Format::unpack; }) {
    if (format.can_unpack(weight)) {
      packing.unpack = [format, &kernels = target.kernels](const Tensor& form, Tensor& plain) {
        format.unpack(form, plain, kernels);
      };
    }
  }
  return packing;
}

bool is_worth_caching(const Tensor& plain, const Cache& cache) {
  return plain.byte_size() >= kLeastCachedBytes && cache.holds(plain);
}

}  // namespace

Weight packed(const Weight& weight, const PackedFormat& format, const Target& target) {
  Packing packing =
      std::visit([&](const auto& each) { return packing_of(each, weight, target); }, format);
  const Cache* const cache = target.builder.options().cache.get();
  const bool is_cached = cache != nullptr && is_worth_caching(weight.peek(), *cache);
  packing.pack = [&](const Tensor& plain) {
    return is_cached ? pack_through(*cache, format, plain, target) : pack_as(format, plain, target);
  };
  // Mapped elements take no memory while nothing reads them.
  if (is_cached) packing.unpack = nullptr;
  return target.builder.packed(weight, std::move(packing));
}

}  // namespace cpu
}  // namespace pellucid
