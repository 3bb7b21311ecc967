#include "cpu/bytes/byte_terms.h"

#include <algorithm>

#include "ops/quantized/quantization.h"
#include "ops/schema/arguments.h"

namespace pellucid::cpu {
namespace {

IntegerRange range_of_bytes(bool is_signed) {
  return quantized_range(is_signed ? ElementType::kInt8 : ElementType::kUint8).value();
}

}  // namespace

ByteScale::ByteScale(const Node& conversion, const Target& target) {
  PlanBuilder& builder = target.builder;
  const ElementType type =
      builder.fact(conversion.is("QuantizeLinear") ? conversion.outputs[0] : conversion.inputs[0])
          .type;
  const Grid grid = grid_of(conversion, builder.input_facts(conversion), type).value();
  step = grid.step;
  is_signed = type == ElementType::kInt8;
  zero = range_of_bytes(is_signed).least - grid.multiples.least;
}

int32_t ByteScale::quantize(float x) const {
  return static_cast<int32_t>(quantize_steps(x / step, zero, range_of_bytes(is_signed)));
}

kernels::ByteResult ByteScale::result(float least, float most) const {
  return {zero, quantize(least), quantize(most), is_signed};
}

std::optional<ByteBinary> byte_binary_of(const Node& node, const Target& target) {
  const auto operation = std::ranges::find_if(
      node.body, [](const Node& part) { return !part.is("DequantizeLinear"); });
  const Node& first = *producer_in(node.body, operation->inputs[0]);
  const Node& second = *producer_in(node.body, operation->inputs[1]);
  const ByteScale a(first, target);
  const ByteScale b(second, target);
  const ByteScale y(node.body.back(), target);
  ByteBinary binary{.a = first.inputs[0],
                    .b = second.inputs[0],
                    .multiplies = operation->is("Mul"),
                    .arithmetic = {a.in_steps_of(y), b.in_steps_of(y), y.result()}};
  kernels::ByteSum& how = binary.arithmetic;
  if (operation->is("Sub")) how.b.ratio = -how.b.ratio;
  if (binary.multiplies) {
    how.a.ratio = static_cast<float>(double{a.step} * b.step / y.step);
    how.b.ratio = 1;
  }
  if (const Node& next = operation[1]; next.is("Relu")) {
    how.y = y.result(0);
  } else if (next.is("Clip")) {
    const auto [least, most] = clip_bounds(next, target.builder.input_facts(next)).value();
    if (!(least <= most)) return std::nullopt;
    how.y = y.result(static_cast<float>(least), static_cast<float>(most));
  }
  const bool fits = std::max(how.a.ratio, std::abs(how.b.ratio)) <= kernels::kMostRatio;
  return fits ? std::optional(binary) : std::nullopt;
}

const Node* producer_in(std::span<const Node> body, std::string_view name) {
  const auto found =
      std::ranges::find_if(body, [&](const Node& part) { return part.outputs[0] == name; });
  return found == body.end() ? nullptr : &*found;
}

}  // namespace pellucid::cpu
