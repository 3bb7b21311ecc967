#include "runtime/link/linker.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "graph/subgraphs.h"
#include "runtime/link/buffer_placing.h"

namespace pellucid {

Linker::Linker(FragmentCache& cache, const ConstantStates& constants, const PlanStart& start,
               std::span<const Tensor* const> arguments)
    : cache_(cache), constants_(constants) {
  skeleton_.start = start;
  for (auto& [name, weight] : skeleton_.start.known) {
    plan_.entries.push_back(cache.states().of_known(std::exchange(weight, {})));
    skeleton_.entries.emplace_back(Skeleton::Entry{define(name, {plan_.entries.back()})});
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    SharedState& state = plan_.entries.emplace_back();
    std::optional<Skeleton::Entry>& entry = skeleton_.entries.emplace_back();
    if (arguments[i] == nullptr) continue;
    const bool on_device = start.placement.has_input(i);
    state = cache.states().of_argument(*arguments[i], on_device);
    const auto buffer = static_cast<int>(plan_.buffers.size());
    plan_.buffers.push_back({.home = Buffer::Home::kArgument,
                             .on_device = on_device,
                             .bytes = state->forms[0].bytes,
                             .position = i});
    entry = {define(start.arguments[i], {state, {buffer}}), buffer};
  }
}

int Linker::define(std::string_view name, Value value) {
  skeleton_.names.push_back(name);
  values_.push_back(std::move(value));
  return numbers_[name] = static_cast<int>(values_.size()) - 1;
}

int Linker::number_of(std::string_view name) {
  if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
  const auto constant = constants_.find(name);
  if (constant == constants_.end()) {
    fail(ErrorKind::kInvalidGraph, "nothing defines the value '{}'", name);
  }
  return define(constant->first, {.state = constant->second, .is_constant = true});
}

std::vector<int> Linker::values_read_by(const Task& task) {
  if (task.part && !numbers_.contains(task.part->whole)) {
    const ValueState without_form(Fact::of(ElementType::kFloat32, Shape()));
    define(task.part->whole, {.state = cache_.states().intern(without_form), .is_constant = true});
  }
  std::vector<int> values;
  values.reserve(task.names.size());
  for (size_t i = 0; i < task.reads; ++i) values.push_back(number_of(task.names[i]));
  return values;
}

bool Linker::add_node(const Task& task) { return add_part(task, task.node, values_read_by(task)); }

void Linker::add_result(std::string_view name, const Node* node, bool on_device) {
  add_part(on_device ? Task::kResultOnDevice : Task::kResultOnHost, node, {number_of(name)});
  Skeleton::Part& part = skeleton_.parts.back();
  const int own = fragments_.back()->result.address.buffer;
  Buffer& buffer = plan_.buffers[skeleton_.slots[part.slot + own]];
  part.owns_buffer = buffer.home == Buffer::Home::kArena ||
                     (buffer.home == Buffer::Home::kHeap && own >= fragments_.back()->imports);
  if (part.owns_buffer) buffer.home = Buffer::Home::kHeap;
  part.result = static_cast<int>(plan_.results.size());
  plan_.results.emplace_back();
}

void Linker::add_break(const Task& awaited, PlanStart resume,
                       const std::function<bool(std::string_view)>& is_read_later) {
  skeleton_.awaited_values = values_read_by(awaited);
  std::vector<std::string_view> names;
  for (const auto& [name, number] : numbers_) {
    if (!values_[number].is_constant && is_read_later(name)) names.push_back(name);
  }
  std::ranges::sort(names);
  for (const std::string_view name : names) {
    const int number = numbers_.at(name);
    if (const Weight& weight = values_[number].state->weight) {
      resume.known.emplace_back(name, weight);
      skeleton_.known_values.push_back(number);
    } else {
      resume.arguments.push_back(name);
      add_result(name, awaited.node);
    }
  }
  const std::vector<std::string>& outputs = awaited.node->outputs;
  resume.arguments.insert(resume.arguments.end(), outputs.begin(), outputs.end());
  plan_.resume = std::move(resume);

  gather_inputs(skeleton_.awaited_values);
  for (const int value : skeleton_.awaited_values) {
    plan_.awaited_states.push_back(values_[value].state);
  }
  plan_.awaited_buffers = input_buffers_;
}

void Linker::gather_inputs(std::span<const int> values) {
  input_states_.clear();
  input_buffers_.clear();
  imported_.clear();
  std::unordered_map<int, int> own_numbers;
  for (const int value : values) {
    input_states_.push_back(values_[value].state.get());
    for (const int buffer : values_[value].buffers) {
      const auto [own, is_new] = own_numbers.try_emplace(buffer, std::ssize(imported_));
      if (is_new) imported_.push_back(buffer);
      input_buffers_.push_back(own->second);
    }
  }
}

bool Linker::add_part(const Task& task, const Node* node, std::vector<int> values) {
  gather_inputs(values);
  const std::shared_ptr<const Fragment> fragment =
      cache_.fragment_for(task, {input_states_, input_buffers_}, plan_.packing_time);
  if (fragment == nullptr || !claim_branch_names(*fragment)) return false;
  fragments_.push_back(fragment);
  skeleton_.parts.push_back({.task = &task,
                             .node = node,
                             .slot = static_cast<int>(skeleton_.slots.size()),
                             .value = static_cast<int>(skeleton_.values.size()),
                             .action = static_cast<int>(plan_.actions.size()),
                             .moment = moment_});
  const std::span<const int> slots = add_buffers(*fragment);
  add_actions(*fragment);
  moment_ += fragment->moments;

  for (size_t i = task.reads; i < task.names.size(); ++i) {
    values.push_back(define(task.names[i], {}));
  }
  auto own = fragment->buffers_after.begin();
  for (size_t i = 0; i < values.size(); ++i) {
    Value& value = values_[values[i]];
    value.state = fragment->after[i];
    value.buffers.resize(value.state->forms.size());
    for (int& buffer : value.buffers) buffer = slots[*own++];
  }
  skeleton_.values.insert(skeleton_.values.end(), values.begin(), values.end());
  return true;
}

bool Linker::claim_branch_names(const Fragment& fragment) {
  bool are_new = true;
  for (const Graph* branch : fragment.branches) {
    for_each_definition(
        *branch, [&](const std::string& name) { are_new &= branch_names_.insert(name).second; });
  }
  return are_new;
}

std::span<const int> Linker::add_buffers(const Fragment& fragment) {
  skeleton_.slots.insert(skeleton_.slots.end(), imported_.begin(), imported_.end());
  for (size_t i = fragment.imports; i < fragment.buffers.size(); ++i) {
    skeleton_.slots.push_back(static_cast<int>(plan_.buffers.size()));
    plan_.buffers.push_back(fragment.buffers[i]);
  }
  const auto slots = std::span(skeleton_.slots).last(fragment.buffers.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    const Buffer& own = fragment.buffers[i];
    Buffer& buffer = plan_.buffers[slots[i]];
    if (own.last > 0) buffer.last = moment_ + own.last;
    if (std::cmp_less(i, fragment.imports)) continue;
    buffer.first += moment_;
    for (int* other : {&buffer.donor, &buffer.past}) {
      if (*other != Address::kNowhere) *other = slots[*other];
    }
  }
  return slots;
}

void Linker::add_actions(const Fragment& fragment) {
  std::vector<Stretch>& stretches = skeleton_.stretches;
  for (const auto [side, end] : fragment.stretches) {
    if (stretches.empty() || stretches.back().side != side) stretches.push_back({side});
    stretches.back().actions_end = plan_.actions.size() + end;
  }
  plan_.actions.resize(plan_.actions.size() + fragment.actions.size());
}

Plan Linker::finish() && {
  skeleton_.uses_device = std::ranges::any_of(plan_.buffers, &Buffer::on_device);
  plan_.skeleton = std::make_shared<const Skeleton>(std::move(skeleton_));
  plan_.fragments.resize(fragments_.size());
  for (size_t i = 0; i < fragments_.size(); ++i) plan_.place(i, *fragments_[i]);
  plan_.settle();
  place_buffers(plan_);
  return std::move(plan_);
}

}  // namespace pellucid
