#include "tools/verify/bounds/sum_bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "ops/schema/arguments.h"
#include "ops/schema/traits.h"
#include "tools/verify/bounds/packed_products.h"
#include "tools/verify/graph_values.h"

namespace pellucid {
namespace {

/// Float32 holds every multiple of a granule up to this many.
constexpr double kExactCount = 0x1p24;

bool interpolates_linearly(const Node& node) {
  return (node.is("Resize") || node.is("Upsample")) &&
         attribute<std::string>(node, "mode") != "cubic";
}

/// `of_radius` times each element's radius plus `of_magnitude` times its magnitude, in float64.
Tensor blend(const Estimate& x, double of_radius, double of_magnitude) {
  Tensor result(ElementType::kFloat64, x.value.shape());
  convert_into(x.value, result);
  const std::span<double> values = result.values<double>();
  for (double& value : values) value = std::isfinite(value) ? std::abs(value) * of_magnitude : 0;
  for (size_t i = 0; of_radius != 0 && i < x.radius.size(); ++i)
    values[i] += of_radius * x.radius[i];
  return result;
}

std::vector<double> magnitudes_from(const Node& node, const std::vector<Tensor>& inputs) {
  std::vector<double> values = to_doubles(evaluate_with(node, inputs).front());
  for (double& value : values) value = std::abs(value);
  return values;
}

/// The largest power of two of which each finite element is a multiple. 0 as soon as it is clear
/// that their sums are not exact in float32, which for most tensors is after a few elements.
double granule_of(const Tensor& tensor) {
  if (tensor.type() != ElementType::kFloat32) return 0;
  double granule = kExactCount;
  double largest = 0;
  for (const double value : tensor.values<float>()) {
    if (!std::isfinite(value)) continue;
    while (std::trunc(value / granule) != value / granule) granule /= 2;
    largest = std::max(largest, std::abs(value));
    if (largest >= kExactCount * granule) return 0;
  }
  return granule;
}

/// Marks the elements that are exact in any order of summing: all partial sums are multiples of
/// `granule` that float32 holds, and so is the result. A mean is such a sum divided by `count`.
void mark_exact_sums(double granule, double count, double tolerance, Estimate& result) {
  if (granule == 0) return;
  const std::vector<double> values = to_doubles(result.value);
  result.exact.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    result.exact[i] = result.radius[i] * count < tolerance * kExactCount * granule &&
                      std::fmod(values[i], granule) == 0;
  }
}

void bound_gemm(const Node& node, Estimates inputs, double tolerance, Estimate& result) {
  Node positive = node;
  bool is_scaled = false;
  if (node.is("Gemm")) {
    for (const char* name : {"alpha", "beta"}) {
      positive.attributes.set(name, std::abs(attribute<float>(node, name)));
      is_scaled |= attribute<float>(positive, name) != 1;
    }
  }
  const Estimate& x = *inputs[0];
  const Estimate& w = *inputs[1];
  const Estimate* bias = inputs.size() > 2 ? inputs[2] : nullptr;
  std::vector<Tensor> operands{blend(x, 1, tolerance), blend(w, 0, 1)};
  if (bias != nullptr) operands.push_back(blend(*bias, 1, tolerance));
  result.widen(magnitudes_from(positive, operands));
  if (!w.is_certain()) result.widen(magnitudes_from(positive, {blend(x, 1, 1), blend(w, 1, 0)}));

  const auto is_exact = [](const Estimate* each) { return !each || each->is_all_exact(); };
  if (is_scaled || result.is_certain() || !std::ranges::all_of(inputs, is_exact)) return;
  const double granule = std::min(granule_of(x.value) * granule_of(w.value),
                                  bias != nullptr ? granule_of(bias->value) : kInfinity);
  mark_exact_sums(granule, 1, tolerance, result);
}

void bound_reduction(const Node& node, Estimates inputs, double tolerance, Estimate& result) {
  const Estimate& x = *inputs[0];
  std::vector<Tensor> operands{blend(x, 1, tolerance)};
  for (const Estimate* more : inputs.subspan(1)) {
    operands.push_back(more != nullptr ? more->value : Tensor());
  }
  result.widen(magnitudes_from(node, operands));
  if (result.is_certain() || !x.is_all_exact() || interpolates_linearly(node)) return;
  int64_t count = 1;
  if (node.is("AveragePool")) count = element_count(node.attributes.integers("kernel_shape"));
  if (node.is("ReduceMean") || node.is("GlobalAveragePool")) {
    count = x.value.size() / result.value.size();
  }
  mark_exact_sums(granule_of(x.value), static_cast<double>(count), tolerance, result);
}

/// The terms are those of x * factor - mean * factor + bias.
void bound_batch_norm(const Node& node, Estimates inputs, double tolerance, Estimate& result) {
  result.widen(magnitudes_from(
      node,
      {blend(*inputs[0], 1, tolerance), blend(*inputs[1], 0, 1), blend(*inputs[2], 1, tolerance),
       blend(*inputs[3], -1, -tolerance), convert(inputs[4]->value, ElementType::kFloat64)}));
}

}  // namespace

bool is_product(const Node& node) {
  return is_packed_product(node) ||
         (has_trait(node, Trait::kGemm) && (!node.is("Einsum") || node.inputs.size() == 2));
}

bool bound_sum(const Node& node, Estimates inputs, double tolerance, Estimate& result) {
  const auto is_certain = [](const Estimate* each) { return !each || each->is_certain(); };
  if (is_packed_product(node)) {
    if (!std::ranges::all_of(inputs.subspan(1), is_certain)) return false;
    bound_packed_product(node, inputs, tolerance, result);
  } else if (is_product(node)) {
    bound_gemm(node, inputs, tolerance, result);
  } else if ((has_trait(node, Trait::kSumsElements) || interpolates_linearly(node)) &&
             std::ranges::all_of(inputs.subspan(1), is_certain)) {
    bound_reduction(node, inputs, tolerance, result);
  } else if (node.is("BatchNormalization") && is_plain_batch_norm(node) && is_certain(inputs[1]) &&
             is_certain(inputs[4])) {
    bound_batch_norm(node, inputs, tolerance, result);
  } else {
    return false;
  }
  // The reference adds in float64, where a partial sum does not overflow.
  for (double& radius : result.radius) {
    if (result.value.type() == ElementType::kFloat32 &&
        radius > tolerance * std::numeric_limits<float>::max()) {
      radius = kInfinity;
    }
  }
  return true;
}

}  // namespace pellucid
