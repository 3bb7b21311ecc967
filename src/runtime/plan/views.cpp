#include "runtime/plan/views.h"

#include <algorithm>
#include <array>

#include "core/numeric/convert.h"
#include "ops/schema/arguments.h"

namespace pellucid {
namespace {

/// The order for the copy that lets `source` take this shape. A shuffle of an image's channels
/// merges two axes, and should leave them innermost.
AxisOrder order_to_reshape(const Layout& source, const Shape& shape) {
  const bool merges_channels = source.rank() == 5 && shape.size() == 4 &&
                               shape[0] == source.shape[0] && shape[2] == source.shape[3] &&
                               shape[3] == source.shape[4];
  const int innermost = merges_channels ? source.order().back() : 0;
  return innermost == 1 || innermost == 2 ? AxisOrder{0, 3, 4, 1, 2} : row_major(source.rank());
}

bool view_reshape(const Node& node, PlanBuilder& builder) {
  const Shape shape = builder.fact(node.outputs[0]).shape();
  Operand source = builder.input(node.inputs[0]);
  if (!source.reshaped(shape))
    source = builder.input(node.inputs[0], order_to_reshape(source, shape));
  builder.alias(node.outputs[0], source.viewed(source.reshaped(shape).value()));
  return true;
}

bool view_cast(const Node& node, PlanBuilder& builder) {
  return builder.fact(node.inputs[0]).type == builder.fact(node.outputs[0]).type &&
         view_reshape(node, builder);
}

bool view_transpose(const Node& node, PlanBuilder& builder) {
  const Operand source = builder.input(node.inputs[0]);
  builder.alias(node.outputs[0],
                source.viewed(source.permuted(transpose_permutation(node, source.rank()))));
  return true;
}

bool view_expand(const Node& node, PlanBuilder& builder) {
  const Operand source = builder.input(node.inputs[0]);
  builder.alias(node.outputs[0],
                source.viewed(source.broadcast(builder.fact(node.outputs[0]).shape())));
  return true;
}

bool view_slice(const Node& node, PlanBuilder& builder) {
  const auto axes = slice_axes(node, builder.input_facts(node));
  if (!axes) return false;
  const Operand source = builder.input(node.inputs[0]);
  Layout layout = source;
  int64_t offset = 0;
  for (int axis = 0; axis < source.rank(); ++axis) {
    const SliceAxis& slice = (*axes)[axis];
    offset += slice.start * source.strides[axis];
    layout.shape[axis] = slice.count;
    if (slice.count > 1) layout.strides[axis] *= slice.step;
  }
  builder.alias(node.outputs[0], source.viewed(std::move(layout), offset));
  return true;
}

bool view_split(const Node& node, PlanBuilder& builder) {
  if (std::ranges::any_of(node.outputs, &std::string::empty)) return false;
  const Operand source = builder.input(node.inputs[0]);
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), source.rank());
  int64_t start = 0;
  for (const std::string& name : node.outputs) {
    const Layout part{builder.fact(name).shape(), source.strides};
    builder.alias(name, source.viewed(part, part.size() == 0 ? 0 : start * source.strides[axis]));
    start += part.shape[axis];
  }
  return true;
}

/// Gathering one known index is a slice.
bool view_gather(const Node& node, PlanBuilder& builder) {
  const Tensor* indices = builder.constant(node.inputs[1]);
  if (indices == nullptr || indices->size() != 1) return false;
  const Shape shape = builder.fact(node.inputs[0]).shape();
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), static_cast<int>(shape.size()));
  const int64_t index = to_integers(*indices).front();
  if (index < -shape[axis] || index >= shape[axis]) return false;

  const Operand source = builder.input(node.inputs[0]);
  Layout picked = source;
  picked.shape[axis] = 1;
  const int64_t offset = (index < 0 ? index + shape[axis] : index) * source.strides[axis];
  builder.alias(
      node.outputs[0],
      source.viewed(picked.reshaped(builder.fact(node.outputs[0]).shape()).value(), offset));
  return true;
}

struct View {
  std::string_view op_type;
  bool (*lower)(const Node&, PlanBuilder&);
};

constexpr auto kViews = std::to_array<View>({
    {"Cast", view_cast},
    {"CastLike", view_cast},
    {"Expand", view_expand},
    {"Flatten", view_reshape},
    {"Gather", view_gather},
    {"Identity", view_reshape},
    {"Reshape", view_reshape},
    {"Slice", view_slice},
    {"Split", view_split},
    {"Squeeze", view_reshape},
    {"Transpose", view_transpose},
    {"Unsqueeze", view_reshape},
});

}  // namespace

bool lower_as_view(const Node& node, PlanBuilder& builder) {
  const auto* view = std::ranges::find(kViews, node.op_type, &View::op_type);
  if (!node.domain.empty() || view == kViews.end()) return false;
  builder.follow(node.inputs[0]);
  if (!view->lower(node, builder)) return false;
  builder.name_kernel(StepKind::kView);
  return true;
}

}  // namespace pellucid
