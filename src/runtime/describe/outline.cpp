#include "runtime/describe/outline.h"

#include <string_view>
#include <unordered_map>

namespace pellucid {
namespace {

/// From the nodes and names that a fragment was made for to those at its place in a plan.
class Renaming {
 public:
  Renaming(const Skeleton& skeleton, const Skeleton::Part& part, const Fragment& fragment) {
    if (fragment.node == nullptr) {
      nodes_[nullptr] = part.node;
      names_[part.task->names[0]] = skeleton.names[skeleton.values[part.value]];
    } else if (fragment.node != part.node) {
      pair(*fragment.node, *part.node);
    }
  }

  const Node* operator()(const Node* node) const { return look_up(nodes_, node); }
  std::string_view operator()(std::string_view name) const { return look_up(names_, name); }

 private:
  template <typename T>
  static T look_up(const std::unordered_map<T, T>& table, T key) {
    const auto found = table.find(key);
    return found != table.end() ? found->second : key;
  }

  void pair(const Node& from, const Node& to) {
    nodes_[&from] = &to;
    for (size_t i = 0; i < from.inputs.size(); ++i) names_[from.inputs[i]] = to.inputs[i];
    for (size_t i = 0; i < from.outputs.size(); ++i) names_[from.outputs[i]] = to.outputs[i];
    for (size_t i = 0; i < from.body.size(); ++i) pair(from.body[i], to.body[i]);
  }

  std::unordered_map<const Node*, const Node*> nodes_;
  std::unordered_map<std::string_view, std::string_view> names_;
};

}  // namespace

Outline outline_of(const Plan& plan) {
  const Skeleton& skeleton = *plan.skeleton;
  Outline outline{.buffers = plan.buffers};
  for (size_t i = 0; i < plan.entries.size(); ++i) {
    if (plan.entries[i] == nullptr) continue;
    const ValueState& state = *plan.entries[i];
    const auto [number, buffer] = skeleton.entries[i].value();
    PlannedValue& value = outline.values[skeleton.names[number]] = {state.fact, state.weight};
    if (!state.weight) value.forms.emplace_back(state.forms[0].operand).address.buffer = buffer;
  }
  for (size_t i = 0; i < plan.fragments.size(); ++i) {
    const Skeleton::Part& part = skeleton.parts[i];
    const Fragment& fragment = *plan.fragments[i];
    const Renaming renamed(skeleton, part, fragment);
    for (const auto& [name, own] : fragment.values) {
      PlannedValue& value = outline.values[renamed(name)] = own;
      for (Operand& form : value.forms) {
        form.address.buffer = skeleton.slots[part.slot + form.address.buffer];
      }
    }
    for (const Step& own : fragment.steps) {
      Step& step = outline.steps.emplace_back(own);
      step.node = renamed(own.node);
      step.copied = renamed(own.copied);
      step.actions_end += part.action;
      step.moment += part.moment;
    }
  }
  return outline;
}

}  // namespace pellucid
