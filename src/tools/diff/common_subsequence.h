#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace pellucid {

/// The positions of an item in two sequences.
struct MatchedPair {
  size_t first = 0;
  size_t second = 0;
};

/// Equal items of the two sequences, rising in both. It gives up finding the most for time that is
/// near linear on any input: items that occur once on each side are matched first, and the search
/// between those looks a bounded number of edits ahead.
std::vector<MatchedPair> common_subsequence(std::span<const std::string_view> first,
                                            std::span<const std::string_view> second);

}  // namespace pellucid
