// LinearClassifier and LinearRegressor: a product in float32, and labels that are the reference's.

#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "cpu/classical/classical.h"
#include "cpu/classical/rows.h"
#include "cpu/packed/float_panels.h"
#include "ops/ml/scores.h"
#include "ops/ml/tables.h"

namespace pellucid::cpu {
namespace {

/// The packed form: the coefficients' panels, unless there is only one score; then each feature's
/// largest coefficient in magnitude.
struct LinearForm {
  int64_t features = 0;
  int64_t scores = 0;
  int64_t panels_size = 0;

  Tensor pack(const float* coefficients, const kernels::Kernels& kernels) const {
    Tensor form(ElementType::kFloat32, {panels_size + features});
    float* data = form.values<float>().data();
    if (scores > 1) pack_matrix(kernels, {{0}, scores, features, features, 1}, coefficients, data);
    float* largest = data + panels_size;
    std::fill_n(largest, features, 0.0F);
    for (int64_t score = 0; score < scores; ++score) {
      for (int64_t k = 0; k < features; ++k) {
        const float size = std::abs(*coefficients++);
        if (size > largest[k] || std::isnan(size)) largest[k] = size;
      }
    }
    return form;
  }
  bool operator==(const LinearForm&) const = default;
};

struct LinearModelAction {
  const kernels::Kernels& kernels;
  NodeRows rows;
  LinearForm form;
  PostTransform transform;
  std::span<const float> coefficients;
  /// None, or one for each score.
  std::span<const float> intercepts;
  /// None for a regressor.
  std::span<const int64_t> labels;
  int64_t block_rows;
  std::vector<int64_t> depth_offsets;
  float all_intercepts = 0;
  Address packed;
  Address scratch;

  int64_t columns() const { return rows.scores().shape.back(); }

  void multiply(const Frame& frame, kernels::Source x, kernels::Block y) const {
    if (form.scores > 1) {
      return kernels.multiply(
          {.a = x.data,
           .a_stride = x.stride,
           .depth_offsets = depth_offsets.data(),
           .depth = form.features,
           .b = frame.at(packed),
           .c = y,
           .epilogue = {.bias = intercepts.empty() ? nullptr : intercepts.data()}});
    }
    std::array<float, kMostBlockRows> sums;
    kernels.dot_rows(x, y.rows, form.features, coefficients.data(), nullptr, sums.data());
    const float intercept = intercepts.empty() ? 0 : intercepts[0];
    for (int64_t row = 0; row < y.rows; ++row) {
      const float score = sums[row] + intercept;
      // Two classes may share the score.
      y.data[row * y.stride] = 0 - score;
      y.data[(row + 1) * y.stride - 1] = score;
    }
  }

  /// A row is doubtful if rounding could have changed the order of its two highest scores.
  void choose_labels(const Frame& frame, kernels::Source x, kernels::Block y, int thread_id,
                     int64_t* chosen, bool* is_doubtful) const {
    const int64_t features = form.features;
    float* magnitudes = frame.at(scratch) + thread_id * block_rows * features;
    kernels.unary({kernels::Unary::kAbs}, x, {magnitudes, features, y.rows, features});
    std::array<float, kMostBlockRows> terms;
    kernels.dot_rows({magnitudes, features}, y.rows, features, frame.at(packed) + form.panels_size,
                     nullptr, terms.data());
    // No term passes through more additions: a GEMM sums slices, and dot_rows() four lanes or more.
    const int64_t additions =
        std::min<int64_t>(features, 512) + features / (form.scores > 1 ? 128 : 4) + 4;
    const auto error_share = static_cast<float>(2 * kUnitRoundoff * additions);
    constexpr float kAboveUnderflow = 1e-30F;
    for (int64_t row = 0; row < y.rows; ++row) {
      const float* scores = y.data + row * y.stride;
      int64_t winner = 0;
      float highest = scores[0];
      float second = -std::numeric_limits<float>::infinity();
      for (int64_t i = 1; i < y.columns; ++i) {
        winner += (i - winner) * int64_t{scores[i] > highest};
        second = std::max(second, std::min(highest, scores[i]));
        highest = std::max(highest, scores[i]);
      }
      chosen[row] = labels[winner];
      const bool is_clear =
          highest - second > error_share * (terms[row] + all_intercepts) + kAboveUnderflow;
      is_doubtful[row] = !is_clear;
    }
  }

  void run_block(const Frame& frame, int64_t first, int64_t count, int thread_id) const {
    const kernels::Source x{frame.at(rows.input().address) + first * form.features, form.features};
    const kernels::Block y{frame.at(rows.scores().address) + first * columns(), columns(), count,
                           columns()};
    multiply(frame, x, y);
    std::array<bool, kMostBlockRows> is_doubtful;
    if (labels.empty()) {
      // A sum may overflow in float32 alone.
      for (int64_t row = 0; row < count; ++row) {
        const float* scores = y.data + row * y.stride;
        is_doubtful[row] = !std::isfinite(std::reduce(scores, scores + y.columns));
      }
    } else {
      choose_labels(frame, x, y, thread_id, rows.labels(frame) + first, is_doubtful.data());
    }
    if (transform == PostTransform::kSoftmax) {
      kernels.softmax(false, {y.data, y.stride}, y);
    } else if (transform == PostTransform::kLogistic) {
      kernels.unary({kernels::Unary::kSigmoid}, {y.data, y.stride}, y);
    }
    rows.run_reference(frame, first, std::span(is_doubtful).first(count));
  }

  void operator()(const Frame& frame) const {
    for_each_block(frame, rows.count(), block_rows, form.features + columns(),
                   [&](int64_t first, int64_t count, int thread_id) {
                     run_block(frame, first, count, thread_id);
                   });
  }
};

}  // namespace

bool lower_linear_model(const Node& node, const Target& target) {
  const PostTransform transform = post_transform_of(node);
  if (!target.holds_floats(node.inputs[0]) || !NodeRows::can_plan(node) ||
      transform == PostTransform::kSoftmaxZero || transform == PostTransform::kProbit) {
    return false;
  }
  PlanBuilder& builder = target.builder;
  const NodeRows rows(node, builder);
  const std::span<const float> coefficients = list_of<float>(node, "coefficients");
  const std::span<const float> intercepts = list_of<float>(node, "intercepts");
  const int64_t features = rows.features();
  const int64_t scores =
      intercepts.empty() ? std::ssize(coefficients) / features : std::ssize(intercepts);
  const LinearForm form{
      features, scores,
      scores > 1 ? features * Panels(target.kernels, scores).padded_columns() : 0};
  constexpr int64_t kBlockSize = 4096;
  const int64_t block_rows =
      std::min(rows.count(), std::clamp<int64_t>(kBlockSize / features, 24, kMostBlockRows));

  LinearModelAction action{target.kernels,
                           rows,
                           form,
                           transform,
                           coefficients,
                           intercepts,
                           list_of<int64_t>(node, "classlabels_ints"),
                           block_rows};
  action.depth_offsets.resize(scores > 1 ? features : 0);
  std::iota(action.depth_offsets.begin(), action.depth_offsets.end(), 0);
  for (const float intercept : intercepts) action.all_intercepts += std::abs(intercept);
  const auto pack = [&](const Tensor&) { return form.pack(coefficients.data(), target.kernels); };
  action.packed = builder.embed(
      builder.packed(attribute_weight(node, "coefficients", builder), {FormatKey::of(form), pack}));
  if (!action.labels.empty()) {
    action.scratch = builder.scratch({target.threads(), block_rows, features}).address;
  }
  builder.emit(std::move(action));
  builder.name_kernel("linear_model");
  return true;
}

}  // namespace pellucid::cpu
