#include "formats/onnxruntime/builder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/schema/apply.h"
#include "ops/schema/registry.h"

namespace pellucid::dialects {
namespace {

/// The translations broadcast as NumPy does.
constexpr int kOldestOpset = 7;

/// The operators in use that came later than that.
constexpr std::array<std::pair<std::string_view, int>, 12> kFirstOpsets = {{
    {"ConstantOfShape", 9},
    {"DequantizeLinear", 10},
    {"DynamicQuantizeLinear", 11},
    {"Einsum", 12},
    {"Erf", 9},
    {"MatMulInteger", 10},
    {"QLinearConv", 10},
    {"QuantizeLinear", 10},
    {"Range", 11},
    {"Round", 11},
    {"ThresholdedRelu", 10},
    {"Where", 9},
}};

int first_opset(std::string_view op_type) {
  for (const auto& [name, opset] : kFirstOpsets) {
    if (name == op_type) return opset;
  }
  return kOldestOpset;
}

}  // namespace

void Context::infer(const Node& node) {
  // As a subgraph, whose faults leave its outputs unknown: the whole graph is checked later.
  learn(infer_graph(Graph{.nodes = {node}}, &facts).facts);
}

void Context::learn(Facts found) {
  for (auto& [name, fact] : found) facts[name] = std::move(fact);
}

Builder::Builder(const Node& node, Graph& graph, Context& context, BlockedValues& blocked)
    : node_(node),
      graph_(graph),
      context_(context),
      blocked_(blocked),
      first_node_(graph.nodes.size()) {}

Attributes Builder::attributes(std::initializer_list<std::string_view> names) const {
  Attributes chosen;
  for (const std::string_view name : names) {
    if (const AttributeValue* value = node_.attributes.find_value(name)) chosen.set(name, *value);
  }
  return chosen;
}

Value Builder::required_input(size_t index) const {
  if (!node_.has_input(index)) fail(ErrorKind::kInvalidGraph, "input {} is missing", index);
  return node_.inputs[index];
}

const Fact& Builder::fact(const Value& value) const { return context_.facts[value]; }

Dim Builder::size(const Value& value, int axis) const {
  const Fact& known = fact(value);
  return known.dims && axis < known.rank() ? (*known.dims)[axis] : Dim();
}

ElementType Builder::type(const Value& value) const {
  const ElementType type = fact(value).type;
  if (type == ElementType::kUndefined) refuse_unknown("type", value);
  return type;
}

int Builder::rank(const Value& value) const {
  if (!fact(value).dims) refuse_unknown("rank", value);
  return fact(value).rank();
}

const Tensor& Builder::constant_value(const Value& value) const {
  if (!fact(value).value) refuse(fmt::format("'{}', which is not a constant,", value));
  return *fact(value).value;
}

void Builder::refuse(std::string_view what) {
  fail(ErrorKind::kUnsupported, "{} has no translation into standard operators", what);
}

void Builder::refuse_unknown(std::string_view what, const Value& value) const {
  for (const Node& part : std::span(graph_.nodes).subspan(first_node_)) {
    std::vector<const Fact*> inputs(part.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (part.has_input(i)) inputs[i] = &fact(part.inputs[i]);
    }
    try {
      if (const Operator* op = find_operator(part)) apply_rule(*op, part, Inputs<Fact>(inputs));
    } catch (const Error& error) {
      throw Error(error.kind() == ErrorKind::kRuntime ? ErrorKind::kInvalidGraph : error.kind(),
                  error.what());
    }
  }
  refuse(fmt::format("'{}' of unknown {}", value, what));
}

void Builder::require_opset(int least, std::string_view what) const {
  if (opset() >= least) return;
  fail(ErrorKind::kUnsupported,
       "its translation into standard operators needs {} of opset {}, but the model has opset {}",
       what, least, opset());
}

Value Builder::constant(Tensor tensor) {
  Value name = context_.names.make(node_.origin.name + "/constant");
  context_.facts[name] = Fact::of(tensor);
  graph_.initializers.push_back({name, std::move(tensor)});
  return name;
}

Value Builder::number(double number, const Value& like) {
  return constant(convert(Tensor::of<double>({}, {number}), type(like)));
}

Value Builder::integers(const std::vector<int64_t>& list) {
  return constant(Tensor::of({std::ssize(list)}, list));
}

Value Builder::op(std::string_view op_type, std::vector<Value> inputs, Attributes attributes) {
  return op_with_outputs(1, op_type, std::move(inputs), std::move(attributes))[0];
}

std::vector<Value> Builder::op_with_outputs(size_t count, std::string_view op_type,
                                            std::vector<Value> inputs, Attributes attributes) {
  require_opset(first_opset(op_type), op_type);
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  Node part{.op_type = std::string(op_type),
            .inputs = std::move(inputs),
            .attributes = std::move(attributes),
            .opset = opset(),
            .name = node_.name,
            .origin = node_.origin};
  for (size_t i = 0; i < count; ++i) {
    part.outputs.push_back(context_.names.make(node_.origin.name + "/" + part.op_type));
    results_.push_back(part.outputs.back());
  }
  context_.infer(part);
  return graph_.nodes.emplace_back(std::move(part)).outputs;
}

void Builder::set_output(size_t index, const Value& value) {
  if (!node_.has_output(index)) return;
  const bool can_rename =
      std::ranges::find(results_, value) != results_.end() && !outputs_.contains(value);
  outputs_.emplace(can_rename ? value : op("Identity", {value}), node_.outputs[index]);
}

void Builder::finish() {
  const NewName new_name = names_from(outputs_);
  for (Node& part : std::span(graph_.nodes).subspan(first_node_)) {
    rename_reads(part, new_name);
    for (Value& output : part.outputs) {
      if (const Value* name = new_name(output)) output = *name;
    }
  }
  for (const auto& [value, output] : outputs_) context_.facts[output] = Fact(fact(value));
}

}  // namespace pellucid::dialects
