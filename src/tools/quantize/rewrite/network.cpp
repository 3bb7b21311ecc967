#include "tools/quantize/rewrite/network.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "graph/subgraphs.h"
#include "graph/unfuse.h"
#include "ops/schema/arguments.h"
#include "ops/schema/traits.h"
#include "ops/shapes/inference.h"
#include "passes/optimizer.h"
#include "session/optimized_model.h"
#include "tools/quantize/rewrite/raise_opset.h"

namespace pellucid::quantize {
namespace {

bool is_any_of(const Node& node, std::initializer_list<std::string_view> op_types) {
  return std::ranges::find(op_types, node.op_type) != op_types.end();
}

bool holds_product(const Node& node) {
  bool found = multiplies(node) || std::ranges::any_of(node.body, holds_product);
  for_each_subgraph(node, [&](const Graph& graph) {
    found = found || std::ranges::any_of(graph.nodes, holds_product);
  });
  return found;
}

bool has_int8_counterpart(const Node& node) {
  if (has_trait(node, Trait::kSelects | Trait::kFusibleActivation)) return true;
  if (node.is_fused()) return std::ranges::all_of(node.body, has_int8_counterpart);
  if (node.is("AveragePool")) {
    // onnxruntime's int8 form refuses the first, and has other divisors with the second.
    return !node.attributes.has("dilations") &&
           !(node.attributes.flag("ceil_mode") && node.attributes.flag("count_include_pad"));
  }
  return node.domain.empty() &&
         is_any_of(node, {"Add", "Mul", "Concat", "Split", "Resize", "Pad", "GlobalAveragePool"});
}

/// Whether none of `values` is a bound, a scale or the like, which rounding would falsify.
bool are_all_data(const std::vector<std::string>& values, const Node& node) {
  if (node.is_fused()) {
    return std::ranges::all_of(node.body,
                               [&](const Node& inner) { return are_all_data(values, inner); });
  }
  return !is_any_of(node, {"Resize", "Clip", "Pad"}) ||
         std::ranges::find_first_of(std::span(node.inputs).subspan(1), values) ==
             std::span(node.inputs).end();
}

/// Weights as a graph stores them, on their way to a product.
struct StoredWeights {
  Tensor tensor;
  bool is_transposed = false;
};

/// Looks through the Casts and Transposes that the optimizer leaves to the kernels.
std::optional<StoredWeights> stored_weights(const Graph& part, std::string name) {
  bool is_transposed = false;
  for (size_t i = part.nodes.size(); i-- > 0;) {
    const Node& node = part.nodes[i];
    if (std::ranges::count(node.outputs, name) == 0) continue;
    if (node.is("Transpose") && node.attributes.integers("perm", {1, 0}) == Shape{1, 0}) {
      is_transposed = !is_transposed;
    } else if (!node.is("Cast") ||
               attribute<int64_t>(node, "to") != static_cast<int64_t>(ElementType::kFloat32)) {
      return std::nullopt;
    }
    name = node.inputs[0];
  }
  const auto found = std::ranges::find(part.initializers, name, &Initializer::name);
  if (found == part.initializers.end() || (is_transposed && found->value.rank() != 2)) {
    return std::nullopt;
  }
  return StoredWeights{found->value, is_transposed};
}

Product product_of(const Node& node, const StoredWeights& weights, const Graph& part) {
  Product product{.node = node, .weights = weights.tensor};
  const Shape& shape = product.weights.shape();
  if (product.is_convolution()) {
    product.groups = attribute<int64_t>(node, "group");
    product.taps = element_count(std::span(shape).subspan(2));
  } else {
    product.has_columns = node.attributes.flag("transB") == weights.is_transposed;
  }
  product.channels = product.has_columns ? shape.back() : shape.front();
  const auto bias = node.has_input(2) ? stored_weights(part, node.inputs[2]) : std::nullopt;
  if (bias && bias->tensor.shape() == Shape{product.channels}) {
    const Tensor floats = convert(bias->tensor, ElementType::kFloat32);
    product.bias.assign(floats.values<float>().begin(), floats.values<float>().end());
  }
  return product;
}

bool is_finite(const Tensor& weights) {
  const Tensor floats = convert(weights, ElementType::kFloat32);
  return std::ranges::all_of(floats.values<float>(), [](float x) { return std::isfinite(x); });
}

}  // namespace

bool multiplies(const Node& node) {
  return !node.is_fused() &&
         (has_trait(node, Trait::kGemm) ||
          is_any_of(node, {"Attention", "GroupQueryAttention", "LSTM", "GRU", "RNN", "MoE"}));
}

Tensor Product::rows() const {
  const Tensor floats = convert(weights, ElementType::kFloat32);
  const int64_t length = depth();
  if (!has_columns) return floats.reshaped({channels, length});
  Tensor result(ElementType::kFloat32, {channels, length});
  const std::span<const float> from = floats.values<float>();
  const std::span<float> to = result.values<float>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t k = 0; k < length; ++k) to[channel * length + k] = from[k * channels + channel];
  }
  return result;
}

Network::Network(Model flattened) : model_(std::move(flattened)) {
  const std::string opset_obstacle = raise_opset(model_);
  // Each convolution gets a form of its own, and exposed lengths are for our planner alone.
  optimize(model_.graph, {.disabled_passes = {"fuse_convolutions", "expose_lengths"},
                          .most_growth = kMostSavedGrowth});
  model_.graph.value_info.clear();
  index();
  for (size_t node = 0; node < graph().nodes.size(); ++node) {
    if (holds_product(graph().nodes[node])) add_layer(node, opset_obstacle);
  }
  find_sharers();
}

int Network::opset() const {
  const auto standard = std::ranges::find(model_.opsets, "", &OpsetImport::domain);
  return standard == model_.opsets.end() ? 0 : standard->version;
}

void Network::index() {
  const Facts facts = infer_graph(graph()).facts;
  const auto is_activation = [&](const std::string& name) {
    return !name.empty() && !is_constant(name) && facts.at(name).type == ElementType::kFloat32;
  };
  for (size_t i = 0; i < graph().initializers.size(); ++i) {
    initializers_[graph().initializers[i].name] = i;
  }
  for (const Declaration& input : graph().inputs) initializers_.erase(input.name);
  for (const auto& [name, position] : initializers_) constants_.insert(name);

  layer_at_.resize(graph().nodes.size());
  for (size_t i = 0; i < graph().nodes.size(); ++i) {
    const Node& node = graph().nodes[i];
    std::vector<std::string> read = names_read(node);
    for (const std::string& name : read) {
      std::vector<size_t>& readers = readers_[name];
      if (readers.empty() || readers.back() != i) readers.push_back(i);
    }
    const bool gives_constants =
        !read.empty() && !holds_product(node) &&
        std::ranges::all_of(read, [&](const std::string& name) { return is_constant(name); });
    for (const std::string& name : node.outputs) {
      producers_[name] = i;
      if (gives_constants) constants_.insert(name);
    }
    std::erase_if(read, std::not_fn(is_activation));
    passes_int8_.push_back(has_int8_counterpart(node) && !read.empty() &&
                           are_all_data(read, node) &&
                           std::ranges::all_of(node.outputs, is_activation));
    activations_.push_back(std::move(read));
  }
}

void Network::add_layer(size_t node, const std::string& opset_obstacle) {
  layer_at_[node] = layers_.size();
  Layer& layer = layers_.emplace_back(Layer{.node = node});
  Graph alone = part(node);
  unfuse(alone);
  const auto gemm = std::ranges::find_if(alone.nodes, multiplies);
  const auto weights = gemm != alone.nodes.end() && gemm->has_input(1)
                           ? stored_weights(alone, gemm->inputs[1])
                           : std::nullopt;
  const auto is_quantized = [](const Node& each) { return each.is("DequantizeLinear"); };
  const auto has_default = [&](const std::string& name) {
    return !is_constant(name) &&
           std::ranges::count(graph().initializers, name, &Initializer::name) > 0;
  };

  if (gemm == alone.nodes.end()) {
    layer.obstacle = "its products are inside a subgraph";
  } else if (!is_any_of(*gemm, {"Conv", "MatMul", "Gemm"})) {
    layer.obstacle = "this operator has no int8 form";
  } else if (std::ranges::any_of(alone.nodes, is_quantized)) {
    layer.obstacle = "it is quantized already";
  } else if (has_default(gemm->inputs[1])) {
    layer.obstacle = "a run may override its weights; remove them from the graph's inputs";
  } else if (!weights || std::ranges::count_if(alone.nodes, multiplies) > 1) {
    layer.obstacle = "its second factor is no constant";
  } else if (std::ranges::count(activations_[node], gemm->inputs[0]) == 0) {
    layer.obstacle = "its first factor is no computed float32 value";
  } else if (gemm->attributes.flag("transA") || gemm->attributes.real("alpha", 1) != 1 ||
             (gemm->has_input(2) && gemm->attributes.real("beta", 1) != 1)) {
    layer.obstacle = "it has transA, alpha or beta";
  } else if (weights->tensor.size() == 0 || (!gemm->is("Conv") && weights->tensor.rank() != 2)) {
    layer.obstacle = "its weights are no matrix";
  } else if (!is_finite(weights->tensor)) {
    layer.obstacle = "its weights are not all finite";
  } else if (!opset_obstacle.empty()) {
    layer.obstacle = opset_obstacle;
  } else {
    layer.product = product_of(*gemm, *weights, alone);
  }
}

void Network::find_sharers() {
  std::map<std::tuple<const std::byte*, Shape, bool>, std::vector<size_t>> by_weights;
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (const std::optional<Product>& product = layers_[i].product) {
      by_weights[{product->weights.data(), product->weights.shape(), product->has_columns}]
          .push_back(i);
    }
  }
  for (const auto& [weights, sharers] : by_weights) {
    for (const size_t layer : sharers) layers_[layer].sharers = sharers;
  }
}

std::optional<size_t> Network::producer(const std::string& value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? std::nullopt : std::optional(found->second);
}

const std::vector<size_t>& Network::readers(const std::string& value) const {
  static const std::vector<size_t> kNone;
  const auto found = readers_.find(value);
  return found == readers_.end() ? kNone : found->second;
}

Graph Network::part(size_t node) const {
  const Node& own = graph().nodes[node];
  Graph part;
  std::unordered_set<std::string> known;
  for (const std::string& name : names_read(own)) add_sources(name, part, known);
  part.nodes.push_back(own);
  for (const std::string& name : own.outputs) {
    if (!name.empty()) part.outputs.push_back({name});
  }
  return part;
}

void Network::add_sources(const std::string& value, Graph& part,
                          std::unordered_set<std::string>& known) const {
  if (!known.insert(value).second) return;
  if (!is_constant(value)) {
    part.inputs.push_back({value});
  } else if (const auto stored = initializers_.find(value); stored != initializers_.end()) {
    part.initializers.push_back(graph().initializers[stored->second]);
  } else {
    const Node& source = graph().nodes[producers_.at(value)];
    for (const std::string& name : names_read(source)) add_sources(name, part, known);
    known.insert(source.outputs.begin(), source.outputs.end());
    part.nodes.push_back(source);
  }
}

}  // namespace pellucid::quantize
