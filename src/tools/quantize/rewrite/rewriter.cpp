#include "tools/quantize/rewrite/rewriter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "graph/outline_functions.h"
#include "graph/subgraphs.h"
#include "graph/unfuse.h"
#include "passes/rewrite/graph_editor.h"
#include "tools/quantize/rewrite/regions.h"

namespace pellucid::quantize {
namespace {

// With Sources::kLayers, a source is one of these letters and a layer's number.
constexpr char kProductMark = 'p';
constexpr char kHelperMark = 'h';

/// Leaves half of int32 to the sum that a bias joins.
constexpr double kMostBiasLevel = 0x1p30;

/// Visits a node and all those in its subgraphs.
void edit_nested(Node& node, const std::function<void(Node&)>& edit) {
  edit(node);
  edit_subgraphs(node, [&](Graph& graph) {
    for (Node& inner : graph.nodes) edit_nested(inner, edit);
  });
}

}  // namespace

/// Appends the nodes of one graph, in order.
class Rewriter::Writer {
 public:
  Writer(Rewriter& rewriter, Graph& graph, Sources sources)
      : rewriter_(rewriter),
        calibration_(rewriter.calibration_),
        graph_(graph),
        sources_(sources),
        names_(rewriter.names_) {}

  /// `owner` is the layer that the node is, or works for.
  void write(const Node& node, std::optional<size_t> owner, Form form) {
    owner_ = owner;
    main_ = &node;
    Graph leaves{.nodes = {node}};
    unfuse(leaves);
    for (Node& leaf : leaves.nodes) {
      const std::string input = leaf.inputs.empty() ? "" : leaf.inputs[0];
      rename_reads(leaf, names_from(stored_));
      if (is_float(form) || !multiplies(leaf)) {
        if (form == Form::kFast) edit_nested(leaf, note_fast);
        if (form == Form::kFloat32 && leaf.origin.precision == Precision::kFast)
          leaf.origin.precision.reset();
        append(std::move(leaf));
        continue;
      }
      const Product& product = rewriter_.network_.layers()[owner.value()].product.value();
      leaf.attributes.erase("transB");
      leaf.origin.precision.reset();
      if (is_static(form)) {
        leaf.inputs[0] = rounded_value(smoothed_value(input), calibration_.input_scaling(input));
        write_static(std::move(leaf), product, form);
      } else if (is_dynamic(form)) {
        if (calibration_.smoothings.contains(input)) leaf.inputs[0] = smoothed_value(input);
        write_dynamic(std::move(leaf), product, form);
      } else {
        write_blocks(std::move(leaf), product, form);
      }
    }
  }

  /// Has all later readers take a result of the latest node through bytes.
  void store_as_bytes(const std::string& value) {
    stored_[value] = rounded_value(value, calibration_.scalings.at(value));
  }

 private:
  struct WeightNames {
    std::string levels;
    std::string scales;
  };

  static void note_fast(Node& node) {
    if (multiplies(node) && !node.origin.precision) node.origin.precision = Precision::kFast;
  }

  /// The value itself unless it has outlying channels.
  std::string smoothed_value(const std::string& value) {
    const auto smoothing = calibration_.smoothings.find(value);
    if (smoothing == calibration_.smoothings.end()) return value;
    std::string& smoothed = smoothed_values_[value];
    if (!smoothed.empty()) return smoothed;
    std::vector<float> inverses = smoothing->second.factors;
    for (float& factor : inverses) factor = 1 / factor;
    const std::string factors =
        constant(value + "_smoothing", Tensor::of({std::ssize(inverses)}, inverses));
    smoothed = add("Mul", {value, factors}, value + "_smoothed");
    return smoothed;
  }

  std::string rounded_value(const std::string& value, const Scaling& scaling) {
    std::string& rounded = rounded_values_[value];
    if (!rounded.empty()) return rounded;
    const std::string scale = constant(value + "_scale", Tensor::of<float>({}, {scaling.scale}));
    const std::string zero_point =
        constant(value + "_zero_point", Tensor::of<uint8_t>({}, {scaling.zero_point}));
    const std::string bytes =
        add("QuantizeLinear", {value, scale, zero_point}, value + "_quantized");
    rounded = add("DequantizeLinear", {bytes, scale, zero_point}, value + "_dequantized");
    return rounded;
  }

  void write_static(Node node, const Product& product, Form form) {
    const WeightNames weights = weights_for(product, form);
    const std::string stem = node.inputs[1];
    node.inputs[1] =
        add("DequantizeLinear",
            {weights.levels, weights.scales, zero_points(stem, form, {product.channels})},
            stem + "_dequantized", {{"axis", int64_t{product.is_convolution() ? 0 : 1}}});
    if (std::ranges::all_of(product.bias, [](float x) { return std::isfinite(x); }) &&
        !product.bias.empty()) {
      node.inputs[2] = rounded_bias(node.inputs[2], product, form);
    }
    append(std::move(node));
  }

  std::string rounded_bias(const std::string& stem, const Product& product, Form form) {
    const float input_scale = calibration_.input_scaling(product.input()).scale;
    Tensor scales = rewriter_.rounded(owner_.value(), form).scales.clone();
    std::vector<int32_t> levels;
    for (float& scale : scales.values<float>()) {
      scale *= input_scale;
      levels.push_back(
          static_cast<int32_t>(std::rint(double{product.bias[levels.size()]} / scale)));
    }
    return add("DequantizeLinear",
               {constant(stem + "_quantized", Tensor::of({product.channels}, levels)),
                constant(stem + "_scale", scales)},
               stem + "_dequantized", {{"axis", int64_t{0}}});
  }

  void write_dynamic(Node node, const Product& product, Form form) {
    std::vector<std::string>& input = dynamic_inputs_[node.inputs[0]];
    if (input.empty()) {
      for (const char* suffix : {"_quantized", "_scale", "_zero_point"}) {
        input.push_back(names_.make(node.inputs[0] + suffix));
      }
      append(helper("DynamicQuantizeLinear", {node.inputs[0]}, input, {}));
    }
    const WeightNames weights = weights_for(product, form);
    const std::string result = node.outputs[0];
    std::string bias = node.has_input(2) ? node.inputs[2] : "";
    std::string scales = weights.scales;
    if (product.is_convolution()) {
      scales = along_channels(scales, product);
      if (!bias.empty()) bias = along_channels(bias, product);
    } else {
      node.attributes = {};
    }
    scales = add("Mul", {input[1], scales}, result + "_scales");
    node.op_type = product.is_convolution() ? "ConvInteger" : "MatMulInteger";
    node.inputs = {input[0], weights.levels, input[2], zero_points(node.inputs[1], form, {})};
    const std::string sums = node.outputs[0] = names_.make(result + "_sums");
    append(std::move(node), kProductMark);
    const std::string floats = add("Cast", {sums}, result + "_unscaled",
                                   {{"to", static_cast<int64_t>(ElementType::kFloat32)}});
    finish(helper("Mul", {floats, scales}, {result}, {}), bias, kHelperMark);
  }

  void write_blocks(Node node, const Product& product, Form form) {
    const WeightNames weights = weights_for(product, form);
    const std::string bias = node.has_input(2) ? node.inputs[2] : "";
    node.op_type = "MatMulNBits";
    node.domain = kMicrosoftDomain;
    node.opset = 1;
    node.inputs = {node.inputs[0], weights.levels, weights.scales};
    node.attributes = {{"K", product.depth()},
                       {"N", product.channels},
                       {"bits", int64_t{weight_bits(form)}},
                       {"block_size", kBlockSize},
                       {"accuracy_level", int64_t{4}}};
    finish(std::move(node), bias, kProductMark);
  }

  /// Appends a product's last node, and the Add of its bias unless that is "".
  void finish(Node node, const std::string& bias, char mark) {
    const std::string result = node.outputs[0];
    const std::string unbiased = bias.empty() ? result : names_.make(result + "_unbiased");
    node.outputs[0] = unbiased;
    append(std::move(node), mark);
    if (!bias.empty()) append(helper("Add", {unbiased, bias}, {result}, {}));
  }

  /// A value with an element for each channel, shaped to broadcast over a convolution's result.
  std::string along_channels(const std::string& value, const Product& product) {
    Shape shape(product.weights.rank() - 1, 1);
    shape[0] = product.channels;
    return add("Reshape",
               {value, constant(value + "_shape", Tensor::of({std::ssize(shape)}, shape))},
               value + "_channels");
  }

  WeightNames weights_for(const Product& product, Form form) {
    WeightNames& names = weights_[rewriter_.key_of(owner_.value(), form)];
    if (names.levels.empty()) {
      const RoundedWeights& rounded = rewriter_.rounded(owner_.value(), form);
      names = {constant(product.node.inputs[1] + "_quantized", rounded.levels),
               constant(product.node.inputs[1] + "_scale", rounded.scales)};
    }
    return names;
  }

  std::string zero_points(const std::string& stem, Form form, Shape shape) {
    const bool is_unsigned = weight_bits(form) == 8;
    Tensor points(is_unsigned ? ElementType::kUint8 : ElementType::kInt8, std::move(shape));
    std::fill_n(points.data(), points.size(), std::byte(is_unsigned ? kWeightZeroPoint : 0));
    return constant(stem + "_zero_point", std::move(points));
  }

  std::string constant(const std::string& stem, Tensor value) {
    return graph_.initializers.emplace_back(Initializer{names_.make(stem), std::move(value)}).name;
  }

  /// A standard node that the user's model does not have.
  Node helper(const std::string& op_type, std::vector<std::string> inputs,
              std::vector<std::string> outputs, Attributes attributes) const {
    const std::string name = main_->origin.name + "_" + op_type;
    return {.op_type = op_type,
            .inputs = std::move(inputs),
            .outputs = std::move(outputs),
            .attributes = std::move(attributes),
            .opset = rewriter_.network_.opset(),
            .origin = {.name = name, .op_type = op_type, .source_nodes = {name}}};
  }

  std::string add(const std::string& op_type, std::vector<std::string> inputs,
                  const std::string& stem, Attributes attributes = {}) {
    std::string output = names_.make(stem);
    append(helper(op_type, std::move(inputs), {output}, std::move(attributes)));
    return output;
  }

  void append(Node node, char mark = kHelperMark) {
    if (sources_ == Sources::kLayers) {
      edit_nested(node, [&](Node& each) {
        const char letter = multiplies(each) ? kProductMark : mark;
        each.origin.source_nodes = {owner_ ? fmt::format("{}{}", letter, *owner_) : "-"};
      });
    }
    graph_.nodes.push_back(std::move(node));
  }

  Rewriter& rewriter_;
  const Calibration& calibration_;
  Graph& graph_;
  Sources sources_;
  FreshNames names_;
  const Node* main_ = nullptr;
  std::optional<size_t> owner_;
  /// What is there already, by the float value that it stands for.
  Renaming rounded_values_;
  Renaming smoothed_values_;
  Renaming stored_;
  std::map<std::string, std::vector<std::string>> dynamic_inputs_;
  std::map<WeightsKey, WeightNames> weights_;
};

std::vector<size_t> layers_served(const std::vector<std::string>& source_nodes) {
  std::vector<size_t> layers;
  for (const char mark : {kProductMark, kHelperMark}) {
    for (const std::string& source : source_nodes) {
      if (!source.starts_with(mark)) continue;
      const size_t layer = std::stoul(source.substr(1));
      if (std::ranges::count(layers, layer) == 0) layers.push_back(layer);
    }
    if (!layers.empty()) break;
  }
  return layers;
}

Rewriter::Rewriter(const Network& network, const Calibration& calibration)
    : network_(network), calibration_(calibration) {
  // Unfused, so that the names inside fused nodes are avoided too.
  Graph graph = network.graph();
  unfuse(graph);
  names_.avoid(graph);
}

Model Rewriter::model(const Choice& choice, Sources sources) {
  const std::map<std::string, size_t> in_regions =
      values_in_regions(network_, calibration_, choice);
  const std::vector<std::optional<size_t>> owners = owning_layers(network_);
  Model model = network_.model();
  const std::vector<Node> nodes = std::exchange(model.graph.nodes, {});
  Writer writer(*this, model.graph, sources);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const std::optional<size_t> layer = network_.layer_at(i);
    writer.write(nodes[i], owners[i], layer ? choice[*layer] : Form::kFloat32);
    for (const std::string& output : nodes[i].outputs) {
      if (in_regions.contains(output)) writer.store_as_bytes(output);
    }
  }
  GraphEditor editor(model.graph);
  editor.remove_unused();
  editor.finish();
  return outline_functions(std::move(model));
}

Graph Rewriter::layer_alone(size_t layer, Form form) {
  Graph graph = network_.part(network_.layers()[layer].node);
  graph.nodes.pop_back();
  Writer(*this, graph, Sources::kUserNodes).write(network_.node_of(layer), layer, form);
  return graph;
}

Rewriter::WeightsKey Rewriter::key_of(size_t layer, Form form) const {
  return {network_.layers()[layer].sharers.front(), weight_bits(form), has_blocks(form)};
}

const RoundedWeights& Rewriter::rounded(size_t layer, Form form) {
  const WeightsKey key = key_of(layer, form);
  if (const auto found = rounded_.find(key); found != rounded_.end()) return found->second;
  const Layer& own = network_.layers()[layer];
  const Product& product = own.product.value();
  RoundingHints hints;
  // Shared weights stay shared, so they cannot suit one layer's inputs.
  if (own.sharers.size() == 1 && calibration_.channels.contains(layer)) {
    hints.channels = &calibration_.channels.at(layer);
  }
  if (!has_blocks(form) && !calibration_.scalings.empty()) {
    hints.least_scales = least_scales(own);
    const auto smoothing = calibration_.smoothings.find(product.input());
    if (smoothing != calibration_.smoothings.end()) hints.factors = smoothing->second.factors;
  }
  return rounded_[key] = round_weights(product, form, hints);
}

/// A channel whose weights are next to nothing would take its bias beyond int32.
std::vector<float> Rewriter::least_scales(const Layer& layer) const {
  std::vector<float> least(layer.product.value().channels);
  for (const size_t sharer : layer.sharers) {
    const Product& product = network_.layers()[sharer].product.value();
    const float input_scale = calibration_.input_scaling(product.input()).scale;
    for (size_t i = 0; i < product.bias.size(); ++i) {
      const auto scale =
          static_cast<float>(std::abs(product.bias[i]) / (kMostBiasLevel * input_scale));
      if (std::isfinite(scale)) least[i] = std::max(least[i], scale);
    }
  }
  return least;
}

}  // namespace pellucid::quantize
