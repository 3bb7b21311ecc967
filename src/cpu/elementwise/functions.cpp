#include "cpu/elementwise/functions.h"

#include <array>
#include <limits>

#include "core/numeric/convert.h"
#include "cpu/quantized/quantization.h"
#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"
#include "ops/schema/operator_id.h"

namespace pellucid::cpu {
namespace {

using kernels::Binary;
using kernels::Function;
using kernels::Unary;

template <Unary kKind>
std::optional<Function> plain(const Node& /*node*/, PlanBuilder& /*builder*/) {
  return Function{kKind};
}

template <Unary kKind>
std::optional<Function> with_alpha(const Node& node, PlanBuilder& /*builder*/) {
  return Function{kKind, attribute<float>(node, "alpha")};
}

std::optional<Function> celu(const Node& node, PlanBuilder& /*builder*/) {
  const auto alpha = attribute<float>(node, "alpha");
  return alpha > 0 ? std::optional(Function{Unary::kCelu, alpha}) : std::nullopt;
}

std::optional<Function> clip(const Node& node, PlanBuilder& builder) {
  const auto bounds = clip_bounds(node, builder.input_facts(node));
  // Vector instructions disagree on a bound that is NaN.
  if (!bounds || !(bounds->least <= bounds->most)) return std::nullopt;
  return Function{Unary::kClamp, static_cast<float>(bounds->least),
                  static_cast<float>(bounds->most)};
}

std::optional<Function> gelu(const Node& node, PlanBuilder& /*builder*/) {
  const bool by_tanh = attribute<std::string>(node, "approximate") == "tanh";
  return Function{by_tanh ? Unary::kGeluTanh : Unary::kGelu};
}

std::optional<Function> hard_sigmoid(const Node& node, PlanBuilder& /*builder*/) {
  return Function{Unary::kHardSigmoid, attribute<float>(node, "alpha"),
                  attribute<float>(node, "beta")};
}

std::optional<Function> power(const Node& node, PlanBuilder& builder) {
  const Tensor* exponent = builder.constant(node.inputs[1]);
  if (exponent == nullptr || exponent->size() != 1) return std::nullopt;
  const double value = to_doubles(*exponent).front();
  if (value != 2 && value != 3) return std::nullopt;
  return Function{value == 2 ? Unary::kSquare : Unary::kCube};
}

std::optional<Function> relu(const Node& /*node*/, PlanBuilder& /*builder*/) {
  return Function{Unary::kClamp, 0, std::numeric_limits<float>::infinity()};
}

std::optional<Function> round_to_grid(const Node& node, PlanBuilder& /*builder*/) {
  return rounding_to(grid_in(node.attributes));
}

std::optional<Function> selu(const Node& node, PlanBuilder& /*builder*/) {
  return Function{Unary::kSelu, attribute<float>(node, "alpha"), attribute<float>(node, "gamma")};
}

std::optional<Function> swish(const Node& node, PlanBuilder& /*builder*/) {
  if (attribute<float>(node, "alpha") != 1) return std::nullopt;
  return Function{Unary::kSilu};
}

struct FunctionRow {
  OperatorId op;
  std::optional<Function> (*function)(const Node&, PlanBuilder&);
};

constexpr auto kFunctions = std::to_array<FunctionRow>({
    {"Abs", plain<Unary::kAbs>},
    {"Atan", plain<Unary::kAtan>},
    {"Ceil", plain<Unary::kCeil>},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", plain<Unary::kCos>},
    {"Elu", with_alpha<Unary::kElu>},
    {"Erf", plain<Unary::kErf>},
    {"Exp", plain<Unary::kExp>},
    {"Floor", plain<Unary::kFloor>},
    {"Gelu", gelu},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", plain<Unary::kHardSwish>},
    {"LeakyRelu", with_alpha<Unary::kLeakyRelu>},
    {"Log", plain<Unary::kLog>},
    {"Mish", plain<Unary::kMish>},
    {"Neg", plain<Unary::kNeg>},
    {"Pow", power},
    {"Reciprocal", plain<Unary::kReciprocal>},
    {"Relu", relu},
    {"Selu", selu},
    {"Sigmoid", plain<Unary::kSigmoid>},
    {"Sin", plain<Unary::kSin>},
    {"Softplus", plain<Unary::kSoftplus>},
    {"Sqrt", plain<Unary::kSqrt>},
    {"Swish", swish},
    {"Tanh", plain<Unary::kTanh>},
    {"ThresholdedRelu", with_alpha<Unary::kThresholdedRelu>},

    {fused::id(fused::kBfloat16Rounding), plain<Unary::kRoundToBfloat16>},
    {fused::id(fused::kFloat16Rounding), plain<Unary::kRoundToFloat16>},
    {fused::id(fused::kGelu), plain<Unary::kGelu>},
    {fused::id(fused::kGeluTanh), plain<Unary::kGeluTanh>},
    {fused::id(fused::kHardSwish), plain<Unary::kHardSwish>},
    {fused::id(fused::kRounding), round_to_grid},
    {fused::id(fused::kSilu), plain<Unary::kSilu>},
});

struct OperationRow {
  OperatorId op;
  Binary operation;
};

constexpr auto kOperations = std::to_array<OperationRow>({
    {"Add", Binary::kAdd},
    {"Div", Binary::kDiv},
    {"Max", Binary::kMax},
    {"Min", Binary::kMin},
    {"Mul", Binary::kMul},
    {"PRelu", Binary::kPRelu},
    {"Sub", Binary::kSub},
    {"Sum", Binary::kAdd},
});

}  // namespace

std::optional<Function> function_of(const Node& node, PlanBuilder& builder) {
  const FunctionRow* row = find_row(kFunctions, node);
  return row != nullptr ? row->function(node, builder) : std::nullopt;
}

std::optional<Binary> operation_of(const Node& node) {
  const OperationRow* row = find_row(kOperations, node);
  return row != nullptr ? std::optional(row->operation) : std::nullopt;
}

}  // namespace pellucid::cpu
