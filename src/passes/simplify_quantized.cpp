#include <algorithm>

#include "core/shape.h"
#include "ops/broadcast.h"
#include "ops/evaluate.h"
#include "ops/quantized_product.h"
#include "passes/expansion.h"
#include "passes/fusion.h"
#include "passes/quantized.h"

namespace pellucid {
namespace {

constexpr const char* kDequantize = "DequantizeLinear";

bool is_one_element(const Fact& fact) { return fact.dims && product(*fact.dims).same_as(1); }

/// Writes the DequantizeLinear nodes in front of a product.
class Dequantizer {
 public:
  Dequantizer(GraphEditor& graph, Expansion& expansion, const Node& product)
      : graph_(graph), expansion_(expansion), product_(product) {}

  /// A scale or zero point as DequantizeLinear takes it: a scalar, or a vector of `count`.
  std::string parameter(const std::string& name, int64_t count) const {
    if (name.empty()) return name;
    const Tensor* given = graph_.constant(name);
    if (given == nullptr || given->shape() == shape_for(count)) return name;
    Tensor spread(given->type(), shape_for(count));
    broadcast_into(given->reshaped(shape_for(given->size())), spread);
    return graph_.new_constant(name, std::move(spread));
  }

  /// `axis` is that of the `count` scales. Where they are several, all are constants.
  std::string add(const std::string& values, const std::string& scale,
                  const std::string& zero_point, int64_t count = 1, int64_t axis = 0) const {
    std::vector inputs{values, parameter(scale, count), parameter(zero_point, count)};
    if (zero_point.empty()) inputs.pop_back();
    if (count == 1) return expansion_.add(product_, kDequantize, std::move(inputs));
    const Attributes attributes{{"axis", axis}};
    if (product_.opset >= kPerAxisQuantizationSince) {
      return expansion_.add(product_, kDequantize, std::move(inputs), attributes);
    }
    // This opset has no way to say it, so the weights become floats.
    std::vector<const Tensor*> constants(inputs.size());
    std::ranges::transform(inputs, constants.begin(),
                           [&](const std::string& name) { return graph_.constant(name); });
    const Node newer{kDequantize, inputs, {values}, attributes, kPerAxisQuantizationSince};
    return graph_.new_constant(values, evaluate_node(newer, Inputs<Tensor>(constants)).front());
  }

 private:
  static Shape shape_for(int64_t count) { return count == 1 ? Shape{} : Shape{count}; }

  GraphEditor& graph_;
  Expansion& expansion_;
  const Node& product_;
};

/// The number of scales of a QLinear product's second factor, if DequantizeLinear can stand in for
/// all of its scaling.
std::optional<int64_t> expandable_channels(const GraphEditor& graph, const Node& node,
                                           const QuantizedProductForm& form) {
  const auto constant = [&](size_t index) { return graph.constant(node.inputs[index]); };
  const auto& [x, weights] = form.factors;
  for (const QuantizedInputs* each : {&x, &weights, &form.result}) {
    const Tensor* scale = constant(each->scale);
    const Tensor* zero_point = constant(each->zero_point);
    if (scale == nullptr || zero_point == nullptr || scale->type() != ElementType::kFloat32 ||
        !kBytes.kSet.contains(zero_point->type()) ||
        (each != &weights && (scale->size() != 1 || zero_point->size() != 1))) {
      return std::nullopt;
    }
  }
  const int64_t count =
      std::max(constant(weights.scale)->size(), constant(weights.zero_point)->size());
  if (count == 1 && constant(weights.scale)->size() * constant(weights.zero_point)->size() == 1) {
    return count;
  }
  const Tensor* values = constant(weights.values);
  const bool has_axis = values != nullptr && values->size() > 0 &&
                        (form.is_convolution || values->rank() == 2) &&
                        (!node.has_input(form.bias) || constant(form.bias) != nullptr);
  return has_axis ? std::optional(count) : std::nullopt;
}

/// QLinearConv and QLinearMatMul.
bool expand_linear_product(GraphEditor& graph, const Node& node) {
  const QuantizedProductForm* form = quantized_product_form(node);
  if (form == nullptr || !node.has_input(form->result.scale)) return false;
  const std::optional<int64_t> channels = expandable_channels(graph, node, *form);
  if (!channels) return false;

  Expansion expansion(graph, node);
  const Dequantizer dequantizer(graph, expansion, node);
  const std::vector<std::string>& names = node.inputs;
  const auto& [x, weights] = form->factors;
  std::vector factors{
      dequantizer.add(names[x.values], names[x.scale], names[x.zero_point]),
      dequantizer.add(names[weights.values], names[weights.scale], names[weights.zero_point],
                      *channels, form->is_convolution ? 0 : 1)};
  if (node.has_input(form->bias)) {
    Tensor scales = graph.constant(names[weights.scale])->clone();
    const float of_x = graph.constant(names[x.scale])->values<float>()[0];
    for (float& scale : scales.values<float>()) scale *= of_x;
    const std::string& bias = names[form->bias];
    factors.push_back(
        dequantizer.add(bias, graph.new_constant(bias + "_scale", scales), "", scales.size()));
  }
  const std::string sums = expansion.add(node, form->is_convolution ? "Conv" : "MatMul",
                                         std::move(factors), node.attributes);
  expansion.add(node, "QuantizeLinear",
                {sums, dequantizer.parameter(names[form->result.scale], 1),
                 dequantizer.parameter(names[form->result.zero_point], 1)});
  return expansion.commit();
}

/// Whether each output pixel is a product with the input pixel at the same place.
bool is_pointwise(const Node& conv, const Shape& filters) {
  const auto all_are = [&](std::string_view name, int64_t value) {
    return std::ranges::all_of(conv.attributes.integers(name), [=](auto x) { return x == value; });
  };
  return attribute<int64_t>(conv, "group") == 1 && all_are("strides", 1) && all_are("pads", 0) &&
         element_count(std::span(filters).subspan(2)) == 1;
}

/// A dynamically quantized convolution with a window is faster on the kernels for floats.
bool expand_dynamic_convolution(GraphEditor& graph, const Node& node) {
  const std::optional<ScaledProduct> found = scaled_product(graph, node);
  if (!found || !node.is("ConvInteger") || !node.has_input(2)) return false;
  const Tensor* filters = graph.constant(node.inputs[1]);
  const std::string zero_point = node.has_input(3) ? node.inputs[3] : "";
  const Node* scales = graph.producer(found->scale);
  const Node* quantize = graph.producer(node.inputs[0]);
  if (filters == nullptr || is_pointwise(node, filters->shape()) || scales == nullptr ||
      !scales->is("Mul") || !is_one_element(graph.fact(found->scale)) ||
      graph.fact(found->scale).rank() > filters->rank() || quantize == nullptr ||
      !quantize->is("DynamicQuantizeLinear") || quantize->outputs[2] != node.inputs[2]) {
    return false;
  }
  const size_t dynamic = scales->inputs[0] == quantize->outputs[1] ? 0 : 1;
  const std::string& filters_scale = scales->inputs[1 - dynamic];
  const Tensor* zero_points = graph.constant(zero_point);
  if (scales->inputs[dynamic] != quantize->outputs[1] || graph.constant(filters_scale) == nullptr ||
      (!zero_point.empty() && (zero_points == nullptr || zero_points->size() != 1))) {
    return false;
  }

  Expansion expansion(graph, found->scaling);
  const Dequantizer dequantizer(graph, expansion, node);
  Node conv = node;
  absorb(conv.origin, found->cast);
  absorb(conv.origin, found->scaling);
  expansion.add(conv, "Conv",
                {expansion.add(*quantize, kDequantize, quantize->outputs),
                 dequantizer.add(node.inputs[1], filters_scale, zero_point)},
                node.attributes);
  return expansion.commit();
}

/// Selects from quantized weights, such as a table of embeddings, before dequantizing.
bool select_before_dequantizing(GraphEditor& graph, const Node& node) {
  if (!only_selects(graph, node) || node.is("MaxPool")) return false;
  const Node* dequantize = graph.producer(node.inputs[0]);
  if (dequantize == nullptr || !dequantize->is(kDequantize) || !graph.is_checked(*dequantize)) {
    return false;
  }
  const Tensor* table = graph.constant(dequantize->inputs[0]);
  if (table == nullptr || !kBytes.kSet.contains(table->type())) return false;
  Node moved = *dequantize;
  if (const Fact& scale = graph.fact(moved.inputs[1]); !is_per_tensor(moved, scale)) {
    // Scales along another axis than the one gathered from apply to the result too.
    if (!node.is("Gather") || !scale.value || attribute<int64_t>(moved, "block_size") != 0) {
      return false;
    }
    const int64_t axis = quantized_axis(moved, table->rank());
    const int gathered = normalize_axis(attribute<int64_t>(node, "axis"), table->rank());
    if (axis == gathered) return false;
    moved.attributes.set("axis", axis < gathered ? axis : axis - table->rank());
  }
  Expansion expansion(graph, node);
  expansion.repeat(moved, expansion.repeat(node, moved.inputs[0]));
  return expansion.commit();
}

/// Moves a DequantizeLinear up to its QuantizeLinear, past nodes that only select.
bool dequantize_before_selecting(GraphEditor& graph, const Node& dequantize) {
  constexpr size_t kMostSelections = 8;
  std::vector<const Node*> selections;
  const Node* node = graph.producer(dequantize.inputs[0]);
  while (node != nullptr && selections.size() < kMostSelections && only_selects(graph, *node) &&
         graph.sole_reader(node->outputs[0]) != nullptr) {
    selections.insert(selections.begin(), node);
    node = graph.producer(node->inputs[0]);
  }
  if (selections.empty() || node == nullptr || !node->is("QuantizeLinear")) return false;
  Expansion expansion(graph, dequantize);
  std::string value = expansion.repeat(dequantize, node->outputs[0]);
  for (const Node* selection : selections) value = expansion.repeat(*selection, value);
  return expansion.commit();
}

bool simplify_dequantize(GraphEditor& graph, const Node& node) {
  const std::optional<Grid> grid = node.is(kDequantize) ? grid_of(graph, &node) : std::nullopt;
  if (!grid) return false;
  const Node* source = graph.producer(node.inputs[0]);
  if (source == nullptr) return false;
  // Quantizing what already lies on the grid changes nothing.
  if (source->is("QuantizeLinear") && grid_of(graph, source) == grid &&
      grid_under(graph, source->inputs[0]) == grid) {
    return graph.bypass(node, std::string(source->inputs[0]));
  }
  // Unlike remove_duplicates, this sees that an axis means nothing here.
  const Node* first = graph.readers(node.inputs[0]).front();
  if (first != &node && first->is(kDequantize) && first->inputs[0] == node.inputs[0] &&
      grid_of(graph, first) == grid) {
    return graph.merge(node, *first);
  }
  return dequantize_before_selecting(graph, node);
}

}  // namespace

int simplify_quantized(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) {
    return graph.is_checked(node) &&
           (expand_linear_product(graph, node) || expand_dynamic_convolution(graph, node) ||
            select_before_dequantizing(graph, node) || simplify_dequantize(graph, node));
  });
}

}  // namespace pellucid
