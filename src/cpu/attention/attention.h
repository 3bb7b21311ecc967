#pragma once

// The attention kernel, which serves the operators and the fused formula alike.

#include <string_view>
#include <vector>

#include "cpu/lowering.h"
#include "ops/nn/attention.h"

namespace pellucid::cpu {

/// A matrix for each head, or none at all.
struct Stack {
  Stack() = default;
  /// The axes of `operand` before its last two broadcast to `heads`.
  Stack(const Operand& operand, const Shape& heads);

  explicit operator bool() const { return !offsets.empty(); }

  template <typename T = float>
  T* at(const Frame& frame, int64_t head, int64_t row = 0) const {
    return offsets.empty() ? nullptr : frame.at<T>(address) + offsets[head] + row * row_stride;
  }

  Address address;
  std::vector<int64_t> offsets;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// What becomes of the products of queries and keys, in this order. The rows of the masks are
/// dense.
struct Scoring {
  /// Positive.
  float scale = 1;
  /// Unless 0, a score becomes softcap * tanh(score / softcap).
  float softcap = 0;
  Stack bias;
  /// A score becomes `filler` where this equals `fills_where`.
  Stack condition;
  bool fills_where = false;
  float filler = 0;
  Stack mask;
  /// For each head, an int64: the keys from there on are hidden.
  Stack lengths;
  attention::Band band;
  /// For each head, one more term of the softmax, which has no value.
  Stack sinks;
  /// A row weighs nothing if its softmax is NaN, or with the second, if all its scores are -inf.
  bool zeroes_nan = false;
  bool zeroes_hidden = false;
  /// Whether both products may be of 16 bits.
  bool may_be_fast = false;
};

/// [batch, heads, tokens, size]
Operand by_heads(const Operand& operand, int64_t heads);
/// Splits the heads of [batch, heads, rows, columns] into `groups`, which makes five axes.
Operand grouped(const Operand& operand, int64_t groups);
/// The tokens in [first, first + count) of an operand by_heads().
Operand tokens_of(const Operand& operand, int64_t first, int64_t count);
/// A value whose last axis is dense.
Operand input_with_dense_rows(std::string_view name, const Target& target);

/// output = softmax(scoring(query key)) value, for each of the heads in the output's leading axes.
/// The rows of the output are dense. Keys and values may be float16, if each token's are dense.
/// Where they do not change along the last of those axes, they are fetched once for all of it.
void emit_attention(const Operand& query, const Operand& key, const Operand& value,
                    const Operand& output, Scoring scoring, const Target& target);

/// The same for operands by_heads(), where each head of the keys serves a group of the queries'.
void emit_grouped_attention(const Operand& query, const Operand& key, const Operand& value,
                            const Operand& output, Scoring scoring, const Target& target);

}  // namespace pellucid::cpu
