#include "gpu/lowering/formula.h"

#include <algorithm>
#include <array>

#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"
#include "ops/schema/operator_id.h"

namespace pellucid::gpu {
namespace {

using enum Operation;

constexpr TypeSet kFloatOrBool = kSetOf<ElementType::kFloat32, ElementType::kBool>;
/// A float holds too few of the integers to compute with them, but a Cast only rounds.
constexpr TypeSet kCastable =
    kFloatOrBool | kSetOf<ElementType::kUint8, ElementType::kInt32, ElementType::kInt64>;

struct Spelling {
  OperatorId op;
  Operation operation;
};

constexpr auto kFunctions = std::to_array<Spelling>({
    {"Abs", kAbs},
    {"Atan", kAtan},
    {"Ceil", kCeil},
    {"Celu", kCelu},
    {"Cos", kCos},
    {"Elu", kElu},
    {"Erf", kErf},
    {"Exp", kExp},
    {"Floor", kFloor},
    {"Gelu", kGelu},
    {"HardSigmoid", kHardSigmoid},
    {"HardSwish", kHardSwish},
    {"IsNaN", kIsNan},
    {"LeakyRelu", kLeakyRelu},
    {"Log", kLog},
    {"Mish", kMish},
    {"Neg", kNeg},
    {"Not", kNot},
    {"Reciprocal", kReciprocal},
    {"Relu", kRelu},
    {"Selu", kSelu},
    {"Sigmoid", kSigmoid},
    {"Sin", kSin},
    {"Softplus", kSoftplus},
    {"Sqrt", kSqrt},
    {"Swish", kSwish},
    {"Tanh", kTanh},
    {"ThresholdedRelu", kThresholdedRelu},

    {fused::id(fused::kGelu), kGelu},
    {fused::id(fused::kGeluTanh), kGeluTanh},
    {fused::id(fused::kHardSwish), kHardSwish},
});

constexpr auto kCombinations = std::to_array<Spelling>({
    {"Add", kAdd},
    {"And", kMin},
    {"Div", kDiv},
    {"Equal", kEqual},
    {"Greater", kGreater},
    {"GreaterOrEqual", kGreaterOrEqual},
    {"Less", kLess},
    {"LessOrEqual", kLessOrEqual},
    {"Max", kMax},
    {"Min", kMin},
    {"Mul", kMul},
    {"Or", kMax},
    {"Pow", kPow},
    {"PRelu", kPRelu},
    {"Sub", kSub},
    {"Sum", kAdd},
    {"Xor", kNotEqual},
});

/// For a node that maps its first input.
std::optional<Instruction> function_of(const Node& node, PlanBuilder& builder) {
  if (node.is("Cast")) {
    const bool to_bool = builder.fact(node.outputs[0]).type == ElementType::kBool;
    return Instruction{to_bool ? kNonZero : kIdentity};
  }
  if (node.is("Clip")) {
    const auto bounds = clip_bounds(node, builder.input_facts(node));
    if (!bounds) return std::nullopt;
    return Instruction{
        kClip, {}, static_cast<float>(bounds->least), static_cast<float>(bounds->most)};
  }
  if (node.is("Gelu") && attribute<std::string>(node, "approximate") == "tanh")
    return Instruction{kGeluTanh};
  if (node.is_fused(fused::kSilu)) return Instruction{kSwish, {}, 1};
  const Spelling* spelling = find_row(kFunctions, node);
  if (spelling == nullptr) return std::nullopt;
  const auto coefficient = [&](std::string_view name) {
    return default_attribute(node, name) != nullptr ? attribute<float>(node, name) : 0;
  };
  return Instruction{spelling->operation,
                     {},
                     coefficient("alpha"),
                     coefficient(node.is("Selu") ? "gamma" : "beta")};
}

Elementwise::Storage storage_of(ElementType type) {
  using enum Elementwise::Storage;
  if (type == ElementType::kFloat32) return kFloat;
  if (type == ElementType::kInt64) return kInt64;
  return type == ElementType::kInt32 ? kInt32 : kByte;
}

}  // namespace

Formula::Term Formula::input(Source source) {
  sources_.push_back(std::move(source));
  return apply({kLoad, {static_cast<uint8_t>(sources_.size() - 1)}});
}

Formula::Term Formula::apply(Instruction instruction) {
  instructions_.push_back(instruction);
  return static_cast<Term>(instructions_.size() - 1);
}

Formula::Term Formula::term_of(std::string_view value) {
  const auto [entry, is_new] = terms_.try_emplace(value);
  if (is_new) entry->second = input(value);
  return entry->second;
}

bool Formula::add(const Node& node) {
  const auto has_type = [&](const std::string& value, TypeSet types) {
    return types.contains(target_.builder.fact(value).type);
  };
  const auto is_readable = [&](const std::string& value) {
    return value.empty() || has_type(value, node.is("Cast") ? kCastable : kFloatOrBool);
  };
  if (!node.has_output(0) || !has_type(node.outputs[0], kFloatOrBool) ||
      !std::ranges::all_of(node.inputs, is_readable)) {
    return false;
  }
  const std::optional<Term> result = translate(node);
  if (result) name(node.outputs[0], *result);
  return result.has_value();
}

std::optional<Formula::Term> Formula::translate(const Node& node) {
  PlanBuilder& builder = target_.builder;
  const auto argument = [&](size_t i) { return term_of(node.inputs[i]); };
  if (auto function = function_of(node, builder)) {
    function->arguments = {argument(0)};
    return apply(*function);
  }
  if (node.is("Where")) return apply({kWhere, {argument(0), argument(1), argument(2)}});
  if (has_known_statistics(node, builder)) {
    const auto [mean, scale, shift] = batch_norm_map(node, builder);
    const Term centered = apply({kSub, {argument(0), input(mean)}});
    return apply({kMultiplyAdd, {centered, input(scale), input(shift)}});
  }
  const Spelling* combination = find_row(kCombinations, node);
  if (combination == nullptr || !broadcasts_as_numpy(node, builder)) return std::nullopt;
  Term result = argument(0);
  if (node.inputs.size() == 1) return apply({kIdentity, {result}});
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    result = apply({combination->operation, {result, argument(i)}});
  }
  return result;
}

bool Formula::fits(int output_rank) const {
  return output_rank <= kMostAxes && sources_.size() <= kMostInputs &&
         instructions_.size() <= Elementwise::kMostInstructions;
}

void Formula::emit(const Operand& output) const {
  PlanBuilder& builder = target_.builder;
  std::vector<Operand> operands;
  for (const Source& source : sources_) {
    if (const auto* value = std::get_if<std::string_view>(&source)) {
      operands.push_back(builder.input(*value));
    } else if (const auto* constant = std::get_if<Tensor>(&source)) {
      operands.push_back(embedded(*constant, builder));
    } else if (const auto* vector = std::get_if<PerChannel>(&source)) {
      const Operand channels = builder.input(vector->value);
      Shape column(output.rank() - 1, 1);
      column[0] = channels.size();
      operands.push_back(channels.viewed(channels.reshaped(column).value()));
    } else {
      operands.push_back(output);
    }
  }

  std::vector<Layout> layouts;
  layouts.reserve(operands.size());
  for (const Operand& operand : operands) layouts.push_back(operand.broadcast(output.shape));
  const Walk walk = walk_of(layouts, row_major(output.rank())).value();
  Elementwise kernel{.grid = walk.grid,
                     .length = static_cast<int>(instructions_.size()),
                     .gives_booleans = output.type == ElementType::kBool};
  std::ranges::copy(instructions_, kernel.instructions.begin());
  Addresses addresses;
  for (size_t i = 0; i < operands.size(); ++i) {
    kernel.inputs[i] = {storage_of(operands[i].type), walk.steps[i]};
    addresses[i] = operands[i].address;
  }

  // An output that is read already holds something, and cannot lie over an input.
  if (std::ranges::count(operands, output) == 0) {
    for (const Operand& operand : operands) {
      const auto shares = [&](const Operand& other) {
        return other.address.buffer == operand.address.buffer;
      };
      if (std::ranges::count_if(operands, shares) == 1) builder.allow_in_place(output, operand);
    }
  }
  target_.emit({kernel}, output.address, addresses);
}

bool lower_elementwise(const Node& node, const Target& target) {
  Formula formula(target);
  const auto nodes =
      node.is_fused(fused::kElementwise) ? std::span(node.body) : std::span(&node, 1);
  if (!std::ranges::all_of(nodes, [&](const Node& each) { return formula.add(each); }) ||
      !formula.fits(target.builder.fact(node.outputs[0]).rank())) {
    return false;
  }
  formula.emit(target.output_of(node));
  target.builder.name_kernel(StepKind::kElementwise);
  return true;
}

}  // namespace pellucid::gpu
