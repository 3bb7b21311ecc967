#include "runtime/describe/step_details.h"

#include <algorithm>
#include <array>
#include <string_view>

#include <fmt/core.h>

#include "ops/schema/fused.h"

namespace pellucid {
namespace {

void collect_leaves(const Node& node, std::vector<const Node*>& leaves) {
  if (!node.is_fused()) leaves.push_back(&node);
  for (const Node& inner : node.body) collect_leaves(inner, leaves);
}

std::vector<const Node*> leaves_of(const Node& node) {
  std::vector<const Node*> leaves;
  collect_leaves(node, leaves);
  return leaves;
}

/// Roughly, in vector additions.
double relative_cost(const Node& node) {
  static constexpr auto kDividing = std::to_array<std::string_view>({"Div", "Reciprocal", "Sqrt"});
  static constexpr auto kTranscendental = std::to_array<std::string_view>(
      {"Atan", "Celu", "Cos", "Elu", "Erf", "Exp", "Gelu", "Log", "Mish", "Pow", "Selu", "Sigmoid",
       "Sin", "Softplus", "Swish", "Tanh"});
  if (std::ranges::count(kTranscendental, node.op_type) > 0) return 8;
  return std::ranges::count(kDividing, node.op_type) > 0 ? 3 : 1;
}

/// "3×3", or "2" where `collapses` and all are equal.
std::string sizes_text(const Shape& sizes, bool collapses) {
  if (collapses && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) {
    return std::to_string(sizes[0]);
  }
  std::string text;
  for (const int64_t size : sizes) text += fmt::format("{}{}", text.empty() ? "" : "×", size);
  return text;
}

/// The position of its filters among its inputs; 0 for another operator.
size_t filters_input(const Node& node) {
  if (node.is("QLinearConv")) return 3;
  return node.is("Conv") || node.is("ConvInteger") || node.is("ConvTranspose") ? 1 : 0;
}

/// Of the taps that one axis' windows have, the share that lies within the input.
double share_inside(int64_t input, int64_t output, int64_t kernel, int64_t stride, int64_t dilation,
                    int64_t pad) {
  int64_t inside = 0;
  for (int64_t tap = 0; tap < kernel; ++tap) {
    const int64_t start = tap * dilation - pad;
    const int64_t first = start >= 0 ? 0 : (stride - 1 - start) / stride;
    const int64_t end = start >= input ? 0 : std::min(output, (input - 1 - start) / stride + 1);
    inside += std::max<int64_t>(end - first, 0);
  }
  return static_cast<double>(inside) / static_cast<double>(std::max<int64_t>(kernel * output, 1));
}

}  // namespace

std::vector<StepPart> parts_of(const Node& node, StepKind kind) {
  for (const auto& [formula, op_type] : {std::pair(fused::kAttention, "Attention"),
                                         std::pair(fused::kLayerNorm, "LayerNormalization"),
                                         std::pair(fused::kRmsNorm, "RMSNormalization")}) {
    if (node.is_fused(formula)) return {{node.origin.name, op_type, "", node.origin.index, 1}};
  }
  if (kind != StepKind::kElementwise || !node.is_fused()) return {};
  std::vector<StepPart> parts;
  double total = 0;
  for (const Node* leaf : leaves_of(node)) {
    const Origin& origin = leaf->origin;
    // A rewrite may have made several of one node.
    auto part = std::ranges::find_if(parts, [&](const StepPart& each) {
      return each.node_index == origin.index && each.name == origin.name;
    });
    if (part == parts.end()) {
      part = parts.insert(part, {origin.name, origin.op_type, origin.domain, origin.index});
    }
    part->share += relative_cost(*leaf);
    total += relative_cost(*leaf);
  }
  for (StepPart& part : parts) part.share /= total;
  return parts.size() > 1 ? parts : std::vector<StepPart>();
}

void describe_window(const Outline& plan, const Node& node, StepInfo& info) {
  const std::vector<const Node*> leaves = leaves_of(node);
  std::vector<const Node*> windows;
  std::ranges::copy_if(leaves, std::back_inserter(windows), [](const Node* leaf) {
    return filters_input(*leaf) > 0 || leaf->attributes.has("kernel_shape");
  });
  if (windows.empty()) return;
  const auto main = std::ranges::find(windows, node.origin.name,
                                      [](const Node* leaf) { return leaf->origin.name; });
  const Node& window = main != windows.end() ? **main : *windows.front();
  const auto shape_of = [&](const std::string& name) { return plan.values.at(name).fact.shape(); };

  Shape kernel = window.attributes.integers("kernel_shape");
  if (const size_t filters = filters_input(window); filters > 0) {
    const Shape shape = shape_of(window.inputs[filters]);
    kernel.assign(shape.begin() + 2, shape.end());
  }
  if (kernel.empty()) return;
  const auto for_each_axis = [&](std::string_view name, int64_t usual) {
    Shape values = window.attributes.integers(name);
    values.resize(kernel.size(), usual);
    return values;
  };
  const Shape strides = for_each_axis("strides", 1);
  const Shape dilations = for_each_axis("dilations", 1);
  const int64_t groups = window.attributes.integer("group", 1);
  info.attributes = "kernel " + sizes_text(kernel, false);
  if (std::ranges::max(strides) > 1) info.attributes += ", stride " + sizes_text(strides, true);
  if (std::ranges::max(dilations) > 1) {
    info.attributes += ", dilation " + sizes_text(dilations, true);
  }
  if (groups > 1) info.attributes += fmt::format(", {} groups", groups);

  if (windows.size() > 1 || filters_input(window) == 0 || window.is("ConvTranspose")) return;
  // Empty filters may claim any size.
  if (info.flops == 0) return;
  const Shape input = shape_of(window.inputs[0]);
  const Shape output = shape_of(window.outputs[0]);
  const bool is_centred = window.attributes.text("auto_pad", "").starts_with("SAME");
  Shape pads = for_each_axis("pads", 0);
  double inside = 1;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t reach = (output[i + 2] - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1;
    if (is_centred) pads[i] = std::max<int64_t>(reach - input[i + 2], 0) / 2;
    inside *=
        share_inside(input[i + 2], output[i + 2], kernel[i], strides[i], dilations[i], pads[i]);
  }
  // A kernel may skip such taps, or save more than they cost.
  const double executed = static_cast<double>(std::max<int64_t>(info.executed_flops, 1));
  if (inside < 1) {
    info.padding_share = std::max(0.0, 1 - inside * static_cast<double>(info.flops) / executed);
  }
}

}  // namespace pellucid
