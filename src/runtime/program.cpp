#include "runtime/program.h"

#include "runtime/execute/executor.h"

namespace pellucid {

struct Program::Parts {
  Parts(Graph source, std::shared_ptr<const Backend> device, ProgramOptions settings)
      : graph(std::move(source)), backend(std::move(device)), options(std::move(settings)) {
    if (options.drops_plain_weights) weights.allow_dropping(graph);
  }

  Graph graph;
  std::shared_ptr<const Backend> backend;
  ProgramOptions options;
  WeightCache weights;
  Executor executor{graph, *backend, options, weights};
};

Program::Program(Graph graph, std::shared_ptr<const Backend> backend, ProgramOptions options)
    : parts_(std::make_unique<Parts>(std::move(graph), std::move(backend), std::move(options))) {}

Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

const Graph& Program::graph() const {
  keep_plain_weights();
  return structure();
}

const Graph& Program::structure() const { return parts_->graph; }

void Program::keep_plain_weights() const { parts_->weights.keep_all(); }

std::vector<Tensor> Program::run(std::span<const Tensor* const> inputs,
                                 std::span<const int> outputs, RunRecord* record,
                                 const Placement& placement) const {
  return parts_->executor.run(inputs, outputs, {.record = record}, placement);
}

std::vector<Tensor> Program::run_observed(std::span<const Tensor* const> inputs,
                                          std::span<const int> outputs,
                                          const StepObserver& observer) const {
  keep_plain_weights();
  return parts_->executor.run(inputs, outputs, {.observer = &observer}, {});
}

PlanDescription Program::describe(std::span<const Tensor* const> inputs,
                                  std::span<const int> outputs) const {
  return parts_->executor.describe(inputs, outputs);
}

}  // namespace pellucid
