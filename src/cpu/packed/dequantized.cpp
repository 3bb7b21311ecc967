#include "cpu/packed/dequantized.h"

#include <vector>

#include "ops/schema/evaluate.h"

namespace pellucid::cpu {

Tensor Dequantized::pack(const Tensor& plain, const Target& target) const {
  if (!spread) {
    std::vector<const Tensor*> inputs{&plain, &scales.tensor,
                                      zero_points.is_present() ? &zero_points.tensor : nullptr};
    inputs.resize(node->inputs.size());
    return evaluate_node(*node, Inputs<Tensor>(inputs)).front();
  }
  const std::vector<uint8_t> zeros(scales.tensor.size());
  Tensor form(ElementType::kFloat32, plain.shape());
  convert_scaled(target.kernels.quantized->dequantize,
                 reinterpret_cast<const uint8_t*>(plain.data()), form.values<float>().data(),
                 plain.size(),
                 {.scales = scales.tensor.values<float>().data(),
                  .zero_points = zero_points.is_present() ? zero_points.bytes() : zeros.data(),
                  .is_signed = plain.type() == ElementType::kInt8},
                 *spread, target.builder.options().threads);
  return form;
}

bool Dequantized::operator==(const Dequantized& other) const {
  const auto agree_on = [&](std::string_view name) {
    return attribute<int64_t>(*node, name) == attribute<int64_t>(*other.node, name);
  };
  return type == other.type && spread == other.spread && agree_on("axis") &&
         agree_on("block_size") && scales == other.scales && zero_points == other.zero_points;
}

}  // namespace pellucid::cpu
