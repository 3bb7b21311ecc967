#include "runtime/plan/lowering.h"

#include <algorithm>
#include <cmath>

#include "core/numeric/convert.h"
#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"

namespace pellucid {

bool is_per_channel(const Shape& shape, const Shape& output, int channel_axis) {
  const int64_t axis = channel_axis - (std::ssize(output) - std::ssize(shape));
  return channel_axis >= 0 && axis >= 0 && shape[axis] == output[channel_axis] &&
         element_count(shape) == shape[axis];
}

bool broadcasts_as_numpy(const Node& node, PlanBuilder& builder) {
  if (node.inputs.size() != 2) return true;
  const Shape second = builder.fact(node.inputs[1]).shape();
  return aligned_second_shape(node, builder.fact(node.inputs[0]).shape(), second) == second;
}

bool has_known_statistics(const Node& node, PlanBuilder& builder) {
  return node.is("BatchNormalization") && is_plain_batch_norm(node) &&
         builder.fact(node.inputs[0]).rank() >= 2 &&
         std::ranges::all_of(std::span(node.inputs).subspan(1), [&](const std::string& name) {
           return builder.constant(name) != nullptr;
         });
}

ChannelMap batch_norm_map(const Node& node, PlanBuilder& builder) {
  const auto parameter = [&](size_t i) { return to_doubles(*builder.constant(node.inputs[i])); };
  std::vector<double> scale = parameter(1);
  const std::vector<double> variance = parameter(4);
  for (size_t c = 0; c < scale.size(); ++c) {
    scale[c] /= std::sqrt(variance[c] + attribute<float>(node, "epsilon"));
  }
  Shape column(builder.fact(node.inputs[0]).rank() - 1, 1);
  column[0] = std::ssize(scale);
  const auto floats = [&](const std::vector<double>& values) {
    return convert(Tensor::of(column, values), ElementType::kFloat32);
  };
  return {floats(parameter(3)), floats(scale), floats(parameter(2))};
}

std::optional<RowNorm> row_norm_of(const Node& node, PlanBuilder& builder) {
  const Shape shape = builder.fact(node.inputs[0]).shape();
  if (!has_only_first_output(node) || builder.fact(node.outputs[0]).shape() != shape)
    return std::nullopt;
  const auto name_of = [&](std::string_view role, size_t position) -> std::string_view {
    if (node.is_fused()) return input_in_role(node, role);
    return node.has_input(position) ? node.inputs[position] : std::string_view();
  };
  RowNorm norm{
      .axis = normalize_axis(attribute<int64_t>(node, "axis"), static_cast<int>(shape.size())),
      .centers = node.is("LayerNormalization") || node.is_fused(fused::kLayerNorm),
      .epsilon = attribute<float>(node, "epsilon"),
      .scale = name_of("scale", 1),
      .bias = name_of("bias", 2),
      .has_terms_by_row = true};
  const Shape row(shape.begin() + norm.axis, shape.end());
  for (const std::string_view name : {norm.scale, norm.bias}) {
    if (name.empty()) continue;
    if (builder.fact(name).type != ElementType::kFloat32) return std::nullopt;
    const Shape own = builder.fact(name).shape();
    const auto shared = std::min(std::ssize(own), std::ssize(row));
    norm.has_terms_by_row &= element_count(own) == element_count(row) &&
                             std::equal(own.rbegin(), own.rbegin() + shared, row.rbegin());
  }
  return norm;
}

Operand embedded(const Tensor& tensor, PlanBuilder& builder) {
  return {Layout::dense(tensor.shape(), row_major(tensor.rank())), tensor.type(),
          builder.embed(tensor)};
}

}  // namespace pellucid
