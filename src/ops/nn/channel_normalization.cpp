// Normalizations of images by their own statistics, computed in double.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction_walk.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

int64_t positive_attribute(const Node& node, std::string_view name) {
  const int64_t value = node.attributes.required<int64_t>(name);
  if (value <= 0) fail(ErrorKind::kInvalidGraph, "'{}' must be positive, but is {}", name, value);
  return value;
}

// InstanceNormalization and GroupNormalization: the inputs are X, a scale and a bias.

Dim channels_of(const Fact& x) {
  require_least_rank(x, 2, "the input");
  return x.dims ? (*x.dims)[1] : Dim();
}

void require_parameters(Inputs<Fact> inputs, Dim count, std::string_view what) {
  require_same_type(inputs);
  for (const size_t i : {1, 2}) {
    require_rank(inputs[i], 1, i == 1 ? "the scale" : "the bias");
    if (inputs[i].dims) count = merge_dims(count, inputs[i].dims->front(), what);
  }
}

void infer_instance_norm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_parameters(inputs, channels_of(inputs[0]), "the numbers of channels and parameters");
  same_as_input(node, inputs, outputs);
}

void infer_group_norm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  constexpr int kParametersByChannelSince = 21;
  const int64_t groups = positive_attribute(node, "num_groups");
  const Dim channels = channels_of(inputs[0]);
  if (channels.is_number() && channels.number() % groups != 0) {
    fail(ErrorKind::kRuntime, "{} channels do not divide into {} groups", channels.number(),
         groups);
  }
  if (node.opset >= kParametersByChannelSince) return infer_instance_norm(node, inputs, outputs);
  require_parameters(inputs, groups, "before opset 21, the numbers of groups and parameters");
  same_as_input(node, inputs, outputs);
}

struct Standardization {
  double mean = 0;
  double factor = 1;
};

/// In two passes, so that a large mean does not swamp the variance.
template <typename T>
Standardization standardization_of(std::span<const T> values, double epsilon) {
  const auto count = static_cast<double>(values.size());
  double sum = 0;
  for (const double x : values) sum += x;
  const double mean = sum / count;
  double squares = 0;
  for (const double x : values) squares += (x - mean) * (x - mean);
  return {mean, 1 / std::sqrt(squares / count + epsilon)};
}

void run_group_norm(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  const int64_t groups =
      node.is("GroupNormalization") ? positive_attribute(node, "num_groups") : x.shape()[1];
  const double epsilon = attribute<float>(node, "epsilon");
  const std::vector<double> scale = to_doubles(inputs[1]);
  const std::vector<double> bias = to_doubles(inputs[2]);
  // A run of elements shares one scale and bias: a channel, or before opset 21, a group.
  const int64_t group_size = x.size() / x.shape()[0] / groups;
  const int64_t run_size = x.size() / x.shape()[0] / std::ssize(scale);
  visit_type(kFloats, x.type(), [&]<typename T>(T) {
    const std::span<const T> from = x.values<T>();
    T* to = outputs[0].values<T>().data();
    for (int64_t group = 0; group < x.size(); group += group_size) {
      const Standardization standard = standardization_of(from.subspan(group, group_size), epsilon);
      for (int64_t run = group; run < group + group_size; run += run_size) {
        const int64_t parameter = run / run_size % std::ssize(scale);
        const double factor = standard.factor * scale[parameter];
        const double shift = bias[parameter];
        for (int64_t i = run; i < run + run_size; ++i) {
          to[i] = static_cast<T>((from[i] - standard.mean) * factor + shift);
        }
      }
    }
  });
}

void infer_lrn(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  positive_attribute(node, "size");
  require_least_rank(inputs[0], 2, "the input");
  same_as_input(node, inputs, outputs);
}

void run_lrn(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t size = positive_attribute(node, "size");
  const double weight = attribute<float>(node, "alpha") / static_cast<double>(size);
  const double beta = attribute<float>(node, "beta");
  const double bias = attribute<float>(node, "bias");
  // Two roots take a fraction of the time of a power, and nearly every model keeps the default.
  const auto power = [=](double x) {
    return beta == 0.75 ? std::sqrt(x) * std::sqrt(std::sqrt(x)) : std::pow(x, beta);
  };
  const AroundAxis around = around_axis(inputs[0].shape(), 1);
  std::vector<double> sums(around.inner);
  visit_type(kFloats, inputs[0].type(), [&]<typename T>(T) {
    T* to = outputs[0].values<T>().data();
    for (int64_t plane = 0; plane < around.outer * around.size; ++plane) {
      const T* from = inputs[0].values<T>().data() + plane * around.inner;
      const int64_t channel = plane % around.size;
      const int64_t last = std::min(size / 2, around.size - 1 - channel);
      std::ranges::fill(sums, 0);
      for (int64_t step = -std::min((size - 1) / 2, channel); step <= last; ++step) {
        const T* neighbour = from + step * around.inner;
        for (int64_t i = 0; i < around.inner; ++i) sums[i] += double{neighbour[i]} * neighbour[i];
      }
      for (const double sum : sums) *to++ = static_cast<T>(*from++ / power(bias + weight * sum));
    }
  });
}

/// The squares of the window and their sum, then scale, shift, power and quotient.
int64_t lrn_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  const int64_t window = std::min(positive_attribute(node, "size"), inputs[0].shape()[1]);
  return saturating_product({2, window + 2, size_of(inputs[0])});
}

int normalized_axis(const Node& node, int rank) {
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

void infer_lp_norm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (const int64_t p = attribute<int64_t>(node, "p"); p != 1 && p != 2) {
    fail(ErrorKind::kInvalidGraph, "'p' must be 1 or 2, but is {}", p);
  }
  if (inputs[0].dims) normalized_axis(node, inputs[0].rank());
  same_as_input(node, inputs, outputs);
}

void run_lp_norm(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const bool squares = attribute<int64_t>(node, "p") == 2;
  const ReductionWalk walk(inputs[0].shape(), std::array{normalized_axis(node, inputs[0].rank())});
  std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> norms(walk.results());
  walk.for_each(
      [&](int64_t i, int64_t line) { norms[line] += squares ? x[i] * x[i] : std::abs(x[i]); });
  if (squares) {
    for (double& norm : norms) norm = std::sqrt(norm);
  }
  walk.for_each([&](int64_t i, int64_t line) { x[i] = norms[line] == 0 ? 0 : x[i] / norms[line]; });
  store_doubles(std::move(x), outputs[0]);
}

/// As in the operator's function, an empty list stands for all axes.
std::vector<int> standardized_axes(const Node& node, int rank) {
  return axes_or_first(attribute<Shape>(node, "axes"), rank, rank);
}

void infer_mean_variance_norm(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (inputs[0].dims) standardized_axes(node, inputs[0].rank());
  same_as_input(node, inputs, outputs);
}

void run_mean_variance_norm(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double epsilon = attribute<float>(node, "epsilon");
  const ReductionWalk walk(inputs[0].shape(), standardized_axes(node, inputs[0].rank()));
  const int64_t count = inputs[0].size() / walk.results();
  std::vector<double> x = to_doubles(inputs[0]);
  std::vector<double> means(walk.results());
  walk.for_each([&](int64_t i, int64_t group) { means[group] += x[i]; });
  for (double& sum : means) sum /= static_cast<double>(count);
  std::vector<double> deviations(walk.results());
  walk.for_each([&](int64_t i, int64_t group) {
    x[i] -= means[group];
    deviations[group] += x[i] * x[i];
  });
  for (double& sum : deviations) sum = std::sqrt(sum / static_cast<double>(count));
  walk.for_each([&](int64_t i, int64_t group) { x[i] /= deviations[group] + epsilon; });
  store_doubles(std::move(x), outputs[0]);
}

Operator normalization(std::string_view name, int since, int inputs, ShapeRule infer,
                       ReferenceKernel reference, CostRule flops) {
  return {.name = name,
          .since = since,
          .inputs = {inputs, inputs},
          .types = kReals,
          .infer = infer,
          .reference = reference,
          .flops = flops,
          .computes_in_float32 = true};
}

}  // namespace

std::span<const Operator> channel_normalization_operators() {
  static const std::vector<Operator> kOperators = {
      normalization("InstanceNormalization", 1, 3, infer_instance_norm, run_group_norm,
                    per_output_element<7>)
          .revised_in({6, 22})
          .with({{"epsilon", 1e-5F}}),
      normalization("GroupNormalization", 18, 3, infer_group_norm, run_group_norm,
                    per_output_element<7>)
          .revised_in({21})
          .with({{"epsilon", 1e-5F},
                 {"num_groups", AttributeType::kInt},
                 type_attribute("stash_type", 1).since(21)}),
      normalization("LRN", 1, 1, infer_lrn, run_lrn, lrn_flops)
          .revised_in({13})
          .with({{"alpha", 1e-4F}, {"beta", 0.75F}, {"bias", 1.0F}, {"size", AttributeType::kInt}}),
      normalization("LpNormalization", 1, 1, infer_lp_norm, run_lp_norm, per_output_element<3>)
          .revised_in({22})
          .with({{"axis", -1}, {"p", 2}}),
      normalization("MeanVarianceNormalization", 9, 1, infer_mean_variance_norm,
                    run_mean_variance_norm, per_output_element<5>)
          .revised_in({13, 29})
          .with({{"axes", std::vector<int64_t>{0, 2, 3}},
                 AttributeSchema("epsilon", 1e-9F).since(29)}),
  };
  return kOperators;
}

}  // namespace pellucid
