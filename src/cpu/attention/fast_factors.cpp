#include "cpu/attention/fast_factors.h"

#include <algorithm>

namespace pellucid::cpu {
namespace {

/// The values are rounded in slices of so many tokens. It is also the largest size of a head.
constexpr int64_t kSliceTokens = 256;
constexpr int64_t kRoundedStride = kSliceTokens + kernels::kSliceAlignment;

/// Of a token's values, over the median.
constexpr float kMostNorm = 32;
constexpr float kMostScoreError = 1e-3F;

int64_t words_for(int64_t depth) { return 1 + ceil_div(depth, 2); }

/// Ignores NaN, which shows in the results anyway.
float largest_of(std::span<const float> values, float largest) {
  for (const float x : values) largest = std::max(largest, x);
  return largest;
}

}  // namespace

bool FastFactors::suit(const Heads& heads) {
  // With less, rounding costs more than it saves.
  constexpr int64_t kLeastSize = 32;
  constexpr int64_t kLeastTokens = 64;
  const int64_t size = std::min(heads.depth, heads.width);
  const int64_t tokens = std::min(heads.queries * heads.members, heads.keys);
  return heads.query.column_stride == 1 && heads.value.column_stride == 1 &&
         heads.depth <= kSliceTokens && size >= kLeastSize && tokens >= kLeastTokens &&
         size * tokens >= heads.kernels.fast->least_head_elements;
}

FastFactors::Places::Places(const Heads& heads)
    : largest_key_scale(kSliceTokens),
      sizes(largest_key_scale + 16),
      inverse_sizes(sizes + round_up(heads.keys, 16)),
      rows(inverse_sizes + round_up(heads.keys, 16)),
      scales(rows + kMostQueries * kRoundedStride / 2),
      keys(scales + kMostQueries + kernels::kRoundedTogether),
      values(keys + words_for(heads.depth) * round_up(heads.keys, 16)),
      end(values + (ceil_div(heads.keys, kSliceTokens) + ceil_div(heads.keys, 2)) *
                       round_up(heads.width, 16)) {}

uint32_t* FastFactors::values_from(int64_t token) const {
  return words_at(places_.values + token / kSliceTokens * words_for(kSliceTokens) *
                                       round_up(heads_.width, heads_.kernels.lanes));
}

bool FastFactors::round(const float* key_panels, const float* value_panels,
                        kernels::Source values) const {
  const kernels::Kernels& kernels = heads_.kernels;
  // A token's values count by their norm, so that large ones behind a mask cost the others no
  // digits.
  float* const sizes = room_ + places_.sizes;
  float* const inverses = room_ + places_.inverse_sizes;
  for (int64_t token = 0; token < length_; ++token) {
    const float* row = values.data + token * values.stride;
    kernels.dot_rows({row}, 1, heads_.width, row, nullptr, sizes + token);
  }
  if (!std::all_of(sizes, sizes + length_, [](float squares) { return squares < 1e30F; }))
    return false;
  const float largest = *std::max_element(sizes, sizes + length_);
  const float limit = largest / (kMostNorm * kMostNorm);
  if (2 * std::count_if(sizes, sizes + length_, [&](float x) { return x < limit; }) > length_) {
    return false;
  }
  kernels.unary({kernels::Unary::kClamp, 1e-30F, 1e30F}, {sizes}, {sizes, 0, 1, length_});
  kernels.unary({kernels::Unary::kSqrt}, {sizes}, {sizes, 0, 1, length_});
  kernels.unary({kernels::Unary::kReciprocal}, {sizes}, {inverses, 0, 1, length_});

  const Panels columns(kernels, heads_.width);
  for (int64_t token = 0; token < length_; token += kSliceTokens) {
    const kernels::DepthSlice slice{0, std::min(kSliceTokens, length_ - token)};
    for (int64_t panel = 0; panel < columns.count(); ++panel) {
      const int64_t width = columns.padded_width(panel);
      kernels.fast->round_panel(
          value_panels + columns.start(panel) * length_ + token * width, width, {&slice, 1},
          inverses + token, values_from(token) + columns.start(panel) * words_for(slice.length));
    }
  }

  std::fill_n(room_ + places_.ones, heads_.depth, 1.0F);
  const Panels tokens(kernels, length_);
  const kernels::DepthSlice slice{0, heads_.depth};
  float& largest_scale = room_[places_.largest_key_scale] = 0;
  for (int64_t panel = 0; panel < tokens.count(); ++panel) {
    const int64_t place = places_.keys + tokens.start(panel) * words_for(heads_.depth);
    const int64_t width = tokens.padded_width(panel);
    kernels.fast->round_panel(key_panels + tokens.start(panel) * heads_.depth, width, {&slice, 1},
                              room_ + places_.ones, words_at(place));
    largest_scale = largest_of({room_ + place, room_ + place + width}, largest_scale);
  }
  return true;
}

kernels::RoundedRows FastFactors::round_rows(kernels::Source a, int64_t rows, int64_t depth,
                                             const float* equalizers) const {
  const kernels::DepthSlice slice{0, depth};
  const kernels::RoundedRows rounded{reinterpret_cast<uint16_t*>(room_ + places_.rows),
                                     kRoundedStride, room_ + places_.scales};
  heads_.kernels.fast->round_rows({a.data, a.stride, nullptr, rows}, {&slice, 1}, equalizers,
                                  rounded);
  return rounded;
}

void FastFactors::multiply(int64_t depth, kernels::FastGemm gemm) const {
  const kernels::DepthSlice slice{0, depth};
  gemm.slices = {&slice, 1};
  heads_.kernels.fast->multiply(gemm);
}

bool FastFactors::multiply_keys(kernels::Source queries, int64_t start,
                                const kernels::Block& scores) const {
  const kernels::RoundedRows a =
      round_rows(queries, scores.rows, heads_.depth, room_ + places_.ones);
  const float error = largest_of({a.scales, a.scales + scores.rows}, 0) *
                      room_[places_.largest_key_scale] * heads_.scoring.scale *
                      heads_.kernels.fast->error_of_scales;
  if (error > kMostScoreError) return false;
  const int64_t words = words_for(heads_.depth);
  multiply(
      heads_.depth,
      {.a = a, .b = words_at(places_.keys + start * words), .column_words = words, .c = scores});
  return true;
}

void FastFactors::multiply_values(const kernels::Block& weights,
                                  const kernels::Block& result) const {
  for (int64_t token = 0; token < weights.columns; token += kSliceTokens) {
    const int64_t depth = std::min(kSliceTokens, weights.columns - token);
    multiply(depth, {.a = round_rows({weights.data + token, weights.stride}, result.rows, depth,
                                     room_ + places_.sizes + token),
                     .b = values_from(token),
                     .column_words = words_for(std::min(kSliceTokens, length_ - token)),
                     .c = result,
                     .residual = token == 0 ? nullptr : result.data});
  }
}

}  // namespace pellucid::cpu
