#include "tools/verify/bounds/error_bounds.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <deque>
#include <limits>

#include "core/numeric/convert.h"
#include "ops/control/control.h"
#include "ops/quantized/quantization.h"
#include "ops/quantized/quantized_gemm.h"
#include "ops/schema/operator_id.h"
#include "ops/schema/traits.h"
#include "ops/shapes/broadcast.h"
#include "tools/verify/bounds/sensitivity.h"
#include "tools/verify/bounds/sum_bounds.h"
#include "tools/verify/graph_values.h"
#include "tools/verify/precision.h"

namespace pellucid {
namespace {

using enum ElementType;

/// For Trait::kCancels, the size of the terms is this times the argument's magnitude, taken between
/// 1 and 32.
constexpr double kCancelledTerms = 1.0 / 64;
/// The share of the tolerance for a result that is rounded once.
constexpr double kOneRounding = 1.0 / 16;
/// The typical magnitude, which stands in for terms that are not known, counts this many times.
constexpr double kUnknownTerms = kDefaultTolerance / kStepTolerance;

bool is_real(const Tensor& tensor) { return kFloats.kSet.contains(tensor.type()); }
bool is_half(const Tensor& tensor) { return kHalfTypes.kSet.contains(tensor.type()); }
bool is_container(const Tensor& tensor) { return kContainers.contains(tensor.type()); }

/// Whether bound_jump() is the node's rule.
bool moves_by_jumps(const Node& node) {
  return has_trait(node, Trait::kPiecewiseConstant | Trait::kCasts) || node.is("BitCast");
}

template <typename Test>
bool any_input(Estimates inputs, Test test) {
  return std::ranges::any_of(inputs, [&](const Estimate* each) { return each && test(*each); });
}

bool holds_powers_of_two(const Tensor& tensor) {
  return std::ranges::all_of(to_doubles(tensor), [](double value) {
    int exponent = 0;
    return std::abs(std::frexp(value, &exponent)) == 0.5;
  });
}

/// An integer or a short binary fraction. Any other number is exact only by accident.
bool is_round(float value) {
  constexpr uint32_t kLastBits = 0xFF;
  return std::trunc(value) == value || (std::bit_cast<uint32_t>(value) & kLastBits) == 0;
}

/// Marks the results that have exact arguments and need no rounding themselves.
void mark_exact_results(const Node& node, Estimates inputs, Estimate& y) {
  const auto has_none = [](const Estimate& x) { return !x.is_certain() && x.exact.empty(); };
  if (y.held.type() != kFloat32 || any_input(inputs, has_none)) return;
  std::vector<Tensor> wide;
  for (const Estimate* x : inputs) wide.push_back(x ? convert(x->value, kFloat64) : Tensor());
  const std::vector<double> precise = to_doubles(evaluate_with(node, wide).front());
  const std::span<const float> values = y.value.values<float>();
  y.exact.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    y.exact[i] = precise[i] == values[i] && is_round(values[i]);
  }
  for (const Estimate* x : inputs) {
    if (x == nullptr || x->is_all_exact()) continue;
    Tensor own(kBool, x->value.shape());
    for (int64_t i = 0; i < own.size(); ++i) own.values<bool>()[i] = x->is_exact_at(i);
    const Tensor spread = broadcast_to(own, y.value.shape());
    for (size_t i = 0; i < values.size(); ++i) y.exact[i] = y.exact[i] && spread.values<bool>()[i];
  }
}

void bound_function(const Node& node, Estimates inputs, double tolerance, Estimate& y) {
  y.widen(corner_distances(node, inputs, y.value));
  if (has_trait(node, Trait::kSumsInputs)) {
    for (const Estimate* x : inputs) {
      std::vector<double> terms = finite_magnitudes(broadcast_to(x->value, y.value.shape()));
      for (double& term : terms) term *= tolerance;
      y.widen(terms);
    }
  } else {
    y.widen_by(tolerance, precision_of(y.value.type())->least_normal);
  }
  if (has_trait(node, Trait::kCancels)) {
    std::vector<double> terms = finite_magnitudes(inputs[0]->value);
    for (double& term : terms) term = std::clamp(term, 1.0, 32.0) * kCancelledTerms * tolerance;
    y.widen(terms);
  }
  mark_exact_results(node, inputs, y);
}

/// A result may be on the other side of a jump only where an argument is within its radius of it.
void bound_jump(const Node& node, Estimates inputs, Estimate& y) {
  if (node.is("Cast") && kFloats.kSet.contains(y.held.type())) {
    // No jump, and integer sums keep the radius that they would have as floats.
    y.radius = inputs[0]->radius;
    if (y.held.type() == inputs[0]->held.type() || !is_real(inputs[0]->held)) {
      y.exact = inputs[0]->exact;
    } else if (!y.is_certain()) {
      y.widen_by(std::numeric_limits<float>::epsilon());
    }
    return;
  }
  Node probe = node;
  // Both ends of an interval can be unequal to a number within it.
  if (node.is("Equal")) probe.op_type = "Less";
  if (any_input(inputs, [](const Estimate& x) { return !x.is_all_exact(); })) {
    y.widen(corner_distances(probe, inputs, Tensor(), Corners::kOfInexactElements));
    y.is_coarse = true;
  }
}

void bound_quantize(const Node& node, Estimates inputs, double tolerance, Estimate& y) {
  Estimate x = *inputs[0];
  const bool divides_exactly = holds_powers_of_two(inputs[1]->value) && !is_half(x.held);
  if (!divides_exactly) {
    x.exact.clear();
    x.widen_by(is_half(x.held) ? 4 * precision_of(x.held.type())->half_unit : tolerance);
  }
  std::vector<const Estimate*> widened(inputs.begin(), inputs.end());
  widened[0] = &x;
  y.widen(corner_distances(node, widened, y.value, Corners::kOfInexactElements));
  y.is_coarse = true;
}

void bound_dequantize(const Node& node, Estimates inputs, double tolerance, Estimate& y) {
  y.widen(corner_distances(node, inputs, y.value));
  if (!y.is_certain() || !holds_powers_of_two(inputs[1]->value))
    y.widen_by(tolerance * kOneRounding);
}

void bound_dynamic_quantize(const Estimate& x, double tolerance, std::span<Estimate> outputs) {
  Estimate& scale = outputs[1];
  Estimate& zero_point = outputs[2];
  scale.widen_by(tolerance * kOneRounding);
  if (!x.is_certain()) {
    scale.widen_by(0, 2 * std::ranges::max(x.radius) / UINT8_MAX);
    zero_point.widen_by(0, 1);
  }
  const Node quantize = plain_node("QuantizeLinear", 3);
  bound_quantize(quantize, std::array<const Estimate*, 3>{&x, &scale, &zero_point}, tolerance,
                 outputs[0]);
}

/// Bounds a product of quantized tensors as the formula in float32 that it stands for.
class QuantizedFormula {
 public:
  QuantizedFormula(const Node& node, Estimates inputs, double tolerance)
      : node_(node), form_(*quantized_gemm_form(node)), inputs_(inputs), tolerance_(tolerance) {}

  const Estimate& result() {
    std::vector<const Estimate*> operands{factor(0), factor(1)};
    if (const Estimate* bias = input(form_.bias)) {
      const Estimate* step =
          apply("Mul", {input(form_.factors[0].scale), input(form_.factors[1].scale)});
      operands.push_back(apply("Mul", {as_floats(bias), step}));
    }
    const Estimate* sums =
        apply(form_.is_convolution ? "Conv" : "MatMul", operands, node_.attributes);
    const Estimate* scale = input(form_.result.scale);
    if (scale == nullptr) return *sums;
    return *apply("QuantizeLinear", {sums, scale, input(form_.result.zero_point)});
  }

 private:
  const Estimate* input(size_t index) const {
    return index < inputs_.size() ? inputs_[index] : nullptr;
  }

  const Estimate* as_floats(const Estimate* x) {
    Estimate& floats = made_.emplace_back(*x);
    floats.held = floats.value = convert(x->value, kFloat32);
    return &floats;
  }

  /// A scale or zero point, under a shape that broadcasts to its factor.
  const Estimate* aligned(const Estimate* parameter, int side) {
    Shape shape = parameter->value.shape();
    if (parameter->value.size() == 1) shape.clear();
    if (shape.size() == 1 && form_.is_convolution) {
      shape.resize(input(form_.factors[side].values)->value.rank(), 1);
    }
    if (shape.size() == 1 && side == 0) shape.push_back(1);
    as_floats(parameter);
    made_.back().held = made_.back().value = made_.back().value.reshaped(shape);
    return &made_.back();
  }

  const Estimate* factor(int side) {
    const Estimate* x = as_floats(input(form_.factors[side].values));
    if (const Estimate* zero_point = input(form_.factors[side].zero_point)) {
      x = apply("Sub", {x, aligned(zero_point, side)}, {}, true);
    }
    const Estimate* scale = input(form_.factors[side].scale);
    if (scale == nullptr) return x;
    return apply("Mul", {x, aligned(scale, side)}, {}, holds_powers_of_two(scale->value));
  }

  const Estimate* apply(std::string op_type, const std::vector<const Estimate*>& operands,
                        const Attributes& attributes = {}, bool is_exact = false) {
    Node node = plain_node(std::move(op_type), operands.size());
    node.attributes = attributes;
    Estimate& y = made_.emplace_back(Estimate::of(evaluate_with(node, values_of(operands))[0]));
    if (is_exact) {
      y.widen(corner_distances(node, operands, y.value));
    } else {
      bound_errors(node, operands, node.is("Mul") ? tolerance_ * kOneRounding : tolerance_,
                   {&y, 1});
    }
    return &y;
  }

  const Node& node_;
  const QuantizedGemmForm& form_;
  Estimates inputs_;
  double tolerance_;
  std::deque<Estimate> made_;
};

void bound_quantized_gemm(const Node& node, Estimates inputs, double tolerance, Estimate& y) {
  QuantizedFormula formula(node, inputs, tolerance);
  const Estimate& result = formula.result();
  y.radius = result.radius;
  if (y.held.type() != kInt32) {
    y.is_coarse = true;
    y.widen(distances(y.value, result.value));
  } else if (!any_input(inputs, [](const Estimate& x) { return !x.is_all_exact(); })) {
    y.exact.assign(y.radius.size(), true);
  }
}

/// False when the node has no rule.
bool bound_by_rule(const Node& node, Estimates inputs, double tolerance,
                   std::span<Estimate> outputs) {
  Estimate& y = outputs[0];
  if (node.is("DynamicQuantizeLinear")) {
    if (outputs[1].held.size() * outputs[2].held.size() == 0) return false;
    bound_dynamic_quantize(*inputs[0], tolerance, outputs);
  } else if (never_rounds(node)) {
    if (!any_input(inputs, [](const Estimate& x) { return !x.is_certain(); })) return true;
    const bool is_exact = !any_input(inputs, [](const Estimate& x) { return !x.is_all_exact(); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_numeric(outputs[i].value.type())) continue;
      outputs[i].widen(corner_distances(node, inputs, outputs[i].value, Corners::kOfAll, i));
      if (is_exact) outputs[i].exact.assign(outputs[i].radius.size(), true);
    }
  } else if (node.is("QuantizeLinear")) {
    bound_quantize(node, inputs, tolerance, y);
  } else if (node.is("DequantizeLinear")) {
    bound_dequantize(node, inputs, tolerance, y);
  } else if (OperatorId(node) == OperatorId(kMicrosoftDomain, "GatherBlockQuantized")) {
    y.widen(corner_distances(node, inputs, y.value));
    y.widen_by(tolerance * kOneRounding);
  } else if (quantized_gemm_form(node) != nullptr) {
    bound_quantized_gemm(node, inputs, tolerance, y);
  } else if (!is_real(y.value)) {
    return false;
  } else if (node.is("Softmax")) {
    bound_softmax(node, *inputs[0], tolerance, y);
  } else if (has_trait(node, Trait::kFusibleElementwise | Trait::kSumsInputs)) {
    bound_function(node, inputs, tolerance, y);
  } else {
    return bound_sum(node, inputs, tolerance, y);
  }
  return true;
}

/// For an operator whose terms are not known.
void bound_by_magnitude(const Node& node, Estimates inputs, double tolerance, bool can_probe,
                        std::span<Estimate> outputs) {
  if (can_probe) add_sensitivity(node, inputs, tolerance * kOneRounding / 2, outputs);
  for (Estimate& y : outputs) {
    if (!is_real(y.value)) continue;
    const TypePrecision precision = precision_of(y.held.type()).value();
    const double fraction = is_half(y.held) ? precision.tolerance : kUnknownTerms * tolerance;
    y.widen_by(fraction, fraction * std::max(typical_magnitude(y.value), precision.least_normal));
  }
}

bool handles_containers(const Node& node, Estimates inputs, std::span<const Estimate> outputs) {
  const auto holds_container = [](const Estimate& x) { return is_container(x.held); };
  return runs_subgraphs(node) || any_input(inputs, holds_container) ||
         std::ranges::any_of(outputs, holds_container);
}

bool has_no_wide_form(const Node& node, std::span<const Tensor> results) {
  return moves_by_jumps(node) || runs_subgraphs(node) || std::ranges::any_of(results, is_container);
}

}  // namespace

bool reads_halves_rounded(const Node& node, std::span<const Tensor> results) {
  return has_no_wide_form(node, results) || has_trait(node, Trait::kKeepsHalves);
}

std::vector<Estimate> central_values(const Node& node, Estimates inputs,
                                     std::span<const Tensor> results) {
  std::vector<Estimate> outputs(results.size());
  std::ranges::transform(results, outputs.begin(), &Estimate::of);
  if (has_no_wide_form(node, results) || handles_containers(node, inputs, outputs) ||
      find_random(node) != nullptr ||
      !any_input(inputs, [](const Estimate& x) { return is_half(x.held); })) {
    return outputs;
  }
  unless_refused([&] {
    const std::vector<Tensor> wide = evaluate_with(node, values_of(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (wide[i].shape() != results[i].shape()) continue;
      outputs[i].value = Estimate::of(wide[i]).value;
      outputs[i].held = is_half(results[i]) ? convert(wide[i], results[i].type()) : wide[i];
    }
  });
  return outputs;
}

void bound_errors(const Node& node, Estimates inputs, double tolerance,
                  std::span<Estimate> outputs) {
  const bool is_plain = !handles_containers(node, inputs, outputs) && find_random(node) == nullptr;
  const bool is_jump = is_plain && moves_by_jumps(node);
  bool is_bounded = false;
  if (is_plain && is_numeric(outputs[0].value.type())) {
    unless_refused([&] {
      if (is_jump) bound_jump(node, inputs, outputs[0]);
      is_bounded = is_jump || bound_by_rule(node, inputs, tolerance, outputs);
    });
  }
  if (!is_bounded) bound_by_magnitude(node, inputs, tolerance, is_plain, outputs);

  const bool rounds = is_plain && !is_jump && !never_rounds(node);
  for (Estimate& y : outputs) {
    if (rounds && is_half(y.held)) {
      const TypePrecision precision = precision_of(y.held.type()).value();
      // Widening also gives factors such as 1 / 6 their full precision back.
      const double share = precision.half_unit * (node.is("Mul") || node.is("Div") ? 2 : 1);
      y.widen_by(share, share * precision.least_normal);
      y.exact.clear();
    }
    if (std::ranges::all_of(y.radius, [](double radius) { return radius == 0; })) y.radius.clear();
    if (std::ranges::count(y.exact, true) == 0) y.exact.clear();
    y.is_coarse |= is_half(y.held) || any_input(inputs, std::mem_fn(&Estimate::is_coarse));
  }
}

}  // namespace pellucid
