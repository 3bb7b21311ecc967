// Normalizations and Softmax, computed in double.

#include "ops/nn/normalization.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/math/sum_of_powers.h"
#include "ops/schema/arguments.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

/// A tensor seen as [outer, middle, inner].
struct Folded {
  int64_t outer = 1;
  int64_t middle = 1;
  int64_t inner = 1;
};

Folded fold(std::span<const int64_t> shape, AxisRange middle) {
  return {element_count(shape.first(middle.begin)),
          element_count(shape.subspan(middle.begin, middle.end - middle.begin)),
          element_count(shape.subspan(middle.end))};
}

/// Calls `visit(value, m)` for each of `values`, with its index along the middle axis.
template <typename Values, typename Visit>
void for_each_by_middle(Values& values, Folded folded, Visit visit) {
  for (auto next = values.begin(); next != values.end();) {
    for (int64_t m = 0; m < folded.middle; ++m) {
      for (int64_t i = 0; i < folded.inner; ++i) visit(*next++, m);
    }
  }
}

/// One of each for every index along the middle axis.
struct Statistics {
  std::vector<double> mean;
  std::vector<double> variance;
};

/// In two passes, so that a large mean does not swamp the variance. Without `centers`, the mean is
/// taken to be 0.
Statistics measure(const std::vector<double>& values, Folded folded, bool centers = true) {
  const auto count = static_cast<double>(folded.outer * folded.inner);
  Statistics result = {std::vector<double>(folded.middle), std::vector<double>(folded.middle)};
  if (centers) {
    for_each_by_middle(values, folded, [&](double x, int64_t m) { result.mean[m] += x; });
    for (double& sum : result.mean) sum /= count;
  }
  for_each_by_middle(values, folded, [&](double x, int64_t m) {
    result.variance[m] += (x - result.mean[m]) * (x - result.mean[m]);
  });
  for (double& sum : result.variance) sum /= count;
  return result;
}

std::vector<double> inverse_deviations(const Node& node, std::vector<double> variances) {
  const double epsilon = attribute<float>(node, "epsilon");
  for (double& value : variances) value = 1 / std::sqrt(value + epsilon);
  return variances;
}

void store_if_wanted(const Node& node, size_t index, std::vector<double> values,
                     std::span<Tensor> outputs) {
  if (node.has_output(index)) store_doubles(std::move(values), outputs[index]);
}

// BatchNormalization: the inputs are X, scale, B, mean and var.

constexpr int kTrainingModeSince = 14;

bool has_statistics_outputs(const Node& node) {
  for (size_t i = 1; i < node.outputs.size(); ++i) {
    if (node.has_output(i)) return true;
  }
  return false;
}

bool is_training(const Node& node) {
  if (node.opset >= kTrainingModeSince) return attribute<bool>(node, "training_mode");
  return node.opset >= 7 ? has_statistics_outputs(node) : !attribute<bool>(node, "is_test");
}

bool is_spatial(const Node& node) { return node.opset >= 9 || attribute<bool>(node, "spatial"); }

/// The axes of X along which the parameters vary. An X of rank 1 has one channel and no such axis.
AxisRange parameter_axes(const Node& node, int rank, int scale_rank) {
  // Opset 6 describes parameters for each channel even where `spatial` is 0.
  const bool by_channel =
      is_spatial(node) || (node.opset < 7 && scale_rank == 1 && !is_training(node));
  return {1, by_channel ? std::min(rank, 2) : rank};
}

void infer_batch_norm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  constexpr std::array<std::string_view, 5> kNames = {"X", "scale", "B", "mean", "var"};
  if (node.opset >= kTrainingModeSince &&
      (outputs.size() > 3 || (has_statistics_outputs(node) && !is_training(node)))) {
    fail(ErrorKind::kInvalidGraph, "it has one output, or up to three with training_mode");
  }
  for (size_t i = 1; i < kNames.size(); ++i) require_type(inputs[i], kReals, kNames[i]);
  require_least_rank(inputs[0], 1, "X");
  same_as_input(node, inputs, outputs);

  std::optional<Dims> parameters;
  if (inputs[0].dims && inputs[1].dims) {
    const Dims& x = *inputs[0].dims;
    const AxisRange axes = parameter_axes(node, inputs[0].rank(), inputs[1].rank());
    Dims dims = x.size() == 1 ? Dims{1} : Dims(x.begin() + axes.begin, x.begin() + axes.end);
    for (size_t i = 1; i < kNames.size(); ++i) {
      if (!inputs[i].dims) continue;
      require_rank(inputs[i], static_cast<int>(dims.size()), kNames[i]);
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        dims[axis] =
            merge_dims(dims[axis], (*inputs[i].dims)[axis], "the sizes of X and of its parameters");
      }
    }
    parameters = std::move(dims);
  }
  for (size_t i = 1; i < outputs.size(); ++i)
    outputs[i] = {.type = inputs[3].type, .dims = parameters};
}

void run_batch_norm(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  const Folded folded = fold(x.shape(), parameter_axes(node, x.rank(), inputs[1].rank()));
  std::vector<double> values = to_doubles(x);
  const std::vector<double> scale = to_doubles(inputs[1]);
  const std::vector<double> shift = to_doubles(inputs[2]);
  Statistics running = {to_doubles(inputs[3]), to_doubles(inputs[4])};
  Statistics used = running;
  if (is_training(node)) {
    used = measure(values, folded);
    const double momentum = attribute<float>(node, "momentum");
    for (int64_t c = 0; c < folded.middle; ++c) {
      running.mean[c] = running.mean[c] * momentum + used.mean[c] * (1 - momentum);
      running.variance[c] = running.variance[c] * momentum + used.variance[c] * (1 - momentum);
    }
  }
  const std::vector<double> inverse = inverse_deviations(node, used.variance);
  for_each_by_middle(values, folded, [&](double& value, int64_t c) {
    value = (value - used.mean[c]) * inverse[c] * scale[c] + shift[c];
  });
  store_doubles(std::move(values), outputs[0]);
  store_if_wanted(node, 1, std::move(running.mean), outputs);
  store_if_wanted(node, 2, std::move(running.variance), outputs);
  store_if_wanted(node, 3, std::move(used.mean), outputs);
  store_if_wanted(node, 4, std::move(used.variance), outputs);
}

// LayerNormalization and RMSNormalization: the inputs are X, a scale and, for the first, a bias.

int first_normalized_axis(const Node& node, int rank) {
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

ElementType stash_type_of(const Node& node) {
  const int64_t number = attribute<int64_t>(node, "stash_type");
  if (!is_element_type(number) || !kReals.contains(static_cast<ElementType>(number))) {
    fail(ErrorKind::kInvalidGraph, "'stash_type' must be a floating-point type, but is {}", number);
  }
  return static_cast<ElementType>(number);
}

void infer_rms_norm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_type(inputs[1], kReals, "the scale");
  Fact statistics = {.type = stash_type_of(node), .dims = inputs[0].dims};
  if (std::optional<Dims>& dims = statistics.dims) {
    for (size_t i = 1; i < inputs.size(); ++i) {
      const Fact* parameter = inputs.find(i);
      if (parameter == nullptr || !parameter->dims) continue;
      require_broadcasts_to(*parameter->dims, *dims, i == 1 ? "the scale" : "the bias");
    }
    std::fill(dims->begin() + first_normalized_axis(node, inputs[0].rank()), dims->end(), 1);
  }
  outputs[0] = {.type = inputs[1].type, .dims = inputs[0].dims};
  std::ranges::fill(outputs.subspan(1), statistics);
}

void infer_layer_norm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  infer_rms_norm(node, inputs, outputs);
}

template <bool kCenters>
void run_layer_norm(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  const Folded folded = fold(x.shape(), {0, first_normalized_axis(node, x.rank())});
  if (x.size() == 0 && !has_statistics_outputs(node)) return;
  std::vector<double> values = to_doubles(x);
  Statistics statistics = measure(values, folded, kCenters);
  std::vector<double> inverse = inverse_deviations(node, std::move(statistics.variance));
  for_each_by_middle(values, folded, [&](double& value, int64_t row) {
    value = (value - statistics.mean[row]) * inverse[row];
  });
  for (size_t input = 1; input < inputs.size(); ++input) {
    if (inputs.find(input) == nullptr) continue;
    const std::vector<double> parameter = to_doubles(broadcast_to(inputs[input], x.shape()));
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = input == 1 ? values[i] * parameter[i] : values[i] + parameter[i];
    }
  }
  store_doubles(std::move(values), outputs[0]);
  store_if_wanted(node, 1, std::move(statistics.mean), outputs);
  store_if_wanted(node, 2, std::move(inverse), outputs);
}

void infer_softmax(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (inputs[0].dims) softmax_axes(node, inputs[0].rank());
  same_as_input(node, inputs, outputs);
}

template <bool kLogarithm>
void run_softmax(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  store_doubles(softmax_of(x, softmax_axes(node, x.rank()), kLogarithm), outputs[0]);
}

/// Marks the first maximum, or as ArgMax does, the first NaN.
void run_hardmax(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  const auto [outer, length, stride] = fold(x.shape(), softmax_axes(node, x.rank()));
  const int64_t span = length * stride;
  std::vector<double> values = to_doubles(x);
  for (int64_t i = 0; i < outer * stride; ++i) {
    double* line = &values[i / stride * span + i % stride];
    int64_t best = 0;
    for (int64_t k = stride; k < span && !is_nan(line[best]); k += stride) {
      if (line[k] > line[best] || is_nan(line[k])) best = k;
    }
    for (int64_t k = 0; k < span; k += stride) line[k] = k == best ? 1 : 0;
  }
  store_doubles(std::move(values), outputs[0]);
}

}  // namespace

AxisRange softmax_axes(const Node& node, int rank) {
  // Before opset 13, the input is flattened to a matrix at the axis.
  const bool flattens = node.opset < 13;
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), rank);
  return {axis, flattens ? rank : axis + 1};
}

std::vector<double> softmax_of(const Tensor& x, AxisRange axes, bool logarithm) {
  if (x.size() == 0) return {};
  const auto [outer, length, stride] = fold(x.shape(), axes);
  const int64_t span = length * stride;
  std::vector<double> values = to_doubles(x);
  for (int64_t i = 0; i < outer * stride; ++i) {
    double* line = &values[i / stride * span + i % stride];
    double most = kBottom<double>;
    for (int64_t k = 0; k < span; k += stride) most = kMaximum(most, line[k]);
    SumOfPowers sum;
    for (int64_t k = 0; k < span; k += stride) {
      const double power = sum.add(line[k] - most);
      line[k] = logarithm ? line[k] - most : power;
    }
    const double log_sum = sum.logarithm();
    for (int64_t k = 0; k < span; k += stride)
      line[k] = logarithm ? line[k] - log_sum : line[k] / sum.value();
  }
  return values;
}

bool is_plain_batch_norm(const Node& node) {
  return is_spatial(node) && !is_training(node) && !has_statistics_outputs(node);
}

std::span<const Operator> normalization_operators() {
  static const std::vector<Operator> kOperators = {
      // Scale and shift.
      {.name = "BatchNormalization",
       .revisions = {6, 7, 9, 14, 15},
       .inputs = {5, 5},
       .outputs = {1, 5},
       .attributes = {{"epsilon", 1e-5F},
                      AttributeSchema("is_test", 0).before(7),
                      {"momentum", 0.9F},
                      AttributeSchema("spatial", 1).before(9),
                      AttributeSchema("training_mode", 0).since(14)},
       .types = kReals,
       .infer = infer_batch_norm,
       .reference = run_batch_norm,
       .flops = per_output_element<2>},
      // Sum, subtract, square, sum, divide, scale and shift.
      {.name = "LayerNormalization",
       .since = 17,
       .inputs = {2, 3},
       .outputs = {1, 3},
       .attributes = {{"axis", -1}, {"epsilon", 1e-5F}, type_attribute("stash_type", 1)},
       .types = kReals,
       .infer = infer_layer_norm,
       .reference = run_layer_norm<true>,
       .flops = per_output_element<7>},
      // Square, sum, divide and scale.
      {.name = "RMSNormalization",
       .since = 23,
       .inputs = {2, 2},
       .attributes = {{"axis", -1}, {"epsilon", 1e-5F}, type_attribute("stash_type", 1)},
       .types = kReals,
       .infer = infer_rms_norm,
       .reference = run_layer_norm<false>,
       .flops = per_output_element<4>},
      // Compare, subtract, exponentiate, sum and normalize.
      {.name = "Softmax",
       .revisions = {11, 13},
       .attributes = {AttributeSchema("axis", 1).before(13), AttributeSchema("axis", -1).since(13)},
       .types = kReals,
       .infer = infer_softmax,
       .reference = run_softmax<false>,
       .flops = per_output_element<5>},
      {.name = "LogSoftmax",
       .revisions = {11, 13},
       .attributes = {AttributeSchema("axis", 1).before(13), AttributeSchema("axis", -1).since(13)},
       .types = kReals,
       .infer = infer_softmax,
       .reference = run_softmax<true>,
       .flops = per_output_element<5>},
      {.name = "Hardmax",
       .revisions = {11, 13},
       .attributes = {AttributeSchema("axis", 1).before(13), AttributeSchema("axis", -1).since(13)},
       .traits = Trait::kSeesTies,
       .types = kReals,
       .infer = infer_softmax,
       .reference = run_hardmax,
       .flops = per_output_element<1>},
  };
  return kOperators;
}

}  // namespace pellucid
