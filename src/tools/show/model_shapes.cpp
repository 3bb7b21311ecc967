#include "tools/show/model_shapes.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "core/tensor/shape.h"
#include "graph/inline_functions.h"
#include "graph/subgraphs.h"
#include "ops/control/control.h"
#include "ops/control/control_inference.h"
#include "ops/schema/registry.h"
#include "tools/run/inputs.h"

namespace pellucid {
namespace {

using InputShapes = std::map<std::string, Shape>;

bool is_loop(const Node& node) { return runs_subgraphs(node) && !node.is("If"); }

/// Unlike infer_graph(), this only has to inform: it trusts declarations, takes dimensions of one
/// name to be equal, and goes on after an error.
class ShapeWalk {
 public:
  /// `inlined` is a walk over the same graph without function calls, which knows their outputs.
  ShapeWalk(const Graph& graph, const InputShapes& inputs, const ShapeWalk* inlined = nullptr)
      : inlined_(inlined) {
    define_inputs(graph);
    for (const Declaration& input : graph.inputs) {
      if (const auto shape = inputs.find(input.name); shape != inputs.end()) {
        facts_[input.name] = Fact::of(input.type.element, shape->second);
      }
    }
    visit_nodes(graph, true);
  }

  ModelShapes take() { return std::move(result_); }

 private:
  Fact to_fact(ElementType type, const std::optional<std::vector<Dimension>>& shape) {
    Fact fact{.type = type};
    if (!shape) return fact;
    Dims& dims = fact.dims.emplace();
    for (const auto& [size, name] : *shape) {
      if (size && *size >= 0) {
        dims.emplace_back(*size);
      } else if (name.empty()) {
        dims.emplace_back();
      } else {
        const auto [entry, is_new] = symbols_.try_emplace(name, std::ssize(symbol_names_));
        if (is_new) symbol_names_.push_back(name);
        dims.push_back(Dim::symbol(entry->second));
      }
    }
    return fact;
  }

  Fact to_fact(const ValueType& type) {
    if (kContainers.contains(value_type_of(type))) {
      return Fact::container(value_type_of(type), to_fact(type.content.at(0)));
    }
    return type.kind == ValueType::Kind::kTensor ? to_fact(type.element, type.shape) : Fact{};
  }

  ValueInfo to_info(const Fact& fact) const {
    ValueInfo info{.type = fact.type};
    if (!fact.dims || kContainers.contains(fact.type)) return info;
    info.shape.emplace();
    for (const Dim dim : *fact.dims) {
      Dimension& dimension = info.shape->emplace_back();
      if (dim.is_number()) dimension.size = dim.number();
      if (dim.is_symbol()) dimension.name = symbol_names_[dim.symbol_id()];
    }
    return info;
  }

  void count_parameters(const Tensor& weight) {
    result_.parameters += weight.size();
    result_.parameter_bytes += static_cast<int64_t>(weight.byte_size());
  }

  void define_inputs(const Graph& graph) {
    for (const Declaration& input : graph.inputs) facts_[input.name] = to_fact(input.type);
    for (const auto& [name, value] : graph.initializers) {
      facts_[name] = Fact::of(value);
      count_parameters(value);
    }
  }

  void visit_nodes(const Graph& graph, bool is_main) {
    std::unordered_map<std::string_view, const ValueType*> declared;
    for (const auto* values : {&graph.outputs, &graph.value_info}) {
      for (const Declaration& value : *values) declared.emplace(value.name, &value.type);
    }
    for (const Node& node : graph.nodes) {
      std::vector<Fact> outputs = infer(node, is_main);
      std::vector<ValueInfo>& infos = result_.outputs[&node];
      for (size_t i = 0; i < outputs.size(); ++i) {
        const std::string& name = node.outputs[i];
        Fact& fact = outputs[i];
        if (!fact.dims && is_main && inlined_ != nullptr && inlined_->facts_.contains(name)) {
          const Fact& known = inlined_->facts_.at(name);
          fact = to_fact(known.type, inlined_->to_info(known).shape);
          fact.value = known.value;
        }
        const bool is_vague = fact.type == ElementType::kUndefined || (!fact.dims && is_loop(node));
        if (is_vague && declared.contains(name) &&
            declared.at(name)->kind != ValueType::Kind::kUndeclared) {
          fact = to_fact(*declared.at(name));
        }
        infos.push_back(to_info(fact));
        facts_[name] = std::move(fact);
      }
    }
  }

  std::vector<Fact> infer(const Node& node, bool is_main) {
    std::vector<const Fact*> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.has_input(i)) inputs[i] = &facts_[node.inputs[i]];
    }
    if (node.is("Constant")) {
      const auto* value = std::get_if<Tensor>(node.attributes.find_value("value"));
      if (value != nullptr) count_parameters(*value);
    }
    std::vector<Fact> outputs(node.outputs.size());
    bool counted = false;
    try {
      outputs = infer_node(node, Inputs<Fact>(inputs));
      if (is_loop(node)) outputs = infer_control(node, Inputs<Fact>(inputs), facts_).outputs;
      counted = is_main && count_flops(node, inputs, outputs);
    } catch (const Error& error) {
      // A subgraph may never be entered.
      if (is_main && result_.problem.empty() && error.kind() != ErrorKind::kUnsupported) {
        result_.problem = error.what();
      }
    }
    result_.nodes += is_main ? 1 : 0;
    result_.uncounted_nodes += is_main && !counted ? 1 : 0;
    visit_subgraphs(node, outputs);
    return outputs;
  }

  bool count_flops(const Node& node, std::span<const Fact* const> inputs,
                   std::span<const Fact> outputs) {
    const Operator* op = find_operator(node);
    if (op == nullptr || !op->has_kernel()) return false;
    if (op->flops == nullptr) return true;
    const auto is_known = [](const Fact* fact) { return fact == nullptr || fact->is_concrete(); };
    if (!std::ranges::all_of(inputs, is_known) || !outputs[0].is_concrete()) return false;
    result_.flops += static_cast<double>(op->flops(node, Inputs<Fact>(inputs), outputs));
    return true;
  }

  /// An If gives what its branches agree on.
  void visit_subgraphs(const Node& node, std::vector<Fact>& outputs) {
    bool is_first = true;
    for_each_subgraph(node, [&](const Graph& graph) {
      define_inputs(graph);
      visit_nodes(graph, false);
      if (!node.is("If") || graph.outputs.size() != outputs.size()) return;
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Fact& branch = facts_[graph.outputs[i].name];
        Fact& output = outputs[i];
        if (is_first) {
          output = {.type = branch.type, .dims = branch.dims};
        } else if (output.dims && branch.dims && output.rank() == branch.rank()) {
          std::ranges::transform(*output.dims, *branch.dims, output.dims->begin(),
                                 [](Dim a, Dim b) { return a.same_as(b) ? a : Dim(); });
        } else {
          output.dims.reset();
        }
      }
      is_first = false;
    });
  }

  const ShapeWalk* inlined_;
  Facts facts_;
  std::unordered_map<std::string, int64_t> symbols_;
  std::vector<std::string> symbol_names_;
  ModelShapes result_;
};

void require_fit(const ValueInfo& input, const Shape& shape) {
  const auto fits = [](const Dimension& declared, int64_t size) {
    return declared.size.value_or(-1) < 0 || declared.size == size;
  };
  if (input.shape && !std::ranges::equal(*input.shape, shape, fits)) {
    fail(ErrorKind::kInvalidArgument, "--shape: {} is not a shape that input '{}' is declared with",
         to_string(shape), input.name);
  }
}

/// The shapes that a run would use, for every input that has a rank.
InputShapes choose_shapes(const Graph& graph, const std::vector<std::string>& assignments,
                          std::vector<DefaultedDimension>& defaulted) {
  std::unordered_set<std::string_view> weights;
  for (const Initializer& weight : graph.initializers) weights.insert(weight.name);
  std::vector<ValueInfo> inputs;
  for (const auto& [name, type, doc, metadata] : graph.inputs) {
    if (type.kind == ValueType::Kind::kTensor) inputs.push_back({name, type.element, type.shape});
  }
  InputShapes shapes = parse_input_shapes(assignments, inputs);
  FreeDimensions free_dimensions(graph);
  for (const ValueInfo& input : inputs) {
    if (!shapes.contains(input.name)) continue;
    require_fit(input, shapes.at(input.name));
    free_dimensions.learn(input, shapes.at(input.name));
  }
  std::unordered_set<std::string> listed;
  for (const ValueInfo& input : inputs) {
    if (!input.shape || shapes.contains(input.name) || weights.contains(input.name)) continue;
    ChosenShape chosen = free_dimensions.choose(input);
    for (DefaultedDimension& free : chosen.defaulted) {
      if (free.name.empty()) free.name = fmt::format("axis {} of {}", free.axis, input.name);
      if (listed.insert(free.name).second) defaulted.push_back(free);
    }
    shapes.emplace(input.name, std::move(chosen.shape));
  }
  return shapes;
}

}  // namespace

ModelShapes infer_model_shapes(const Model& model, const std::vector<std::string>& input_shapes) {
  std::vector<DefaultedDimension> defaulted;
  const InputShapes chosen = choose_shapes(model.graph, input_shapes, defaulted);
  const InputShapes shown = input_shapes.empty() ? InputShapes() : chosen;

  ModelShapes result;
  if (model.functions.empty()) {
    result = ShapeWalk(model.graph, chosen).take();
    if (!defaulted.empty()) result.outputs = ShapeWalk(model.graph, shown).take().outputs;
  } else {
    const Graph inlined = inline_functions(model);
    result = ShapeWalk(inlined, chosen).take();
    const ShapeWalk calls(inlined, shown);
    result.outputs = ShapeWalk(model.graph, shown, &calls).take().outputs;
  }
  result.defaulted = std::move(defaulted);
  return result;
}

}  // namespace pellucid
