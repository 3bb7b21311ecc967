#include "runtime/program.h"

#include "runtime/executor.h"

namespace pellucid {

struct Program::Parts {
  Parts(Graph source, std::shared_ptr<const Backend> device, ProgramOptions settings)
      : graph(std::move(source)), backend(std::move(device)), options(settings) {}

  Graph graph;
  std::shared_ptr<const Backend> backend;
  ProgramOptions options;
  Executor executor{graph, *backend, options};
};

Program::Program(Graph graph, std::shared_ptr<const Backend> backend, ProgramOptions options)
    : parts_(std::make_unique<Parts>(std::move(graph), std::move(backend), options)) {}

Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

const Graph& Program::graph() const { return parts_->graph; }

std::vector<Tensor> Program::run(std::span<const Tensor* const> inputs,
                                 std::span<const int> outputs, RunRecord* record) const {
  return parts_->executor.run(inputs, outputs, {.record = record});
}

std::vector<Tensor> Program::run_observed(std::span<const Tensor* const> inputs,
                                          std::span<const int> outputs,
                                          const StepObserver& observer) const {
  return parts_->executor.run(inputs, outputs, {.observer = &observer});
}

PlanDescription Program::describe(std::span<const Tensor* const> inputs,
                                  std::span<const int> outputs) const {
  return parts_->executor.describe(inputs, outputs);
}

}  // namespace pellucid
