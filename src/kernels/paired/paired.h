#pragma once

#include "kernels/families.h"
#include "kernels/paired.h"
#include "kernels/simd/division.h"
#include "kernels/simd/halves.h"

namespace pellucid::kernels::PELLUCID_ISA::paired {

static_assert(kLanes == 8 && kPanelVectors == 2, "the tile is laid out for AVX2");

inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

inline constexpr int kTileRows = 5;

/// Starting and ending a tile takes as long as a dozen steps, so slices are long, and their weights
/// come from the second-level cache.
inline constexpr int64_t kMostSliceVectors = 96;

/// The depth, filled up to whole vectors, in slices of whole vectors.
HWY_INLINE Division slices_of(int64_t depth) { return {vectors_for(depth), kMostSliceVectors}; }

// Scaled rows lie in the order in which a tile reads them. Each of its slices starts with a header,
// and then has a vector of each row in turn. The header has each row's correction for each of a
// panel's vectors, and then their scales.
inline constexpr int64_t kHeaderSize = 16;
inline constexpr int64_t kScalesPlace = kTileRows * kPanelVectors;
inline constexpr int64_t kChunkSize = kTileRows * kLanes;

HWY_INLINE int64_t tile_size(int64_t depth) {
  return vectors_for(depth) * kChunkSize + slices_of(depth).parts * kHeaderSize;
}

/// The parts of a survey, whose `Float` is const for those who read it.
template <typename Float>
struct Survey {
  Survey(Float* data, int64_t depth)
      : norm(data[0]),
        equalizes(data[1]),
        equalizers(data + kLanes),
        inverse_equalizers(equalizers + vectors_for(depth) * kLanes),
        panels(inverse_equalizers + vectors_for(depth) * kLanes),
        panel_size((1 + slices_of(depth).parts) * kPanelWidth) {}

  /// For each column of the panel that starts at `column`, what it is divided by; NaN if it must
  /// take the plain method. Then, for each slice, their corrections.
  Float* panel_at(int64_t column) const { return panels + column / kPanelWidth * panel_size; }

  /// The one that rows and columns are brought to.
  Float& norm;
  /// 0 if all weights can stay as they are for the equalizers' sake.
  Float& equalizes;
  /// For each step of depth, the size of its weights. A is multiplied by it and B by its inverse,
  /// so that a large activation that meets small weights costs the others no digits.
  Float* equalizers;
  Float* inverse_equalizers;
  Float* panels;
  int64_t panel_size;
};

/// Between these a sum of squares has kept its digits, and no product of scales leaves the range.
inline constexpr float kLeastSquares = 1e-20F;
inline constexpr float kMostSquares = 1e20F;

HWY_INLINE Vector inverse_or_zero(Vector x) {
  return hn::IfThenElseZero(x > zeros(), splat(1) / x);
}

HWY_INLINE Vector scaled_weight(Vector weight, float inverse_equalizer, Vector inverse_scale) {
  return weight * splat(inverse_equalizer) * inverse_scale;
}

HWY_INLINE bool can_pair(const float* scales) {
  return hn::AllFalse(kTag, hn::IsNaN(kWhole.load(scales) + kWhole.load(scales + kLanes)));
}

/// A row's spread is the square of its sum of magnitudes over its sum of squares: n for n equal
/// values among zeros.
///
/// A paired sum errs in proportion to the product of its row's and its column's norm, and a plain
/// one to the sum of its terms' magnitudes. The two are alike unless the row's large values all
/// meet small weights. So a row must be spread over more values than a column has small weights.
inline constexpr float kLeastSpread = 8;
inline constexpr float kMostSmallWeights = 5;

/// Calls `body(load)`, where `load(i)` gives the vector that starts at element i of `gemm`'s B.
template <typename Body>
HWY_INLINE void with_weights(const Gemm& gemm, const Body& body) {
  const void* const b = gemm.b;
  if (gemm.b_storage == Storage::kFloat32) {
    body([b](int64_t i) { return load_stored<Storage::kFloat32>(b, i); });
  } else if (gemm.b_storage == Storage::kFloat16) {
    body([b](int64_t i) { return load_stored<Storage::kFloat16>(b, i); });
  } else {
    body([b](int64_t i) { return load_stored<Storage::kBfloat16>(b, i); });
  }
}

/// The columns that lie in panels of the usual width. Any others take the plain method.
constexpr int64_t whole_columns(int64_t columns) {
  if (columns % kPanelWidth == 0) return columns;
  const int64_t before_last = greater(0, columns - kLastPanelVectors * kLanes);
  return (before_last + kPanelWidth - 1) / kPanelWidth * kPanelWidth;
}

int64_t survey_size(int64_t depth, int64_t columns);
int64_t survey(const Gemm& gemm, float* data);
int64_t room_for(int64_t rows, int64_t depth);
void scale_rows(const Gemm& gemm, DepthSlices runs, const float* surveyed, ScaledRows to);
void multiply(const Gemm& gemm, ScaledRows rows, const float* surveyed, int64_t column);

}  // namespace pellucid::kernels::PELLUCID_ISA::paired
