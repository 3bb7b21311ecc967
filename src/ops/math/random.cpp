// Operators that draw random numbers.

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/math/random_seed.h"
#include "ops/math/random_stream.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

constexpr TypeSet kDrawnTypes = kFloats + kHalfTypes;
constexpr TypeSet kDropoutTypes = kDrawnTypes | kSmallFloats;

using Draw = void (*)(const Node& node, RandomStream& stream, Inputs<Tensor> inputs,
                      std::span<Tensor> outputs);

template <Draw kDraw>
Kernel prepare(const Node& node) {
  return [&node, source = std::make_shared<RandomSource>(seed_of(node))](
             Inputs<Tensor> inputs, std::span<Tensor> outputs) {
    RandomStream stream = source->next_stream();
    kDraw(node, stream, inputs, outputs);
  };
}

bool always(const Node& /*node*/) { return true; }

/// `like` is the input whose type an operator without a default for `dtype` follows.
ElementType drawn_type(const Node& node, TypeSet allowed, const Fact* like = nullptr) {
  const int64_t number = like != nullptr && !node.attributes.has("dtype")
                             ? static_cast<int64_t>(like->type)
                             : attribute<int64_t>(node, "dtype");
  if (!is_element_type(number)) {
    fail(ErrorKind::kInvalidGraph, "attribute 'dtype' is {}, which is no element type", number);
  }
  const auto type = static_cast<ElementType>(number);
  require_type({.type = type}, allowed, "the output");
  return type;
}

void infer_from_shape(const Node& node, Inputs<Fact> /*inputs*/, std::span<Fact> outputs) {
  outputs[0] = Fact::of(drawn_type(node, kDrawnTypes),
                        node.attributes.required<std::vector<int64_t>>("shape"));
}

void infer_like(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = drawn_type(node, kDrawnTypes, &inputs[0]), .dims = inputs[0].dims};
}

void draw_normal(const Node& node, RandomStream& stream, Inputs<Tensor> /*inputs*/,
                 std::span<Tensor> outputs) {
  visit_type(kFloats, outputs[0].type(), [&]<typename T>(T) {
    stream.fill_normal(outputs[0].values<T>(), attribute<float>(node, "mean"),
                       attribute<float>(node, "scale"));
  });
}

void draw_uniform(const Node& node, RandomStream& stream, Inputs<Tensor> /*inputs*/,
                  std::span<Tensor> outputs) {
  const double low = attribute<float>(node, "low");
  const double high = attribute<float>(node, "high");
  visit_type(kFloats, outputs[0].type(), [&]<typename T>(T) {
    for (T& value : outputs[0].values<T>()) {
      value = static_cast<T>(low + (high - low) * stream.uniform());
      // Rounding may reach the bound that is excluded.
      if (value == high) value = std::nextafter(value, static_cast<T>(low));
    }
  });
}

void infer_bernoulli(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = drawn_type(node, kRunnableTypes, &inputs[0]), .dims = inputs[0].dims};
}

void draw_bernoulli(const Node& /*node*/, RandomStream& stream, Inputs<Tensor> inputs,
                    std::span<Tensor> outputs) {
  Tensor drawn(ElementType::kBool, inputs[0].shape());
  std::ranges::transform(to_doubles(inputs[0]), drawn.values<bool>().begin(),
                         [&](double probability) { return stream.uniform() < probability; });
  convert_into(drawn, outputs[0]);
}

void infer_multinomial(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_rank(inputs[0], 2, "the input");
  const int64_t samples = attribute<int64_t>(node, "sample_size");
  if (samples < 0) {
    fail(ErrorKind::kInvalidGraph, "attribute 'sample_size' is {}, which is negative", samples);
  }
  outputs[0] = {.type = drawn_type(node, kIndexTypes),
                .dims = Dims{inputs[0].dims ? inputs[0].dims->front() : Dim(), samples}};
}

/// Turns unnormalized log-probabilities into running totals of weights, and returns the last.
double accumulate_weights(std::span<double> row) {
  double largest = -HUGE_VAL;
  for (const double logit : row) largest = std::max(largest, logit);
  double total = 0;
  for (double& entry : row) {
    // Infinite ones share everything, unless they are negative.
    total += entry == HUGE_VAL ? 1 : std::exp(entry - largest);
    entry = total;
  }
  return total;
}

void draw_multinomial(const Node& /*node*/, RandomStream& stream, Inputs<Tensor> inputs,
                      std::span<Tensor> outputs) {
  std::vector<double> logits = to_doubles(inputs[0]);
  const int64_t classes = inputs[0].shape()[1];
  Tensor drawn(ElementType::kInt64, outputs[0].shape());
  const int64_t samples = drawn.shape()[1];
  for (int64_t row = 0; row < drawn.shape()[0]; ++row) {
    const std::span totals = std::span(logits).subspan(row * classes, classes);
    const double total = accumulate_weights(totals);
    if (!(total > 0)) {
      fail(ErrorKind::kInvalidArgument, "row {} holds NaN, or has no class that can be drawn", row);
    }
    for (int64_t& sample : drawn.values<int64_t>().subspan(row * samples, samples)) {
      sample = std::ranges::upper_bound(totals, stream.uniform() * total) - totals.begin();
    }
  }
  convert_into(drawn, outputs[0]);
}

bool can_train(const Node& node) {
  return node.opset < 7 ? !attribute<bool>(node, "is_test") : node.opset >= 12 && node.has_input(2);
}

/// The share of elements that a Dropout drops. Nothing while that depends on an unknown value.
std::optional<double> dropped_share(const Node& node, Inputs<Fact> inputs) {
  if (!can_train(node)) return 0;
  double ratio = attribute<float>(node, "ratio");
  if (node.opset >= 12) {
    if (!inputs[2].value) return std::nullopt;
    if (!inputs[2].value->values<bool>()[0]) return 0;
    if (const Fact* given = inputs.find(1)) {
      if (!given->value) return std::nullopt;
      ratio = to_doubles(*given->value)[0];
    }
  }
  if (!(ratio >= 0 && ratio < 1)) {
    fail(ErrorKind::kInvalidArgument, "the ratio is {}, but must lie in [0, 1)", ratio);
  }
  return ratio;
}

void infer_dropout(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (const Fact* ratio = inputs.find(1)) {
    require_type(*ratio, kDropoutTypes, "the ratio");
    require_one_element(*ratio, "the ratio");
  }
  if (const Fact* training = inputs.find(2)) {
    require_type(*training, kBools, "training_mode");
    require_one_element(*training, "training_mode");
  }
  outputs[0] = inputs[0];
  if (dropped_share(node, inputs) != 0.0) outputs[0].value.reset();
  if (outputs.size() > 1) {
    outputs[1] = {.type = node.opset < 10 ? inputs[0].type : ElementType::kBool,
                  .dims = inputs[0].dims};
  }
}

void draw_dropout(const Node& node, RandomStream& stream, Inputs<Tensor> inputs,
                  std::span<Tensor> outputs) {
  const double ratio = dropped_share(node, InputFacts(inputs)).value();
  if (ratio == 0) {
    copy_input(node, inputs, outputs);
    if (node.has_output(1)) fill_with(scalar_of(outputs[1].type(), 1), outputs[1]);
    return;
  }
  std::vector<double> values = to_doubles(inputs[0]);
  Tensor mask(ElementType::kBool, inputs[0].shape());
  bool* kept = mask.values<bool>().data();
  for (double& value : values) {
    *kept = stream.uniform() >= ratio;
    value *= *kept++ ? 1 / (1 - ratio) : 0;
  }
  convert_into(Tensor::view(ElementType::kFloat64, mask.shape(), values.data()), outputs[0]);
  if (node.has_output(1)) convert_into(mask, outputs[1]);
}

int64_t dropout_flops(const Node& node, Inputs<Fact> /*inputs*/, std::span<const Fact> outputs) {
  return can_train(node) ? size_of(outputs[0]) : 0;
}

Operator generator(std::string_view name, int inputs, Kernel (*prepared)(const Node&)) {
  return {.name = name,
          .inputs = {inputs, inputs},
          .attributes = {{"seed", AttributeType::kFloat}},
          .types = kTensorTypes,
          .infer = inputs == 0 ? infer_from_shape : infer_like,
          .prepare = prepared,
          .flops = per_output_element<2>,
          .computes_in_float32 = true,
          .is_random = always};
}

}  // namespace

std::span<const Operator> random_operators() {
  static const std::vector<Operator> kOperators = {
      generator("RandomNormal", 0, prepare<draw_normal>)
          .revised_in({22})
          .with({type_attribute("dtype", 1),
                 {"mean", 0.0F},
                 {"scale", 1.0F},
                 {"shape", AttributeType::kIntList}}),
      generator("RandomNormalLike", 1, prepare<draw_normal>)
          .revised_in({22})
          .with({type_attribute("dtype"), {"mean", 0.0F}, {"scale", 1.0F}}),
      generator("RandomUniform", 0, prepare<draw_uniform>)
          .revised_in({22})
          .with({type_attribute("dtype", 1),
                 {"high", 1.0F},
                 {"low", 0.0F},
                 {"shape", AttributeType::kIntList}}),
      generator("RandomUniformLike", 1, prepare<draw_uniform>)
          .revised_in({22})
          .with({type_attribute("dtype"), {"high", 1.0F}, {"low", 0.0F}}),
      {.name = "Bernoulli",
       .since = 15,
       .revisions = {22},
       .attributes = {type_attribute("dtype"), {"seed", AttributeType::kFloat}},
       .types = kDrawnTypes,
       .infer = infer_bernoulli,
       .prepare = prepare<draw_bernoulli>,
       .flops = per_output_element<1>,
       .is_random = always},
      {.name = "Multinomial",
       .since = 7,
       .revisions = {22},
       .attributes = {type_attribute("dtype", 6),
                      {"sample_size", 1},
                      {"seed", AttributeType::kFloat}},
       .types = kDrawnTypes,
       .infer = infer_multinomial,
       .prepare = prepare<draw_multinomial>,
       .flops = per_input_element,
       .is_random = always},
      {.name = "Dropout",
       .revisions = {6, 7, 10, 12, 13, 22},
       .inputs = {1, 3},
       .outputs = {1, 2},
       .attributes = {AttributeSchema("is_test", 0).before(7),
                      AttributeSchema("ratio", 0.5F).before(12),
                      AttributeSchema("seed", AttributeType::kInt).since(12)},
       .types = kDropoutTypes,
       .infer = infer_dropout,
       .prepare = prepare<draw_dropout>,
       .flops = dropout_flops,
       .is_random = can_train},
  };
  return kOperators;
}

}  // namespace pellucid
