#include "ops/math/elementwise.h"

#include "core/fail.h"
#include "ops/schema/arguments.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

/// How many axes of the first operand follow the last axis of the second.
int axes_after_second(const Node& node, int first_rank, int second_rank) {
  if (node.opset >= kNumpyBroadcastingSince || second_rank == 0) return 0;
  // A list of slopes has one for each channel.
  if (node.is("PRelu")) return second_rank == 1 && first_rank > 2 ? first_rank - 2 : 0;
  const auto* axis = node.attributes.find<int64_t>("axis");
  if (axis == nullptr || !attribute<bool>(node, "broadcast")) return 0;
  const int after = first_rank - normalize_axis(*axis, first_rank) - second_rank;
  if (after < 0) {
    fail(ErrorKind::kRuntime, "an operand of rank {} does not fit at axis {} of one of rank {}",
         second_rank, *axis, first_rank);
  }
  return after;
}

/// Like known_elements(), for bools too.
Dims elements_or_unknown(const Fact& fact) {
  if (fact.value) return to_dims(to_integers(*fact.value));
  return fact.elements ? *fact.elements : Dims(size_of(fact));
}

}  // namespace

Shape aligned_second_shape(const Node& node, const Shape& first, const Shape& second) {
  Shape aligned = second;
  const int after =
      axes_after_second(node, static_cast<int>(first.size()), static_cast<int>(second.size()));
  aligned.resize(second.size() + after, 1);
  return aligned;
}

std::optional<Dims> broadcast_operand_dims(const Node& node, Inputs<Fact> inputs) {
  const Fact& first = inputs[0];
  const Fact& second = inputs[1];
  if (node.opset >= kNumpyBroadcastingSince && !node.is("PRelu")) {
    return broadcast_input_dims(inputs);
  }
  if (first.dims && second.dims) {
    Dims aligned = *second.dims;
    aligned.resize(aligned.size() + axes_after_second(node, first.rank(), second.rank()), 1);
    require_broadcasts_to(aligned, *first.dims, "the second input");
  }
  return first.dims;
}

std::optional<Dims> broadcast_input_dims(Inputs<Fact> inputs) {
  Dims dims;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Dims>& next = inputs[i].dims;
    if (!next) return std::nullopt;
    dims = broadcast_dims(dims, *next);
  }
  return dims;
}

Operands broadcast_operands(const Node& node, Inputs<Tensor> inputs, const Tensor& output) {
  const Tensor second =
      inputs[1].reshaped(aligned_second_shape(node, inputs[0].shape(), inputs[1].shape()));
  return {broadcast_to(inputs[0], output.shape()), broadcast_to(second, output.shape())};
}

std::optional<std::vector<Dims>> broadcast_elements(const Node& node, Inputs<Fact> inputs,
                                                    const Fact& output) {
  constexpr int64_t kMostElements = 64;
  constexpr TypeSet kShapeTypes = Types<int32_t, int64_t, bool>();
  bool partly_known = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_concrete() || !kShapeTypes.contains(inputs[i].type)) return std::nullopt;
    partly_known |= inputs[i].elements && !inputs[i].value;
  }
  if (!partly_known || node.opset < kNumpyBroadcastingSince) return std::nullopt;
  const Shape shape = output.shape();
  const int64_t count = element_count(shape);
  if (count == 0 || count > kMostElements) return std::nullopt;

  std::vector<Dims> result(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Dims elements = elements_or_unknown(inputs[i]);
    const Strides strides = broadcast_strides(inputs[i].shape(), shape);
    Shape index(shape.size(), 0);
    do {
      result[i].push_back(elements[offset_of(index, strides)]);
    } while (next_index(index, shape));
  }
  return result;
}

Operator elementwise(std::string_view name, int since, Arity inputs, TypeSet types, ShapeRule infer,
                     ReferenceKernel reference) {
  return {.name = name,
          .since = since,
          .inputs = inputs,
          .types = types,
          .infer = infer,
          .reference = reference,
          .flops = per_output_element<1>,
          .computes_in_float32 = true};
}

}  // namespace pellucid
