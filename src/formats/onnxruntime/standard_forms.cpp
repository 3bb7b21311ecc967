#include "formats/onnxruntime/standard_forms.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/fail.h"

namespace pellucid::dialects {
namespace {

/// For an operator whose axes became an input in opset `input_since`.
Value with_axes(Builder& b, std::string_view op_type, const Value& x,
                const std::vector<int64_t>& axes, int input_since, Attributes attributes = {}) {
  if (b.opset() >= input_since) return b.op(op_type, {x, b.integers(axes)}, std::move(attributes));
  attributes.set("axes", axes);
  return b.op(op_type, {x}, std::move(attributes));
}

/// Turns the axes after the first so that the one at `first` leads them.
Value rotate_axes(Builder& b, const Value& x, int rank, int first) {
  if (rank < 3) fail(ErrorKind::kInvalidGraph, "an image has at least 3 axes, not {}", rank);
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + first, order.end());
  return transpose(b, x, order);
}

struct Activation {
  std::string_view name;
  /// In the order of `activation_params`.
  std::array<std::string_view, 2> parameters;
};

constexpr std::array kActivations = {
    Activation{"Clip", {"min", "max"}},
    Activation{"Elu", {"alpha"}},
    Activation{"HardSigmoid", {"alpha", "beta"}},
    Activation{"HardSwish", {"alpha", "beta"}},
    Activation{"LeakyRelu", {"alpha"}},
    Activation{"Relu"},
    Activation{"Selu", {"alpha", "gamma"}},
    Activation{"Sigmoid"},
    Activation{"Softplus"},
    Activation{"Softsign"},
    Activation{"Tanh"},
    Activation{"ThresholdedRelu", {"alpha"}},
};

/// A convolution lists them, and a Gemm has an attribute for each.
Attributes parameters_of(const Attributes& given, const Activation& activation) {
  const auto* listed = given.find<std::vector<float>>("activation_params");
  Attributes parameters;
  for (size_t i = 0; i < activation.parameters.size(); ++i) {
    const std::string_view name = activation.parameters[i];
    if (name.empty()) break;
    if (listed != nullptr && i < listed->size()) {
      parameters.set(name, (*listed)[i]);
    } else if (const auto* value = given.find<float>(fmt::format("activation_{}", name))) {
      parameters.set(name, *value);
    }
  }
  return parameters;
}

}  // namespace

Value add(Builder& b, const Value& x, const Value& addend) {
  return addend.empty() ? x : b.op("Add", {x, addend});
}

Value scale(Builder& b, const Value& x, double factor) {
  return factor == 1 ? x : b.op("Mul", {x, b.number(factor, x)});
}

Value cast(Builder& b, const Value& x, ElementType type) {
  return b.fact(x).type == type ? x : b.op("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

Value clip(Builder& b, const Value& x, float least, float most) {
  if (b.opset() < 11) return b.op("Clip", {x}, {{"min", least}, {"max", most}});
  return b.op("Clip", {x, b.number(least, x), b.number(most, x)});
}

Value reshape(Builder& b, const Value& x, const std::vector<int64_t>& shape) {
  return b.op("Reshape", {x, b.integers(shape)});
}

Value transpose(Builder& b, const Value& x, const std::vector<int64_t>& order) {
  return std::ranges::is_sorted(order) ? x : b.op("Transpose", {x}, {{"perm", order}});
}

Value channels_first(Builder& b, const Value& x, int rank) {
  return rotate_axes(b, x, rank, rank - 1);
}

Value channels_last(Builder& b, const Value& x, int rank) { return rotate_axes(b, x, rank, 2); }

Value unsqueeze(Builder& b, const Value& x, const std::vector<int64_t>& axes) {
  return with_axes(b, "Unsqueeze", x, axes, 13);
}

Value slice(Builder& b, const Value& x, int64_t axis, int64_t start, int64_t end) {
  if (b.opset() >= 10) {
    return b.op("Slice", {x, b.integers({start}), b.integers({end}), b.integers({axis})});
  }
  return b.op(
      "Slice", {x},
      {{"starts", std::vector{start}}, {"ends", std::vector{end}}, {"axes", std::vector{axis}}});
}

Value entry(Builder& b, const Value& x, int64_t index) {
  return b.op("Gather", {x, b.constant(Tensor::of<int64_t>({}, {index}))});
}

Value size_of_axis(Builder& b, const Value& x, int64_t axis) {
  return entry(b, b.op("Shape", {x}), axis);
}

Value reduce(Builder& b, std::string_view op_type, const Value& x, const std::vector<int64_t>& axes,
             bool keeps_axes) {
  return with_axes(b, op_type, x, axes, op_type == "ReduceSum" ? 13 : 18,
                   {{"keepdims", int64_t{keeps_axes}}});
}

Attributes convolution_attributes(const Builder& b) {
  return b.attributes({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
}

Value pool(Builder& b, std::string_view op_type, const Value& x) {
  Attributes attributes =
      b.attributes({"auto_pad", "count_include_pad", "kernel_shape", "pads", "strides"});
  // Saved files spell out the defaults of attributes that their opset does not have yet.
  if (b.attributes().flag("ceil_mode")) {
    b.require_opset(10, "'ceil_mode'");
    attributes.set("ceil_mode", int64_t{1});
  }
  const std::vector<int64_t> dilations = b.attributes().integers("dilations");
  if (std::ranges::count(dilations, 1) != std::ssize(dilations)) {
    b.require_opset(op_type == "MaxPool" ? 10 : 19, "'dilations'");
    attributes.set("dilations", dilations);
  }
  return b.op(op_type, {x}, std::move(attributes));
}

Value activate(Builder& b, const Value& x) {
  const std::string name = b.attributes().text("activation", "");
  if (name.empty()) return x;
  const auto found = std::ranges::find(kActivations, name, &Activation::name);
  if (found == kActivations.end()) Builder::refuse(fmt::format("the activation '{}'", name));
  Attributes parameters = parameters_of(b.attributes(), *found);
  if (name == "Clip") {
    const float least = parameters.required<float>("min");
    return clip(b, x, least, parameters.required<float>("max"));
  }
  if (name == "HardSwish") {
    parameters.set("alpha", parameters.real("alpha", 1.0F / 6));
    return b.op("Mul", {x, b.op("HardSigmoid", {x}, std::move(parameters))});
  }
  return b.op(name, {x}, std::move(parameters));
}

Value integer_gemm(Builder& b, const Value& left, const Value& right, const Value& left_zero,
                   const Value& right_zero, const Value& factor) {
  const Value sums = b.op("MatMulInteger", {left, right, left_zero, right_zero});
  return b.op("Mul", {cast(b, sums, b.type(factor)), factor});
}

}  // namespace pellucid::dialects
