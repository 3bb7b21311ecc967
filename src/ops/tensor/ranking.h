#pragma once

// Comparing elements of any type through integer keys, so that each algorithm is compiled once.

#include <cstdint>
#include <span>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

/// For each element, a key that compares as it does. The two zeros are equal, and so are all NaNs,
/// which are greater than any number. Strings compare by their bytes.
std::vector<uint64_t> order_keys(const Tensor& tensor);

/// Finds the smallest keys of lines, in time that is linear in their length.
class SmallestKeys {
 public:
  struct Entry {
    uint64_t key = 0;
    int64_t position = 0;
  };

  /// `count` is positive.
  explicit SmallestKeys(int64_t count) : count_(count) {}

  /// In ascending order, equal keys by position; valid until the next call. The line must have at
  /// least `count` keys.
  std::span<const Entry> of(const uint64_t* line, int64_t length, int64_t stride);

 private:
  void find_by_insertion(const uint64_t* line, int64_t length, int64_t stride);
  void find_by_halving(const uint64_t* line, int64_t length, int64_t stride);

  int64_t count_;
  std::vector<Entry> candidates_;
};

/// The distinct ones among some rows.
struct DistinctRows {
  /// For each distinct row, where it first appears and how often.
  std::vector<int64_t> firsts;
  std::vector<int64_t> counts;
  /// For each row, which distinct one it is.
  std::vector<int64_t> inverse;
};
/// In lexicographic order if `sorted`, and otherwise in the order of their first appearance.
DistinctRows distinct_rows(std::span<const uint64_t> keys, int64_t rows, bool sorted);

}  // namespace pellucid
