#include "tools/verify/bounds/sensitivity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "ops/schema/arguments.h"
#include "tools/verify/graph_values.h"
#include "tools/verify/precision.h"

namespace pellucid {
namespace {

/// Operators with more inputs, such as Sum and Concat, rise with each of them.
constexpr size_t kMostIndependentInputs = 3;

/// `x` with `offset(i)` added to each element, in its own type.
template <typename Offset>
Tensor moved(const Estimate& x, Offset offset) {
  std::vector<double> values = to_doubles(x.value);
  const bool is_truth = x.value.type() == ElementType::kBool;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] += offset(i);
    if (is_truth) values[i] = std::max(values[i], 0.0);
  }
  return convert(Tensor::view(ElementType::kFloat64, x.value.shape(), values.data()).clone(),
                 x.value.type());
}

std::vector<size_t> uncertain_among(Estimates inputs) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr && !inputs[i]->is_certain()) positions.push_back(i);
  }
  return positions;
}

}  // namespace

std::vector<Tensor> values_of(Estimates inputs) {
  std::vector<Tensor> values;
  for (const Estimate* input : inputs) values.push_back(input ? input->value : Tensor());
  return values;
}

std::vector<double> distances(const Tensor& a, const Tensor& b) {
  std::vector<double> values = to_doubles(a);
  if (a.shape() != b.shape()) {
    std::ranges::fill(values, kInfinity);
  } else {
    std::ranges::transform(values, to_doubles(b), values.begin(), distance_between);
  }
  return values;
}

std::vector<double> corner_distances(const Node& node, Estimates inputs, Tensor center,
                                     Corners corners, size_t output) {
  const std::vector<size_t> uncertain = uncertain_among(inputs);
  if (uncertain.empty()) return {};
  std::vector<Tensor> operands = values_of(inputs);
  if (center.type() == ElementType::kUndefined) center = evaluate_with(node, operands)[output];

  std::vector<std::array<Tensor, 2>> ends;
  for (const size_t position : uncertain) {
    const Estimate& x = *inputs[position];
    const bool keeps_exact = corners != Corners::kOfAll || !kFloats.kSet.contains(x.value.type());
    const auto radius = [&](int64_t i) {
      return keeps_exact && x.is_exact_at(i) ? 0 : x.radius[i];
    };
    ends.push_back({moved(x, radius), moved(x, [&](int64_t i) { return -radius(i); })});
  }
  const bool are_independent = uncertain.size() <= kMostIndependentInputs;
  std::vector<double> largest(center.size());
  for (size_t corner = 0; corner < size_t{1} << (are_independent ? ends.size() : 1); ++corner) {
    for (size_t i = 0; i < ends.size(); ++i) {
      operands[uncertain[i]] = ends[i][corner >> (are_independent ? i : 0) & 1];
    }
    std::vector<double> found(largest.size(), kInfinity);
    unless_refused([&] { found = distances(center, evaluate_with(node, operands)[output]); });
    for (size_t i = 0; i < found.size(); ++i) largest[i] = std::max(largest[i], found[i]);
  }
  return largest;
}

void bound_softmax(const Node& node, const Estimate& x, double tolerance, Estimate& y) {
  y.widen_by(tolerance, precision_of(y.value.type())->least_normal);
  if (x.is_certain()) return;
  const std::span<const int64_t> shape = x.value.shape();
  const AxisRange axes = softmax_axes(node, x.value.rank());
  const int64_t stride = element_count(shape.subspan(axes.end));
  const int64_t length = element_count(shape.subspan(axes.begin)) / stride;
  const std::vector<double> weights = finite_magnitudes(y.value);
  std::vector<double> rises(weights.size());
  for (int64_t line = 0; line < y.value.size() / length; ++line) {
    const int64_t first = line / stride * length * stride + line % stride;
    const int64_t end = first + length * stride;
    // A weight is largest when its own score rises and all others fall.
    double total = 0;
    for (int64_t i = first; i < end; i += stride) total += weights[i] * std::exp(-x.radius[i]);
    for (int64_t i = first; i < end; i += stride) {
      if (weights[i] > 0) rises[i] = weights[i] * std::abs(std::exp(x.radius[i]) / total - 1);
    }
  }
  y.widen(rises);
}

void add_sensitivity(const Node& node, Estimates inputs, double fraction,
                     std::span<Estimate> outputs) {
  constexpr double kMargin = 4;
  const bool is_certain = uncertain_among(inputs).empty();
  std::minstd_rand signs;
  std::vector<Tensor> operands = values_of(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    const bool is_rounded = i == 0 && kFloats.kSet.contains(operands[i].type());
    if (!is_rounded && inputs[i]->is_certain()) continue;
    Estimate x = *inputs[i];
    if (is_rounded) x.widen_by(fraction);
    operands[i] = moved(x, [&](int64_t at) { return x.radius[at] * (signs() % 2 ? 1 : -1); });
  }
  std::vector<Tensor> results(outputs.size());
  unless_refused([&] { results = evaluate_with(node, operands); });
  for (size_t i = 0; i < outputs.size(); ++i) {
    Estimate& y = outputs[i];
    if (!is_numeric(y.value.type())) continue;
    if (!kFloats.kSet.contains(y.value.type()) || results[i].shape() != y.value.shape() ||
        !is_numeric(results[i].type())) {
      // An index or a label may be any other.
      if (!is_certain) y.widen_by(0, kInfinity);
      continue;
    }
    double largest = 0;
    for (const double change : distances(y.value, results[i])) {
      if (std::isfinite(change) || !is_certain) largest = std::max(largest, change);
    }
    y.widen_by(0, kMargin * largest);
  }
}

}  // namespace pellucid
