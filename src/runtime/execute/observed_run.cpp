#include "runtime/execute/observed_run.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "gpu/device/device.h"
#include "runtime/describe/step_descriptions.h"
#include "runtime/execute/device_workspace.h"

namespace pellucid {
namespace {

/// A plain loop, because the back end's copy is among the things being watched.
Tensor gather(const Operand& operand, const Frame& frame) {
  // Strings and containers are only ever read as they were given.
  if (kObjectTypes.contains(operand.type)) {
    return Tensor::view(operand.type, operand.shape, frame.at<void>(operand.address)).clone();
  }
  Tensor tensor(operand.type, operand.shape);
  if (tensor.size() == 0) return tensor;
  if (operand.is_row_major()) {
    std::memcpy(tensor.data(), frame.at<std::byte>(operand.address), tensor.byte_size());
    return tensor;
  }
  visit_width(operand.type, [&]<typename T>(T) {
    const T* source = frame.at<T>(operand.address);
    T* target = reinterpret_cast<T*>(tensor.data());
    Shape index(operand.rank());
    do {
      *target++ = source[std::inner_product(index.begin(), index.end(), operand.strides.begin(),
                                            int64_t{})];
    } while (next_index(index, operand.shape));
  });
  return tensor;
}

}  // namespace

void run_observed(const Plan& plan, const Frame& frame, DeviceWorkspace* device,
                  const StepObserver& observer) {
  const auto read = [&](Operand operand) {
    const Buffer& buffer = plan.buffers[operand.address.buffer];
    if (!buffer.on_device) return gather(operand, frame);
    Tensor whole(ElementType::kUint8, {static_cast<int64_t>(buffer.bytes)});
    std::byte* const copy = whole.data();
    device->device().copy(copy, frame.buffers[std::exchange(operand.address.buffer, 0)],
                          buffer.bytes);
    return gather(operand, {&copy});
  };
  const Outline outline = outline_of(plan);
  const std::vector<StepValues> values = values_by_step(outline);
  std::unordered_map<std::string_view, size_t> last_use;
  for (size_t i = 0; i < values.size(); ++i) {
    for (const std::string_view name : values[i].inputs) last_use[name] = i;
    for (const auto& [name, form] : values[i].outputs) last_use[name] = i;
  }

  // The arena reuses a value's memory, at times within the step that reads it.
  std::unordered_map<std::string_view, Tensor> computed;
  const auto value_of = [&](std::string_view name) {
    if (const auto found = computed.find(name); found != computed.end()) return found->second;
    const PlannedValue& given = outline.values.at(name);
    return given.weight ? given.weight.plain() : read(given.forms.front());
  };

  std::unordered_map<int, std::vector<Tensor>> weights_by_moment;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.home != Buffer::Home::kConstant) continue;
    weights_by_moment[buffer.first].push_back(buffer.constant->plain);
  }

  size_t action = 0;
  for (size_t i = 0; i < outline.steps.size(); ++i) {
    const Step& step = outline.steps[i];
    for (; action < step.actions_end; ++action) {
      if (device != nullptr) {
        device->perform(plan.actions[action], frame);
      } else {
        plan.actions[action](frame);
      }
    }

    ObservedStep observed{step.node, step.kind, step.kernel, step.arithmetic};
    for (const std::string_view name : values[i].inputs) {
      observed.inputs.push_back({name, value_of(name)});
    }
    for (const auto& [name, form] : values[i].outputs) {
      observed.outputs.push_back({name, form != nullptr ? read(*form) : value_of(name)});
      if (last_use[name] > i) computed.try_emplace(name, observed.outputs.back().tensor);
    }
    if (!is_copy(step.kind)) observed.packed_weights = weights_by_moment[step.moment];
    observer(observed);
    for (const std::string_view name : values[i].inputs) {
      if (last_use[name] == i) computed.erase(name);
    }
  }
}

ObservedStep observe_awaited(const Node& node, std::span<const Tensor* const> inputs,
                             std::span<const Tensor> outputs) {
  // Nothing writes to a value between two plans, so it needs no copy.
  ObservedStep observed{&node, awaited_kind(node), kernel_name_of(awaited_kind(node))};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.has_input(i)) observed.inputs.push_back({node.inputs[i], *inputs[i]});
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.has_output(i)) observed.outputs.push_back({node.outputs[i], outputs[i]});
  }
  return observed;
}

}  // namespace pellucid
