#include "cpu/elementwise/functions.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/numeric/convert.h"
#include "cpu/quantized/quantization.h"
#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"

namespace pellucid::cpu {
namespace {

using kernels::Binary;
using kernels::Function;
using kernels::Unary;

template <typename Value>
using Named = std::pair<std::string_view, Value>;

template <typename Value, size_t kSize>
std::optional<Value> look_up(const std::array<Named<Value>, kSize>& table, std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Named<Value>::first);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

constexpr auto kFunctions = std::to_array<Named<Function>>({
    {"Abs", {Unary::kAbs}},
    {"Ceil", {Unary::kCeil}},
    {"Cos", {Unary::kCos}},
    {"Erf", {Unary::kErf}},
    {"Exp", {Unary::kExp}},
    {"Floor", {Unary::kFloor}},
    {"HardSwish", {Unary::kHardSwish}},
    {"Log", {Unary::kLog}},
    {"Mish", {Unary::kMish}},
    {"Neg", {Unary::kNeg}},
    {"Reciprocal", {Unary::kReciprocal}},
    {"Relu", {Unary::kClamp, 0, std::numeric_limits<float>::infinity()}},
    {"Sigmoid", {Unary::kSigmoid}},
    {"Sin", {Unary::kSin}},
    {"Softplus", {Unary::kSoftplus}},
    {"Sqrt", {Unary::kSqrt}},
    {"Tanh", {Unary::kTanh}},
});

constexpr auto kFusedFunctions = std::to_array<Named<Function>>({
    {fused::kBfloat16Rounding, {Unary::kRoundToBfloat16}},
    {fused::kFloat16Rounding, {Unary::kRoundToFloat16}},
    {fused::kGelu, {Unary::kGelu}},
    {fused::kGeluTanh, {Unary::kGeluTanh}},
    {fused::kHardSwish, {Unary::kHardSwish}},
    {fused::kSilu, {Unary::kSilu}},
});

constexpr auto kOperations = std::to_array<Named<Binary>>({
    {"Add", Binary::kAdd},
    {"Div", Binary::kDiv},
    {"Max", Binary::kMax},
    {"Min", Binary::kMin},
    {"Mul", Binary::kMul},
    {"PRelu", Binary::kPRelu},
    {"Sub", Binary::kSub},
    {"Sum", Binary::kAdd},
});

std::optional<Function> power(const Tensor* exponent) {
  if (exponent == nullptr || exponent->size() != 1) return std::nullopt;
  const double value = to_doubles(*exponent).front();
  if (value != 2 && value != 3) return std::nullopt;
  return Function{value == 2 ? Unary::kSquare : Unary::kCube};
}

}  // namespace

std::optional<Function> function_of(const Node& node, PlanBuilder& builder) {
  if (node.is_fused(fused::kRounding)) return rounding_to(grid_in(node.attributes));
  if (node.is_fused()) return look_up(kFusedFunctions, node.op_type);
  if (node.is("Clip")) {
    const auto bounds = clip_bounds(node, builder.input_facts(node));
    // Vector instructions disagree on a bound that is NaN.
    if (!bounds || !(bounds->least <= bounds->most)) return std::nullopt;
    return Function{Unary::kClamp, static_cast<float>(bounds->least),
                    static_cast<float>(bounds->most)};
  }
  if (node.is("Gelu")) {
    return Function{attribute<std::string>(node, "approximate") == "tanh" ? Unary::kGeluTanh
                                                                          : Unary::kGelu};
  }
  if (node.is("HardSigmoid")) {
    return Function{Unary::kHardSigmoid, attribute<float>(node, "alpha"),
                    attribute<float>(node, "beta")};
  }
  if (node.is("LeakyRelu")) return Function{Unary::kLeakyRelu, attribute<float>(node, "alpha")};
  if (node.is("Pow")) return power(builder.constant(node.inputs[1]));
  if (node.is("Swish") && attribute<float>(node, "alpha") == 1) return Function{Unary::kSilu};
  if (node.is("Elu")) return Function{Unary::kElu, attribute<float>(node, "alpha")};
  return look_up(kFunctions, node.op_type);
}

std::optional<Binary> operation_of(const Node& node) {
  if (node.is_fused()) return std::nullopt;
  return look_up(kOperations, node.op_type);
}

}  // namespace pellucid::cpu
