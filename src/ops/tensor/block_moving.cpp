// Operators that move blocks of an image: between space and channels, or to a new centre.

#include "ops/tensor/block_moving.h"

#include <array>
#include <vector>

#include "core/fail.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

int64_t block_size_of(const Node& node) {
  const int64_t size = node.attributes.required<int64_t>("blocksize");
  if (size <= 0) fail(ErrorKind::kInvalidGraph, "'blocksize' must be positive, but is {}", size);
  return size;
}

/// Whether the channels of one block are neighbours, as in a pixel shuffle.
bool is_channel_major(const Node& node) { return choice_of(node, "mode", {"DCR", "CRD"}) == 1; }

Dim exact_quotient(Dim size, Dim divisor, std::string_view what) {
  if (size.is_number() && size.number() % divisor.number() != 0) {
    fail(ErrorKind::kRuntime, "{} of {} is no multiple of {}", what, size.number(),
         divisor.number());
  }
  return size / divisor;
}

Dims image_dims(const Fact& image) {
  require_rank(image, 4, "the input");
  return image.dims.value_or(Dims(4));
}

void infer_depth_to_space(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  is_channel_major(node);
  const Dim block = block_size_of(node);
  const Dims x = image_dims(inputs[0]);
  outputs[0] = {.type = inputs[0].type,
                .dims = Dims{x[0], exact_quotient(x[1], block * block, "the depth"), x[2] * block,
                             x[3] * block}};
}

void infer_space_to_depth(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  is_channel_major(node);
  const Dim block = block_size_of(node);
  const Dims x = image_dims(inputs[0]);
  outputs[0] = {.type = inputs[0].type,
                .dims = Dims{x[0], x[1] * block * block, exact_quotient(x[2], block, "the height"),
                             exact_quotient(x[3], block, "the width")}};
}

void run_block_transposition(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const auto [split, permutation] = block_transposition(node, inputs[0].shape());
  const Strides split_strides = row_major_strides(split);
  Shape shape;
  Strides strides;
  for (const int axis : permutation) {
    shape.push_back(split[axis]);
    strides.push_back(split_strides[axis]);
  }
  copy_strided(inputs[0], 0, shape, strides, outputs[0]);
}

void infer_center_crop_pad(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& x = inputs[0];
  const std::optional<Dims> sizes = listed_dims(inputs[1], "the shape");
  outputs[0].type = x.type;
  if (!x.dims) return;
  const std::vector<int> axes = axes_or_first(node.attributes.integers("axes"), x.rank(), x.rank());
  if (sizes && sizes->size() != axes.size()) {
    fail(ErrorKind::kRuntime, "the shape has {} sizes for {} axes", sizes->size(), axes.size());
  }
  Dims& dims = outputs[0].dims.emplace(*x.dims);
  for (size_t i = 0; i < axes.size(); ++i) dims[axes[i]] = sizes ? (*sizes)[i] : Dim();
}

void run_center_crop_pad(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& x = inputs[0];
  std::vector<AxisMap> maps(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    const int64_t wanted = outputs[0].shape()[axis];
    // Rounding toward zero leaves the odd element at the end, whether it is cut or added.
    const int64_t first = (size - wanted) / 2;
    maps[axis].reserve(wanted);
    for (int64_t i = first; i < first + wanted; ++i)
      maps[axis].push_back(i >= 0 && i < size ? i : kOutside);
  }
  const bool is_text = x.type() == ElementType::kString;
  copy_mapped(x, maps, is_text ? Tensor(x.type(), {}) : scalar_of(x.type(), 0), outputs[0]);
}

}  // namespace

BlockTransposition block_transposition(const Node& node, const Shape& input) {
  const int64_t block = block_size_of(node);
  const auto [batch, depth, height, width] = std::array{input[0], input[1], input[2], input[3]};
  if (node.is("SpaceToDepth")) {
    return {{batch, depth, height / block, block, width / block, block},
            is_channel_major(node) ? std::vector{0, 1, 3, 5, 2, 4} : std::vector{0, 3, 5, 1, 2, 4}};
  }
  const int64_t channels = depth / (block * block);
  if (is_channel_major(node))
    return {{batch, channels, block, block, height, width}, {0, 1, 4, 2, 5, 3}};
  return {{batch, block, block, channels, height, width}, {0, 3, 4, 1, 5, 2}};
}

std::span<const Operator> block_moving_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "DepthToSpace",
       .revisions = {11, 13, 28},
       .attributes = {{"blocksize", AttributeType::kInt}, AttributeSchema("mode", "DCR").since(11)},
       .traits = Trait::kSelects,
       .types = kTensorTypes,
       .infer = infer_depth_to_space,
       .reference = run_block_transposition},
      {.name = "SpaceToDepth",
       .revisions = {13, 28},
       .attributes = {{"blocksize", AttributeType::kInt}, AttributeSchema("mode", "DCR").since(28)},
       .traits = Trait::kSelects,
       .types = kTensorTypes,
       .infer = infer_space_to_depth,
       .reference = run_block_transposition},
      {.name = "CenterCropPad",
       .since = 18,
       .inputs = {2, 2},
       .attributes = {{"axes", AttributeType::kIntList}},
       .types = kStrings | kRunnableTypes,
       .infer = infer_center_crop_pad,
       .reference = run_center_crop_pad},
  };
  return kOperators;
}

}  // namespace pellucid
