#pragma once

// The kernels around attention's cache of keys and values. Like kernels.h, this header must define
// no function.

#include "kernels/kernels.h"

namespace pellucid::kernels {

/// Rows of a cache, which are read where they lie.
struct CacheRows {
  const void* data = nullptr;
  /// In elements.
  int64_t stride = 0;
  /// Not bfloat16.
  Storage storage = Storage::kFloat32;
  /// Where rows like these are likely to be read next. It is only a hint for prefetching.
  const void* next = nullptr;
};

/// Turns each pair (a, b) into (a cos - b sin, b cos + a sin).
struct Rotation {
  const float* cosines = nullptr;
  const float* sines = nullptr;
  int64_t pairs = 0;
  /// A pair's elements are neighbours, or else `pairs` apart.
  bool interleaved = false;
  /// Unless they are neighbours: how much further on in the tables the second has its factors.
  int64_t second = 0;
};

struct AttentionKernels {
  /// y(r, c) = row r of x times row c of `rows`, summed over `length`.
  void (*dot)(Source x, CacheRows rows, int64_t length, Block y);
  /// Row r of y = the sum over i < `count` of x(r, i) times row i of `rows`. The rows of y must
  /// have room for whole vectors.
  void (*combine)(Source x, CacheRows rows, int64_t count, Block y);
  /// Rotates all rows alike, and copies what follows their pairs. It may work in place.
  void (*rotate)(const Rotation& how, Source x, Block y);
  /// Rounds to the bits of float16, as Cast does.
  void (*narrow)(const float* x, int64_t count, uint16_t* y);
};

}  // namespace pellucid::kernels
