// Layer normalization, with and without the mean, the sums that come before it, and the
// normalization of images.

#include <array>
#include <numeric>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "formats/onnxruntime/standard_forms.h"
#include "formats/onnxruntime/translation.h"

namespace pellucid::dialects {
namespace {

constexpr float kFusedEpsilon = 1e-12F;

struct Norm {
  Value scale;
  Value bias;
  float epsilon = 0;
  bool subtracts_mean = true;
  int64_t axis = -1;
  /// Whether the mean or the inverse deviation is asked for.
  bool gives_statistics = false;
};

struct Normalized {
  Value result;
  Value mean;
  Value inverse_deviation;
};

std::vector<int64_t> axes_from(const Builder& b, const Value& x, int64_t axis) {
  // Negative axes are standard since opset 11.
  const bool from_end = axis == -1 && b.opset() >= 11;
  if (from_end) return {axis};
  const int rank = b.rank(x);
  const int first = normalize_axis(axis, rank);
  std::vector<int64_t> axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Normalized by_formula(Builder& b, const Value& input, const Norm& norm) {
  const ElementType type = b.type(input);
  const std::vector<int64_t> axes = axes_from(b, input, norm.axis);
  Value x = kHalfTypes.kSet.contains(type) ? cast(b, input, ElementType::kFloat32) : input;
  Normalized out;
  if (norm.subtracts_mean) {
    out.mean = reduce(b, "ReduceMean", x, axes, true);
    x = b.op("Sub", {x, out.mean});
  }
  const Value power = reduce(b, "ReduceMean", b.op("Pow", {x, b.number(2, x)}), axes, true);
  const Value deviation = b.op("Sqrt", {b.op("Add", {power, b.number(norm.epsilon, x)})});
  if (norm.gives_statistics) out.inverse_deviation = b.op("Reciprocal", {deviation});
  const Value unit = cast(b, b.op("Div", {x, deviation}), b.type(norm.scale));
  out.result = add(b, b.op("Mul", {unit, norm.scale}), norm.bias);
  return out;
}

Normalized normalize(Builder& b, const Value& x, const Norm& norm) {
  if (norm.gives_statistics || b.opset() < (norm.subtracts_mean ? 17 : 23)) {
    return by_formula(b, x, norm);
  }
  return {b.op(norm.subtracts_mean ? "LayerNormalization" : "RMSNormalization",
               {x, norm.scale, norm.bias}, {{"axis", norm.axis}, {"epsilon", norm.epsilon}})};
}

void set_statistic(Builder& b, size_t index, const Value& value) {
  if (!b.node().has_output(index)) return;
  b.set_output(index, cast(b, value, ElementType::kFloat32));
}

template <bool kSubtractsMean>
void write_norm(Builder& b) {
  if (b.attributes().integer("stash_type", 1) != 1) Builder::refuse("a 'stash_type' other than 1");
  const Normalized out = normalize(
      b, b.input(0),
      {b.input(1), b.input(2), b.attributes().real("epsilon", 1e-5F), kSubtractsMean,
       b.attributes().integer("axis", -1), b.node().has_output(1) || b.node().has_output(2)});
  b.set_output(0, out.result);
  if (kSubtractsMean) set_statistic(b, 1, out.mean);
  set_statistic(b, kSubtractsMean ? 2 : 1, out.inverse_deviation);
}

template <bool kSubtractsMean>
void write_skip_norm(Builder& b) {
  const Value with_skip = add(b, b.input(0), b.input(1));
  const Value sum = add(b, with_skip, b.input(kSubtractsMean ? 4 : 3));
  const Normalized out =
      normalize(b, sum,
                {.scale = b.input(2),
                 .bias = kSubtractsMean ? b.input(3) : "",
                 .epsilon = b.attributes().real("epsilon", kFusedEpsilon),
                 .subtracts_mean = kSubtractsMean,
                 .gives_statistics = b.node().has_output(1) || b.node().has_output(2)});
  b.set_output(0, out.result);
  if (kSubtractsMean) {
    set_statistic(b, 1, out.mean);
  } else if (b.node().has_output(1)) {
    // The mean that was subtracted is zero.
    b.set_output(1, b.op("ConstantOfShape", {b.op("Shape", {out.inverse_deviation})}));
  }
  set_statistic(b, 2, out.inverse_deviation);
  b.set_output(3, sum);
}

/// The number of ones in each row of the mask; 0 without a mask.
Value mask_lengths(Builder& b, const Value& ids, const Value& mask) {
  if (mask.empty()) return scale(b, reduce(b, "ReduceSum", ids, {1}, false), 0);
  const Value ones = cast(b, b.op("Equal", {mask, b.number(1, mask)}), ElementType::kInt32);
  return reduce(b, "ReduceSum", ones, {1}, false);
}

Value first_positions(Builder& b, const Value& table, const Value& ids) {
  b.require_opset(10, "Slice");
  return b.op("Slice", {table, b.integers({0}), slice(b, b.op("Shape", {ids}), 0, 1, 2)});
}

enum EmbeddingInput { kIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kBias, kMask };

template <bool kQuantized>
void write_embedding(Builder& b) {
  // Each weight has its scale 6 inputs after it, and its zero point 11.
  const auto real = [&](EmbeddingInput weight, const Value& part) {
    if (!kQuantized) return part;
    return b.op("DequantizeLinear", {part, b.required_input(weight + 6), b.input(weight + 11)});
  };
  const auto look_up = [&](EmbeddingInput table, const Value& ids) {
    return real(table, b.op("Gather", {b.required_input(table), ids}));
  };
  const Value ids = b.input(kIds);
  const Value position_ids = kQuantized ? "" : b.input(8);
  Value sum = look_up(kWords, ids);
  sum = add(b, sum,
            position_ids.empty()
                ? real(kPositions, first_positions(b, b.required_input(kPositions), ids))
                : look_up(kPositions, position_ids));
  if (b.node().has_input(kSegmentIds)) sum = add(b, sum, look_up(kSegments, b.input(kSegmentIds)));

  const Norm norm{real(kScale, b.required_input(kScale)), real(kBias, b.required_input(kBias)),
                  b.attributes().real("epsilon", kFusedEpsilon)};
  b.set_output(0, normalize(b, sum, norm).result);
  if (b.node().has_output(1)) b.set_output(1, mask_lengths(b, ids, b.input(kMask)));
  b.set_output(2, sum);
}

/// An experimental operator of early ONNX, which converters wrote before an image's first layer.
void write_image_scaler(Builder& b) {
  const Value x = b.input(0);
  const auto* given = b.attributes().find<std::vector<float>>("bias");
  const int64_t channels = given != nullptr ? std::ssize(*given) : 0;
  const int rank = b.fact(x).dims ? b.rank(x) : 4;
  if (rank < 4) fail(ErrorKind::kInvalidGraph, "an image has at least 4 axes, not {}", rank);
  Value bias;
  if (channels > 0) {
    if (b.size(x, 1).differs_from(channels)) {
      fail(ErrorKind::kInvalidGraph, "'bias' has {} values, but the image has shape {}", channels,
           to_string(*b.fact(x).dims));
    }
    Shape shape(rank - 1, 1);
    shape[0] = channels;
    bias = b.constant(convert(Tensor::of(shape, *given), b.type(x)));
  }
  b.set_output(0, add(b, scale(b, x, b.attributes().real("scale", 1)), bias));
}

constexpr std::string_view kNormAttributes = "axis epsilon stash_type";

constexpr std::array kNormalizations = {
    Translation{"LayerNormalization", write_norm<true>, {2, 3}, kNormAttributes, 3, ""},
    Translation{"SimplifiedLayerNormalization", write_norm<false>, {2, 2}, kNormAttributes, 2, ""},
    Translation{"SkipLayerNormalization", write_skip_norm<true>, {3, 5}, "epsilon", 4},
    Translation{"SkipSimplifiedLayerNormalization", write_skip_norm<false>, {3, 4}, "epsilon", 4},
    Translation{
        "EmbedLayerNormalization", write_embedding<false>, {1, 9}, "epsilon mask_index_type", 3},
    Translation{"QEmbedLayerNormalization", write_embedding<true>, {1, 18}, "epsilon", 2},
    Translation{"ImageScaler", write_image_scaler, {1, 1}, "bias scale", 1, ""},
};

}  // namespace

std::span<const Translation> normalization_translations() { return kNormalizations; }

}  // namespace pellucid::dialects
