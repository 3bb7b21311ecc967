#include "runtime/describe/plan_memory.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "runtime/describe/step_descriptions.h"

namespace pellucid {
namespace {

size_t bytes_of(const Tensor& tensor) {
  if (!kContainers.contains(tensor.type())) return tensor.byte_size();
  size_t bytes = 0;
  for (const Tensor& item : tensor.items()) bytes += bytes_of(item);
  return bytes;
}

/// Elements that a broadcast repeats count once.
size_t distinct_bytes(const PlannedValue& value) {
  Shape shape = value.fact.shape();
  for (size_t axis = 0; !value.forms.empty() && axis < shape.size(); ++axis) {
    if (value.forms.front().strides[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  return byte_size_of(value.fact.type, element_count(shape));
}

/// By step, the bytes of the constants that came into the plan for it.
std::vector<size_t> embedded_bytes(const Outline& plan, bool each_once) {
  std::unordered_map<int, size_t> by_moment;
  std::unordered_set<const std::byte*> seen;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.home != Buffer::Home::kConstant) continue;
    if (each_once && !seen.insert(buffer.data).second) continue;
    by_moment[buffer.first] += buffer.bytes;
  }
  std::vector<size_t> bytes;
  bytes.reserve(plan.steps.size());
  for (const Step& step : plan.steps) {
    bytes.push_back(step.copied.empty() ? by_moment[step.moment] : 0);
  }
  return bytes;
}

/// The moments at which a buffer takes up memory of its own: from `first` to before `end`.
struct Lifetime {
  int first = 0;
  int end = 0;
};

Lifetime lifetime_of(const Buffer& buffer, bool with_arguments, int moments) {
  switch (buffer.home) {
    case Buffer::Home::kArena:
      return {buffer.first + (buffer.in_place ? 1 : 0), std::min(buffer.last + 1, moments)};
    case Buffer::Home::kHeap:
      return {std::min(buffer.first, moments), moments};
    case Buffer::Home::kArgument:
      return {0, with_arguments ? moments : 0};
    case Buffer::Home::kConstant:
      break;
  }
  return {};
}

/// By buffer, the value that is written to it. Scratch has no name.
std::vector<LiveTensor> contents_of(const Outline& plan, const StepTable& table) {
  std::vector<LiveTensor> contents(plan.buffers.size());
  const auto claim = [&](std::string name, const Operand& form) {
    if (form.address.buffer == Address::kNowhere) return;
    LiveTensor& content = contents[form.address.buffer];
    if (content.name.empty()) content = {std::move(name), form.type, form.shape};
  };
  const std::vector<StepValues> values = values_by_step(plan);
  // Inputs first, so that an argument is not named after a view of it.
  for (size_t i = 0; i < values.size(); ++i) {
    for (const std::string_view name : values[i].inputs) {
      const std::vector<Operand>& forms = plan.values.at(name).forms;
      if (!forms.empty()) claim(std::string(name), forms.front());
    }
    for (const auto& [name, form] : values[i].outputs) {
      if (form != nullptr)
        claim(is_copy(plan.steps[i].kind) ? table[i].name : std::string(name), *form);
    }
  }
  for (const auto& [name, value] : plan.values) {
    if (!value.forms.empty()) claim(std::string(name), value.forms.front());
  }
  for (size_t i = 0; i < contents.size(); ++i) contents[i].bytes = plan.buffers[i].bytes;
  return contents;
}

}  // namespace

void count_traffic(const Outline& plan, StepTable& table) {
  const std::vector<StepValues> values = values_by_step(plan);
  const std::vector<size_t> embedded = embedded_bytes(plan, false);
  for (size_t i = 0; i < table.size(); ++i) {
    if (plan.steps[i].actions_end == (i == 0 ? 0 : plan.steps[i - 1].actions_end)) continue;
    StepInfo& info = table[i];
    for (const TensorInfo& output : info.outputs) {
      info.bytes += byte_size_of(output.type, element_count(output.shape));
    }
    // These read no more of an input than they write, however large the table that they index.
    const bool selects = info.op_type.starts_with("Gather") || info.op_type == "Slice";
    const size_t most = selects ? info.bytes : std::numeric_limits<size_t>::max();
    std::unordered_set<std::string_view> seen;
    for (const std::string_view name : values[i].inputs) {
      if (!seen.insert(name).second) continue;
      const PlannedValue& value = plan.values.at(name);
      // A weight without a form is read only as packed, which may be fewer bytes.
      if (value.forms.empty() && !selects) continue;
      (value.weight ? info.weight_bytes : info.bytes) += std::min(distinct_bytes(value), most);
    }
    if (!selects) info.weight_bytes = std::max(info.weight_bytes, embedded[i]);
    info.bytes += info.weight_bytes;
  }
}

void count_live_memory(const Outline& plan, bool with_arguments, StepTable& table) {
  if (table.empty()) return;
  const int moments = plan.steps.back().moment + 1;
  std::vector<size_t> live(moments + 1);  // First the changes, which may wrap, then their sums.
  for (const Buffer& buffer : plan.buffers) {
    const auto [first, end] = lifetime_of(buffer, with_arguments, moments);
    if (first >= end) continue;
    live[first] += buffer.bytes;
    live[end] -= buffer.bytes;
  }
  for (int moment = 1; moment < moments; ++moment) live[moment] += live[moment - 1];

  const std::vector<size_t> weights = embedded_bytes(plan, true);
  size_t peak = 0;
  for (size_t i = 0; i < table.size(); ++i) {
    table[i].memory = {.live_bytes = live[plan.steps[i].moment], .new_weight_bytes = weights[i]};
    // Of a node and the layout copies that serve it, the node.
    if (plan.steps[i].moment == plan.steps[peak].moment ||
        table[i].memory.live_bytes > table[peak].memory.live_bytes) {
      peak = i;
    }
  }

  std::vector<LiveTensor> contents = contents_of(plan, table);
  const int moment = plan.steps[peak].moment;
  for (size_t i = 0; i < contents.size(); ++i) {
    const auto [first, end] = lifetime_of(plan.buffers[i], with_arguments, moments);
    if (moment < first || moment >= end || contents[i].bytes == 0) continue;
    if (contents[i].name.empty()) contents[i].name = "(scratch)";
    table[peak].memory.alive.push_back(std::move(contents[i]));
  }
}

StepMemory awaited_memory(const PlanStart& resume, std::span<const Tensor> carried,
                          std::span<const Tensor> outputs) {
  StepMemory memory;
  size_t argument = 0;
  for (const std::span<const Tensor> tensors : {carried, outputs}) {
    for (const Tensor& tensor : tensors) {
      const std::string_view name = resume.arguments[argument++];
      if (name.empty()) continue;
      memory.alive.push_back({std::string(name), tensor.type(), tensor.shape(), bytes_of(tensor)});
      memory.live_bytes += memory.alive.back().bytes;
    }
  }
  return memory;
}

}  // namespace pellucid
