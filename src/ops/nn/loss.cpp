// Losses of classification. The inputs are scores [N, C, ...], labels [N, ...] and weights [C].

#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/nn/normalization.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

enum class Total { kMean, kSum, kNone };

Total total_of(const Node& node) {
  return static_cast<Total>(choice_of(node, "reduction", {"mean", "sum", "none"}));
}

void infer_loss(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& scores = inputs[0];
  const Fact& labels = inputs[1];
  require_least_rank(scores, 2, "the tensor of scores");
  require_type(labels, kIndexTypes, "the labels");
  if (const Fact* weights = inputs.find(2)) {
    require_type(*weights, TypeSet(scores.type), "the weights");
    require_rank(*weights, 1, "the tensor of weights");
    if (scores.dims && weights->dims) {
      merge_dims((*scores.dims)[1], weights->dims->front(), "the numbers of classes and weights");
    }
  }
  std::optional<Dims> dims = labels.dims;
  if (scores.dims && dims) {
    require_rank(labels, scores.rank() - 1, "the tensor of labels");
    for (int axis = 0; axis < labels.rank(); ++axis) {
      (*dims)[axis] = merge_dims((*scores.dims)[axis == 0 ? 0 : axis + 1], (*dims)[axis],
                                 "the sizes of the scores and the labels");
    }
  }
  outputs[0] = {.type = scores.type, .dims = total_of(node) == Total::kNone ? dims : Dims()};
  if (outputs.size() > 1) outputs[1] = {.type = scores.type, .dims = scores.dims};
}

void store_loss(const Node& node, Inputs<Tensor> inputs,
                const std::vector<double>& log_probabilities, Tensor& output) {
  const auto [samples, classes, inner] = around_axis(inputs[0].shape(), 1);
  const std::vector<int64_t> labels = to_integers(inputs[1]);
  const std::vector<double> weights =
      inputs.find(2) != nullptr ? to_doubles(inputs[2]) : std::vector<double>();
  const auto* ignored = node.attributes.find<int64_t>("ignore_index");

  std::vector<double> losses(labels.size());
  double sum = 0;
  double total_weight = 0;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    const int64_t label = labels[i];
    if (ignored != nullptr && label == *ignored) continue;
    if (label < 0 || label >= classes) {
      fail(ErrorKind::kInvalidArgument, "label {} is out of range for {} classes", label, classes);
    }
    const double weight = weights.empty() ? 1 : weights[label];
    losses[i] = -weight * log_probabilities[(i / inner * classes + label) * inner + i % inner];
    sum += losses[i];
    total_weight += weight;
  }
  const Total total = total_of(node);
  if (total != Total::kNone) losses.assign(1, total == Total::kMean ? sum / total_weight : sum);
  store_doubles(std::move(losses), output);
}

void run_likelihood_loss(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  store_loss(node, inputs, to_doubles(inputs[0]), outputs[0]);
}

void run_cross_entropy_loss(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  std::vector<double> log_probabilities = softmax_of(inputs[0], {1, 2}, true);
  store_loss(node, inputs, log_probabilities, outputs[0]);
  if (node.has_output(1)) store_doubles(std::move(log_probabilities), outputs[1]);
}

/// A product and a sum for each label, after `kPerScore` operations on each score.
template <int kPerScore>
int64_t loss_flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  return kPerScore * size_of(inputs[0]) + 2 * size_of(inputs[1]);
}

}  // namespace

std::span<const Operator> loss_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "NegativeLogLikelihoodLoss",
       .since = 12,
       .revisions = {13, 22},
       .inputs = {2, 3},
       .attributes = {{"ignore_index", AttributeType::kInt}, {"reduction", "mean"}},
       .types = kReals,
       .infer = infer_loss,
       .reference = run_likelihood_loss,
       .flops = loss_flops<0>},
      {.name = "SoftmaxCrossEntropyLoss",
       .since = 12,
       .revisions = {13},
       .inputs = {2, 3},
       .outputs = {1, 2},
       .attributes = {{"ignore_index", AttributeType::kInt}, {"reduction", "mean"}},
       .types = kReals,
       .infer = infer_loss,
       .reference = run_cross_entropy_loss,
       .flops = loss_flops<5>},
  };
  return kOperators;
}

}  // namespace pellucid
