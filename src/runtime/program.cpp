#include "runtime/program.h"

#include <mutex>
#include <optional>

#include "runtime/execute/executor.h"
#include "runtime/weights/graph_weights.h"

namespace pellucid {

struct Program::Parts {
  Parts(Graph source, std::shared_ptr<const Backend> device, ProgramOptions settings)
      : graph(std::move(source)), backend(std::move(device)), options(std::move(settings)) {}

  Graph graph;
  std::shared_ptr<const Backend> backend;
  ProgramOptions options;
  GraphWeights weights = GraphWeights::take_from(graph);
  Executor executor{graph, *backend, options, weights};

  std::mutex whole_mutex;
  std::optional<Graph> whole;
};

Program::Program(Graph graph, std::shared_ptr<const Backend> backend, ProgramOptions options)
    : parts_(std::make_unique<Parts>(std::move(graph), std::move(backend), std::move(options))) {}

Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

const Graph& Program::graph() const {
  const std::lock_guard lock(parts_->whole_mutex);
  if (!parts_->whole) parts_->whole = weights().put_into(structure());
  return *parts_->whole;
}

const Graph& Program::structure() const { return parts_->graph; }

const GraphWeights& Program::weights() const { return parts_->weights; }

std::vector<Tensor> Program::run(std::span<const Tensor* const> inputs,
                                 std::span<const int> outputs, RunRecord* record,
                                 const Placement& placement, Targets targets) const {
  return parts_->executor.run(inputs, outputs, {.record = record}, placement, targets);
}

std::vector<Tensor> Program::run_observed(std::span<const Tensor* const> inputs,
                                          std::span<const int> outputs,
                                          const StepObserver& observer) const {
  return parts_->executor.run(inputs, outputs, {.observer = &observer}, {}, {});
}

void Program::age_arenas() const { parts_->executor.age_arenas(); }

void Program::release_arenas(Arenas arenas) const { parts_->executor.release_arenas(arenas); }

PlanDescription Program::describe(std::span<const Tensor* const> inputs,
                                  std::span<const int> outputs) const {
  return parts_->executor.describe(inputs, outputs);
}

}  // namespace pellucid
