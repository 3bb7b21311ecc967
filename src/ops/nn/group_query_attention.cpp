// GroupQueryAttention, computed in double.

#include "ops/nn/group_query_attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace group_query {
namespace {

void refuse_newer_forms(const Node& node) {
  const auto refuse = [](bool is_asked, std::string_view name, std::string_view form) {
    if (is_asked) fail(ErrorKind::kUnsupported, "{} is not supported ({})", form, name);
  };
  for (const char* name : {"k_quant_type", "v_quant_type"}) {
    refuse(attribute<std::string>(node, name) != "NONE", name, "a quantized cache");
  }
  refuse(node.has_input(kSinks + 1) || node.has_input(kSinks + 2), "k_scale, v_scale",
         "a quantized cache");
  refuse(node.has_input(kSinks + 3) || node.has_input(kSinks + 4), "q_norm_weight, k_norm_weight",
         "normalization within attention");
  refuse(node.has_input(kSinks + 5), "query_seqlens", "a padded chunk of queries");
  refuse(attribute<bool>(node, "sliding_window_cache"), "sliding_window_cache",
         "a cache that evicts");
  refuse(attribute<bool>(node, "qk_output") || node.has_output(kPresentValue + 1), "qk_output",
         "the output of the scores");
}

void check_arguments(const Node& node, Inputs<Fact> inputs) {
  const auto require_both = [&](Input a, Input b, std::string_view what) {
    if (node.has_input(a) == node.has_input(b)) return;
    fail(ErrorKind::kInvalidGraph, "{} must be given together", what);
  };
  require_both(kKey, kValue, "key and value");
  require_both(kPastKey, kPastValue, "past_key and past_value");
  require_both(kCosines, kSines, "cos_cache and sin_cache");
  if (!node.has_input(kLastKeys) || !node.has_input(kTotalLength)) {
    fail(ErrorKind::kInvalidGraph, "seqlens_k and total_sequence_length must be given");
  }
  if (attribute<bool>(node, "do_rotary") && !node.has_input(kCosines)) {
    fail(ErrorKind::kInvalidGraph, "do_rotary needs cos_cache and sin_cache");
  }
  const int64_t window = attribute<int64_t>(node, "local_window_size");
  if (window < -1 || (window != -1 && !attribute<bool>(node, "causal"))) {
    fail(ErrorKind::kInvalidGraph, "attribute 'local_window_size' cannot be {}{}", window,
         window < -1 ? "" : " unless attention is causal");
  }
  require_same_type_at(
      inputs, {kQuery, kKey, kValue, kPastKey, kPastValue, kCosines, kSines, kBias, kSinks});
  require_type(inputs[kLastKeys], Types<int32_t>(), "seqlens_k");
  require_type(inputs[kTotalLength], Types<int32_t>(), "total_sequence_length");
  require_one_element(inputs[kTotalLength], "total_sequence_length");
}

Dim size_of_heads(const Node& node, Dim query_width) {
  const int64_t heads = head_count(node, "num_heads");
  const Dim packed = Dim(head_count(node, "kv_num_heads")) * 2 + heads;
  return head_size(query_width, node.has_input(kKey) ? heads : packed.number(), "query");
}

Dim total_length(Inputs<Fact> inputs) {
  const std::optional<Dims> elements = known_elements(inputs[kTotalLength]);
  return elements ? elements->front() : Dim();
}

void check_rotation(Inputs<Fact> inputs, Dim size) {
  const Dims cache = dims_of_rank(&inputs[kCosines], 2, "cos_cache");
  require_dims(&inputs[kSines], cache, "sin_cache");
  if (size.is_number() && cache[1].is_number() && cache[1].number() > size.number() / 2) {
    fail(ErrorKind::kRuntime, "cos_cache has {} pairs, but a head has {} elements",
         cache[1].number(), size.number());
  }
  if (const Fact* ids = inputs.find(kPositions)) {
    require_type(*ids, Types<int64_t>(), "position_ids");
    require_rank(*ids, 2, "position_ids");
  }
}

/// Throws when the last axis of an input is known to be shorter than `least`.
void require_last_size(const Fact* fact, Dim least, std::string_view what) {
  if (fact == nullptr || !fact->dims) return;
  if (fact->dims->back().differs_from(least) && fact->dims->back().number() < least.number()) {
    fail(ErrorKind::kRuntime, "the last size of {} must be at least {}, but is {}", what,
         least.number(), fact->dims->back().number());
  }
}

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  refuse_newer_forms(node);
  check_arguments(node, inputs);
  const int64_t heads = head_count(node, "num_heads");
  const int64_t key_heads = head_count(node, "kv_num_heads");
  require_head_groups(heads, key_heads);
  const Dims query = dims_of_rank(&inputs[kQuery], 3, "query");
  const Dim batch = query[0];
  const Dim tokens = query[1];
  const Dim size = size_of_heads(node, query[2]);
  require_dims(inputs.find(kKey), {batch, tokens, size * key_heads}, "key");
  require_dims(inputs.find(kValue), {batch, tokens, size * key_heads}, "value");

  const Dim past =
      node.has_input(kPastKey) ? dims_of_rank(&inputs[kPastKey], 4, "past_key")[2] : Dim(0);
  require_dims(inputs.find(kPastKey), {batch, key_heads, past, size}, "past_key");
  require_dims(inputs.find(kPastValue), {batch, key_heads, past, size}, "past_value");
  if (const auto& dims = inputs[kLastKeys].dims) {
    merge_dims(batch, product(*dims), "the batch size and the size of seqlens_k");
  }
  const Dim total = total_length(inputs);
  if (total.is_number() && total.number() < (tokens.is_number() ? tokens.number() : 0)) {
    fail(ErrorKind::kRuntime, "total_sequence_length is {}, but query has shape {}", total.number(),
         to_string(query));
  }

  if (attribute<bool>(node, "do_rotary")) {
    check_rotation(inputs, size);
    require_dims(inputs.find(kPositions), {batch, Dim()}, "position_ids");
    require_last_size(inputs.find(kPositions), tokens, "position_ids");
  }
  if (const Fact* bias = inputs.find(kBias)) {
    const Dims dims = dims_of_rank(bias, 4, "attention_bias");
    require_broadcasts_to(dims, Dims{batch, heads, tokens, dims[3]}, "attention_bias");
    require_last_size(bias, total, "attention_bias");
  }
  require_dims(inputs.find(kSinks), {heads}, "head_sink");

  const ElementType type = inputs[kQuery].type;
  const bool is_known = total.is_number() && past.is_number();
  const Dim room = is_known ? Dim(std::max(total.number(), past.number())) : Dim();
  outputs[kResult] = {type, Dims{batch, tokens, size * heads}};
  for (Fact& present : outputs.subspan(1)) present = {type, Dims{batch, key_heads, room, size}};
}

/// `count` elements of a tensor from `first` on, without a copy.
Tensor elements_of(const Tensor& tensor, int64_t first, int64_t count) {
  auto* data = const_cast<std::byte*>(tensor.data());
  return Tensor::view(tensor.type(), {count}, data + byte_size_of(tensor.type(), first));
}

/// Reads the heads of the new tokens.
class NewTokens {
 public:
  NewTokens(const Step& step, Inputs<Tensor> inputs)
      : step_(step), inputs_(inputs), last_keys_(inputs[kLastKeys].values<int32_t>().data()) {
    if (step.pairs > 0 && inputs.find(kPositions) != nullptr) {
      ids_ = inputs[kPositions].values<int64_t>().data();
    }
    step.check(last_keys_, ids_);
  }

  int32_t last_key(int64_t item) const { return last_keys_[item]; }

  std::vector<double> head(Part part, bool rotates, int64_t item, int64_t head,
                           int64_t token) const {
    const Tensor& input = inputs_[part.input];
    const int64_t row = (item * step_.tokens + token) * input.shape()[2];
    std::vector<double> values =
        to_doubles(elements_of(input, row + part.start + head * step_.size, step_.size));
    if (!rotates || step_.pairs == 0) return values;
    const int64_t first = step_.row_of(last_keys_, ids_, item, token) * step_.pairs;
    rotary::rotate(values.data(),
                   to_doubles(elements_of(inputs_[kCosines], first, step_.pairs)).data(),
                   to_doubles(elements_of(inputs_[kSines], first, step_.pairs)).data(), step_.pairs,
                   step_.interleaved);
    return values;
  }

 private:
  const Step& step_;
  Inputs<Tensor> inputs_;
  const int32_t* last_keys_;
  const int64_t* ids_ = nullptr;
};

/// Writes one head of `present`: what counts of its past, its new tokens, and zeros. Returns what
/// is there before the zeros, as rounded to its type.
std::vector<double> extend_cache(const Step& step, const NewTokens& recent, const Tensor* past,
                                 bool is_key, int64_t slab, Tensor& present) {
  const int64_t item = slab / step.key_heads;
  const int64_t kept = step.past_of(recent.last_key(item));
  Tensor whole = elements_of(present, slab * step.room * step.size, step.room * step.size);
  std::memset(whole.data(), 0, whole.byte_size());
  if (kept > 0) {
    const Tensor earlier = elements_of(*past, slab * step.past_room * step.size, kept * step.size);
    std::memcpy(whole.data(), earlier.data(), earlier.byte_size());
  }
  for (int64_t token = 0; token < step.tokens; ++token) {
    Tensor place = elements_of(whole, (kept + token) * step.size, step.size);
    store_doubles(
        recent.head(is_key ? step.key : step.value, is_key, item, slab % step.key_heads, token),
        place);
  }
  return to_doubles(elements_of(whole, 0, (kept + step.tokens) * step.size));
}

void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Step step(node, InputFacts(inputs));
  const NewTokens recent(step, inputs);
  const auto present = [&](Output output) {
    if (output < outputs.size()) return outputs[output];
    return Tensor(inputs[kQuery].type(), {step.batch, step.key_heads, step.room, step.size});
  };
  Tensor present_key = present(kPresentKey);
  Tensor present_value = present(kPresentValue);
  const std::vector<double> bias = values_or_zeros(inputs.find(kBias), 0);
  const Strides bias_strides =
      bias.empty() ? Strides(3) : broadcast_strides(inputs[kBias].shape(), inputs[kBias].shape());
  const std::vector<double> sinks = values_or_zeros(inputs.find(kSinks), step.heads);
  const int64_t members = step.heads / step.key_heads;

  std::vector<double> results(outputs[kResult].size());
  for (int64_t slab = 0; slab < step.batch * step.key_heads; ++slab) {
    const std::vector<double> keys =
        extend_cache(step, recent, inputs.find(kPastKey), true, slab, present_key);
    const std::vector<double> values =
        extend_cache(step, recent, inputs.find(kPastValue), false, slab, present_value);
    const int64_t item = slab / step.key_heads;
    const int32_t last_key = recent.last_key(item);
    for (int64_t row = 0; row < members * step.tokens; ++row) {
      const int64_t head = slab % step.key_heads * members + row / step.tokens;
      const int64_t token = row % step.tokens;
      const std::vector<double> query = recent.head(step.query, true, item, head, token);
      const attention::KeyRange seen =
          step.band.around(step.past_of(last_key) + token, int64_t{last_key} + 1);
      const int64_t bias_row = offset_of(std::array{item, head, token}, bias_strides);
      std::vector<double> scores;
      for (int64_t j = seen.begin; j < seen.end; ++j) {
        double score =
            step.scale * std::inner_product(query.begin(), query.end(), &keys[j * step.size], 0.0);
        if (step.softcap != 0) score = step.softcap * std::tanh(score / step.softcap);
        scores.push_back(bias.empty() ? score : score + bias[bias_row + j]);
      }
      if (node.has_input(kSinks) || step.is_smooth) scores.push_back(sinks[head]);
      attention::weigh(scores);
      double* result = &results[((item * step.tokens + token) * step.heads + head) * step.size];
      for (int64_t j = seen.begin; j < seen.end; ++j) {
        for (int64_t i = 0; i < step.size; ++i) {
          result[i] += scores[j - seen.begin] * values[j * step.size + i];
        }
      }
    }
  }
  store_doubles(std::move(results), outputs[kResult]);
}

/// As for Attention, the keys that causality hides count too.
int64_t flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> outputs) {
  const Dim total = total_length(inputs);
  return saturating_product(
      {4, total.is_number() ? total.number() : inputs[kQuery].shape()[1], size_of(outputs[0])});
}

}  // namespace

Step::Step(const Node& node, Inputs<Fact> inputs)
    : heads(head_count(node, "num_heads")),
      key_heads(head_count(node, "kv_num_heads")),
      total(total_length(inputs).number()),
      past_room(node.has_input(kPastKey) ? inputs[kPastKey].shape()[2] : 0),
      room(std::max(total, past_room)),
      pairs(attribute<bool>(node, "do_rotary") ? inputs[kCosines].shape()[1] : 0),
      interleaved(attribute<bool>(node, "rotary_interleaved")),
      softcap(std::max(attribute<float>(node, "softcap"), 0.0F)),
      is_smooth(attribute<int64_t>(node, "smooth_softmax") == 1) {
  const Shape shape = inputs[kQuery].shape();
  batch = shape[0];
  tokens = shape[1];
  size = size_of_heads(node, shape[2]).number();
  const bool is_packed = !node.has_input(kKey);
  query = {kQuery, 0};
  key = is_packed ? Part{kQuery, heads * size} : Part{kKey, 0};
  value = is_packed ? Part{kQuery, (heads + key_heads) * size} : Part{kValue, 0};

  const bool is_first_prompt = tokens == total;
  if (pairs > 0) positions = {.rows = inputs[kCosines].shape()[0], .are_offset = is_first_prompt};
  if (pairs > 0 && node.has_input(kPositions) && !is_first_prompt) {
    positions.batch_stride = inputs[kPositions].shape()[1];
    positions.token_stride = 1;
  }
  constexpr int64_t kFar = attention::Band::kFar;
  const int64_t window = attribute<int64_t>(node, "local_window_size");
  band = {.before = window == -1 ? kFar : std::min(window - 1, kFar),
          .after = attribute<bool>(node, "causal") ? 0 : kFar,
          .queries = tokens,
          .ends_at_length = !is_first_prompt};
  const float given = attribute<float>(node, "scale");
  scale = given != 0 ? given : 1 / std::sqrt(std::max<int64_t>(size, 1));
}

void Step::check(const int32_t* last_keys, const int64_t* ids) const {
  const int64_t least = band.ends_at_length ? std::max<int64_t>(tokens - 1, 0) : 0;
  const int64_t most = std::min(total, past_room + tokens) - 1;
  for (int64_t item = 0; item < batch; ++item) {
    if (last_keys[item] < least || last_keys[item] > most) {
      fail(ErrorKind::kInvalidArgument,
           "seqlens_k[{}] is {}, but must be from {} to {} for {} new tokens, a past with room for "
           "{} and a total_sequence_length of {}",
           item, last_keys[item], least, most, tokens, past_room, total);
    }
    if (pairs > 0 && ids == nullptr) {
      rotary::require_rows(past_of(last_keys[item]), tokens, positions.rows);
    }
  }
  if (batch * tokens > 0) positions.check(ids, batch, tokens);
}

}  // namespace group_query

std::span<const Operator> group_query_attention_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "GroupQueryAttention",
       .domain = kMicrosoftDomain,
       .inputs = {1, 17},
       .outputs = {1, 4},
       .attributes = {{"causal", 1},
                      {"do_rotary", 0},
                      {"k_norm_epsilon", AttributeType::kFloat},
                      {"k_quant_type", "NONE"},
                      {"kv_cache_bit_width", AttributeType::kInt},
                      {"kv_num_heads", AttributeType::kInt},
                      {"local_window_size", -1},
                      {"num_heads", AttributeType::kInt},
                      {"q_norm_epsilon", AttributeType::kFloat},
                      {"qk_norm_epsilon", 1e-6F},
                      {"qk_output", 0},
                      {"rotary_interleaved", 0},
                      {"scale", 0.0F},
                      {"sliding_window_cache", 0},
                      {"smooth_softmax", -1},
                      {"softcap", 0.0F},
                      {"v_quant_type", "NONE"}},
       .traits = Trait::kKeepsHalves,
       .types = kReals,
       .infer = group_query::infer,
       .reference = group_query::run,
       .flops = group_query::flops},
  };
  return kOperators;
}

}  // namespace pellucid
