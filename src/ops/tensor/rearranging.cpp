// Operators that reorder, repeat or join whole tensors.

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/fail.h"
#include "ops/schema/arguments.h"
#include "ops/schema/families.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/elements.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

void require_not_negative(const Dims& sizes, std::string_view what) {
  if (std::ranges::any_of(sizes, [](Dim size) { return size.is_number() && size.number() < 0; })) {
    fail(ErrorKind::kRuntime, "{} {} must not be negative", what, to_string(sizes));
  }
}

void infer_expand(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0].type = inputs[0].type;
  const std::optional<Dims> shape = listed_dims(inputs[1], "the shape");
  if (!shape || !inputs[0].dims) return;
  require_not_negative(*shape, "the shape");
  Dims& dims = outputs[0].dims.emplace(broadcast_dims(*inputs[0].dims, *shape));
  // The output must not become concrete while a size that may not broadcast is unchecked.
  for (size_t back = 1; back <= shape->size(); ++back) {
    if ((*shape)[shape->size() - back].is_unknown()) dims[dims.size() - back] = {};
  }
}

void run_expand(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  broadcast_into(inputs[0], outputs[0]);
}

void infer_tile(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& input = inputs[0];
  outputs[0].type = input.type;
  const std::optional<Dims> repeats = listed_dims(inputs[1], "the repeats");
  if (!repeats) {
    if (input.dims) outputs[0].dims = Dims(input.rank());
    return;
  }
  require_not_negative(*repeats, "the repeats");
  require_rank(input, static_cast<int>(repeats->size()), "for these repeats, the input");
  Dims dims = input.dims.value_or(Dims(repeats->size()));
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = dims[axis] * (*repeats)[axis];
  outputs[0].dims = std::move(dims);
}

void run_tile(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  // Each axis becomes two: the repetition, which does not move in the input, and the input's own.
  const Shape& sizes = inputs[0].shape();
  const Strides input_strides = row_major_strides(sizes);
  Shape shape;
  Strides strides;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    shape.insert(shape.end(), {outputs[0].shape()[axis] / sizes[axis], sizes[axis]});
    strides.insert(strides.end(), {0, input_strides[axis]});
  }
  copy_strided(inputs[0], 0, shape, strides, outputs[0]);
}

void infer_transpose(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& input = inputs[0];
  outputs[0].type = input.type;
  if (const auto* perm = node.attributes.find<std::vector<int64_t>>("perm")) {
    Shape sorted = *perm;
    std::ranges::sort(sorted);
    for (int64_t axis = 0; axis < std::ssize(sorted); ++axis) {
      if (sorted[axis] == axis) continue;
      fail(ErrorKind::kInvalidGraph, "attribute 'perm' is {}, which is no permutation",
           to_string(*perm));
    }
    require_rank(input, static_cast<int>(perm->size()), "for this permutation, the input");
    outputs[0].dims = Dims(perm->size());
  }
  if (!input.dims) return;
  Dims& dims = outputs[0].dims.emplace();
  for (const int axis : transpose_permutation(node, input.rank())) {
    dims.push_back((*input.dims)[axis]);
  }
}

void run_transpose(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Strides input_strides = row_major_strides(inputs[0].shape());
  Strides strides;
  for (const int axis : transpose_permutation(node, inputs[0].rank())) {
    strides.push_back(input_strides[axis]);
  }
  copy_strided(inputs[0], 0, outputs[0].shape(), strides, outputs[0]);
}

void run_concat(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  Tensor& output = outputs[0];
  const int axis = normalize_axis(node.attributes.required<int64_t>("axis"), output.rank());
  const int64_t rows = around_axis(output.shape(), axis).outer;
  const int64_t output_row = output.size() / rows;
  int64_t column = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t length = inputs[i].size() / rows;
    for (int64_t row = 0; row < rows; ++row) {
      copy_elements(inputs[i], row * length, output, row * output_row + column, length);
    }
    column += length;
  }
}

void infer_concat(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  const int64_t given_axis = node.attributes.required<int64_t>("axis");
  Fact& output = outputs[0];
  output.type = inputs[0].type;
  for (size_t i = 0; i < inputs.size() && !output.dims; ++i) output.dims = inputs[i].dims;
  if (!output.dims) return;

  Dims& dims = *output.dims;
  const int axis = normalize_axis(given_axis, output.rank());
  Dim total = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Dims>& part = inputs[i].dims;
    require_rank(inputs[i], output.rank(), "each input");
    total = total + (part ? (*part)[axis] : Dim());
    for (int other = 0; part && other < output.rank(); ++other) {
      if (other == axis) continue;
      dims[other] = merge_dims(dims[other], (*part)[other], "sizes off the joined axis");
    }
  }
  dims[axis] = total;
  carry_elements(node, inputs, inputs.size(), run_concat, outputs);
}

}  // namespace

std::vector<int> transpose_permutation(const Node& node, int rank) {
  if (const auto* perm = node.attributes.find<std::vector<int64_t>>("perm")) {
    return normalize_axes(*perm, rank);
  }
  std::vector<int> reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return reversed;
}

std::span<const Operator> rearranging_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Expand",
       .since = 8,
       .revisions = {13},
       .inputs = {2, 2},
       .traits = Trait::kCopies,
       .types = kTensorTypes,
       .infer = infer_expand,
       .reference = run_expand},
      {.name = "Tile",
       .since = 6,
       .revisions = {13},
       .inputs = {2, 2},
       .traits = Trait::kCopies,
       .types = kTensorTypes,
       .infer = infer_tile,
       .reference = run_tile},
      {.name = "Transpose",
       .revisions = {13, 21, 23, 24, 25},
       .attributes = {{"perm", AttributeType::kIntList}},
       .traits = Trait::kSelects,
       .types = kTensorTypes,
       .infer = infer_transpose,
       .reference = run_transpose},
      {.name = "Concat",
       .since = 4,
       .revisions = {11, 13},
       .inputs = {1, Arity::kAny},
       .attributes = {{"axis", AttributeType::kInt}},
       .types = kTensorTypes,
       .infer = infer_concat,
       .reference = run_concat},
  };
  return kOperators;
}

}  // namespace pellucid
