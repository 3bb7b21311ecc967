#pragma once

// Support vector machines, in libsvm's layout. They live as long as their node.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/node.h"

namespace pellucid {

/// The support vectors, and the function that compares a sample with them.
struct SupportVectors {
  enum class Kind { kLinear, kPolynomial, kRadial, kSigmoid };

  explicit SupportVectors(const Node& node);

  std::vector<double> similarities(std::span<const double> sample) const;

  Kind kind;
  /// A row for each vector.
  std::span<const float> values;
  double gamma = 0;
  double offset = 0;
  double degree = 0;
};

/// An SVMRegressor, which has one margin, or an SVMClassifier with support vectors, which has one
/// for each pair of classes. The node must have passed its shape rule.
class SupportVectorMachine {
 public:
  /// The weights of `count` vectors from `first`.
  struct Share {
    int64_t first = 0;
    int64_t count = 0;
    const float* weights = nullptr;

    double weigh(std::span<const double> similarities) const;
  };
  /// The sum of both shares and `rho`.
  struct Margin {
    std::array<Share, 2> shares;
    double rho = 0;
  };
  struct Decision {
    /// The first class with the most votes.
    int64_t winner = 0;
    /// About how far the margins may move before the winner or a score jumps.
    double leeway = 0;
  };

  explicit SupportVectorMachine(const Node& node);

  const SupportVectors& vectors() const { return vectors_; }
  std::span<const Margin> margins() const { return margins_; }

  std::vector<double> margins_from(std::span<const double> similarities) const;
  std::vector<double> margins_of(std::span<const double> sample) const {
    return margins_from(vectors_.similarities(sample));
  }
  /// Writes a sample's scores, not yet transformed: probabilities, or else the margins.
  Decision decide(std::span<const double> margins, std::span<double> scores) const;

 private:
  SupportVectors vectors_;
  std::vector<Margin> margins_;
  std::span<const float> slopes_;
  std::span<const float> offsets_;
  /// 0 for a regressor.
  int64_t classes_ = 0;
  bool is_one_class_ = false;
};

}  // namespace pellucid
