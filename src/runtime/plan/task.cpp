#include "runtime/plan/task.h"

#include <span>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "core/tensor/element_types.h"

namespace pellucid {
namespace {

/// Writes a node down with numbers for its names.
class NodeSignature {
 public:
  /// False for a node whose attributes are too large to be worth comparing.
  bool add(const Node& node) {
    add_all(std::span(node.domain));
    add_all(std::span(node.op_type));
    add_number(node.opset);
    add_number(node.origin.precision ? 1 + static_cast<size_t>(*node.origin.precision) : 0);
    for (const auto* names : {&node.inputs, &node.outputs}) {
      add_number(names->size());
      for (const std::string& name : *names) {
        add_number(numbers_.try_emplace(name, numbers_.size()).first->second);
      }
    }
    add_number(node.attributes.size());
    for (const Attribute& attribute : node.attributes) {
      add_all(std::span(attribute.name));
      add_number(attribute.value.index());
      if (!std::visit([this](const auto& value) { return add_value(value); }, attribute.value)) {
        return false;
      }
    }
    add_number(node.body.size());
    for (const Node& inner : node.body) {
      if (!add(inner)) return false;
    }
    return true;
  }

  std::string take() && { return std::move(text_); }

 private:
  void add_number(size_t number) { text_.append(reinterpret_cast<char*>(&number), sizeof number); }

  template <typename T>
  bool add_all(std::span<const T> items) {
    constexpr size_t kMostBytes = 1024;
    if (items.size_bytes() > kMostBytes) return is_whole_ = false;
    add_number(items.size());
    text_.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
    return is_whole_;
  }

  template <typename T>
  bool add_value(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return add_all(std::span<const T>(&value, 1));
    } else if constexpr (std::is_same_v<T, Tensor>) {
      add_number(static_cast<size_t>(value.type()));
      return !kObjectTypes.contains(value.type()) && add_all(std::span(value.shape())) &&
             add_all(std::span(value.data(), value.byte_size()));
    } else if constexpr (requires { requires std::is_arithmetic_v<typename T::value_type>; }) {
      return add_all(std::span(value));
    } else {
      return false;
    }
  }

  std::string text_;
  bool is_whole_ = true;
  /// A value that is left out has the number 0.
  std::unordered_map<std::string_view, size_t> numbers_{{"", 0}};
};

Task task_of(const Node& node) {
  Task task{.node = &node};
  const std::vector<std::string> read = names_read(node);
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : read) {
    if (seen.insert(name).second) task.names.push_back(name);
  }
  task.reads = task.names.size();
  for (const std::string& name : node.outputs) {
    if (!name.empty()) task.names.push_back(name);
  }
  return task;
}

}  // namespace

const Task Task::kResultOnHost{.node_class = -1, .names = {"result"}, .reads = 1};
const Task Task::kResultOnDevice{.node_class = -2, .names = {"result"}, .reads = 1};

std::vector<Task> tasks_of(const Graph& graph, bool share) {
  std::vector<Task> tasks;
  tasks.reserve(graph.nodes.size());
  std::unordered_map<std::string, int> classes;
  for (const Node& node : graph.nodes) {
    const auto index = static_cast<int>(tasks.size());
    Task& task = tasks.emplace_back(task_of(node));
    NodeSignature signature;
    task.node_class = share && signature.add(node)
                          ? classes.try_emplace(std::move(signature).take(), index).first->second
                          : index;
  }
  return tasks;
}

}  // namespace pellucid
