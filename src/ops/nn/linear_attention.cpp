// LinearAttention and CausalConvWithState: layers that carry a state of fixed size from token to
// token. They are computed in double.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "core/tensor/shape.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reference_gemm.h"
#include "ops/nn/attention.h"
#include "ops/schema/families.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

namespace linear {

enum Input : size_t { kQuery, kKey, kValue, kPast, kDecay, kBeta };
/// The output that holds the state after each token.
constexpr size_t kStates = 2;

/// Checks decay or beta, which the rule needs or else forbids, and which has one of two widths.
void check_rate(const Fact* rate, bool is_needed, const Dims& query, std::array<Dim, 2> widths,
                std::string_view what) {
  if ((rate != nullptr) != is_needed) {
    fail(ErrorKind::kInvalidGraph, "this update_rule {} {}", is_needed ? "needs" : "takes no",
         what);
  }
  const Dim width = dims_of_rank(rate, 3, what)[2];
  require_dims(rate, {query[0], query[1], widths[width.differs_from(widths[0]) ? 1 : 0]}, what);
}

/// Either several query heads read each state, or several states share each query and key head.
struct Heads {
  explicit Heads(const Node& node)
      : queries(head_count(node, "q_num_heads")),
        keys(head_count(node, "kv_num_heads")),
        states(keys) {
    require_head_groups(queries, keys);
    if (attribute<int64_t>(node, "v_num_heads") == 0) return;
    states = head_count(node, "v_num_heads");
    if (queries != keys || states % keys != 0) {
      fail(ErrorKind::kInvalidGraph,
           "'v_num_heads' is {}, so 'q_num_heads' and 'kv_num_heads' must be equal and divide it",
           states);
    }
  }

  int64_t readers_of_state() const { return queries / keys; }

  int64_t queries;
  int64_t keys;
  int64_t states;
};

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type_at(inputs, {kQuery, kKey, kValue, kDecay, kBeta});
  const Heads counts(node);
  const int64_t heads = counts.states;

  const Dims query = dims_of_rank(&inputs[kQuery], 3, "query");
  const Dim key_size = head_size(query[2], counts.queries, "query");
  const Dim value_size = head_size(dims_of_rank(&inputs[kValue], 3, "value")[2], heads, "value");
  const Dims state{query[0], heads, key_size, value_size};
  require_dims(&inputs[kKey], {query[0], query[1], key_size * counts.keys}, "key");
  require_dims(&inputs[kValue], {query[0], query[1], Dim()}, "value");
  const Fact* past = inputs.find(kPast);
  require_dims(past, state, "past_state");
  if (past != nullptr) require_type(*past, kReals, "past_state");

  const int rule = choice_of(node, "update_rule", {"gated_delta", "gated", "delta", "linear"});
  check_rate(inputs.find(kDecay), rule < 2, query, {heads, key_size * heads}, "decay");
  check_rate(inputs.find(kBeta), rule % 2 == 0, query, {1, heads}, "beta");

  outputs[0] = {inputs[kQuery].type,
                Dims{query[0], query[1], value_size * heads * counts.readers_of_state()}};
  outputs[1] = {(past != nullptr ? *past : inputs[kQuery]).type, state};
  if (outputs.size() > kStates) {
    outputs[kStates] = {outputs[1].type, Dims{query[0], query[1], heads, key_size, value_size}};
  }
}

/// Decay or beta. Where it has fewer values for a token than there are places, neighbours share
/// one.
class Rates {
 public:
  Rates(const Tensor* tensor, int64_t places)
      : values_(values_or_zeros(tensor, 0)),
        sharers_(values_.empty() ? 1 : places / tensor->shape()[2]) {}

  explicit operator bool() const { return !values_.empty(); }
  double operator[](int64_t place) const { return values_[place / sharers_]; }

 private:
  std::vector<double> values_;
  int64_t sharers_;
};

void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t tokens = inputs[kQuery].shape()[1];
  const Shape& shape = outputs[1].shape();
  const int64_t heads = shape[1];
  const int64_t key_size = shape[2];
  const int64_t value_size = shape[3];
  const Heads counts(node);
  const int64_t group = counts.readers_of_state();
  const double given = attribute<float>(node, "scale");
  const double scale = given != 0 ? given : 1 / std::sqrt(std::max<int64_t>(key_size, 1));

  const std::vector<double> queries = to_doubles(inputs[kQuery]);
  const std::vector<double> keys = to_doubles(inputs[kKey]);
  std::vector<double> values = to_doubles(inputs[kValue]);
  const Rates decay(inputs.find(kDecay), heads * key_size);
  const Rates beta(inputs.find(kBeta), heads);
  std::vector<double> states = values_or_zeros(inputs.find(kPast), outputs[1].size());
  std::vector<double> results(outputs[0].size());
  std::vector<double> recalled(value_size);
  std::vector<double> history;

  // `at` counts through [batch, tokens, heads].
  for (int64_t at = 0; at < shape[0] * tokens * heads; ++at) {
    double* state =
        states.data() + (at / (tokens * heads) * heads + at % heads) * key_size * value_size;
    const int64_t key_at = at / (heads / counts.keys);
    const double* key = keys.data() + key_at * key_size;
    double* value = values.data() + at * value_size;
    for (int64_t k = 0; decay && k < key_size; ++k) {
      const double kept = std::exp(decay[at * key_size + k]);
      for (int64_t i = 0; i < value_size; ++i) state[k * value_size + i] *= kept;
    }
    if (beta) {
      std::ranges::fill(recalled, 0);
      add_gemm(key, state, recalled.data(), {1, key_size, value_size});
      for (int64_t i = 0; i < value_size; ++i) value[i] = beta[at] * (value[i] - recalled[i]);
    }
    add_gemm(key, value, state, {key_size, 1, value_size});
    add_gemm(queries.data() + key_at * group * key_size, state,
             results.data() + at * group * value_size, {group, key_size, value_size});
    if (node.has_output(kStates))
      history.insert(history.end(), state, state + key_size * value_size);
  }
  for (double& result : results) result *= scale;
  store_doubles(std::move(results), outputs[0]);
  store_doubles(std::move(states), outputs[1]);
  if (node.has_output(kStates)) store_doubles(std::move(history), outputs[kStates]);
}

int64_t flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  const Heads counts(node);
  const int64_t products = counts.readers_of_state() + (node.has_input(kBeta) ? 2 : 1);
  return saturating_product(
      {2, products, size_of(inputs[kValue]), inputs[kQuery].shape()[2] / counts.queries});
}

}  // namespace linear

namespace causal {

enum Input : size_t { kInput, kWeight, kBias, kPast };

bool applies_silu(const Node& node) {
  return choice_of(node, "activation", {"none", "silu", "swish"}) != 0;
}

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  applies_silu(node);
  const Dims x = dims_of_rank(&inputs[kInput], 3, "input");
  const Dim taps = dims_of_rank(&inputs[kWeight], 3, "weight")[2];
  if (taps.same_as(0)) fail(ErrorKind::kRuntime, "weight must have at least one tap");
  const int64_t dilation = attribute<int64_t>(node, "dilation");
  if (dilation < 1)
    fail(ErrorKind::kInvalidGraph, "'dilation' must be positive, but is {}", dilation);
  const Dims state{x[0], x[1], (taps - 1) * dilation};
  require_dims(&inputs[kWeight], {x[1], 1, taps}, "weight");
  require_dims(inputs.find(kBias), {x[1]}, "bias");
  require_dims(inputs.find(kPast), state, "past_state");
  outputs[0] = {inputs[kInput].type, x};
  outputs[1] = {inputs[kInput].type, state};
}

void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Shape& shape = inputs[kInput].shape();
  const int64_t length = shape[2];
  const int64_t taps = inputs[kWeight].shape()[2];
  const int64_t dilation = attribute<int64_t>(node, "dilation");
  const int64_t kept = outputs[1].shape()[2];
  const bool silu = applies_silu(node);
  const std::vector<double> weights = to_doubles(inputs[kWeight]);
  const std::vector<double> bias = values_or_zeros(inputs.find(kBias), shape[1]);
  std::vector<double> values = to_doubles(inputs[kInput]);
  std::vector<double> states = values_or_zeros(inputs.find(kPast), outputs[1].size());

  std::vector<double> signal(kept + length);
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    double* state = states.data() + row * kept;
    double* y = values.data() + row * length;
    const double* filter = &weights[row % shape[1] * taps];
    std::copy_n(y, length, std::copy_n(state, kept, signal.begin()));
    for (int64_t t = 0; t < length; ++t) {
      double sum = bias[row % shape[1]];
      for (int64_t tap = 0; tap < taps; ++tap) sum += filter[tap] * signal[t + tap * dilation];
      y[t] = silu ? sum / (1 + std::exp(-sum)) : sum;
    }
    std::copy(signal.begin() + length, signal.end(), state);
  }
  store_doubles(std::move(values), outputs[0]);
  store_doubles(std::move(states), outputs[1]);
}

int64_t flops(const Node& /*node*/, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  return saturating_product({2, size_of(inputs[kInput]), inputs[kWeight].shape()[2]});
}

}  // namespace causal

}  // namespace

std::span<const Operator> linear_attention_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "LinearAttention",
       .since = 27,
       .revisions = {29},
       .inputs = {3, 6},
       .outputs = {2, 3},
       .attributes = {{"chunk_size", 64},
                      {"kv_num_heads", AttributeType::kInt},
                      {"q_num_heads", AttributeType::kInt},
                      {"scale", 0.0F},
                      {"update_rule", "gated_delta"},
                      AttributeSchema("v_num_heads", 0).since(29)},
       .types = kReals,
       .infer = linear::infer,
       .reference = linear::run,
       .flops = linear::flops},
      {.name = "CausalConvWithState",
       .since = 27,
       .revisions = {29},
       .inputs = {2, 4},
       .outputs = {2, 2},
       .attributes = {{"activation", "none"}, AttributeSchema("dilation", 1).since(29)},
       .types = kReals,
       .infer = causal::infer,
       .reference = causal::run,
       .flops = causal::flops},
  };
  return kOperators;
}

}  // namespace pellucid
