#include "gpu/device_check.h"

#include <algorithm>
#include <numeric>

#include "cpu/cpu_backend.h"
#include "ops/schema/reference_evaluator.h"
#include "passes/optimizer.h"
#include "profile/step_kinds.h"

namespace pellucid::test {
namespace {

std::string input_name(size_t position) { return "input" + std::to_string(position); }

std::vector<const Tensor*> pointers_to(const std::vector<Tensor>& tensors) {
  std::vector<const Tensor*> pointers(tensors.size());
  std::ranges::transform(tensors, pointers.begin(), [](const Tensor& tensor) { return &tensor; });
  return pointers;
}

std::vector<int> all_outputs(const Program& program) {
  return row_major(static_cast<int>(program.structure().outputs.size()));
}

}  // namespace

std::string DeviceCheck::fed(Tensor value) {
  inputs_.push_back(std::move(value));
  return graph_.input(input_name(inputs_.size() - 1), inputs_.back().shape(),
                      inputs_.back().type());
}

std::string DeviceCheck::strided(const Shape& shape) {
  std::vector<int64_t> permutation(shape.size());
  std::iota(permutation.begin(), permutation.end(), 0);
  for (size_t i = shape.size(); i > 1; --i) {
    std::swap(permutation[i - 1], permutation[random_.integer(0, static_cast<int64_t>(i) - 1)]);
  }
  Shape stored(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) stored[permutation[axis]] = shape[axis];
  // Neg puts it on the device first.
  if (shape.empty()) return graph_.add("Neg", {fed(stored)});
  const int64_t axis = random_.integer(0, std::ssize(shape) - 1);
  const int64_t step = std::array{1, 1, 2, -1}[random_.integer(0, 3)];
  const int64_t skipped = random_.integer(0, 1);
  stored[axis] = stored[axis] * std::abs(step) + skipped;
  const auto number = [&](int64_t value) { return graph_.constant(integers({value})); };
  const std::string part = graph_.add(
      "Slice", {graph_.add("Neg", {fed(stored)}), number(step > 0 ? skipped : -1 - skipped),
                number(step > 0 ? INT64_MAX : INT64_MIN), number(axis), number(step)});
  return graph_.add("Transpose", {part}, {{"perm", permutation}});
}

Shape DeviceCheck::random_shape(int64_t least_rank, int64_t most_rank, int64_t longest) {
  Shape shape(random_.integer(least_rank, most_rank));
  for (int64_t& size : shape) size = random_.integer(1, longest);
  return shape;
}

Program DeviceCheck::program_for(const std::vector<std::string>& outputs, bool tune) {
  Graph graph = graph_.build(outputs);
  if (tune) optimize(graph, OptimizerOptions{.level = OptimizationLevel::kAll});
  return {std::move(graph),
          make_cpu_backend(),
          {.tune = tune, .accelerator = make_gpu_backend(*device_, options_)}};
}

std::vector<Tensor> DeviceCheck::run(const Program& program, RunRecord* record,
                                     const Placement& placement) const {
  return program.run(pointers_to(inputs_), all_outputs(program), record, placement);
}

PlanDescription DeviceCheck::plan_of(const Program& program) const {
  return program.describe(pointers_to(inputs_), all_outputs(program));
}

std::string DeviceCheck::steps_of(const Program& program) const {
  std::string text;
  for (const DescribedStep& step : plan_of(program).steps) {
    if (step.info.kind == StepKind::kView) continue;
    if (!text.empty()) text += ' ';
    if (step.info.kind != StepKind::kTransfer)
      text += step.info.provider == kCpuProvider ? "cpu:" : "cuda:";
    text += step.info.op_type;
  }
  return text;
}

std::vector<Tensor> DeviceCheck::expected(const std::vector<std::string>& outputs) const {
  Feeds feeds;
  for (size_t i = 0; i < inputs_.size(); ++i) feeds[input_name(i)] = inputs_[i];
  return evaluate_graph(graph_.build(outputs), feeds);
}

void DeviceCheck::expect_on_device(const std::string& output, double tolerance) {
  const Tensor answer = expected({output}).at(0);
  for (const bool tune : {false, true}) {
    const Program program = program_for({output}, tune);
    const std::string steps = steps_of(program);
    EXPECT_EQ(steps.find("cpu:"), std::string::npos) << steps;
    // The second run is a recording's.
    for (int turn = 0; turn < 2; ++turn)
      EXPECT_TRUE(is_close(run(program).at(0), answer, tolerance)) << steps;
  }
  graph_ = GraphBuilder();
  inputs_.clear();
}

}  // namespace pellucid::test
