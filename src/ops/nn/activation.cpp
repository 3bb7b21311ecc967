// Activation functions. NaN passes through all but Shrink and ThresholdedRelu, which define it as
// 0.

#include <cmath>
#include <numbers>
#include <vector>

#include "core/fail.h"
#include "ops/math/elementwise.h"
#include "ops/schema/arguments.h"
#include "ops/schema/families.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

constexpr int kClipBoundsAreInputsSince = 11;

constexpr auto kReluTypes = kFloats + kSignedIntegers;
constexpr auto kPreluTypes = kFloats + kWideIntegers;

constexpr auto kRelu = []<typename T>(T x) { return kMaximum(x, T{0}); };
constexpr auto kPrelu = []<typename T>(T x, T slope) { return x < T{0} ? kMultiply(x, slope) : x; };

/// `most` wins where the bounds cross.
template <typename T>
T clip(T x, T least, T most) {
  return kMinimum(kMaximum(x, least), most);
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double hyperbolic_tangent(double x) { return std::tanh(x); }
double hard_swish(double x) { return x * clip(x / 6 + 0.5, 0.0, 1.0); }

/// log(1 + exp(x)), in a form that neither overflows nor rounds the negative tail to zero.
double softplus(double x) { return kRelu(x) + std::log1p(std::exp(-std::abs(x))); }

double mish(double x) { return x * std::tanh(softplus(x)); }
double softsign(double x) { return x / (1 + std::abs(x)); }

/// erfc(-z) is 1 + erf(z) without the cancellation in the negative tail.
double gelu(double x) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); }

/// sigmoid(2z) is (1 + tanh(z)) / 2, likewise.
double gelu_by_tanh(double x) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(2 * kRootOfTwoOverPi * (x + 0.044715 * x * x * x));
}

bool approximates_by_tanh(const Node& node) {
  return choice_of(node, "approximate", {"none", "tanh"}) == 1;
}

void infer_gelu(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  approximates_by_tanh(node);
  same_as_input(node, inputs, outputs);
}

void run_gelu(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  map_reals(inputs[0], outputs[0], approximates_by_tanh(node) ? gelu_by_tanh : gelu);
}

void run_leaky_relu(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double alpha = attribute<float>(node, "alpha");
  map_reals(inputs[0], outputs[0], [=](double x) { return kPrelu(x, alpha); });
}

void run_elu(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double alpha = attribute<float>(node, "alpha");
  map_reals(inputs[0], outputs[0], [=](double x) { return x < 0 ? alpha * std::expm1(x) : x; });
}

void run_celu(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double alpha = attribute<float>(node, "alpha");
  map_reals(inputs[0], outputs[0],
            [=](double x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
}

void run_selu(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double alpha = attribute<float>(node, "alpha");
  const double gamma = attribute<float>(node, "gamma");
  map_reals(inputs[0], outputs[0],
            [=](double x) { return gamma * (x < 0 ? alpha * std::expm1(x) : x); });
}

void run_swish(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double alpha = attribute<float>(node, "alpha");
  map_reals(inputs[0], outputs[0], [=](double x) { return x * sigmoid(alpha * x); });
}

/// For SwiGLU and GeGLU, whose two inputs do not broadcast.
void infer_gated(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (node.is("GeGLU")) approximates_by_tanh(node);
  require_same_type(inputs);
  if (inputs[0].dims) require_dims(&inputs[1], *inputs[0].dims, "B");
  outputs[0] = {.type = inputs[0].type, .dims = inputs[inputs[0].dims ? 0 : 1].dims};
}

template <ReferenceKernel kGate>
void run_gated(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  kGate(node, inputs, outputs);
  zip_elements(kFloats, {outputs[0], inputs[1]}, outputs[0], kMultiply);
}

void run_thresholded_relu(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double alpha = attribute<float>(node, "alpha");
  map_reals(inputs[0], outputs[0], [=](double x) { return x > alpha ? x : 0; });
}

void run_shrink(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double bias = attribute<float>(node, "bias");
  const double threshold = attribute<float>(node, "lambd");
  std::vector<double> values = to_doubles(inputs[0]);
  for (double& x : values) x = x < -threshold ? x + bias : x > threshold ? x - bias : 0;
  store_doubles(std::move(values), outputs[0]);
}

void run_hard_sigmoid(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double alpha = attribute<float>(node, "alpha");
  const double beta = attribute<float>(node, "beta");
  map_reals(inputs[0], outputs[0], [=](double x) { return clip(alpha * x + beta, 0.0, 1.0); });
}

void infer_prelu(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  outputs[0] = {.type = inputs[0].type, .dims = broadcast_operand_dims(node, inputs)};
}

ClipBounds bounds_from_attributes(const Node& node) {
  return {node.attributes.real("min", kBottom<float>), node.attributes.real("max", kTop<float>)};
}

void infer_clip(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (node.opset < kClipBoundsAreInputsSince) {
    if (node.has_input(1) || node.has_input(2)) {
      fail(ErrorKind::kInvalidGraph, "the bounds are attributes, not inputs, before opset 11");
    }
    require_type(inputs[0], kReals, "before opset 11, the input");
    bounds_from_attributes(node);
  }
  require_same_type(inputs);
  if (const Fact* least = inputs.find(1)) require_one_element(*least, "min");
  if (const Fact* most = inputs.find(2)) require_one_element(*most, "max");
  same_as_input(node, inputs, outputs);
}

void run_clip(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (node.opset < kClipBoundsAreInputsSince) {
    const ClipBounds bounds = bounds_from_attributes(node);
    map_reals(inputs[0], outputs[0], [=](double x) { return clip(x, bounds.least, bounds.most); });
    return;
  }
  // Not by clip_bounds(): a double does not hold every int64.
  visit_type(kNumbers, inputs[0].type(), [&]<typename T>(T) {
    const T least = inputs.find(1) ? inputs[1].values<T>()[0] : kBottom<T>;
    const T most = inputs.find(2) ? inputs[2].values<T>()[0] : kTop<T>;
    map_elements(Types<T>(), inputs[0], outputs[0], [=](T x) { return clip(x, least, most); });
  });
}

std::optional<double> bound_from_input(const Fact* input, double fallback) {
  if (input == nullptr) return fallback;
  if (!input->value) return std::nullopt;
  return to_doubles(*input->value).at(0);
}

}  // namespace

std::optional<ClipBounds> clip_bounds(const Node& node, Inputs<Fact> inputs) {
  if (node.opset < kClipBoundsAreInputsSince) return bounds_from_attributes(node);
  const std::optional<double> least = bound_from_input(inputs.find(1), kBottom<double>);
  const std::optional<double> most = bound_from_input(inputs.find(2), kTop<double>);
  if (!least || !most) return std::nullopt;
  return ClipBounds{*least, *most};
}

std::span<const Operator> activation_operators() {
  using enum Trait;
  static const std::vector<Operator> kOperators = {
      elementwise("Relu", 1, {}, kReluTypes + kHalfTypes, same_as_input,
                  map_kernel<kReluTypes, kRelu>)
          .revised_in({6, 13, 14})
          .with(kFusibleElementwise | kFusibleActivation | kExact),
      elementwise("LeakyRelu", 1, {}, kReals, same_as_input, run_leaky_relu)
          .revised_in({6, 16})
          .with({{"alpha", 0.01F}})
          .with(kFusibleElementwise | kFusibleActivation | kKeepsExact),
      elementwise("PRelu", 1, {2, 2}, kPreluTypes + kHalfTypes, infer_prelu,
                  zip_kernel<kPreluTypes, kPrelu>)
          .revised_in({6, 7, 9, 16})
          .with(kFusibleElementwise | kFusibleActivation | kKeepsExact),
      elementwise("Clip", 1, {1, 3}, kNumbers + kHalfTypes, infer_clip, run_clip)
          .revised_in({6, 11, 12, 13})
          .with({AttributeSchema("max", AttributeType::kFloat).before(6),
                 AttributeSchema("min", AttributeType::kFloat).before(6),
                 AttributeSchema("max", std::numeric_limits<float>::max()).since(6).before(11),
                 AttributeSchema("min", std::numeric_limits<float>::lowest()).since(6).before(11)})
          .with(kFusibleElementwise | kFusibleActivation | kExact),
      elementwise("Sigmoid", 1, {}, kReals, same_as_input, real_kernel<sigmoid>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kFusibleActivation | kCancels),
      elementwise("Tanh", 1, {}, kReals, same_as_input, real_kernel<hyperbolic_tangent>)
          .revised_in({6, 13})
          .with(kFusibleElementwise | kFusibleActivation),
      elementwise("HardSigmoid", 1, {}, kReals, same_as_input, run_hard_sigmoid)
          .revised_in({6, 22})
          .with({{"alpha", 0.2F}, {"beta", 0.5F}})
          .with(kFusibleElementwise | kFusibleActivation | kCancels),
      elementwise("HardSwish", 14, {}, kReals, same_as_input, real_kernel<hard_swish>)
          .revised_in({22})
          .with(kFusibleElementwise | kFusibleActivation | kCancels),
      elementwise("Softplus", 1, {}, kReals, same_as_input, real_kernel<softplus>)
          .revised_in({22})
          .with(kFusibleElementwise | kCancels),
      elementwise("Gelu", 20, {}, kReals, infer_gelu, run_gelu)
          .with({{"approximate", "none"}})
          .with(kFusibleElementwise | kFusibleActivation | kCancels),
      elementwise("Elu", 1, {}, kReals, same_as_input, run_elu)
          .revised_in({6, 22})
          .with({{"alpha", 1.0F}})
          .with(kFusibleElementwise | kCancels),
      elementwise("Celu", 12, {}, kReals, same_as_input, run_celu)
          .revised_in({28})
          .with({{"alpha", 1.0F}})
          .with(kFusibleElementwise | kCancels),
      elementwise("Selu", 6, {}, kReals, same_as_input, run_selu)
          .revised_in({22})
          .with({{"alpha", 1.6732632F}, {"gamma", 1.050701F}})
          .with(kFusibleElementwise | kCancels),
      elementwise("Swish", 24, {}, kReals, same_as_input, run_swish)
          .with({{"alpha", 1.0F}})
          .with(kFusibleElementwise | kCancels),
      elementwise("SwiGLU", 28, {2, 2}, kReals, infer_gated, run_gated<run_swish>)
          .with({{"alpha", 1.0F}}),
      elementwise("GeGLU", 29, {2, 2}, kReals, infer_gated, run_gated<run_gelu>)
          .with({{"approximate", "none"}}),
      elementwise("Mish", 18, {}, kReals, same_as_input, real_kernel<mish>)
          .revised_in({22})
          .with(kFusibleElementwise | kCancels),
      elementwise("Softsign", 1, {}, kReals, same_as_input, real_kernel<softsign>).revised_in({22}),
      elementwise("ThresholdedRelu", 10, {}, kReals, same_as_input, run_thresholded_relu)
          .revised_in({22})
          .with({{"alpha", 1.0F}})
          .with(kFusibleElementwise | kDiscontinuous),
      elementwise("Shrink", 9, {}, kNumbers + kHalfTypes, same_as_input, run_shrink)
          .with({{"bias", 0.0F}, {"lambd", 0.5F}})
          .with(kDiscontinuous),
  };
  return kOperators;
}

}  // namespace pellucid
