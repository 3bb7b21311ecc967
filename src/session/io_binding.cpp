#include "session/io_binding.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/fail.h"
#include "session/engine.h"
#include "session/invocation.h"

namespace pellucid {
namespace {

/// "['x', 'y']".
std::string quoted_names(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names)
    list += fmt::format("{}'{}'", list.empty() ? "" : ", ", name);
  return "[" + list + "]";
}

}  // namespace

IoBinding::IoBinding(const Engine& engine) {
  for (const ValueInfo& input : engine.inputs()) input_names_.push_back(input.name);
  for (const ValueInfo& input : engine.optional_inputs()) input_names_.push_back(input.name);
}

void IoBinding::bind_input(const std::string& name, Value value) {
  if (std::ranges::find(input_names_, name) == input_names_.end()) {
    fail(ErrorKind::kInvalidArgument, "there is no input '{}'; the model has {}", name,
         quoted_names(input_names_));
  }
  inputs_.insert_or_assign(name, std::move(value));
}

void IoBinding::bind_output(const std::string& name, Location location) {
  bind({.name = name, .location = location});
}

void IoBinding::bind_output(const std::string& name, Value target) {
  if (!target.is_tensor()) {
    fail(ErrorKind::kInvalidArgument, "output '{}' cannot be bound to {}, which is not a tensor",
         name, target.description());
  }
  if (target.is_read_only()) {
    fail(ErrorKind::kInvalidArgument, "output '{}' cannot be bound to a read-only array", name);
  }
  const Location location = target.location();
  bind({.name = name, .location = location, .is_target = true, .value = std::move(target)});
}

void IoBinding::bind(Output output) {
  const auto bound = std::ranges::find(outputs_, output.name, &Output::name);
  if (bound == outputs_.end()) {
    outputs_.push_back(std::move(output));
  } else {
    *bound = std::move(output);
  }
}

void IoBinding::synchronize_devices() const {
  std::set<Location> locations;
  for (const auto& [name, value] : inputs_) locations.insert(value.location());
  for (const Output& output : outputs_) locations.insert(output.location);
  std::ranges::for_each(locations, synchronize);
}

IoBinding::Values IoBinding::compute(const Engine& engine) const {
  if (outputs_.empty()) fail(ErrorKind::kInvalidArgument, "no output is bound");
  Invocation call(engine);
  for (const auto& [name, value] : inputs_) call.add_input(name, value);
  std::vector<std::string> names;
  std::vector<Location> locations;
  std::vector<const Value*> targets;
  for (const Output& output : outputs_) {
    targets.push_back(output.is_target ? &*output.value : nullptr);
    names.push_back(output.name);
    locations.push_back(output.location);
  }
  std::vector<Value> results = call.run(names, locations, targets);
  Values allocated;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs_[i].is_target) allocated.emplace(std::move(names[i]), std::move(results[i]));
  }
  return allocated;
}

void IoBinding::keep(const Values& results) {
  for (Output& output : outputs_) {
    const auto result = results.find(output.name);
    if (result != results.end() && !output.is_target) output.value = result->second;
  }
}

std::vector<std::string> IoBinding::output_names() const {
  std::vector<std::string> names;
  names.reserve(outputs_.size());
  for (const Output& output : outputs_) names.push_back(output.name);
  return names;
}

std::vector<Value> IoBinding::outputs() const {
  std::vector<Value> values;
  std::vector<std::string> missing;
  for (const Output& output : outputs_) {
    if (output.value) {
      values.push_back(*output.value);
    } else {
      missing.push_back(output.name);
    }
  }
  if (!missing.empty()) {
    fail(ErrorKind::kInvalidArgument, "no run has computed {} yet", quoted_names(missing));
  }
  return values;
}

}  // namespace pellucid
