// Attention, computed in double.

#include "ops/nn/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

constexpr double kHidden = kBottom<double>;

HeadLayout layout_of(const Node& node, const Tensor& tensor, std::string_view heads) {
  return {tensor.shape(), row_major_strides(tensor.shape()), node.attributes.integer(heads, 0)};
}

}  // namespace

namespace attention {
namespace {

/// What qk_matmul_output_mode can ask for.
enum Stage { kScaled, kCapped, kMasked, kWeights };

/// The dims of the keys or values with their past before them.
Dims with_past(Dims dims, const Fact* past, std::string_view what) {
  if (past == nullptr) return dims;
  const Dims earlier = dims_of_rank(past, 4, what);
  return {merge_dims(dims[0], earlier[0], "the batch sizes of the past and the present"),
          merge_dims(dims[1], earlier[1], "the head counts of the past and the present"),
          dims[2] + earlier[2],
          merge_dims(dims[3], earlier[3], "the head sizes of the past and the present")};
}

void check_mask(const Node& node, const Fact& mask, Dims scores) {
  require_type(mask, kRunnableTypes, "attn_mask");
  if (!mask.dims) return;
  if (node.opset >= kShortMasksSince && mask.rank() > 0) {
    const Dim length = mask.dims->back();
    if (!length.differs_from(scores[3]) || length.number() < scores[3].number()) scores[3] = length;
  }
  require_broadcasts_to(*mask.dims, scores, "attn_mask");
}

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_type(inputs[kValue], kReals, "V");
  require_same_type_at(inputs, {kQuery, kKey, kPastKey});
  require_same_type_at(inputs, {kValue, kPastValue});
  if ((inputs.find(kPastKey) == nullptr) != (inputs.find(kPastValue) == nullptr)) {
    fail(ErrorKind::kInvalidGraph, "past_key and past_value must be given together");
  }
  const int64_t stage = attribute<int64_t>(node, "qk_matmul_output_mode");
  if (stage < kScaled || stage > kWeights) {
    fail(ErrorKind::kInvalidGraph, "attribute 'qk_matmul_output_mode' cannot be {}", stage);
  }
  band_of(node, 0, 0);

  const Dims q = head_dims(node, inputs[kQuery], "q_num_heads", "Q");
  if (inputs[kQuery].dims) {
    require_rank(inputs[kKey], inputs[kQuery].rank(), "K");
    require_rank(inputs[kValue], inputs[kQuery].rank(), "V");
  }
  const Dims new_k = head_dims(node, inputs[kKey], "kv_num_heads", "K");
  const Dims new_v = head_dims(node, inputs[kValue], "kv_num_heads", "V");
  merge_dims(new_k[2], new_v[2], "the lengths of K and V");
  const Dims k = with_past(new_k, inputs.find(kPastKey), "past_key");
  const Dims v = with_past(new_v, inputs.find(kPastValue), "past_value");
  const Dim batch = merge_dims(merge_dims(q[0], k[0], "the batch sizes of Q and K"), v[0],
                               "the batch sizes of Q and V");
  merge_dims(q[3], k[3], "the head sizes of Q and K");
  require_head_groups(q[1], merge_dims(k[1], v[1], "the head counts of K and V"));
  const Dims scores{batch, q[1], q[2], merge_dims(k[2], v[2], "the lengths of the past")};
  if (const Fact* mask = inputs.find(kMask)) check_mask(node, *mask, scores);
  if (const Fact* lengths = inputs.find(kLengths)) {
    require_type(*lengths, Types<int64_t>(), "nonpad_kv_seqlen");
    require_dims(lengths, {batch}, "nonpad_kv_seqlen");
  }

  const ElementType type = inputs[kQuery].type;
  std::array<Fact, 4> all{{{type}, {type, k}, {inputs[kValue].type, v}, {type, scores}}};
  if (inputs[kQuery].dims) {
    all[kResult].dims =
        inputs[kQuery].rank() == 3 ? Dims{batch, q[2], q[1] * v[3]} : Dims{batch, q[1], q[2], v[3]};
  }
  std::copy_n(all.begin(), outputs.size(), outputs.begin());
}

/// The keys or values of each head, with their past before them.
struct Cache {
  Cache(const Node& node, const Tensor& recent, const Tensor* past) {
    const HeadLayout layout = layout_of(node, recent, "kv_num_heads");
    const int64_t earlier = past == nullptr ? 0 : past->shape()[2];
    heads = layout.shape[1];
    tokens = earlier + layout.shape[2];
    size = layout.shape[3];
    if (tokens == 0 || size == 0) return;
    const std::vector<double> before = values_or_zeros(past, 0);
    const std::vector<double> after = to_doubles(recent);
    for (int64_t head = 0; head < layout.shape[0] * heads; ++head) {
      append(before.data() + head * earlier * size, earlier * size);
      for (int64_t t = 0; t < layout.shape[2]; ++t) {
        append(&after[layout.offset(head / heads, head % heads, t)], size);
      }
    }
  }

  void append(const double* from, int64_t count) {
    values.insert(values.end(), from, from + count);
  }
  const double* at(int64_t batch, int64_t head, int64_t token) const {
    return values.data() + ((batch * heads + head) * tokens + token) * size;
  }

  int64_t heads;
  int64_t tokens;
  int64_t size;
  std::vector<double> values;
};

/// Everything that adds to scores or hides them.
class Masks {
 public:
  Masks(const Node& node, Inputs<Tensor> inputs, const Shape& scores)
      : band_(band_of(node, scores[3] - inputs[kKey].shape().end()[-2], scores[2])),
        covered_(scores[3]) {
    if (const Tensor* lengths = inputs.find(kLengths)) lengths_ = to_integers(*lengths);
    if (const Tensor* mask = inputs.find(kMask)) {
      if (node.opset >= kShortMasksSince && mask->rank() > 0) covered_ = mask->shape().back();
      values_ = to_doubles(*mask);
      strides_ = broadcast_strides(mask->shape(), scores);
      is_boolean_ = mask->type() == ElementType::kBool;
    }
  }

  /// Masks the scores of the query at [batch, head, token], and returns the keys that it can see.
  KeyRange apply(std::span<const int64_t> query, std::span<double> scores) const {
    const int64_t length = lengths_.empty() ? covered_ : lengths_[query[0]];
    const KeyRange seen =
        band_.around(band_.first_position(length) + query[2], std::min(length, covered_));
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      if (j < seen.begin || j >= seen.end) scores[j] = kHidden;
    }
    for (int64_t j = seen.begin; j < seen.end && !values_.empty(); ++j) {
      const double mask = values_[offset_of(query, strides_) + j * strides_[3]];
      if (!is_boolean_) scores[j] += mask;
      if (is_boolean_ && mask == 0) scores[j] = kHidden;
    }
    return seen;
  }

 private:
  Band band_;
  int64_t covered_;
  std::vector<int64_t> lengths_;
  std::vector<double> values_;
  Strides strides_;
  bool is_boolean_ = false;
};

void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Cache keys(node, inputs[kKey], inputs.find(kPastKey));
  const Cache values(node, inputs[kValue], inputs.find(kPastValue));
  if (outputs.size() > kPresentKey) store_doubles(keys.values, outputs[kPresentKey]);
  if (outputs.size() > kPresentValue) store_doubles(values.values, outputs[kPresentValue]);
  const bool shows_scores = outputs.size() > kScores && outputs[kScores].size() > 0;
  if (outputs[kResult].size() == 0 && !shows_scores) return;

  const HeadLayout q = layout_of(node, inputs[kQuery], "q_num_heads");
  const HeadLayout y = layout_of(node, outputs[kResult], "q_num_heads");
  const std::vector<double> queries = to_doubles(inputs[kQuery]);
  const Masks masks(node, inputs, {q.shape[0], q.shape[1], q.shape[2], keys.tokens});
  const double factor = scale(node, keys.size);
  const double cap = attribute<float>(node, "softcap");
  const int64_t shown_stage = attribute<int64_t>(node, "qk_matmul_output_mode");

  std::vector<double> results(outputs[kResult].size());
  std::vector<double> shown;
  std::vector<double> scores(keys.tokens);
  const auto show = [&](Stage stage) {
    if (shows_scores && stage == shown_stage)
      shown.insert(shown.end(), scores.begin(), scores.end());
  };
  Shape at(3);
  do {
    const int64_t head = at[1] / (q.shape[1] / keys.heads);
    const double* query = queries.data() + q.offset(at[0], at[1], at[2]);
    for (int64_t j = 0; j < keys.tokens; ++j) {
      scores[j] =
          factor * std::inner_product(query, query + keys.size, keys.at(at[0], head, j), 0.0);
    }
    show(kScaled);
    if (cap != 0) {
      for (double& score : scores) score = cap * std::tanh(score / cap);
    }
    show(kCapped);
    const KeyRange seen = masks.apply(at, scores);
    show(kMasked);
    weigh(scores);
    show(kWeights);
    double* result = results.data() + y.offset(at[0], at[1], at[2]);
    for (int64_t j = seen.begin; j < seen.end; ++j) {
      const double* value = values.at(at[0], head, j);
      for (int64_t i = 0; i < values.size; ++i) result[i] += scores[j] * value[i];
    }
  } while (next_index(at, std::span(q.shape).first(3)));
  store_doubles(std::move(results), outputs[kResult]);
  if (shows_scores) store_doubles(std::move(shown), outputs[kScores]);
}

int64_t flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  const Fact* past = inputs.find(kPastKey);
  const int64_t tokens = inputs[kKey].shape().end()[-2] + (past == nullptr ? 0 : past->shape()[2]);
  const int64_t results = outputs[kResult].is_concrete() ? size_of(outputs[kResult]) : 0;
  return saturating_product({2, tokens, size_of(inputs[kQuery]) + results});
}

}  // namespace

Band band_of(const Node& node, int64_t past, int64_t queries) {
  const auto reach = [&](std::string_view name) {
    const int64_t size = attribute<int64_t>(node, name);
    if (size < -1) fail(ErrorKind::kInvalidGraph, "attribute '{}' cannot be {}", name, size);
    return size == -1 ? Band::kFar : std::min(size, Band::kFar);
  };
  const int64_t right = reach("right_window_size");
  return {.before = reach("left_window_size"),
          .after = attribute<bool>(node, "is_causal") ? 0 : right,
          .past = past,
          .queries = queries,
          .ends_at_length = node.has_input(kLengths) && !node.has_input(kPastKey)};
}

double scale(const Node& node, int64_t size) {
  const auto* given = node.attributes.find<float>("scale");
  return given != nullptr ? *given : 1 / std::sqrt(std::max<int64_t>(size, 1));
}

void weigh(std::span<double> scores) {
  const double largest = std::accumulate(scores.begin(), scores.end(), kHidden, kMaximum);
  if (largest == kHidden) {
    std::ranges::fill(scores, 0);
    return;
  }
  for (double& score : scores) score = std::exp(score - largest);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
}

}  // namespace attention

int64_t head_count(const Node& node, std::string_view name) {
  const int64_t count = node.attributes.required<int64_t>(name);
  if (count <= 0) {
    fail(ErrorKind::kInvalidGraph, "attribute '{}' must be positive, but is {}", name, count);
  }
  return count;
}

Dim head_size(Dim width, int64_t heads, std::string_view what) {
  if (width.is_number() && width.number() % heads != 0) {
    fail(ErrorKind::kRuntime, "the last size of {}, {}, does not divide into {} heads", what,
         width.number(), heads);
  }
  return width / heads;
}

Dims head_dims(const Node& node, const Fact& fact, std::string_view heads, std::string_view what) {
  if (!fact.dims) return Dims(4);
  const Dims& dims = *fact.dims;
  if (dims.size() == 4) return dims;
  if (dims.size() != 3) {
    fail(ErrorKind::kRuntime, "{} must have rank 3 or 4, but has shape {}", what, to_string(dims));
  }
  const int64_t count = head_count(node, heads);
  return {dims[0], count, dims[1], head_size(dims[2], count, what)};
}

void require_head_groups(Dim query_heads, Dim key_heads) {
  if (query_heads.differs_from(key_heads) &&
      (key_heads.number() == 0 || query_heads.number() % key_heads.number() != 0)) {
    fail(ErrorKind::kRuntime, "{} query heads cannot share {} key heads evenly",
         query_heads.number(), key_heads.number());
  }
}

HeadLayout::HeadLayout(std::span<const int64_t> sizes, std::span<const int64_t> steps,
                       int64_t heads)
    : shape(sizes.begin(), sizes.end()), strides(steps.begin(), steps.end()) {
  if (sizes.size() == 4) return;
  const int64_t size = sizes[2] / heads;
  shape = {sizes[0], heads, sizes[1], size};
  strides = {steps[0], size * steps[2], steps[1], steps[2]};
}

std::span<const Operator> attention_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Attention",
       .since = 23,
       .revisions = {24, 25},
       .inputs = {3, 7},
       .outputs = {1, 4},
       .attributes = {{"is_causal", 0},
                      {"kv_num_heads", AttributeType::kInt},
                      {"q_num_heads", AttributeType::kInt},
                      {"qk_matmul_output_mode", 0},
                      {"scale", AttributeType::kFloat},
                      {"softcap", 0.0F},
                      type_attribute("softmax_precision"),
                      AttributeSchema("left_window_size", -1).since(25),
                      AttributeSchema("right_window_size", -1).since(25)},
       .types = kReals,
       .infer = attention::infer,
       .reference = attention::run,
       .flops = attention::flops},
  };
  return kOperators;
}

}  // namespace pellucid
