// Moving elements commutes with quantizing them. So a DequantizeLinear sinks below the nodes that
// move its result, and a QuantizeLinear rises above them, up to the int8 operator that it ends.

#include <algorithm>

#include "core/numeric/convert.h"
#include "ops/schema/traits.h"
#include "passes/quantize/quantized.h"
#include "passes/rewrite/expansion.h"

namespace pellucid {
namespace {

/// Keeps the search for a value's int8 sources short.
constexpr int kMostSearched = 24;

bool pads_with_zeros(const GraphEditor& graph, const Node& pad) {
  if (attribute<std::string>(pad, "mode") != "constant" || !pad.has_input(2)) return true;
  const Tensor* filler = graph.constant(pad.inputs[2]);
  return filler != nullptr && filler->size() == 1 && to_doubles(*filler)[0] == 0;
}

/// A window that lies wholly in the padding gives minus infinity, which no byte can.
bool may_miss_input(const Node& pool) {
  const auto largest = [&](std::string_view name) {
    int64_t most = 0;
    for (const int64_t each : pool.attributes.integers(name, {})) most = std::max(most, each);
    return most;
  };
  if (largest("dilations") > 1) {
    return largest("pads") > 0 || attribute<std::string>(pool, "auto_pad").starts_with("SAME");
  }
  const auto sizes = pool.attributes.integers("kernel_shape");
  for (size_t i = 0; const int64_t pad : pool.attributes.integers("pads", {})) {
    if (pad >= sizes[i++ % sizes.size()]) return true;
  }
  return false;
}

/// Whether the node only moves the elements of its first input, and may take int8 in their place.
bool moves_bytes_too(const GraphEditor& graph, const Node& node) {
  if (!graph.is_checked(node) || std::ranges::any_of(node.outputs, &std::string::empty)) {
    return false;
  }
  if (node.is("Pad")) return node.opset >= 11 && pads_with_zeros(graph, node);
  if (node.is("Resize")) {
    return attribute<std::string>(node, "mode") == "nearest" &&
           node.attributes.text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  if (node.is("MaxPool") && (node.opset < 12 || may_miss_input(node))) return false;
  // onnxruntime would refuse a saved file in which these two move int8.
  if (node.is("DepthToSpace") || node.is("SpaceToDepth")) return false;
  return node.is("Split") || only_selects(graph, node);
}

/// A copy of `node` that moves `bytes`. `conversion` quantizes to them, or dequantizes them.
Node moving_bytes(GraphEditor& graph, const Node& node, const std::string& bytes,
                  const Node& conversion, ElementType type) {
  Node moved = Expansion::copy_of(node);
  moved.inputs[0] = bytes;
  if (node.is("Pad")) {
    const int64_t zero =
        quantized_range(type)->least - grid_of(graph, &conversion)->multiples.least;
    moved.inputs.resize(std::max<size_t>(moved.inputs.size(), 3));
    moved.inputs[2] = graph.new_constant(node.outputs[0] + "_filler",
                                         convert(Tensor::of<int64_t>({}, {zero}), type));
  }
  return moved;
}

bool sink_dequantize(GraphEditor& graph, const Node& node) {
  if (!moves_bytes_too(graph, node)) return false;
  const Node* dequantize = byte_source_of(graph, node.inputs[0]);
  if (dequantize == nullptr) return false;
  const std::string& bytes = dequantize->inputs[0];
  Expansion expansion(graph, node);
  for (const std::string& part :
       expansion.add(moving_bytes(graph, node, bytes, *dequantize, graph.fact(bytes).type),
                     node.outputs.size())) {
    expansion.repeat(*dequantize, part);
  }
  return expansion.commit();
}

/// For weights with a scale for each channel, as exporters write a linear layer's.
bool transpose_weights(GraphEditor& graph, const Node& transpose) {
  if (!transpose.is("Transpose") || !graph.is_checked(transpose)) return false;
  const Node* source = graph.producer(transpose.inputs[0]);
  if (source == nullptr || !source->is("DequantizeLinear") || !graph.is_checked(*source) ||
      graph.sole_reader(transpose.inputs[0]) == nullptr) {
    return false;
  }
  const Tensor* weights = graph.constant(source->inputs[0]);
  if (weights == nullptr || weights->rank() != 2 || !kInt8Types.kSet.contains(weights->type()) ||
      source->opset < 13 || attribute<int64_t>(*source, "block_size") != 0 ||
      is_per_tensor(*source, graph.fact(source->inputs[1])) ||
      transpose.attributes.integers("perm", {1, 0}) != Shape{1, 0}) {
    return false;
  }
  Expansion expansion(graph, transpose);
  Node dequantize = Expansion::copy_of(*source);
  dequantize.inputs[0] = expansion.repeat(transpose, source->inputs[0]);
  dequantize.attributes.set("axis", int64_t{1 - quantized_axis(*source, 2)});
  expansion.add(std::move(dequantize));
  return expansion.commit();
}

/// For a Concat whose parts are all quantized alike.
bool sink_dequantizes(GraphEditor& graph, const Node& concat) {
  if (!concat.is("Concat") || !graph.is_checked(concat)) return false;
  const Node* first = byte_source_of(graph, concat.inputs[0]);
  Node joined = Expansion::copy_of(concat);
  for (std::string& name : joined.inputs) {
    const Node* part = byte_source_of(graph, name);
    if (part == nullptr || grid_of(graph, part) != grid_of(graph, first) ||
        graph.fact(part->inputs[0]).type != graph.fact(first->inputs[0]).type) {
      return false;
    }
    name = part->inputs[0];
  }
  Expansion expansion(graph, concat);
  expansion.repeat(*first, expansion.add(std::move(joined)));
  return expansion.commit();
}

/// Whether a value is made from dequantized ones alone, by nodes that int8 kernels take in. It then
/// holds no NaN, which MaxPool would see only before it is quantized.
bool follows_integers(const GraphEditor& graph, const std::string& name, int& searched) {
  const Node* node = graph.producer(name);
  if (node == nullptr || ++searched > kMostSearched) return false;
  if (node->is("DequantizeLinear")) return true;
  const auto follows = [&](const std::string& input) {
    return graph.constant(input) != nullptr || follows_integers(graph, input, searched);
  };
  if (node->is("Add") || node->is("Mul") || node->is("Concat")) {
    return std::ranges::all_of(node->inputs, follows);
  }
  return graph.is_checked(*node) &&
         (has_trait(*node, Trait::kGemm | Trait::kSumsElements | Trait::kFusibleActivation) ||
          node->is("GlobalMaxPool") || moves_bytes_too(graph, *node)) &&
         follows_integers(graph, node->inputs[0], searched);
}

bool raise_quantize(GraphEditor& graph, const Node& quantize) {
  if (!quantizes_to_bytes(graph, quantize)) return false;
  const Node* node = graph.producer(quantize.inputs[0]);
  if (node == nullptr || graph.sole_reader(quantize.inputs[0]) == nullptr) return false;
  const auto gains = [&](const std::string& name) {
    int searched = 0;
    return follows_integers(graph, name, searched);
  };
  Expansion expansion(graph, quantize);
  if (node->is("Concat") && std::ranges::any_of(node->inputs, gains)) {
    Node joined = Expansion::copy_of(*node);
    for (std::string& name : joined.inputs) name = expansion.repeat(quantize, name);
    expansion.add(std::move(joined));
    return expansion.commit();
  }
  if (node->outputs.size() != 1 || !moves_bytes_too(graph, *node) ||
      graph.sole_reader(node->inputs[0]) == nullptr || !gains(node->inputs[0])) {
    return false;
  }
  expansion.add(moving_bytes(graph, *node, expansion.repeat(quantize, node->inputs[0]), quantize,
                             graph.fact(quantize.outputs[0]).type));
  return expansion.commit();
}

}  // namespace

int move_as_integers(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) {
    return sink_dequantize(graph, node) || transpose_weights(graph, node) ||
           sink_dequantizes(graph, node) || raise_quantize(graph, node);
  });
}

}  // namespace pellucid
