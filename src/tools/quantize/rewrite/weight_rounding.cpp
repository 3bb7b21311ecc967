#include "tools/quantize/rewrite/weight_rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/tensor/shape.h"

namespace pellucid::quantize {
namespace {

/// Keeps products of scales normal.
constexpr float kLeastScale = 0x1p-60F;

/// A channel's errors e shift its result by S = Σ mean·e and spread it by Σ variance·e². Given the
/// shift so far, S² plus the spread is least when the next weight aims `gain`·S lower.
struct Feedback {
  float mean = 0;
  float gain = 0;
};

std::vector<Feedback> feedback_for(const Product& product, int64_t group,
                                   const RoundingHints& hints) {
  std::vector<Feedback> feedback(product.depth());
  if (hints.channels == nullptr) return feedback;
  const int64_t channels = product.depth() / product.taps;
  const auto means = std::span(hints.channels->mean).subspan(group * channels, channels);
  const auto variances = std::span(hints.channels->variance).subspan(group * channels, channels);
  // A channel that happens to be constant in the samples must not take all the correction.
  const double damping = 0.01 * std::accumulate(variances.begin(), variances.end(), 0.0) /
                         static_cast<double>(channels);
  if (!(damping > 0 && std::isfinite(damping))) return feedback;
  double capacity = 1;
  for (int64_t k = product.depth(); k-- > 0;) {
    const double mean = means[k / product.taps];
    const double variance = variances[k / product.taps] + damping;
    capacity += mean * mean / variance;
    const double factor = hints.factors.empty() ? 1 : hints.factors[k];
    feedback[k] = {static_cast<float>(mean / factor),
                   static_cast<float>(factor * mean / (variance * capacity))};
  }
  return feedback;
}

IntegerRange levels_of(Form form) {
  const int bits = weight_bits(form);
  if (bits == 4) return {-8, 7};
  return bits == 7 ? IntegerRange{-64, 64} : IntegerRange{-127, 127};
}

float scale_for(std::span<const float> weights, Form form) {
  const float largest = std::ranges::max(weights, {}, [](float x) { return std::abs(x); });
  const float magnitude =
      std::max(std::abs(largest) / static_cast<float>(-levels_of(form).least), kLeastScale);
  if (!has_blocks(form)) return magnitude;
  // The kernels keep scales in half the memory if bfloat16 holds them.
  const auto coarse =
      std::bit_cast<float>((std::bit_cast<uint32_t>(magnitude) + 0xFFFF) & ~0xFFFFU);
  // The sign puts the largest weight on the side that has a level more.
  return form == Form::kWeights4 && largest > 0 ? -coarse : coarse;
}

/// Stores levels where a form's operator looks for them.
class LevelWriter {
 public:
  LevelWriter(const Product& product, Form form) : bits_(weight_bits(form)) {
    const int64_t depth = product.depth();
    if (has_blocks(form)) {
      levels_ = Tensor(ElementType::kUint8,
                       {product.channels, ceil_div(depth, kBlockSize), kBlockSize * bits_ / 8});
      channel_stride_ = round_up(depth, kBlockSize);
    } else {
      const bool is_matrix = !product.is_convolution();
      levels_ = Tensor(bits_ == 8 ? ElementType::kUint8 : ElementType::kInt8,
                       is_matrix ? Shape{depth, product.channels} : product.weights.shape());
      channel_stride_ = is_matrix ? 1 : depth;
      depth_stride_ = is_matrix ? product.channels : 1;
    }
    // The padding of a last block stands for zeros.
    std::fill_n(levels_.data(), levels_.size(), std::byte(bits_ == 4 ? 0x88 : kWeightZeroPoint));
  }

  void store(int64_t channel, int64_t k, int level) {
    const int64_t index = channel * channel_stride_ + k * depth_stride_;
    if (bits_ != 4) {
      levels_.data()[index] = static_cast<std::byte>(bits_ == 8 ? level + kWeightZeroPoint : level);
      return;
    }
    const int shift = index % 2 == 0 ? 0 : 4;
    std::byte& pair = levels_.data()[index / 2];
    pair = (pair & ~(std::byte{0xF} << shift)) | static_cast<std::byte>(level + 8) << shift;
  }

  const Tensor& levels() const { return levels_; }

 private:
  int bits_;
  Tensor levels_;
  int64_t channel_stride_ = 0;
  int64_t depth_stride_ = 1;
};

}  // namespace

RoundedWeights round_weights(const Product& product, Form form, const RoundingHints& hints) {
  const Tensor rows = product.rows();
  const int64_t depth = product.depth();
  const int64_t block = has_blocks(form) ? kBlockSize : depth;
  const int64_t group_size = product.channels / product.groups;
  const auto least = static_cast<float>(levels_of(form).least);
  const auto most = static_cast<float>(levels_of(form).most);
  LevelWriter writer(product, form);
  std::vector<float> scales;
  std::vector<Feedback> feedback;
  std::vector<float> row(depth);
  for (int64_t channel = 0; channel < product.channels; ++channel) {
    if (channel % group_size == 0) feedback = feedback_for(product, channel / group_size, hints);
    std::ranges::copy(rows.values<float>().subspan(channel * depth, depth), row.begin());
    for (size_t k = 0; k < hints.factors.size(); ++k) row[k] *= hints.factors[k];
    float shift = 0;
    for (int64_t start = 0; start < depth; start += block) {
      const int64_t end = std::min(start + block, depth);
      float scale = scale_for(std::span(row).subspan(start, end - start), form);
      if (!hints.least_scales.empty()) scale = std::max(scale, hints.least_scales[channel]);
      scales.push_back(scale);
      for (int64_t k = start; k < end; ++k) {
        // A weight that is zero stays so, as pruning meant it.
        const float aim = row[k] == 0 ? 0 : row[k] - feedback[k].gain * shift;
        const float level = std::rint(std::max(least, std::min(most, aim / scale)));
        shift += feedback[k].mean * (level * scale - row[k]);
        writer.store(channel, k, static_cast<int>(level));
      }
    }
  }
  const Shape shape =
      has_blocks(form) ? Shape{product.channels, ceil_div(depth, block)} : Shape{product.channels};
  return {writer.levels(), Tensor::of(shape, scales)};
}

}  // namespace pellucid::quantize
