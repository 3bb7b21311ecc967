#include "tools/quantize/rewrite/raise_opset.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "graph/rename.h"
#include "graph/subgraphs.h"
#include "ops/quantized/quantization.h"
#include "ops/schema/arguments.h"
#include "ops/shapes/inference.h"

namespace pellucid::quantize {
namespace {

constexpr int kRaisedOpset = kPerAxisQuantizationSince;

[[noreturn]] void refuse(const Node& node) {
  fail(ErrorKind::kUnsupported, "{} cannot be brought from opset {} to {}", node.label(),
       node.opset, kRaisedOpset);
}

/// Rewrites the nodes of one graph whose signature or meaning changed. The other revisions up to
/// opset 13 only allow more.
class OpsetRaiser {
 public:
  OpsetRaiser(Graph& graph, const Facts* outer, FreshNames& names)
      : graph_(graph), facts_(infer_graph(graph, outer).facts), names_(names) {}

  void raise() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      edit_subgraphs(node, [&](Graph& inner) { OpsetRaiser(inner, &facts_, names_).raise(); });
      if (node.domain.empty() && node.opset < kRaisedOpset) {
        raise(std::move(node));
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
  }

 private:
  void raise(Node node) {
    const int opset = node.opset;
    if (opset < kNumpyBroadcastingSince || (node.is("Scan") && opset < 9)) refuse(node);
    if (node.is("Softmax") || node.is("LogSoftmax") || node.is("Hardmax")) {
      raise_softmax(std::move(node));
      return;
    }
    if (node.is("Squeeze") || node.is("Unsqueeze") || node.is("ReduceSum")) {
      move_integers(node, "axes", 1);
    } else if (node.is("Split")) {
      move_integers(node, "split", 1);
    } else if (node.is("Slice") && opset < 10) {
      move_integers(node, "starts", 1);
      move_integers(node, "ends", 2);
      move_integers(node, "axes", 3);
    } else if (node.is("TopK") && opset < 10) {
      move(node, "k", 1, Tensor::of<int64_t>({1}, {attribute<int64_t>(node, "k")}));
    } else if (node.is("Clip") && opset < 11) {
      move_scalar(node, "min", 1);
      move_scalar(node, "max", 2);
    } else if (node.is("Pad") && opset < 11) {
      move_integers(node, "pads", 1);
      move_scalar(node, "value", 2);
    } else if (node.is("Upsample") || node.is("Resize")) {
      raise_resize(node);
    } else if (node.is("Scatter")) {
      node.op_type = "ScatterElements";
    } else if (node.is("Dropout") && opset < 12) {
      if (node.has_output(1) && opset < 10) refuse(node);
      node.attributes.erase("ratio");
    } else if (node.is("BatchNormalization")) {
      if (!node.attributes.flag("spatial", true)) refuse(node);
      node.attributes.erase("spatial");
    }
    append(std::move(node));
  }

  /// The old operators flatten all axes from `axis` on.
  void raise_softmax(Node node) {
    const int64_t axis = attribute<int64_t>(node, "axis");
    node.attributes.set("axis", int64_t{-1});
    const Fact& input = facts_.at(node.inputs[0]);
    if (axis == -1 || (input.dims && axis == input.rank() - 1)) {
      append(std::move(node));
      return;
    }
    const std::string source = std::exchange(node.inputs[0], names_.make(node.inputs[0] + "_rows"));
    const std::string result =
        std::exchange(node.outputs[0], names_.make(node.outputs[0] + "_rows"));
    const std::string shape = names_.make(source + "_shape");
    append({.op_type = "Shape", .inputs = {source}, .outputs = {shape}, .origin = node.origin});
    append({.op_type = "Flatten",
            .inputs = {source},
            .outputs = node.inputs,
            .attributes = {{"axis", axis}},
            .origin = node.origin});
    append(node);
    append({.op_type = "Reshape",
            .inputs = {node.outputs[0], shape},
            .outputs = {result},
            .origin = node.origin});
  }

  void raise_resize(Node& node) {
    if (node.is("Resize") && node.opset >= 11) {
      if (node.attributes.text("coordinate_transformation_mode", "") == "tf_half_pixel_for_nn") {
        refuse(node);
      }
      return;
    }
    const bool is_nearest = node.attributes.text("mode", "nearest") == "nearest";
    if (node.is("Resize") && is_nearest) {
      // It rounds up where it shrinks, and down elsewhere.
      const std::optional<Tensor>& scales = facts_.at(node.inputs[1]).value;
      if (!scales || std::ranges::any_of(to_doubles(*scales), [](double x) { return x < 1; })) {
        refuse(node);
      }
    }
    if (const auto* scales = node.attributes.find<std::vector<float>>("scales")) {
      move(node, "scales", 1, Tensor::of({std::ssize(*scales)}, *scales));
    }
    node.op_type = "Resize";
    node.inputs.insert(node.inputs.begin() + 1, "");
    node.attributes = {{"mode", std::string(is_nearest ? "nearest" : "linear")},
                       {"coordinate_transformation_mode", std::string("asymmetric")},
                       {"nearest_mode", std::string("floor")}};
  }

  void move_integers(Node& node, const std::string& name, size_t position) {
    if (const auto* numbers = node.attributes.find<std::vector<int64_t>>(name)) {
      move(node, name, position, Tensor::of({std::ssize(*numbers)}, *numbers));
    }
  }

  void move_scalar(Node& node, const std::string& name, size_t position) {
    const auto* number = node.attributes.find<float>(name);
    if (number == nullptr) return;
    const ElementType type = facts_.at(node.inputs[0]).type;
    if (type == ElementType::kUndefined) refuse(node);
    move(node, name, position, convert(Tensor::of<float>({}, {*number}), type));
  }

  /// Has an input take the place of an attribute.
  void move(Node& node, const std::string& name, size_t position, Tensor value) {
    node.inputs.resize(std::max(node.inputs.size(), position + 1));
    node.inputs[position] = names_.make(node.outputs[0] + "_" + name);
    graph_.initializers.push_back({node.inputs[position], std::move(value)});
    node.attributes.erase(name);
  }

  void append(Node node) {
    node.opset = kRaisedOpset;
    graph_.nodes.push_back(std::move(node));
  }

  Graph& graph_;
  Facts facts_;
  FreshNames& names_;
};

}  // namespace

std::string raise_opset(Model& model) {
  const auto standard = std::ranges::find(model.opsets, "", &OpsetImport::domain);
  if (standard == model.opsets.end() || standard->version >= kRaisedOpset) return "";
  Graph graph = model.graph;
  FreshNames names;
  names.avoid(graph);
  try {
    OpsetRaiser(graph, nullptr, names).raise();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) throw;
    return error.what();
  }
  model.graph = std::move(graph);
  standard->version = kRaisedOpset;
  return "";
}

}  // namespace pellucid::quantize
