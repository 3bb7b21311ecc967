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
    /// For a test of membership, the position in `sets_`; for a leaf NaN, which fails every test.
    double threshold = 0;
    /// The false child's position in `steps_`.
    uint32_t next = 0;
    /// The outcomes of the comparison for which the test is true, and the kind of node.
    uint32_t flags : 6 = 0;
    uint32_t feature : 26 = 0;
  };
  /// Positions in `votes_`.
  struct Votes {
    uint32_t begin = 0;
    uint32_t end = 0;
  };
  /// Walks that advance together, so that their loads overlap.
  static constexpr int64_t kLanes = 8;

  bool passes(const Step& step, double x) const;
  void add_votes(const Step* leaf, double* scores) const;
  /// Walks the rows from `begin` to `end` through all trees. `test` does what passes() does.
  template <typename Test>
  void walk(const SampleRows& samples, int64_t begin, int64_t end, double* scores, Test test) const;
  void walk_block(const SampleRows& samples, int64_t begin, int64_t end, double* scores) const;

  int64_t targets_;
  Aggregate aggregate_;
  int64_t trees_;
  int64_t features_ = 1;
  /// The children of each branch, then the roots.
  std::vector<Step> steps_;
  /// Each sorted.
  std::vector<std::vector<double>> sets_;
  std::vector<Trees::Vote> votes_;
  /// For each step.
  std::vector<Votes> votes_at_;
  /// The flags of the test that all branches make, or 0.
  uint32_t common_test_ = 0;
  bool takes_missing_as_true_ = false;
};

}  // namespace pellucid
