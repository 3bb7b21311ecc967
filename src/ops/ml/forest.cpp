#include "ops/ml/forest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/fail.h"

namespace pellucid {
namespace {

constexpr uint32_t kIfLess = 1;
constexpr uint32_t kIfEqual = 2;
constexpr uint32_t kIfGreater = 4;
constexpr uint32_t kIfMissing = 8;
constexpr uint32_t kIsSet = 16;
constexpr uint32_t kIsLeaf = 32;

constexpr int64_t kMostFeatures = int64_t{1} << 26;
/// Rows that pass through a tree while both are in the cache.
constexpr int64_t kBlockRows = 256;

uint32_t flags_of(const Trees::Branch& branch) {
  constexpr std::array kByTest{
      kIfLess | kIfEqual,   kIfLess, kIfGreater | kIfEqual, kIfGreater, kIfEqual,
      kIfLess | kIfGreater, kIsSet};
  uint32_t flags = kByTest.at(static_cast<size_t>(branch.test));
  if (flags != kIsSet && std::isnan(branch.threshold)) {
    flags = branch.test == Trees::Test::kUnequal ? kIfLess : 0;  // Any number counts as less.
  }
  return flags | (branch.missing_is_true ? kIfMissing : 0);
}

void require_index(int64_t index, int64_t count, std::string_view what) {
  if (index < 0 || index >= count) {
    fail(ErrorKind::kInvalidGraph, "a tree refers to {} {}, which does not exist", what, index);
  }
}

void require_link(const Trees& trees, Trees::Link link) {
  if (link.is_leaf) {
    require_index(link.index, std::ssize(trees.leaves), "leaf");
  } else {
    require_index(link.index, std::ssize(trees.branches), "node");
  }
}

/// Removes the branches that none leads to, again and again. Only cycles can remain.
void require_no_cycle(const Trees& trees) {
  std::vector<int64_t> parents(trees.branches.size());
  for (const Trees::Branch& branch : trees.branches) {
    for (const Trees::Link link : {branch.if_false, branch.if_true}) {
      if (!link.is_leaf) ++parents[link.index];
    }
  }
  std::vector<int64_t> removed;
  for (int64_t i = 0; i < std::ssize(parents); ++i) {
    if (parents[i] == 0) removed.push_back(i);
  }
  for (size_t i = 0; i < removed.size(); ++i) {
    const Trees::Branch& branch = trees.branches[removed[i]];
    for (const Trees::Link link : {branch.if_false, branch.if_true}) {
      if (!link.is_leaf && --parents[link.index] == 0) removed.push_back(link.index);
    }
  }
  if (removed.size() != parents.size()) fail(ErrorKind::kInvalidGraph, "a tree has a cycle");
}

void require_valid(const Trees& trees, int64_t targets) {
  if (2 * trees.branches.size() + trees.roots.size() > std::numeric_limits<uint32_t>::max()) {
    fail(ErrorKind::kUnsupported, "the trees have too many nodes");
  }
  for (const Trees::Link root : trees.roots) require_link(trees, root);
  for (const Trees::Branch& branch : trees.branches) {
    require_index(branch.feature, kMostFeatures, "feature");
    require_link(trees, branch.if_false);
    require_link(trees, branch.if_true);
  }
  for (const std::vector<Trees::Vote>& leaf : trees.leaves) {
    for (const Trees::Vote& vote : leaf) require_index(vote.target, targets, "target");
  }
  require_no_cycle(trees);
}

}  // namespace

Forest::Forest(const Trees& trees, int64_t targets, Aggregate aggregate)
    : targets_(targets), aggregate_(aggregate), trees_(std::ssize(trees.roots)) {
  require_valid(trees, targets);
  std::vector<Step> branches(trees.branches.size());
  for (size_t i = 0; i < branches.size(); ++i) {
    const Trees::Branch& branch = trees.branches[i];
    branches[i] = {branch.threshold, static_cast<uint32_t>(2 * i), flags_of(branch),
                   static_cast<uint32_t>(branch.feature)};
    features_ = std::max(features_, branch.feature + 1);
    if (branch.test != Trees::Test::kMember) continue;
    branches[i].threshold = static_cast<double>(sets_.size());
    std::ranges::sort(sets_.emplace_back(branch.members));
  }
  const auto add_step = [&](Trees::Link link) {
    const Step leaf{static_cast<double>(link.index), static_cast<uint32_t>(steps_.size()), kIsLeaf};
    steps_.push_back(link.is_leaf ? leaf : branches[link.index]);
  };
  steps_.reserve(2 * branches.size() + trees.roots.size());
  for (const Trees::Branch& branch : trees.branches) {
    add_step(branch.if_false);
    add_step(branch.if_true);
  }
  std::ranges::for_each(trees.roots, add_step);
  for (const std::vector<Trees::Vote>& leaf : trees.leaves) {
    for (const Trees::Vote& vote : leaf) {
      // Exporters give a classifier's leaf a vote for every class, and most of them are zero.
      const bool is_sum = aggregate == Aggregate::kSum || aggregate == Aggregate::kAverage;
      if (vote.weight != 0 || !is_sum) votes_.push_back(vote);
    }
    vote_starts_.push_back(votes_.size());
  }
}

inline const Forest::Step* Forest::follow(const Step& step, const double* sample) const {
  const double x = sample[step.feature];
  const uint32_t flags = step.flags;
  const Step* children = &steps_[step.next];
  if (std::isnan(x)) [[unlikely]] {
    return children + ((flags & kIfMissing) != 0);
  }
  if ((flags & kIsSet) != 0) [[unlikely]] {
    return children + std::ranges::binary_search(sets_[static_cast<int64_t>(step.threshold)], x);
  }
  const int outcome = int{x >= step.threshold} + int{x > step.threshold};
  return children + (flags >> outcome & 1);
}

void Forest::finish(std::span<Walk> walks) const {
  for (uint32_t all_at_leaves = 0; all_at_leaves == 0;) {
    all_at_leaves = kIsLeaf;
    for (Walk& walk : walks) {
      walk.place = follow(*walk.place, walk.sample);
      all_at_leaves &= walk.place->flags;
    }
  }
  for (const Walk& walk : walks) {
    const auto leaf = static_cast<int64_t>(walk.place->threshold);
    for (size_t i = vote_starts_[leaf]; i < vote_starts_[leaf + 1]; ++i) {
      const auto [target, weight] = votes_[i];
      double& score = walk.scores[target];
      score = aggregate_ == Aggregate::kMin   ? std::fmin(score, weight)
              : aggregate_ == Aggregate::kMax ? std::fmax(score, weight)
                                              : score + weight;
    }
  }
}

std::vector<double> Forest::scores(const SampleRows& samples) const {
  if (samples.features() < features_) {
    fail(ErrorKind::kInvalidArgument, "the trees need {} features, but the input has {}", features_,
         samples.features());
  }
  const bool is_extreme = aggregate_ == Aggregate::kMin || aggregate_ == Aggregate::kMax;
  std::vector<double> scores(samples.count() * targets_,
                             is_extreme ? std::numeric_limits<double>::quiet_NaN() : 0);
  std::array<Walk, kLanes> walks{};
  size_t started = 0;
  for (int64_t block = 0; block < samples.count(); block += kBlockRows) {
    const int64_t end = std::min(block + kBlockRows, samples.count());
    for (const Step& root : std::span(steps_).last(trees_)) {
      for (int64_t row = block; row < end; ++row) {
        walks[started] = {&root, samples[row].data(), &scores[row * targets_]};
        started = (started + 1) % kLanes;
        if (started == 0) finish(walks);
      }
    }
  }
  finish(std::span(walks).first(started));
  for (double& score : scores) {
    if (is_extreme && std::isnan(score)) score = 0;
    if (aggregate_ == Aggregate::kAverage) score /= std::max<int64_t>(trees_, 1);
  }
  return scores;
}

}  // namespace pellucid
