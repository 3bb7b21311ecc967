#include "session/invocation.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/fail.h"
#include "core/tensor/element_types.h"
#include "gpu/device/devices.h"

namespace pellucid {
namespace {

/// Kernels need this, and memory that a caller lends may lie anywhere.
bool has_aligned_elements(const Tensor& tensor) {
  return kObjectTypes.contains(tensor.type()) ||
         reinterpret_cast<uintptr_t>(tensor.data()) % byte_size_of(tensor.type(), 1) == 0;
}

void check_target(const std::string& name, const Value& result, const Value& target) {
  if (!result.is_tensor()) {
    fail(ErrorKind::kInvalidArgument, "output '{}' is not a tensor, but is bound to one", name);
  }
  if (result.tensor().type() != target.tensor().type() ||
      result.tensor().shape() != target.tensor().shape()) {
    fail(ErrorKind::kInvalidArgument, "output '{}' is {}, but is bound to {}", name,
         result.description(), target.description());
  }
}

}  // namespace

const ValueInfo& Invocation::declaration(const std::string& name) const {
  static const ValueInfo kUndeclared;
  for (const auto* inputs : {&engine_.inputs(), &engine_.optional_inputs()}) {
    const auto input = std::ranges::find(*inputs, name, &ValueInfo::name);
    if (input != inputs->end()) return *input;
  }
  return kUndeclared;
}

void Invocation::add_input(std::string name, const Value& value) {
  if (!value.has_value()) return;
  const ElementType declared = declaration(name).type;
  const bool stays = is_engines_device(value.location()) && !kContainers.contains(declared);
  const bool is_usable = value.location() ? stays : has_aligned_elements(value.content());
  Tensor tensor = is_usable ? value.content() : value.copy_to_host();
  if (declared == ElementType::kOptional) tensor = Tensor::optional(std::move(tensor));
  if (stays) inputs_on_device_.push_back(name);
  add_input(std::move(name), std::move(tensor));
}

void Invocation::add_input(std::string name, Tensor tensor) {
  // onnxruntime does not check a scalar's rank, and programs count on that.
  if (tensor.rank() != 0 && tensor.size() == 1 && !kContainers.contains(tensor.type())) {
    const auto& declared = declaration(name).shape;
    if (declared && declared->empty()) tensor = tensor.reshaped({});
  }
  feeds_.insert_or_assign(std::move(name), std::move(tensor));
}

bool Invocation::is_complete() const {
  return std::ranges::all_of(engine_.inputs(), [&](const ValueInfo& input) {
    return feeds_.contains(input.name) || input.type == ElementType::kOptional;
  });
}

std::vector<Tensor> Invocation::run(const std::vector<std::string>& outputs) const {
  return engine_.run(feeds_, outputs, {.inputs = inputs_on_device_});
}

std::vector<Value> Invocation::run(const std::vector<std::string>& outputs,
                                   std::span<const Location> locations,
                                   std::span<const Value* const> targets) const {
  OnDevice on_device{.inputs = inputs_on_device_};
  if (engine_.device() != nullptr) {
    for (const Location location : locations) {
      on_device.outputs.push_back(is_engines_device(location));
    }
  }
  std::vector<const Tensor*> in_place;
  in_place.reserve(targets.size());
  for (const Value* target : targets) {
    in_place.push_back(target != nullptr && !target->location() ? &target->tensor() : nullptr);
  }
  std::vector<Tensor> results = engine_.run(feeds_, outputs, on_device, in_place);
  std::vector<Value> values;
  values.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const Location wanted = locations[i];
    const bool stayed = is_engines_device(wanted) && !kObjectTypes.contains(results[i].type());
    Value& value = values.emplace_back(std::move(results[i]), stayed ? wanted : kHost);
    if (wanted && !kObjectTypes.contains(value.content().type())) value = value.to(wanted);
  }
  // One wrong target keeps the others from being overwritten.
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] != nullptr) check_target(outputs[i], values[i], *targets[i]);
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] != nullptr) Value(*targets[i]).update(values[i]);
  }
  return values;
}

bool Invocation::is_engines_device(Location location) const {
  return location && &gpu::cuda_device(*location) == engine_.device();
}

}  // namespace pellucid
