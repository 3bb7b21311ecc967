#pragma once

// What com.microsoft's GroupQueryAttention asks for. Its reference kernel and the back ends read it
// here.

#include <cstddef>
#include <cstdint>

#include "ops/nn/attention.h"
#include "ops/nn/rotary_embedding.h"

namespace pellucid::group_query {

enum Input : size_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  /// seqlens_k: each item's length with the new tokens, less one.
  kLastKeys,
  kTotalLength,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSinks,
};
enum Output : size_t { kResult, kPresentKey, kPresentValue };

/// Where a token's queries, keys or values are: in which input, from which element of its row.
struct Part {
  Input input;
  int64_t start;
};

/// Appends `tokens` to the caches of each item, and attends to those.
struct Step {
  /// From concrete facts, with the value of total_sequence_length.
  Step(const Node& node, Inputs<Fact> inputs);

  /// Throws unless the values of seqlens_k and position_ids, which may be null, suit the shapes.
  void check(const int32_t* last_keys, const int64_t* ids) const;

  /// How many tokens of the past count.
  int64_t past_of(int32_t last_key) const { return band.first_position(int64_t{last_key} + 1); }
  /// The row of the cosines and sines for a new token.
  int64_t row_of(const int32_t* last_keys, const int64_t* ids, int64_t item, int64_t token) const {
    return ids != nullptr ? positions.row(ids, item, token) : past_of(last_keys[item]) + token;
  }

  int64_t batch;
  int64_t tokens;
  int64_t heads;
  int64_t key_heads;
  int64_t size;
  Part query;
  Part key;
  Part value;

  /// No item is longer. In a first prompt it equals `tokens`, and shorter items are padded.
  int64_t total;
  /// How many tokens the caches have room for.
  int64_t past_room;
  int64_t room;

  /// 0 without rotation.
  int64_t pairs;
  bool interleaved;
  rotary::Positions positions;

  attention::Band band;
  double scale;
  /// 0 for none.
  float softcap;
  /// Without head_sink, whether each head has a sink of 0.
  bool is_smooth;
};

}  // namespace pellucid::group_query
