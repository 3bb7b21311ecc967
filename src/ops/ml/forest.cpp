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
/// Adding so many zeros costs less than a loop whose length the processor cannot guess.
constexpr size_t kFewVotes = 8;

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
  size_t entries = 2 * trees.branches.size() + trees.roots.size();
  for (const std::vector<Trees::Vote>& leaf : trees.leaves) entries += leaf.size();
  if (entries > std::numeric_limits<uint32_t>::max()) {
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
    const uint32_t test = std::isnan(branch.threshold) ? 0 : flags_of(branch) & ~kIfMissing;
    common_test_ = i == 0 || test == common_test_ ? test : 0;
    takes_missing_as_true_ |= branch.missing_is_true;
    if (branch.test != Trees::Test::kMember) continue;
    branches[i].threshold = static_cast<double>(sets_.size());
    std::ranges::sort(sets_.emplace_back(branch.members));
  }
  const bool is_sum = aggregate == Aggregate::kSum || aggregate == Aggregate::kAverage;
  std::vector<Votes> leaves;
  for (const std::vector<Trees::Vote>& leaf : trees.leaves) {
    const auto begin = static_cast<uint32_t>(votes_.size());
    for (const Trees::Vote& vote : leaf) {
      // Exporters give a classifier's leaf a vote for every class, and most of them are zero.
      if (vote.weight != 0 || !is_sum || leaf.size() <= kFewVotes) votes_.push_back(vote);
    }
    leaves.push_back({begin, static_cast<uint32_t>(votes_.size())});
  }
  const auto add_step = [&](Trees::Link link) {
    const Step leaf{std::numeric_limits<double>::quiet_NaN(), static_cast<uint32_t>(steps_.size()),
                    kIsLeaf};
    steps_.push_back(link.is_leaf ? leaf : branches[link.index]);
    votes_at_.push_back(link.is_leaf ? leaves[link.index] : Votes{});
  };
  steps_.reserve(2 * branches.size() + trees.roots.size());
  votes_at_.reserve(steps_.capacity());
  for (const Trees::Branch& branch : trees.branches) {
    add_step(branch.if_false);
    add_step(branch.if_true);
  }
  std::ranges::for_each(trees.roots, add_step);
}

inline bool Forest::passes(const Step& step, double x) const {
  const uint32_t flags = step.flags;
  if ((flags & kIsSet) != 0 && !std::isnan(x)) [[unlikely]] {
    return std::ranges::binary_search(sets_[static_cast<int64_t>(step.threshold)], x);
  }
  const int outcome = int{x >= step.threshold} + int{x > step.threshold} + 3 * int{std::isnan(x)};
  return (flags >> outcome & 1) != 0;
}

inline void Forest::add_votes(const Step* leaf, double* scores) const {
  const auto [begin, end] = votes_at_[leaf - steps_.data()];
  const auto votes = std::span(votes_).subspan(begin, end - begin);
  if (aggregate_ == Aggregate::kMin || aggregate_ == Aggregate::kMax) [[unlikely]] {
    for (const auto [target, weight] : votes) {
      double& score = scores[target];
      score = aggregate_ == Aggregate::kMin ? std::fmin(score, weight) : std::fmax(score, weight);
    }
    return;
  }
  for (const auto [target, weight] : votes) scores[target] += weight;
}

template <typename Test>
[[gnu::flatten]] void Forest::walk(const SampleRows& samples, int64_t begin, int64_t end,
                                   double* scores, Test test) const {
  using Places = std::array<const Step*, kLanes>;
  const auto descend = [&](Places places, const double* sample, int64_t stride) {
    for (uint32_t all_at_leaves = 0; all_at_leaves == 0;) {
      all_at_leaves = kIsLeaf;
#pragma GCC unroll 8
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const Step& step = *places[lane];
        places[lane] = &steps_[step.next + test(step, sample[lane * stride + step.feature])];
        all_at_leaves &= places[lane]->flags;
      }
    }
    return places;
  };
  const std::span<const Step> roots = std::span(steps_).last(trees_);
  // The lanes take rows, or for the last few rows trees. A row gets its votes in the same order.
  const int64_t rest = end - (end - begin) % kLanes;
  for (int64_t tree = 0; tree < trees_ && begin < rest; ++tree) {
    Places starts;
    starts.fill(&roots[tree]);
    for (int64_t row = begin; row < rest; row += kLanes) {
      const Places leaves = descend(starts, samples[row].data(), samples.features());
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        add_votes(leaves[lane], scores + (row + lane) * targets_);
      }
    }
  }
  for (int64_t row = rest; row < end; ++row) {
    for (int64_t tree = 0; tree < trees_; tree += kLanes) {
      const int64_t count = std::min(kLanes, trees_ - tree);
      Places starts;
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        starts[lane] = &roots[tree + std::min(lane, count - 1)];
      }
      const Places leaves = descend(starts, samples[row].data(), 0);
      for (int64_t lane = 0; lane < count; ++lane) add_votes(leaves[lane], scores + row * targets_);
    }
  }
}

void Forest::walk_block(const SampleRows& samples, int64_t begin, int64_t end,
                        double* scores) const {
  const auto with = [&](auto test) { walk(samples, begin, end, scores, test); };
  const std::span<const double> values(samples[begin].data(), (end - begin) * samples.features());
  const bool is_plain = !takes_missing_as_true_ ||
                        std::ranges::none_of(values, [](double x) { return std::isnan(x); });
  // Each exporter writes one kind of test, which then takes a single comparison.
  switch (is_plain ? common_test_ : 0) {
    case kIfLess | kIfEqual:
      return with([](const Step& step, double x) { return x <= step.threshold; });
    case kIfLess:
      return with([](const Step& step, double x) { return x < step.threshold; });
    case kIfGreater:
      return with([](const Step& step, double x) { return x > step.threshold; });
    default:
      return with([this](const Step& step, double x) { return passes(step, x); });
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
  for (int64_t block = 0; block < samples.count(); block += kBlockRows) {
    walk_block(samples, block, std::min(block + kBlockRows, samples.count()), scores.data());
  }
  for (double& score : scores) {
    if (is_extreme && std::isnan(score)) score = 0;
    if (aggregate_ == Aggregate::kAverage) score /= std::max<int64_t>(trees_, 1);
  }
  return scores;
}

}  // namespace pellucid
