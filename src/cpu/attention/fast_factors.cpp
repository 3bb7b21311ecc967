#include "cpu/attention/fast_factors.h"

#include <algorithm>

namespace pellucid::cpu {
namespace {

/// The values are rounded in slices of so many tokens. It is also the largest size of a head.
constexpr int64_t kSliceTokens = 256;
constexpr int64_t kRoundedStride = kSliceTokens + kernels::kSliceAlignment;

int64_t words_for(int64_t depth) { return 1 + ceil_div(depth, 2); }

}  // namespace

bool FastFactors::suit(const Heads& heads) {
  // With less, rounding costs more than it saves.
  constexpr int64_t kLeastSize = 32;
  constexpr int64_t kLeastTokens = 64;
  return heads.query.column_stride == 1 && heads.value.column_stride == 1 &&
         std::min(heads.depth, heads.width) >= kLeastSize && heads.depth <= kSliceTokens &&
         std::min(heads.queries * heads.members, heads.keys) >= kLeastTokens;
}

FastFactors::Places::Places(const Heads& heads)
    : sizes(kSliceTokens),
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
  for (int64_t panel = 0; panel < tokens.count(); ++panel) {
    kernels.fast->round_panel(
        key_panels + tokens.start(panel) * heads_.depth, tokens.padded_width(panel), {&slice, 1},
        room_ + places_.ones,
        words_at(places_.keys + tokens.start(panel) * words_for(heads_.depth)));
  }
  return true;
}

void FastFactors::multiply(kernels::Source a, int64_t depth, const float* equalizers,
                           kernels::FastGemm gemm) const {
  const kernels::DepthSlice slice{0, depth};
  gemm.slices = {&slice, 1};
  gemm.a = {reinterpret_cast<uint16_t*>(room_ + places_.rows), kRoundedStride,
            room_ + places_.scales};
  heads_.kernels.fast->round_rows({a.data, a.stride, nullptr, gemm.c.rows}, gemm.slices, equalizers,
                                  gemm.a);
  heads_.kernels.fast->multiply(gemm);
}

void FastFactors::multiply_keys(kernels::Source queries, int64_t start,
                                const kernels::Block& scores) const {
  const int64_t words = words_for(heads_.depth);
  multiply(queries, heads_.depth, room_ + places_.ones,
           {.b = words_at(places_.keys + start * words), .column_words = words, .c = scores});
}

void FastFactors::multiply_values(const kernels::Block& weights,
                                  const kernels::Block& result) const {
  for (int64_t token = 0; token < weights.columns; token += kSliceTokens) {
    multiply({weights.data + token, weights.stride},
             std::min(kSliceTokens, weights.columns - token), room_ + places_.sizes + token,
             {.b = values_from(token),
              .column_words = words_for(std::min(kSliceTokens, length_ - token)),
              .c = result,
              .residual = token == 0 ? nullptr : result.data});
  }
}

}  // namespace pellucid::cpu
