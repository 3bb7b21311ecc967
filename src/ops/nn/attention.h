#pragma once

// What the Attention operator asks for, and what its relatives share with it. Reference kernels and
// back ends read it here.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "ops/schema/operator.h"

namespace pellucid {

/// The attribute `name`, which must be there and positive.
int64_t head_count(const Node& node, std::string_view name);
/// The size of each of `heads` that share an axis. Throws unless they divide it.
Dim head_size(Dim width, int64_t heads, std::string_view what);
/// [batch, heads, tokens, size], from rank 4, or from rank 3 and the attribute `heads`.
Dims head_dims(const Node& node, const Fact& fact, std::string_view heads, std::string_view what);
/// Throws unless each key head serves the same number of query heads.
void require_head_groups(Dim query_heads, Dim key_heads);

/// A tensor as [batch, heads, tokens, size]. One of rank 3 has its heads within the last axis.
struct HeadLayout {
  HeadLayout(std::span<const int64_t> sizes, std::span<const int64_t> steps, int64_t heads);

  int64_t offset(int64_t batch, int64_t head, int64_t token) const {
    return batch * strides[0] + head * strides[1] + token * strides[2];
  }

  Shape shape;
  std::vector<int64_t> strides;
};

namespace attention {

enum Input : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };
enum Output : size_t { kResult, kPresentKey, kPresentValue, kScores };

/// From this opset on, the keys beyond the end of the mask are hidden.
inline constexpr int kShortMasksSince = 24;

/// Keys [begin, end).
struct KeyRange {
  bool is_empty() const { return end <= begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

/// Which keys causality and the window let a query see.
struct Band {
  /// Beyond any tensor's size, and small enough that sums of a few cannot overflow.
  static constexpr int64_t kFar = int64_t{1} << 61;

  /// Where an item's first query lies among its keys, of which `length` are not padding.
  int64_t first_position(int64_t length) const {
    return ends_at_length ? std::clamp<int64_t>(length, 0, kFar) - queries : past;
  }
  KeyRange around(int64_t position, int64_t keys) const {
    return {std::max<int64_t>(position - before, 0), std::min(position + after + 1, keys)};
  }

  /// How many keys it sees on either side of its own position.
  int64_t before = kFar;
  int64_t after = kFar;
  int64_t past = 0;
  int64_t queries = 0;
  /// With a cache that is kept outside the node, the queries are each item's last tokens.
  bool ends_at_length = false;
};
Band band_of(const Node& node, int64_t past, int64_t queries);

/// The factor on the scores of heads of `size`.
double scale(const Node& node, int64_t size);

/// The softmax, or zeros when every score is -inf.
void weigh(std::span<double> scores);

}  // namespace attention

}  // namespace pellucid
