// Quantized GEMM and convolution. Each is the plain MatMul or Conv, in double, of the integers less
// their zero points, whose sums are exact there. Those are then scaled once.

#include "ops/quantized/quantized_gemm.h"

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/quantized/quantization.h"
#include "ops/schema/families.h"
#include "ops/schema/registry.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

using enum ElementType;

constexpr TypeSet kInt8AndFloat8Types =
    kInt8Types.kSet | kSetOf<kFloat8E4M3Fn, kFloat8E4M3Fnuz, kFloat8E5M2, kFloat8E5M2Fnuz>;

const Operator& plain_operator(const QuantizedGemmForm& form) {
  return *find_definition({"", form.is_convolution ? "Conv" : "MatMul"});
}

/// The dims under which a scale or zero point of the factor `side` broadcasts to that factor.
Dims aligned_dims(const QuantizedGemmForm& form, int side, Dims dims, int factor_rank) {
  if (product(dims).same_as(1)) return {};
  if (dims.size() == 1 && form.is_convolution) dims.resize(factor_rank, 1);
  if (dims.size() == 1 && side == 0) dims.emplace_back(1);
  return dims;
}

/// For a scale or a zero point: one for all, or one for each row, column or filter.
void check_parameter(const QuantizedGemmForm& form, int side, const Fact& factor,
                     const Fact& parameter, std::string_view what) {
  if (!parameter.dims || !factor.dims || !product(*parameter.dims).differs_from(1)) return;
  if (form.is_convolution ? side == 0 : factor.rank() == 1) require_one_element(parameter, what);
  if (form.is_convolution) require_rank(parameter, 1, what);
  Dims allowed = *factor.dims;
  if (!form.is_convolution) allowed.end()[-1 - side] = 1;
  require_broadcasts_to(aligned_dims(form, side, *parameter.dims, factor.rank()), allowed, what);
}

void infer_quantized_gemm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const QuantizedGemmForm& form = *quantized_gemm_form(node);
  const TypeSet types = node.is("QLinearMatMul") ? kInt8AndFloat8Types : kInt8Types.kSet;
  const TypeSet scale_types = kHalfTypes.kSet | kSetOf<kFloat32>;

  std::array<Fact, 3> wide;
  std::array<const Fact*, 3> operands{};
  for (const int side : {0, 1}) {
    const Fact& factor = inputs[form.factors[side].values];
    wide[side] = {.type = kFloat64, .dims = factor.dims};
    operands[side] = &wide[side];
    require_type(factor, types, side == 0 ? "the first factor" : "the second factor");
  }
  if (const Fact* bias = inputs.find(form.bias)) {
    require_type(*bias, kSetOf<kInt32>, "the bias");
    wide[2] = {.type = kFloat64, .dims = bias->dims};
    operands[2] = &wide[2];
  }
  plain_operator(form).infer(node, Inputs<Fact>(operands), outputs);

  for (const int side : {0, 1}) {
    const Fact& factor = inputs[form.factors[side].values];
    if (const Fact* zero_point = inputs.find(form.factors[side].zero_point)) {
      require_type(*zero_point, TypeSet(factor.type), "a factor's zero point");
      check_parameter(form, side, factor, *zero_point, "a factor's zero point");
    }
    if (const Fact* scale = inputs.find(form.factors[side].scale)) {
      require_type(*scale, scale_types, "a factor's scale");
      check_parameter(form, side, factor, *scale, "a factor's scale");
    }
  }
  outputs[0].type = kInt32;
  if (const Fact* scale = inputs.find(form.result.scale)) {
    const Fact& zero_point = inputs[form.result.zero_point];
    require_type(*scale, scale_types, "the output's scale");
    require_one_element(*scale, "the output's scale");
    require_type(zero_point, types, "the output's zero point");
    require_one_element(zero_point, "the output's zero point");
    outputs[0].type = zero_point.type;
  }
}

/// Combines each element of `values`, a double tensor, with its scale or zero point.
template <typename Operation>
void combine(Tensor& values, const Tensor& parameter, const Dims& aligned, Operation operation) {
  const std::vector<double> terms =
      to_doubles(broadcast_to(parameter.reshaped(*to_numbers(aligned)), values.shape()));
  std::ranges::transform(values.values<double>(), terms, values.values<double>().begin(),
                         operation);
}

/// The values less their zero points, as doubles, in which their products add up exactly.
Tensor centered_factor(const QuantizedGemmForm& form, int side, Inputs<Tensor> inputs) {
  Tensor values = convert(inputs[form.factors[side].values], kFloat64);
  if (const Tensor* zero_point = inputs.find(form.factors[side].zero_point)) {
    combine(values, *zero_point,
            aligned_dims(form, side, to_dims(zero_point->shape()), values.rank()), std::minus());
  }
  return values;
}

/// The dims under which a scale of the factor `side` broadcasts to a result of this rank.
Dims dims_in_result(const QuantizedGemmForm& form, int side, Inputs<Tensor> inputs, int rank) {
  const Dims given = to_dims(inputs[form.factors[side].scale].shape());
  Dims dims = aligned_dims(form, side, given, rank - 1);
  // A product with a vector lacks that vector's axis.
  if (std::ssize(dims) > side && inputs[form.factors[1 - side].values].rank() == 1) {
    dims.erase(dims.end() - 1 - side);
  }
  return dims;
}

/// For each sum, its factors' scales over the result's. Rounding that to float32 first lets scales
/// such as 0.1 cancel.
Tensor multipliers(const QuantizedGemmForm& form, Inputs<Tensor> inputs, const Shape& shape) {
  Tensor result(kFloat64, shape);
  std::ranges::fill(result.values<double>(), 1);
  const auto times = [](double a, double b) { return static_cast<float>(a * b); };
  for (const int side : {0, 1}) {
    combine(result, inputs[form.factors[side].scale],
            dims_in_result(form, side, inputs, result.rank()), times);
  }
  combine(result, inputs[form.result.scale], {},
          [](double a, double b) { return static_cast<float>(a / b); });
  return result;
}

void run_quantized_gemm(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const QuantizedGemmForm& form = *quantized_gemm_form(node);
  const Tensor left = centered_factor(form, 0, inputs);
  const Tensor right = centered_factor(form, 1, inputs);
  const bool has_bias = inputs.find(form.bias) != nullptr;
  const Tensor bias = has_bias ? convert(inputs[form.bias], kFloat64) : Tensor();
  const std::array operands{&left, &right, has_bias ? &bias : nullptr};
  Tensor sums(kFloat64, outputs[0].shape());
  plain_operator(form).reference(node, Inputs<Tensor>(operands), {&sums, 1});

  // By way of int64, a sum that overflows wraps around.
  if (outputs[0].type() == kInt32) return convert_into(convert(sums, kInt64), outputs[0]);
  const Tensor factors = multipliers(form, inputs, sums.shape());
  const double zero_point = to_doubles(inputs[form.result.zero_point])[0];
  const std::optional<IntegerRange> range = quantized_range(outputs[0].type());
  const double* factor = factors.values<double>().data();
  for (double& sum : sums.values<double>()) {
    const double steps = static_cast<float>(sum) * static_cast<float>(*factor++);
    sum = range ? quantize_steps(steps, zero_point, *range) : steps + zero_point;
  }
  convert_into(sums, outputs[0]);
}

int64_t quantized_gemm_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  const QuantizedGemmForm& form = *quantized_gemm_form(node);
  const std::array factors{&inputs[form.factors[0].values], &inputs[form.factors[1].values]};
  return plain_operator(form).flops(node, Inputs<Fact>(factors), outputs);
}

Operator gemm_operator(std::string_view name, Arity inputs) {
  return {.name = name,
          .since = 10,
          .inputs = inputs,
          .types = kInt8AndFloat8Types,
          .infer = infer_quantized_gemm,
          .reference = run_quantized_gemm,
          .flops = quantized_gemm_flops};
}

constexpr size_t kNone = QuantizedInputs::kNone;
constexpr std::array<QuantizedInputs, 2> kIntegerFactors{{{0, kNone, 2}, {1, kNone, 3}}};
constexpr std::array<QuantizedInputs, 2> kLinearFactors{{{0, 1, 2}, {3, 4, 5}}};

constexpr auto kForms = std::to_array<QuantizedGemmForm>({
    {"MatMulInteger", false, kIntegerFactors},
    {"ConvInteger", true, kIntegerFactors},
    {"QLinearMatMul", false, kLinearFactors, {kNone, 6, 7}},
    {"QLinearConv", true, kLinearFactors, {kNone, 6, 7}, 8},
});

}  // namespace

std::span<const Operator> quantized_gemm_operators() {
  static const std::vector<Operator> kOperators = {
      gemm_operator("MatMulInteger", {2, 4}),
      gemm_operator("ConvInteger", {2, 4})
          .with({{"auto_pad", "NOTSET"},
                 {"dilations", AttributeType::kIntList},
                 {"group", 1},
                 {"kernel_shape", AttributeType::kIntList},
                 {"pads", AttributeType::kIntList},
                 {"strides", AttributeType::kIntList}}),
      gemm_operator("QLinearMatMul", {8, 8}).revised_in({21}),
      gemm_operator("QLinearConv", {8, 9})
          .with({{"auto_pad", "NOTSET"},
                 {"dilations", AttributeType::kIntList},
                 {"group", 1},
                 {"kernel_shape", AttributeType::kIntList},
                 {"pads", AttributeType::kIntList},
                 {"strides", AttributeType::kIntList}}),
  };
  return kOperators;
}

const QuantizedGemmForm* quantized_gemm_form(const Node& node) {
  const auto* found = std::ranges::find(kForms, node.op_type, &QuantizedGemmForm::op_type);
  return node.domain.empty() && found != kForms.end() ? found : nullptr;
}

}  // namespace pellucid
