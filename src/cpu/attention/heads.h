#pragma once

// What attention's two algorithms share: the heads' matrices, and the way from scores to weights.

#include "cpu/attention/attention.h"

namespace pellucid::cpu {

struct Heads {
  int64_t count() const { return std::ssize(output.offsets); }

  /// The keys that a row of queries can see. Neither bound falls from one row to the next.
  attention::KeyRange keys_seen(const Frame& frame, int64_t head, int64_t row) const;

  /// Turns the products of the queries from `first` on and the keys from `skipped` on into weights
  /// that are not yet divided by their sum. The first query must see one of those keys.
  void weigh(const Frame& frame, int64_t head, int64_t first, int64_t skipped,
             const kernels::Block& scores, kernels::RowWeights* rows) const;
  /// By how much less a row's weights count beside those of a row with the higher `peak`.
  float relative_weight(const kernels::RowWeights& row, float peak) const;
  /// What a row's weighted sum of values is to be multiplied by.
  float normalizer(const Frame& frame, int64_t head, const kernels::RowWeights& row) const;

  /// The first element of a token's key or value.
  const std::byte* key_at(const Frame& frame, int64_t head, int64_t token) const {
    return frame.at<std::byte>(key.address) +
           (key.offsets[head] + token * key.column_stride) * cache_element_bytes();
  }
  const std::byte* value_at(const Frame& frame, int64_t head, int64_t token) const {
    return frame.at<std::byte>(value.address) +
           (value.offsets[head] + token * value.row_stride) * cache_element_bytes();
  }
  int64_t cache_element_bytes() const { return holds_halves() ? 2 : 4; }
  bool holds_halves() const { return storage == kernels::Storage::kFloat16; }

  const kernels::Kernels& kernels;
  /// Of [queries, depth], [depth, keys], [keys, width] and [queries, width].
  Stack query;
  Stack key;
  Stack value;
  Stack output;
  Scoring scoring;

  int64_t queries;
  int64_t depth;
  int64_t keys;
  int64_t width;
  /// So many heads in a row are a group, with the same keys, values and length.
  int64_t members;
  /// Of the keys and values.
  kernels::Storage storage;
};

/// For few queries: reads keys and values where they lie, which must be dense along one axis.
void emit_streamed_attention(Heads heads, const Target& target);
/// For many queries: packs keys and values for the GEMM.
void emit_packed_attention(Heads heads, const Target& target);

}  // namespace pellucid::cpu
