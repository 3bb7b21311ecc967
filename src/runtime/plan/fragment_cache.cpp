#include "runtime/plan/fragment_cache.h"

#include <algorithm>
#include <functional>

#include "runtime/plan/node_planning.h"

namespace pellucid {
namespace {

std::vector<int64_t> wiring_of(const Fragment& fragment) {
  std::vector<int64_t> wiring;
  wiring.reserve(16 + 8 * fragment.buffers.size());
  const auto add = [&](auto... numbers) { (wiring.push_back(static_cast<int64_t>(numbers)), ...); };
  add(fragment.moments, fragment.result.address.buffer, fragment.stretches.size(),
      fragment.buffers.size());
  for (const Stretch& stretch : fragment.stretches) add(stretch.side, stretch.actions_end);
  for (const Buffer& buffer : fragment.buffers) {
    add(buffer.home, buffer.on_device, buffer.first, buffer.last, buffer.donor, buffer.past);
  }
  for (const SharedState& state : fragment.after) {
    add(static_cast<bool>(state->weight), state->forms.size());
  }
  for (const int buffer : fragment.buffers_after) add(buffer);
  for (const Graph* branch : fragment.branches) add(reinterpret_cast<intptr_t>(branch));
  return wiring;
}

ValueState state_of(const Fact& fact, const PlannedValue& value, const Fragment& fragment) {
  ValueState state(fact, value.weight);
  for (Operand operand : value.forms) {
    const Buffer& buffer = fragment.buffers[operand.address.buffer];
    operand.address.buffer = Address::kNowhere;
    state.forms.push_back({std::move(operand), buffer.home, buffer.on_device, buffer.bytes,
                           buffer.constant != nullptr ? buffer.constant->weight : Weight()});
  }
  return state;
}

}  // namespace

std::shared_ptr<const Fragment> FragmentCache::fragment_for(const Task& task, Inputs inputs,
                                                            int64_t& packing_time) {
  const std::hash<const void*> hash_address;
  size_t hash = hash_with(0, task.node_class);
  for (const ValueState* state : inputs.states) hash = hash_with(hash, hash_address(state));
  for (const int buffer : inputs.buffers) hash = hash_with(hash, buffer);
  const size_t private_hash = hash_with(hash, hash_address(task.node));

  const auto matches = [&](const Fragment& fragment) {
    return fragment.node_class == task.node_class &&
           (!fragment.is_private || fragment.node == task.node) &&
           std::ranges::equal(fragment.before, inputs.states, {}, &SharedState::get) &&
           std::ranges::equal(fragment.buffers_before, inputs.buffers);
  };
  if (auto found = fragments_.find(hash, matches)) return found;
  if (auto found = fragments_.find(private_hash, matches)) return found;

  std::shared_ptr<const Fragment> made = make(task, inputs);
  if (made == nullptr) return nullptr;
  packing_time += made->packing_time;
  fragments_.insert(made->is_private ? private_hash : hash, made);
  return made;
}

std::shared_ptr<const Fragment> FragmentCache::make(const Task& task, Inputs inputs) {
  // An If may capture hundreds of values, which need not be looked at to see this.
  const bool branches_on_data =
      task.node != nullptr && task.node->is("If") && (task.reads == 0 || !inputs.states[0]->weight);
  if (branches_on_data) return nullptr;

  TableScope scope;
  const auto fragment = std::make_shared<Fragment>();
  PlanBuilder builder(context_, *fragment);
  std::span<const int> buffers = inputs.buffers;
  for (size_t i = 0; i < task.reads; ++i) {
    const ValueState& state = *inputs.states[i];
    builder.import(task.names[i], state, buffers.first(state.forms.size()));
    buffers = buffers.subspan(state.forms.size());
    fragment->before.push_back(state.shared_from_this());
  }
  if (task.part) builder.set_part(task.names.back(), *task.part);
  if (task.node == nullptr) {
    builder.hand_on(task.names[0], &task == &Task::kResultOnDevice);
  } else if (!plan_node(*task.node, builder)) {
    return nullptr;
  }

  fragment->node = task.node;
  fragment->node_class = task.node_class;
  fragment->buffers_before.assign(inputs.buffers.begin(), inputs.buffers.end());
  record_after(task, *fragment);
  fragment->wiring = wiring_of(*fragment);
  fragment->tables = std::move(scope.tables);
  return fragment;
}

void FragmentCache::record_after(const Task& task, Fragment& fragment) {
  fragment.after.reserve(task.names.size());
  for (size_t i = 0; i < task.names.size(); ++i) {
    const PlannedValue& value = fragment.values.at(task.names[i]);
    for (const Operand& form : value.forms) fragment.buffers_after.push_back(form.address.buffer);
    if (i >= task.reads) {
      fragment.after.push_back(states_.intern(state_of(value.fact, value, fragment)));
      continue;
    }
    // An input can only gain forms.
    const SharedState& before = fragment.before[i];
    fragment.after.push_back(value.forms.size() == before->forms.size()
                                 ? before
                                 : states_.intern(state_of(before->fact, value, fragment)));
  }
}

}  // namespace pellucid
