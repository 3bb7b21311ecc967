// SVMClassifier and SVMRegressor. A row keeps its margins from float32 only where their errors are
// small, and cannot change a decision.

#include <cmath>

#include "cpu/classical/classical.h"
#include "cpu/classical/margin_estimator.h"
#include "cpu/classical/rows.h"
#include "ops/ml/scores.h"
#include "ops/ml/tables.h"

namespace pellucid::cpu {
namespace {

constexpr int64_t kMachineBlockRows = 24;
/// Relative to the sum of a margin's magnitude and the typical one.
constexpr double kMostMarginError = 3e-5;
/// A decision must be this many errors from its jump.
constexpr double kSafeErrors = 16;

struct SupportVectorAction {
  using Estimate = MarginEstimator::Estimate;

  NodeRows rows;
  MarginEstimator estimator;
  PostTransform transform;
  /// None for a regressor.
  std::span<const int64_t> labels;
  /// For each thread: a block's estimates, its scores, and a row's margins.
  Operand estimates;
  Operand scores;
  Operand margins;

  template <typename T>
  static T* own(const Frame& frame, const Operand& scratch, int thread_id) {
    return reinterpret_cast<T*>(frame.at<double>(scratch.address) + thread_id * scratch.strides[0]);
  }

  /// Writes a row's scores, and returns its class.
  int64_t decide(std::span<const float> sample, const Estimate* estimated, double typical,
                 std::span<double> row_margins, std::span<double> row_scores) const {
    const SupportVectorMachine& machine = estimator.machine();
    bool is_accurate = true;
    double largest_error = 0;
    for (double& margin : row_margins) {
      margin = estimated->margin;
      is_accurate &= std::isfinite(margin) &&
                     estimated->error <= kMostMarginError * (std::abs(margin) + typical);
      largest_error = std::max(largest_error, estimated++->error);
    }
    if (is_accurate) {
      const auto [winner, leeway] = machine.decide(row_margins, row_scores);
      if (leeway > kSafeErrors * largest_error) return winner;
    }
    const std::vector<double> wide(sample.begin(), sample.end());
    return machine.decide(machine.margins_of(wide), row_scores).winner;
  }

  void run_block(const Frame& frame, int64_t first, int64_t count, int thread_id) const {
    const int64_t features = rows.features();
    const int64_t columns = rows.scores().shape.back();
    const std::span<const float> x(frame.at(rows.input().address) + first * features,
                                   count * features);
    auto* estimated = own<Estimate>(frame, estimates, thread_id);
    estimator.estimate(frame, x.data(), count, thread_id, estimated);
    const std::span row_margins(own<double>(frame, margins, thread_id), margins.shape[1]);
    const std::span block_scores(own<double>(frame, scores, thread_id), count * columns);
    for (int64_t row = 0; row < count; ++row) {
      const int64_t winner =
          decide(x.subspan(row * features, features), estimated + row * row_margins.size(),
                 estimator.typical_margin(frame), row_margins,
                 block_scores.subspan(row * columns, columns));
      if (!labels.empty()) rows.labels(frame)[first + row] = labels[winner];
    }
    Tensor y = Tensor::view(ElementType::kFloat32, {count, columns},
                            frame.at(rows.scores().address) + first * columns);
    store_scores(block_scores, transform, y);
  }

  void operator()(const Frame& frame) const {
    for_each_block(frame, rows.count(), kMachineBlockRows,
                   std::ssize(estimator.machine().vectors().values),
                   [&](int64_t first, int64_t count, int thread_id) {
                     run_block(frame, first, count, thread_id);
                   });
  }
};

bool has_support_vectors(const Node& node) {
  if (node.op_type == "SVMRegressor") return attribute<int64_t>(node, "n_supports") != 0;
  return std::ranges::any_of(list_of<int64_t>(node, "vectors_per_class"),
                             [](int64_t count) { return count != 0; });
}

}  // namespace

bool lower_support_vectors(const Node& node, const Target& target) {
  if (!target.holds_floats(node.inputs[0]) || !NodeRows::can_plan(node) ||
      !has_support_vectors(node) || !MarginEstimator::can_estimate(SupportVectors(node))) {
    return false;
  }
  PlanBuilder& builder = target.builder;
  const NodeRows rows(node, builder);
  const int64_t block_rows = std::min(rows.count(), kMachineBlockRows);
  const MarginEstimator estimator(SupportVectorMachine(node),
                                  attribute_weight(node, "support_vectors", builder),
                                  rows.features(), block_rows, target);
  const int64_t margins = std::ssize(estimator.machine().margins());
  const auto doubles = [&](int64_t count) {
    return builder.scratch({target.threads(), count}, ElementType::kFloat64);
  };
  builder.emit(SupportVectorAction{
      rows, estimator, post_transform_of(node), list_of<int64_t>(node, "classlabels_ints"),
      doubles(2 * block_rows * margins), doubles(block_rows * rows.scores().shape.back()),
      doubles(margins)});
  builder.name_kernel("support_vectors");
  return true;
}

}  // namespace pellucid::cpu
