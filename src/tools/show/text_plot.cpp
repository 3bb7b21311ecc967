#include "tools/show/text_plot.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "tools/render/quantities.h"
#include "tools/render/table.h"
#include "tools/render/value_text.h"
#include "tools/show/link_lines.h"
#include "tools/show/node_order.h"

namespace pellucid {
namespace {

/// Indentation starts again at this level, or a chain's text would grow with its length squared.
constexpr size_t kLevels = 100;
constexpr size_t kDocCharacters = 55;

/// ONNX's common attributes that are a float or a list of integers.
constexpr std::string_view kFamiliarAttributes =
    " alpha axes beta bias clip cubic_coeff_a decay_factor dilation dilations epsilon"
    " extrapolation_value gamma high kernel_shape lambd low mean momentum ngram_counts"
    " ngram_indexes norm_coefficient norm_coefficient_post output_padding output_shape p pads perm"
    " pooled_shape scale scan_input_axes scan_input_directions scan_output_axes"
    " scan_output_directions seed size spatial_scale strides ";

/// Gives each node in turn its level: one deeper than the shallowest of its sources.
class Indentation {
 public:
  size_t next(const Node& node) {
    Names inputs(node.inputs.begin(), node.inputs.end());
    if (inputs != previous_inputs_) {
      std::optional<size_t> least;
      bool follows_previous = false;
      for (const std::string_view name : inputs) {
        const auto source = sources_.find(name);
        if (source == sources_.end()) continue;
        least = std::min(least.value_or(SIZE_MAX), source->second.level + 1);
        follows_previous |= source->second.node == previous_;
      }
      // A node that starts another chain would look like part of this one unless it stands out.
      level_ = least && (follows_previous || *least < level_) ? *least : 0;
    }
    for (const std::string& name : node.outputs) {
      if (!name.empty()) sources_[name] = {&node, level_};
    }
    previous_ = &node;
    previous_inputs_ = std::move(inputs);
    return level_ % kLevels;
  }

 private:
  using Names = std::set<std::string_view>;
  struct Source {
    const Node* node;
    size_t level;
  };

  std::unordered_map<std::string_view, Source> sources_;
  const Node* previous_ = nullptr;
  Names previous_inputs_;
  size_t level_ = 0;
};

class Plotter {
 public:
  explicit Plotter(const PlotOptions& options) : options_(options) {}

  std::string plot(const Model& model) {
    write_opsets(model.opsets);
    write_doc("doc_string:", model.doc);
    write_graph(model.graph, options_.level);
    if (options_.functions) {
      for (const Function& function : model.functions) write_function(function);
    }
    if (!options_.links) return std::move(text_);
    std::erase_if(links_,
                  [](const Link& link) { return link.readers == std::vector{link.source + 1}; });
    return with_links(text_, std::move(links_));
  }

 private:
  struct Mention {
    const Node* node;
    std::string_view attribute;
    const Graph* graph;
    std::string label;
  };

  std::string paint(std::string_view text, Emphasis emphasis) const {
    return options_.palette.paint(text, emphasis);
  }

  void end_line() {
    text_ += '\n';
    ++line_;
  }

  // These two are about the line that is written next.
  void note_made(std::string_view name) {
    if (!options_.links || name.empty()) return;
    link_of_[name] = links_.size();
    links_.push_back({.source = line_});
  }
  void note_read(std::string_view name) {
    const auto found = link_of_.find(name);
    if (found != link_of_.end()) links_[found->second].readers.push_back(line_);
  }

  void write_line(std::string_view label, std::string_view rest) {
    text_ += fmt::format("{} {}", paint(label, Emphasis::kFaint), rest);
    end_line();
  }

  void write_heading(const std::string& heading) {
    text_ += paint("----- " + printable(heading), Emphasis::kStrong);
    end_line();
  }

  void write_doc(std::string_view label, const std::string& doc) {
    if (!doc.empty() && !options_.exact) {
      write_line(label, printable(cut_short(doc, kDocCharacters)));
    }
  }

  void write_opsets(const std::vector<OpsetImport>& opsets) {
    for (const auto& [domain, version] : opsets) {
      write_line("opset:", fmt::format("domain={} version={}", python_string(domain), version));
    }
  }

  void write_declaration(std::string_view label, const Declaration& value) {
    write_line(label, "name=" + python_string(value.name) + ' ' +
                          declared_type_text(value.type, options_.exact));
  }

  void write_graph(const Graph& graph, int level) {
    const auto begin_section = [&](const std::string& name) {
      if (level == 0) write_heading(name + " ----");
    };
    link_of_.clear();
    begin_section("input");
    for (const Declaration& input : graph.inputs) {
      note_made(input.name);
      write_declaration("input:", input);
    }
    if (!graph.initializers.empty()) begin_section("initializer");
    for (const auto& [name, value] : graph.initializers) {
      note_made(name);
      write_line("init:",
                 "name=" + python_string(name) + ' ' + initializer_text(value, options_.exact));
    }
    begin_section("main graph");
    write_nodes(graph);
    begin_section("output");
    for (const Declaration& output : graph.outputs) {
      note_read(output.name);
      write_declaration("output:", output);
    }
    write_subgraphs(level);
  }

  void write_function(const Function& function) {
    write_heading(fmt::format("function name={} domain={}{}{}", function.name, function.domain,
                              function.overload.empty() ? "" : " overload=", function.overload));
    write_doc("----- doc_string:", function.body.doc);
    write_opsets(function.opsets);
    link_of_.clear();
    for (const Declaration& input : function.body.inputs) {
      note_made(input.name);
      write_line("input:", python_string(input.name));
    }
    for (const std::string& name : function.required_attributes) {
      write_line("attribute:", python_string(name));
    }
    const Node holder{.op_type = function.name};
    for (const Attribute& attribute : function.default_attributes) {
      write_line("attribute:",
                 python_string(attribute.name) + " default=" + value_of(holder, attribute));
    }
    write_nodes(function.body);
    for (const Declaration& output : function.body.outputs) {
      note_read(output.name);
      write_line("output:", "name=" + python_string(output.name) + " type=? shape=?");
    }
    write_subgraphs(1);
  }

  /// Those mentioned since the last call.
  void write_subgraphs(int level) {
    const std::vector<Mention> mentions = std::exchange(mentions_, {});
    if (!options_.subgraphs) return;
    const auto names = [](const std::vector<Declaration>& values) {
      return joined(values, ",", [](const Declaration& value) { return value.name; });
    };
    for (const auto& [node, attribute, graph, label] : mentions) {
      write_heading(fmt::format("subgraph ---- {} - {} - att.{}={} -- level={} -- {} -> {}",
                                node->op_type, options_.exact ? "" : node->name, attribute, label,
                                level, names(graph->inputs), names(graph->outputs)));
      write_graph(*graph, level + 1);
    }
  }

  void write_nodes(const Graph& graph) {
    std::vector<size_t> order(graph.nodes.size());
    std::iota(order.begin(), order.end(), 0);
    if (!options_.exact) order = reading_order(graph);
    Indentation indentation;
    const Node* previous = nullptr;
    for (const size_t index : order) {
      const Node& node = graph.nodes[index];
      if (options_.note_chain && previous != nullptr &&
          std::ranges::find_first_of(node.inputs, previous->outputs) == node.inputs.end()) {
        options_.note_chain(node);
      }
      previous = &node;
      for (const std::string& name : node.inputs) note_read(name);
      for (const std::string& name : node.outputs) note_made(name);
      if (options_.indent) text_.append(2 * indentation.next(node), ' ');
      write_node(node);
    }
  }

  void write_node(const Node& node) {
    std::string arguments = joined(node.inputs, ", ", printable);
    for (const Attribute& attribute : node.attributes) {
      arguments += fmt::format("{}{}={}", arguments.empty() && node.inputs.empty() ? "" : ", ",
                               printable(attribute.name), value_of(node, attribute));
    }
    std::string op = node.op_type;
    if (!node.overload.empty()) op += ':' + node.overload;
    if (!node.domain.empty() && node.domain != "ai.onnx.ml") op += '[' + node.domain + ']';
    text_ += fmt::format("{}({}) -> {}", paint(printable(op), Emphasis::kStrong), arguments,
                         joined(node.outputs, ", ", printable));
    if (node.is_fused()) {
      text_ += " -- " + joined(node.body, ", ", [](const Node& part) { return part.op_type; });
    }
    if (options_.shapes != nullptr && options_.shapes->outputs.contains(&node)) {
      const std::string shapes = joined(options_.shapes->outputs.at(&node), ", ", shape_text);
      text_ += " -- " + paint(shapes, Emphasis::kAccent);
    }
    end_line();
  }

  std::string next_label() {
    return options_.name_subgraph ? printable(options_.name_subgraph())
                                  : fmt::format("G{}", ++subgraphs_);
  }

  std::string value_of(const Node& node, const Attribute& attribute) {
    const auto mention = [&](const Subgraph& graph) {
      mentions_.push_back({&node, attribute.name, graph.get(), next_label()});
      return mentions_.back().label;
    };
    if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) return mention(*graph);
    if (const auto* graphs = std::get_if<std::vector<Subgraph>>(&attribute.value)) {
      return '[' + joined(*graphs, ",", mention) + ']';
    }
    return attribute_text(attribute.value, style_of(attribute.name));
  }

  AttributeStyle style_of(const std::string& name) const {
    if (options_.exact) return AttributeStyle::kExact;
    const auto& chosen = options_.familiar_attributes;
    const bool familiar = chosen ? std::ranges::count(*chosen, name) > 0
                                 : kFamiliarAttributes.find(' ' + name + ' ') != std::string::npos;
    return familiar ? AttributeStyle::kFamiliar : AttributeStyle::kBrief;
  }

  const PlotOptions& options_;
  std::string text_;
  std::vector<Mention> mentions_;
  int subgraphs_ = 0;
  size_t line_ = 0;
  std::vector<Link> links_;
  /// Positions in `links_`, for the values of the graph that is being written.
  std::unordered_map<std::string_view, size_t> link_of_;
};

}  // namespace

std::string text_plot(const Model& model, const PlotOptions& options) {
  return Plotter(options).plot(model);
}

std::string totals_text(const ModelShapes& shapes, Palette palette) {
  std::string flops = scaled_text(shapes.flops, "FLOP");
  if (!shapes.defaulted.empty()) {
    flops += " with " + joined(shapes.defaulted, ", ", [](const DefaultedDimension& dimension) {
               return fmt::format("{} = {}", dimension.name, dimension.size);
             });
  }
  if (shapes.uncounted_nodes > 0) {
    flops += fmt::format(", and {} of unknown cost", counted(shapes.uncounted_nodes, "node"));
  }
  Table table({{.emphasis = Emphasis::kFaint}, {}});
  table.add_row({"nodes", grouped_text(shapes.nodes)});
  table.add_row({"parameters", grouped_text(shapes.parameters) + " in " +
                                   scaled_text(static_cast<double>(shapes.parameter_bytes), "B")});
  table.add_row({"arithmetic", flops});
  if (!shapes.problem.empty()) table.add_row({"problem", shapes.problem});
  return table.render(palette);
}

}  // namespace pellucid
