#pragma once

// Decision trees, laid out for walking.

#include <cstdint>
#include <span>
#include <vector>

#include "ops/ml/scores.h"

namespace pellucid {

/// Trees as a model describes them. Several branches may lead to one node.
struct Trees {
  /// In the order of TreeEnsemble's numbers.
  enum class Test { kAtMost, kLess, kAtLeast, kGreater, kEqual, kUnequal, kMember };

  /// A position in `branches` or in `leaves`.
  struct Link {
    int64_t index = 0;
    bool is_leaf = false;
  };
  struct Branch {
    Test test = Test::kAtMost;
    int64_t feature = 0;
    double threshold = 0;
    /// For kMember.
    std::vector<double> members;
    bool missing_is_true = false;
    Link if_false;
    Link if_true;
  };
  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<Vote>> leaves;
};

/// In the order of TreeEnsemble's numbers.
enum class Aggregate { kAverage, kSum, kMin, kMax };

class Forest {
 public:
  /// Throws kInvalidGraph for a cycle, and for a link, feature or target that cannot exist.
  Forest(const Trees& trees, int64_t targets, Aggregate aggregate);

  /// A row of scores for each sample; 0 for a target without votes. Throws when the samples lack a
  /// feature that a branch tests.
  std::vector<double> scores(const SampleRows& samples) const;

 private:
  /// A node in 16 bytes. A branch's two children lie side by side, so that the test's result is
  /// added to an address, and the processor has no outcome to guess. A leaf leads to itself.
  struct Step {
    /// For a test of membership, the position in `sets_`; for a leaf, that in `vote_starts_`.
    double threshold = 0;
    /// The false child's position in `steps_`.
    uint32_t next = 0;
    /// The outcomes of the comparison for which the test is true, and the kind of node.
    uint32_t flags : 6 = 0;
    uint32_t feature : 26 = 0;
  };
  /// A sample on its way through a tree.
  struct Walk {
    const Step* place;
    const double* sample;
    double* scores;
  };
  /// Walks that advance together, so that their loads overlap.
  static constexpr size_t kLanes = 8;

  const Step* follow(const Step& step, const double* sample) const;
  void finish(std::span<Walk> walks) const;

  int64_t targets_;
  Aggregate aggregate_;
  int64_t trees_;
  int64_t features_ = 1;
  /// The children of each branch, then the roots.
  std::vector<Step> steps_;
  /// Each sorted.
  std::vector<std::vector<double>> sets_;
  std::vector<Trees::Vote> votes_;
  std::vector<size_t> vote_starts_{0};
};

}  // namespace pellucid
