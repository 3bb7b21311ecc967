// RotaryEmbedding, computed in double.

#include "ops/nn/rotary_embedding.h"

#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/nn/attention.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace rotary {
namespace {

bool is_standard(const Node& node) { return node.domain.empty(); }

/// [batch, heads, tokens, size]. com.microsoft's operator can tell the heads from its caches.
Dims dims_by_heads(const Node& node, const Fact& x, Dim pairs) {
  if (is_standard(node) || !x.dims || x.rank() != 3 || attribute<int64_t>(node, "num_heads") != 0 ||
      attribute<int64_t>(node, "rotary_embedding_dim") != 0) {
    return head_dims(node, x, "num_heads", "X");
  }
  const Dims& dims = *x.dims;
  const Dim size = pairs * 2;
  if (size.same_as(0) ||
      (size.is_number() && dims[2].is_number() && dims[2].number() % size.number() != 0)) {
    fail(ErrorKind::kRuntime, "X of shape {} does not divide into heads of {}", to_string(dims),
         size.number());
  }
  return {dims[0], dims[2] / size, dims[1], size};
}

void check_positions(const Node& node, const Fact& ids, const Dims& tokens) {
  require_type(ids, Types<int64_t>(), "position_ids");
  if (is_standard(node)) {
    require_broadcasts_to(dims_of_rank(&ids, 2, "position_ids"), tokens, "position_ids");
  } else if (ids.dims && ids.rank() < 2) {
    require_one_element(ids, "position_ids of rank 1");
  } else {
    require_dims(&ids, tokens, "position_ids");
  }
}

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Roles roles(node);
  require_same_type_at(inputs, {0, roles.cosines, roles.sines});
  const Fact* ids = inputs.find(roles.positions);
  const Dims cache = dims_of_rank(&inputs[roles.cosines], ids != nullptr ? 2 : 3, "cos_cache");
  require_dims(&inputs[roles.sines], cache, "sin_cache");

  const Dims x = dims_by_heads(node, inputs[0], cache.back());
  const int64_t given = attribute<int64_t>(node, "rotary_embedding_dim");
  const Dim turned = given != 0 ? Dim(given) : x[3];
  if (turned.is_number() && (turned.number() < 0 || turned.number() % 2 != 0)) {
    fail(ErrorKind::kRuntime, "{} elements of a head cannot be rotated in pairs", turned.number());
  }
  if (x[3].is_number() && turned.number() > x[3].number()) {
    fail(ErrorKind::kRuntime, "rotary_embedding_dim is {}, but a head has {} elements", given,
         x[3].number());
  }
  merge_dims(cache.back(), turned / 2, "the last size of the caches and the number of pairs");
  const Dims tokens{x[0], x[2]};
  if (ids == nullptr) {
    require_broadcasts_to(std::span(cache).first(2), tokens, "the first axes of the caches");
  } else {
    check_positions(node, *ids, tokens);
  }
  same_as_input(node, inputs, outputs);
}

void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Roles roles(node);
  const Rotation how(node, InputFacts(inputs));
  const HeadLayout layout(inputs[0].shape(), row_major_strides(inputs[0].shape()), how.heads);
  const std::vector<double> cosines = to_doubles(inputs[roles.cosines]);
  const std::vector<double> sines = to_doubles(inputs[roles.sines]);
  const Tensor* given = inputs.find(roles.positions);
  const int64_t* ids = given != nullptr ? given->values<int64_t>().data() : nullptr;
  how.positions.check(ids, layout.shape[0], layout.shape[2]);

  std::vector<double> values = to_doubles(inputs[0]);
  Shape at(3);
  do {
    const int64_t start = how.positions.row(ids, at[0], at[2]) * how.pairs;
    rotate(&values[layout.offset(at[0], at[1], at[2])], &cosines[start], &sines[start], how.pairs,
           how.interleaved);
  } while (next_index(at, std::span(layout.shape).first(3)));
  store_doubles(std::move(values), outputs[0]);
}

}  // namespace

Roles::Roles(const Node& node)
    : cosines(is_standard(node) ? 1 : 2),
      sines(cosines + 1),
      positions(is_standard(node) ? 3 : 1) {}

void require_rows(int64_t first, int64_t count, int64_t rows) {
  if (first >= 0 && first <= rows - count) return;
  fail(ErrorKind::kRuntime, "position {} is outside the caches, which have {}",
       first < 0 || first >= rows ? first : rows, rows);
}

void Positions::check(const int64_t* ids, int64_t batch, int64_t tokens) const {
  if (ids == nullptr) return;
  if (are_offset) return require_rows(*ids, tokens, rows);
  for (int64_t i = 0; i < batch * tokens; ++i) {
    const int64_t id = ids[i / tokens * batch_stride + i % tokens * token_stride];
    if (!may_be_negative || id >= 0 || id < -rows) require_rows(id, 1, rows);
  }
}

Rotation::Rotation(const Node& node, Inputs<Fact> inputs)
    : interleaved(attribute<bool>(node, "interleaved")) {
  const Roles roles(node);
  const Shape cache = inputs[roles.cosines].shape();
  pairs = cache.back();
  const Dims x = dims_by_heads(node, inputs[0], pairs);
  heads = x[1].number();

  const Fact* ids = inputs.find(roles.positions);
  const Shape by_token = ids != nullptr ? ids->shape() : Shape{cache[0], cache[1]};
  const Strides strides = broadcast_strides(by_token, Shape{x[0].number(), x[2].number()});
  positions = {.rows = cache[0],
               .batch_stride = strides[0],
               .token_stride = strides[1],
               .are_offset = by_token.size() < 2,
               .may_be_negative = is_standard(node)};
}

void rotate(double* head, const double* cosines, const double* sines, int64_t pairs,
            bool interleaved) {
  for (int64_t i = 0; i < pairs; ++i) {
    double& first = head[interleaved ? 2 * i : i];
    double& second = head[interleaved ? 2 * i + 1 : pairs + i];
    const double turned_first = cosines[i] * first - sines[i] * second;
    second = sines[i] * first + cosines[i] * second;
    first = turned_first;
  }
}

}  // namespace rotary

std::span<const Operator> rotary_embedding_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "RotaryEmbedding",
       .since = 23,
       .inputs = {3, 4},
       .attributes = {{"interleaved", 0},
                      {"num_heads", AttributeType::kInt},
                      {"rotary_embedding_dim", 0}},
       .types = kReals,
       .infer = rotary::infer,
       .reference = rotary::run,
       .flops = per_output_element<3>},
      // In onnxruntime too, `is_packed_batching` and `scale` change no result.
      {.name = "RotaryEmbedding",
       .domain = kMicrosoftDomain,
       .inputs = {4, 4},
       .attributes = {{"interleaved", 0},
                      {"is_packed_batching", 0},
                      {"num_heads", 0},
                      {"rotary_embedding_dim", 0},
                      {"scale", 1.0F}},
       .types = kReals,
       .infer = rotary::infer,
       .reference = rotary::run,
       .flops = per_output_element<3>},
  };
  return kOperators;
}

}  // namespace pellucid
