#pragma once

// What the predictors of ai.onnx.ml share. Each maps rows of features to rows of scores.

#include <cstdint>
#include <span>
#include <vector>

#include "ops/schema/operator.h"

namespace pellucid {

inline constexpr Types<float, double, int32_t, int64_t> kFeatureTypes;

/// The input of a predictor: a matrix, or one row.
struct Samples {
  Dim rows;
  Dim features;
};
Samples samples_of(const Fact& input);

/// The same in a kernel.
class SampleRows {
 public:
  explicit SampleRows(const Tensor& input);

  int64_t count() const { return count_; }
  int64_t features() const { return features_; }
  std::span<const double> operator[](int64_t row) const {
    return std::span(values_).subspan(row * features_, features_);
  }

 private:
  int64_t count_;
  int64_t features_;
  std::vector<double> values_;
};

/// In the order of TreeEnsemble's numbers.
enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
/// From the string attribute.
PostTransform post_transform_of(const Node& node);

double logistic(double x);

/// Transforms each row of `scores`, and stores them in `output`, which is a matrix.
void store_scores(std::span<double> scores, PostTransform transform, Tensor& output);

/// A classifier's labels, or ZipMap's keys: strings or int64. They live as long as the node.
Tensor class_labels(const Node& node);

/// Describes the two outputs of a classifier.
void describe_classifier(const Node& node, Dim rows, int64_t columns, std::span<Fact> outputs);

/// Stores the label of each row's first highest score. Scores are compared as float32, the
/// precision of the weights, so that a tied vote stays a tie.
void store_labels(std::span<const double> scores, const Tensor& labels, Tensor& output);

/// Two columns from the one score s of a binary classifier: `total` - s, and s.
std::vector<double> with_opposites(std::span<const double> scores, double total);

}  // namespace pellucid
