#pragma once

// The attention kernel, which serves the Attention operator and the fused formula alike.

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
  /// Where it has one query, all rows have that position: they are the heads of a group.
  attention::Band band;
  // As in kernels::Weighting.
  bool zeroes_nan = false;
  bool zeroes_hidden = false;
};

/// output = softmax(scoring(query key)) value, for each of the heads in the output's leading axes.
/// The rows of the output are dense.
void emit_attention(const Operand& query, const Operand& key, const Operand& value,
                    const Operand& output, Scoring scoring, const Target& target);

}  // namespace pellucid::cpu
