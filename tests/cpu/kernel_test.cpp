#include "cpu/kernel_test.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include <fmt/core.h>

#include "core/threads/rehearsal.h"
#include "cpu/cpu_backend.h"
#include "cpu/loop_test.h"
#include "ops/schema/fused.h"
#include "ops/schema/reference_evaluator.h"
#include "passes/optimizer.h"
#include "runtime/plan/layout.h"
#include "runtime/program.h"

namespace pellucid::test {
namespace {

std::vector<cpu::InstructionSet> available_sets(bool for_integers) {
  std::vector<cpu::InstructionSet> sets;
  std::ranges::copy_if(cpu::instruction_sets(), std::back_inserter(sets), [=](const auto& set) {
    return set.available && (for_integers || !set.adds_dot_products);
  });
  return sets;
}

}  // namespace

std::string Trial::input(const Tensor& value) {
  const std::string name = "x" + std::to_string(feeds.size());
  feeds[name] = value;
  return graph.input(name, value.shape(), value.type());
}

std::string Trial::shuffled_input(const Shape& shape) {
  std::vector<int64_t> permutation;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    permutation.insert(permutation.begin() + random_.integer(0, axis), axis);
  }
  Shape stored(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) stored[permutation[axis]] = shape[axis];
  return graph.add("Transpose", {input(stored)}, {{"perm", permutation}});
}

std::string Trial::add_epilogue(const std::string& product, const Shape& shape, int channel_axis,
                                bool may_add_bias) {
  fuse_from(product, shape.size() > 2 ? fused::kConv : fused::kMatMul);
  Shape per_channel(shape.size() - channel_axis, 1);
  per_channel[0] = shape[channel_axis];
  std::string value = product;
  if (may_add_bias && random_.coin()) value = graph.add("Add", {constant(per_channel), value});
  if (random_.coin()) {
    Shape residual = shape;
    if (random_.coin()) residual[random_.integer(0, std::ssize(shape) - 1)] = 1;
    // Neg puts it in the arena, where the output may take its place.
    value = graph.add("Add", {value, graph.add("Neg", {shuffled_input(residual)})});
  }
  switch (random_.integer(0, 4)) {
    case 0:
      return graph.add("Relu", {value});
    case 1:
      return graph.add(
          "Clip", {value, graph.constant(floats({}, {-0.5F})), graph.constant(floats({}, {2}))});
    case 2:
      return graph.add("PRelu", {value, constant(per_channel)});
    case 3:
      return graph.add("Gelu", {value});
    default:
      return value;
  }
}

void Trial::fuse_from(const std::string& first, std::string_view kind, Attributes attributes,
                      std::map<std::string, std::string> roles) {
  first_fused_ = first;
  fused_ = {.op_type = std::string(kind),
            .attributes = std::move(attributes),
            .domain = std::string(kFusedDomain)};
  roles_ = std::move(roles);
}

void Trial::nest_last_two(std::string_view kind, Attributes attributes) {
  nested_ = {.op_type = std::string(kind),
             .attributes = std::move(attributes),
             .domain = std::string(kFusedDomain)};
}

Graph Trial::build(const std::string& output) const {
  Graph built = graph.build({output});
  if (optimizes) optimize(built, {});
  if (first_fused_.empty() || first_fused_ == output) return built;
  Node fused = fused_;
  fused.outputs = {output};
  std::set<std::string> inside;
  const auto is_inside = [&](const std::string& name) { return inside.contains(name); };
  std::erase_if(built.nodes, [&](const Node& node) {
    if (node.outputs[0] != first_fused_ && std::ranges::none_of(node.inputs, is_inside))
      return false;
    std::ranges::remove_copy_if(node.inputs, std::back_inserter(fused.inputs), is_inside);
    fused.body.push_back(node);
    inside.insert(node.outputs[0]);
    return true;
  });
  std::erase(fused.inputs, "");
  if (!nested_.op_type.empty()) {
    Node nested = nested_;
    nested.body.assign(fused.body.end() - 2, fused.body.end());
    nested.inputs = nested.body.front().inputs;
    nested.outputs = {output};
    fused.body.pop_back();
    fused.body.back() = std::move(nested);
  }
  for (const auto& [role, name] : roles_) {
    fused.attributes.set(role,
                         int64_t{std::ranges::find(fused.inputs, name) - fused.inputs.begin()});
  }
  built.nodes.push_back(fused);
  return built;
}

Tensor KernelTest::run(const Trial& trial, const std::string& output, int threads, bool tune,
                       RunRecord* record, const Tensor* target) const {
  const Program program(trial.build(output), make_cpu_backend(*GetParam().kernels),
                        {Threads(threads), tune});
  std::vector<const Tensor*> inputs;
  for (const Declaration& input : program.graph().inputs) {
    inputs.push_back(&trial.feeds.at(input.name));
  }
  return program.run(inputs, std::vector{0}, record, {}, {&target, 1}).front();
}

void KernelTest::check(const Trial& trial, const std::string& output, std::string_view kernel,
                       double tolerance) const {
  const Tensor expected = evaluate_graph(trial.build(output), trial.feeds).front();
  RunRecord record;
  const Tensor actual = run(trial, output, 1, true, &record);
  const StepTable& steps = *record.tables.front();
  const auto last = std::find_if(steps.rbegin(), steps.rend(),
                                 [](const StepInfo& step) { return step.op_type != "LayoutCopy"; });
  ASSERT_NE(fmt::format("|{}|", kernel).find(fmt::format("|{}|", last->kernel)), std::string::npos)
      << "the kernel is " << last->kernel;
  ASSERT_TRUE(is_close(actual, expected, tolerance));
  ASSERT_TRUE(is_close(run(trial, output, 1, false), expected, tolerance));

  // A caller's buffer has neither the arena's alignment nor any room around it.
  constexpr size_t kMargin = 72;
  std::vector<uint8_t> memory(actual.byte_size() + 2 * kMargin, 0xA5);
  const Tensor target = Tensor::view(actual.type(), actual.shape(), &memory[kMargin]);
  const Tensor shared = run(trial, output, 3, true, nullptr, &target);
  for (const auto margin : {std::span(memory).first(kMargin), std::span(memory).last(kMargin)}) {
    ASSERT_EQ(std::ranges::count(margin, 0xA5), kMargin);
  }
  // Which of two NaNs an instruction passes on follows the compiler's order of its operands.
  const auto with_one_nan = [](const Tensor& result) {
    Tensor copy = result.clone();
    if (copy.type() == ElementType::kFloat32) {
      std::ranges::replace_if(
          copy.values<float>(), [](float x) { return std::isnan(x); },
          std::numeric_limits<float>::quiet_NaN());
    }
    return copy;
  };
  Rehearsal on_this_thread;  // NOLINT(misc-const-correctness): the loops write to it.
  for (const Tensor& other : {shared, run(trial, output, 32)}) {
    ASSERT_EQ(
        std::memcmp(with_one_nan(other).data(), with_one_nan(actual).data(), actual.byte_size()),
        0);
  }
}

INSTANTIATE_TEST_SUITE_P(, KernelTest, testing::ValuesIn(available_sets(false)),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, MixedLoopTest, testing::ValuesIn(available_sets(false)),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, IntegerKernelTest, testing::ValuesIn(available_sets(true)),
                         testing::PrintToStringParamName());

}  // namespace pellucid::test
