#include "cpu/attention/heads.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace pellucid::cpu {
namespace {

constexpr float kHiddenScore = -std::numeric_limits<float>::infinity();

bool must_scale_to_fill(const Scoring& scoring) {
  return scoring.condition && scoring.filler != kHiddenScore;
}

/// The factor that the scores still lack when they reach Kernels::weigh.
float remaining_scale(const Scoring& scoring) {
  if (scoring.bias || must_scale_to_fill(scoring)) return 1;
  return scoring.softcap != 0 ? scoring.softcap : scoring.scale;
}

/// The one that RowWeights::peak lacks.
float scale_of_peaks(const Scoring& scoring) { return scoring.mask ? 1 : remaining_scale(scoring); }

}  // namespace

attention::KeyRange Heads::keys_seen(const Frame& frame, int64_t head, int64_t row) const {
  const int64_t length = scoring.lengths ? *scoring.lengths.at<int64_t>(frame, head) : keys;
  return scoring.band.around(scoring.band.first_position(length) + row,
                             std::clamp<int64_t>(length, 0, keys));
}

void Heads::weigh(const Frame& frame, int64_t head, int64_t first, int64_t skipped,
                  const kernels::Block& scores, kernels::RowWeights* rows) const {
  using kernels::Binary;
  const kernels::Source current{scores.data, scores.stride};
  const auto multiply = [&](float factor) {
    if (factor != 1) kernels.binary(Binary::kMul, current, {&factor, 0, true}, scores);
  };
  if (scoring.softcap != 0) {
    multiply(scoring.scale / scoring.softcap);
    kernels.unary({kernels::Unary::kTanh}, current, scores);
  }
  if (scoring.bias || must_scale_to_fill(scoring)) {
    multiply(scoring.softcap != 0 ? scoring.softcap : scoring.scale);
  }
  if (const Stack& bias = scoring.bias) {
    kernels.binary(Binary::kAdd, current, {bias.at(frame, head, first) + skipped, bias.row_stride},
                   scores);
  }
  if (const Stack& condition = scoring.condition) {
    const kernels::Source filler{&scoring.filler, 0, true};
    kernels.select({condition.at<uint8_t>(frame, head, first) + skipped, condition.row_stride},
                   scoring.fills_where ? filler : current, scoring.fills_where ? current : filler,
                   scores);
  }
  for (int64_t r = 0; r < scores.rows && scoring.band.before != attention::Band::kFar; ++r) {
    const int64_t hidden = keys_seen(frame, head, first + r).begin - skipped;
    std::fill_n(scores.data + r * scores.stride, std::min(hidden, scores.columns), kHiddenScore);
  }
  const Stack& mask = scoring.mask;
  kernels.weigh({.scale = remaining_scale(scoring),
                 .mask = {mask ? mask.at(frame, head, first) + skipped : nullptr, mask.row_stride},
                 .first_sees = keys_seen(frame, head, first).end - skipped,
                 .zeroes_nan = scoring.zeroes_nan},
                scores, rows);
}

float Heads::relative_weight(const kernels::RowWeights& row, float peak) const {
  if (row.peak == peak) return 1;
  // Subnormal factors would be slow, and Kernels::weigh drops them too.
  const float exponent = (row.peak - peak) * scale_of_peaks(scoring);
  return exponent < -87 ? 0 : std::exp(exponent);
}

float Heads::normalizer(const Frame& frame, int64_t head, const kernels::RowWeights& row) const {
  if (row.total == 0 || std::isnan(row.total)) {
    const bool is_zeroed = scoring.zeroes_nan || (scoring.zeroes_hidden && row.total == 0);
    return is_zeroed ? 1 : std::numeric_limits<float>::quiet_NaN();
  }
  if (!scoring.sinks) return 1 / row.total;
  const float sink = *scoring.sinks.at(frame, head);
  return 1 / (row.total + std::exp(sink - row.peak * scale_of_peaks(scoring)));
}

}  // namespace pellucid::cpu
