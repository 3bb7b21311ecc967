#pragma once

// What the two RotaryEmbedding operators ask for, the standard's and com.microsoft's. Their
// reference kernel and the back ends read it here.

#include <cstddef>
#include <cstdint>

#include "core/tensor/shape.h"
#include "ops/schema/operator.h"

namespace pellucid::rotary {

/// The places of the inputs after X.
struct Roles {
  explicit Roles(const Node& node);

  size_t cosines;
  size_t sines;
  size_t positions;
};

/// Which row of the caches of cosines and sines each token takes.
struct Positions {
  /// `ids` must be null if the node has none.
  int64_t row(const int64_t* ids, int64_t batch, int64_t token) const {
    const int64_t place = batch * batch_stride + token * token_stride;
    if (ids == nullptr) return place;
    return ids[place] + (ids[place] < 0 ? rows : 0) + (are_offset ? token : 0);
  }
  /// Throws unless every token has a row.
  void check(const int64_t* ids, int64_t batch, int64_t tokens) const;

  int64_t rows = 0;
  /// In the ids, or without those, in the rows.
  int64_t batch_stride = 0;
  int64_t token_stride = 0;
  /// An id is the position of the first token, and the others follow it.
  bool are_offset = false;
  /// Whether a negative id counts from the end.
  bool may_be_negative = false;
};

/// Throws unless positions [first, first + count) have rows.
void require_rows(int64_t first, int64_t count, int64_t rows);

struct Rotation {
  /// From concrete facts.
  Rotation(const Node& node, Inputs<Fact> inputs);

  int64_t heads;
  /// The elements of a head after these stay as they are.
  int64_t pairs;
  /// A pair's elements are neighbours, or else `pairs` apart.
  bool interleaved;
  Positions positions;
};

void rotate(double* head, const double* cosines, const double* sines, int64_t pairs,
            bool interleaved);

}  // namespace pellucid::rotary
