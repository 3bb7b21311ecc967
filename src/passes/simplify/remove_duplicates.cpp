#include "ops/schema/registry.h"
#include "passes/passes.h"
#include "passes/rewrite/node_table.h"

namespace pellucid {
namespace {

/// Exporters repeat small constants under new names. Large ones are compared by name alone.
constexpr int64_t kMostComparedElements = 1024;

bool is_comparable(const Tensor& tensor) {
  return tensor.size() <= kMostComparedElements && kRunnableTypes.kSet.contains(tensor.type());
}

/// False for a value that is not compared.
bool add_value(Key& key, const AttributeValue& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value); tensor && !is_comparable(*tensor))
    return false;
  key.add(value.index());
  const auto add_if = [&]<typename T>(const T&) {
    const T* held = std::get_if<T>(&value);
    if (held != nullptr) key.add(*held);
    return held != nullptr;
  };
  return add_if(int64_t{}) || add_if(float{}) || add_if(std::string()) || add_if(Tensor()) ||
         add_if(std::vector<int64_t>()) || add_if(std::vector<float>());
}

std::optional<Key> key_of(const GraphEditor& graph, const Node& node) {
  const Operator* op = find_operator(node);
  if (op == nullptr || !op->is_foldable(node) || !graph.is_checked(node)) return std::nullopt;
  Key key;
  key.add(node.op_type);
  key.add(node.opset);
  key.add(node.origin.precision ? 1 + static_cast<int>(*node.origin.precision) : 0);
  key.add(node.outputs.size());
  for (const std::string& name : node.outputs) key.add(name.empty());
  key.add(node.inputs.size());
  for (const std::string& name : node.inputs) {
    const Tensor* constant = graph.constant(name);
    const bool by_value = constant != nullptr && is_comparable(*constant);
    key.add(by_value);
    by_value ? key.add(*constant) : key.add(name);
  }
  for (const Attribute& attribute : node.attributes) {
    key.add(attribute.name);
    if (!add_value(key, attribute.value)) return std::nullopt;
  }
  return key;
}

}  // namespace

int remove_duplicates(GraphEditor& graph) {
  NodeTable seen;
  return graph.rewrite_each([&](const Node& node) {
    const std::optional<Key> key = key_of(graph, node);
    return key && seen.merge(graph, node, *key);
  });
}

}  // namespace pellucid
