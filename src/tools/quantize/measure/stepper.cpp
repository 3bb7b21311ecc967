#include "tools/quantize/measure/stepper.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/tensor/element_types.h"
#include "cpu/cpu_backend.h"
#include "passes/optimizer.h"
#include "runtime/execute/workspace.h"

namespace pellucid::quantize {
namespace {

const Tensor* find_in(const Values& values, const std::string& name) {
  const auto found = values.find(name);
  return found == values.end() ? nullptr : &found->second;
}

Tensor through_bytes(const Tensor& value, Scaling scaling) {
  const auto least = static_cast<float>(-scaling.zero_point);
  Tensor result(ElementType::kFloat32, value.shape());
  std::ranges::transform(value.values<float>(), result.values<float>().begin(), [&](float x) {
    return scaling.scale * std::rint(std::clamp(x / scaling.scale, least, least + UINT8_MAX));
  });
  return result;
}

}  // namespace

Stepper::Stepper(const Network& network, Threads threads)
    : network_(network),
      options_{.threads = threads, .workspaces = std::make_shared<WorkspacePool>()},
      backend_(make_cpu_backend()) {
  for (size_t node = 0; node < network.graph().nodes.size(); ++node) {
    std::optional<Program>& program = programs_.emplace_back();
    if (network.is_constant(network.graph().nodes[node].outputs.front())) continue;
    program.emplace(network.part(node), backend_, options_);
  }
}

Values Stepper::run(const Feeds& feeds) const {
  Values values(feeds.begin(), feeds.end());
  for (const auto& [name, fallback] : network_.graph().initializers) {
    if (!network_.is_constant(name)) values.try_emplace(name, fallback);
  }
  for (const Declaration& input : network_.graph().inputs) {
    values.try_emplace(input.name, Tensor::optional({}));
  }
  for (const std::optional<Program>& program : programs_) {
    if (program) values.merge(run_part(*program, values));
  }
  return values;
}

Values Stepper::rerun(const Values& plain, const Disturbance& disturbance) const {
  Values changed;
  for (const auto& [name, scaling] : disturbance.roundings) {
    changed[name] = through_bytes(plain.at(name), scaling);
  }
  const auto is_output = [&](const std::string& name) {
    return std::ranges::count(network_.graph().outputs, name, &Declaration::name) > 0;
  };
  for (size_t node = 0; node < programs_.size(); ++node) {
    const std::optional<Program>& own = programs_[node];
    if (!own) continue;
    const std::vector<Declaration>& inputs = own->structure().inputs;
    const bool is_replaced = node == disturbance.node;
    if (!is_replaced && std::ranges::none_of(inputs, [&](const Declaration& input) {
          return changed.contains(input.name);
        })) {
      continue;
    }
    for (auto& [name, value] :
         run_part(is_replaced ? *disturbance.replacement : *own, plain, changed)) {
      const auto rounding = disturbance.roundings.find(name);
      changed[name] = rounding == disturbance.roundings.end()
                          ? std::move(value)
                          : through_bytes(value, rounding->second);
    }
    for (const Declaration& input : inputs) {
      if (network_.readers(input.name).back() == node && !is_output(input.name)) {
        changed.erase(input.name);
      }
    }
  }
  std::erase_if(changed, [&](const auto& value) { return !is_output(value.first); });
  return changed;
}

Program Stepper::compile(Graph part, const Values& plain) const {
  for (Declaration& input : part.inputs) {
    const Tensor& value = plain.at(input.name);
    if (kContainers.contains(value.type())) continue;
    input.type = {.kind = ValueType::Kind::kTensor, .element = value.type()};
    input.type.shape.emplace();
    for (const int64_t size : value.shape()) input.type.shape->push_back({size});
  }
  optimize(part, {});
  return {std::move(part), backend_, options_};
}

Values run_part(const Program& part, const Values& plain, const Values& changed) {
  const Graph& graph = part.structure();
  std::vector<const Tensor*> inputs;
  for (const Declaration& input : graph.inputs) {
    const Tensor* value = find_in(changed, input.name);
    inputs.push_back(value != nullptr ? value : &plain.at(input.name));
  }
  std::vector<int> positions(graph.outputs.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::vector<Tensor> results = part.run(inputs, positions);
  Values outputs;
  for (const int i : positions) outputs[graph.outputs[i].name] = std::move(results[i]);
  return outputs;
}

}  // namespace pellucid::quantize
