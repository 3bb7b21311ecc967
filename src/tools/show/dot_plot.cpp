#include "tools/show/dot_plot.h"

#include <fmt/core.h>

#include "tools/render/html.h"
#include "tools/render/terminal.h"
#include "tools/render/value_text.h"

namespace pellucid {
namespace {

constexpr std::string_view kPreamble = R"(digraph model {
graph [fontname="Helvetica", fontsize=11, ranksep=0.3, color="#afb8c1"]
node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", color="#8c959f",
      fillcolor="#f6f8fa", height=0.3]
edge [fontname="Helvetica", fontsize=9, color="#57606a", fontcolor="#57606a", arrowsize=0.7]
)";
constexpr std::string_view kInputStyle = R"(, fillcolor="#dafbe1")";
constexpr std::string_view kOutputStyle = R"(, fillcolor="#ddf4ff")";
constexpr size_t kMostCharacters = 60;

/// For a label between angle brackets, where Graphviz still reads a backslash as an escape.
std::string label_text(std::string_view text) {
  std::string label;
  for (const char letter : html_escaped(cut_short(text, kMostCharacters))) {
    label.append(letter == '\\' ? 2 : 1, letter);
  }
  return label.empty() ? " " : label;
}

std::string type_text(const ValueType& type) {
  if (type.kind == ValueType::Kind::kUndeclared) return "";
  if (type.kind != ValueType::Kind::kTensor) return declared_type_text(type, true);
  return shape_text({"", type.element, type.shape});
}

std::string type_text(const Tensor& tensor) {
  std::vector<Dimension> shape;
  for (const int64_t size : tensor.shape()) shape.push_back({size});
  return shape_text({"", tensor.type(), shape});
}

class DotWriter {
 public:
  explicit DotWriter(const ModelShapes* shapes) : shapes_(shapes) {}

  std::string write(const Model& model) {
    write_graph(model.graph);
    for (const Function& function : model.functions) {
      sources_.clear();
      write_cluster("function " + function.name, function.body);
    }
    // An edge written inside a cluster would draw both its ends into it.
    return fmt::format("{}{}{}}}\n", kPreamble, boxes_, edges_);
  }

 private:
  struct Source {
    /// Absent for a weight.
    std::optional<int> box;
    std::string type;
  };

  int add_box(std::string_view title, const std::vector<std::string>& details,
              std::string_view style = "") {
    boxes_ += fmt::format("n{} [label=<<b>{}</b>", ++count_, label_text(title));
    for (const std::string& detail : details) {
      if (detail.empty()) continue;
      boxes_ += fmt::format("<br/><font point-size=\"9\">{}</font>", label_text(detail));
    }
    boxes_ += fmt::format(">{}]\n", style);
    return count_;
  }

  void add_edge(const std::string& name, int target) {
    const auto found = sources_.find(name);
    if (found == sources_.end() || !found->second.box) return;
    const auto& [box, type] = found->second;
    edges_ += fmt::format("n{} -> n{}", *box, target);
    edges_ += type.empty() ? "\n" : fmt::format(" [label=< {}>]\n", label_text(type));
  }

  /// "w: float32[3, 3]" for a weight; otherwise "".
  std::string weight_text(const std::string& name) const {
    const auto found = sources_.find(name);
    if (found == sources_.end() || found->second.box) return "";
    return shortened(printable(name), kMostCharacters / 2) + ": " + found->second.type;
  }

  /// Returns the boxes of the outputs.
  std::vector<int> write_graph(const Graph& graph) {
    std::unordered_map<std::string_view, const Tensor*> weights;
    for (const auto& [name, value] : graph.initializers) {
      weights.emplace(name, &value);
      sources_[name] = {.type = type_text(value)};
    }
    for (const auto& [name, type, doc, metadata] : graph.inputs) {
      if (!weights.contains(name)) sources_[name] = {add_box(name, {type_text(type)}, kInputStyle)};
    }
    for (const Node& node : graph.nodes) write_node(node);
    std::vector<int> outputs;
    for (const auto& [name, type, doc, metadata] : graph.outputs) {
      add_edge(name, outputs.emplace_back(add_box(name, {type_text(type)}, kOutputStyle)));
    }
    return outputs;
  }

  std::vector<int> write_cluster(std::string_view title, const Graph& graph) {
    boxes_ += fmt::format("subgraph cluster_{} {{\nlabel=<{}>\n", ++count_, label_text(title));
    std::vector<int> outputs = write_graph(graph);
    boxes_ += "}\n";
    return outputs;
  }

  void write_node(const Node& node) {
    std::vector<std::string> details = {node.domain};
    for (const std::string& name : node.inputs) details.push_back(weight_text(name));
    std::vector<int> results;
    for (const Attribute& attribute : node.attributes) {
      const auto write_subgraph = [&](const Subgraph& graph) {
        for (const int output : write_cluster(attribute.name, *graph)) results.push_back(output);
      };
      if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) {
        write_subgraph(*graph);
      } else if (const auto* graphs = std::get_if<std::vector<Subgraph>>(&attribute.value)) {
        for (const Subgraph& each : *graphs) write_subgraph(each);
      } else {
        details.push_back(attribute.name + '=' +
                          attribute_text(attribute.value, AttributeStyle::kExact));
      }
    }
    const int box = add_box(node.op_type, details);
    for (const std::string& name : node.inputs) add_edge(name, box);
    for (const int result : results) {
      edges_ += fmt::format("n{} -> n{} [style=dashed]\n", result, box);
    }
    const bool has_shapes = shapes_ != nullptr && shapes_->outputs.contains(&node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.has_output(i)) continue;
      sources_[node.outputs[i]] = {box,
                                   has_shapes ? shape_text(shapes_->outputs.at(&node)[i]) : ""};
    }
  }

  const ModelShapes* shapes_;
  /// A subgraph never hides a name from around it, so one map serves them all.
  std::unordered_map<std::string_view, Source> sources_;
  std::string boxes_;
  std::string edges_;
  int count_ = 0;
};

}  // namespace

std::string dot_plot(const Model& model, const ModelShapes* shapes) {
  return DotWriter(shapes).write(model);
}

}  // namespace pellucid
