// How a plan is divided between the host and a device, and what crosses between them.

#include <algorithm>
#include <thread>

#include "gpu/device/tensors.h"
#include "gpu/device/work.h"
#include "gpu/device_check.h"
#include "gpu/simulator/device_memory.h"
#include "profile/step_kinds.h"

namespace pellucid::test {
namespace {

using simulator::counts;
using GpuPlans = DeviceCheck;

/// By how much a count grows during `work`.
template <typename Work>
int64_t growth(const std::atomic<int64_t>& count, const Work& work) {
  const int64_t before = count;
  work();
  return count - before;
}

TEST_F(GpuPlans, ANodeWithoutAKernelRunsOnTheCpuBetweenCopies) {
  const std::string sums =
      graph_.add("CumSum", {graph_.add("Exp", {fed(Shape{4, 5})}), graph_.constant(integers({1}))});
  const std::string result = graph_.add("Softmax", {graph_.add("Sign", {sums})});
  const Program program = program_for({result});
  EXPECT_EQ(steps_of(program),
            "MemcpyFromHost cuda:Exp MemcpyToHost cpu:CumSum cpu:Sign MemcpyFromHost cuda:Softmax "
            "MemcpyToHost");
  for (int turn = 0; turn < 3; ++turn)
    EXPECT_TRUE(is_close(run(program)[0], expected({result})[0]));
}

TEST_F(GpuPlans, AValueCrossesOnceHoweverManyReadIt) {
  const std::string x = graph_.add("Softmax", {fed(Shape{8})});
  const std::vector outputs{graph_.add("Sign", {x}), graph_.add("Round", {x}), x};
  EXPECT_EQ(steps_of(program_for(outputs)),
            "MemcpyFromHost cuda:Softmax MemcpyToHost cpu:Sign cpu:Round");
}

TEST_F(GpuPlans, TheDeviceChangesLayoutsInBothDirections) {
  const std::string x = graph_.add("Softmax", {graph_.add("Transpose", {fed(Shape{3, 4})})});
  const std::string y = graph_.add("Transpose", {x});
  const Program program = program_for({y});
  EXPECT_EQ(steps_of(program),
            "MemcpyFromHost cuda:LayoutCopy cuda:Softmax cuda:LayoutCopy MemcpyToHost");
  EXPECT_TRUE(is_close(run(program)[0], expected({y})[0]));
}

TEST_F(GpuPlans, AGraphThatTheDeviceCannotHelpWithLeavesItAlone) {
  const Program program = program_for({graph_.add("Abs", {fed(integers({-1, 2}))})});
  EXPECT_EQ(growth(counts().allocations, [&] { run(program); }), 0);
}

TEST_F(GpuPlans, WeightsAreUploadedOnceForAllShapesAndViews) {
  // Planning itself would transpose a small one.
  const std::string weight = constant({128, 128});
  const std::string x = graph_.input("rows", {-1, 128});
  const std::string once = graph_.add("MatMul", {x, weight});
  const Program program =
      program_for({graph_.add("MatMul", {once, graph_.add("Transpose", {weight})})}, false);
  const auto uploaded_for = [&](int64_t rows) {
    inputs_ = {random_.tensor({rows, 128})};
    return growth(counts().uploaded_bytes, [&] { run(program); }) / 4 - rows * 128;
  };
  EXPECT_EQ(uploaded_for(1), 128 * 128);
  EXPECT_EQ(uploaded_for(1), 0);
  EXPECT_EQ(uploaded_for(7), 0);
}

TEST_F(GpuPlans, ActivationsShareOneArenaThatWarmRunsDoNotAllocate) {
  std::string value = fed(Shape{100, 10});
  for (int layer = 0; layer < 20; ++layer) value = graph_.add("Softmax", {value});
  const Program program = program_for({value});
  const PlanDescription plan = plan_of(program);
  EXPECT_EQ(plan.device_arena_bytes, 2 * 4096);
  EXPECT_EQ(plan.arena_bytes, 0);
  EXPECT_EQ(growth(counts().allocations, [&] { run(program); }), 1);
  EXPECT_EQ(growth(counts().allocations, [&] { run(program); }), 0);
}

TEST_F(GpuPlans, FromItsSecondRunAPlanIsOneLaunchOnNewInputs) {
  const std::string y =
      graph_.add("Softmax", {graph_.add("MatMul", {fed(Shape{2, 3}), constant({3, 4})})});
  const Program program = program_for({y});
  EXPECT_EQ(growth(counts().launches, [&] { run(program); }), 2);
  EXPECT_EQ(growth(counts().recordings, [&] { run(program); }), 1);
  inputs_ = {random_.tensor({2, 3})};
  const int64_t others = counts().launches + counts().recordings;
  EXPECT_EQ(
      growth(counts().replays, [&] { EXPECT_TRUE(is_close(run(program)[0], expected({y})[0])); }),
      1);
  EXPECT_EQ(counts().launches + counts().recordings, others);
}

TEST_F(GpuPlans, RecordingCanBeSwitchedOff) {
  options_.use_graphs = false;
  const Program program = program_for({graph_.add("Exp", {fed(Shape{2})})});
  for (int turn = 0; turn < 3; ++turn)
    EXPECT_EQ(growth(counts().launches, [&] { run(program); }), 1);
}

TEST_F(GpuPlans, RecordingsDoNotOutliveTheirArena) {
  const std::string y = graph_.add("Softmax", {graph_.input("input0", {-1})});
  const Program program = program_for({y});
  std::vector<Tensor> in_the_way;
  for (const int64_t size : {10, 10, 10, 1000, 10, 10, 1000, 1000}) {
    inputs_ = {random_.tensor({size})};
    in_the_way.push_back(gpu::allocate_tensor(simulated_, ElementType::kFloat32, {64}));
    EXPECT_TRUE(is_close(run(program)[0], expected({y})[0]));
  }
}

TEST_F(GpuPlans, MemoryOnTheDeviceStaysFlatOverManyShapesAndIsFreed) {
  const size_t at_first = simulator::bytes_on_device();
  {
    const std::string x = graph_.input("x", {-1});
    const std::string size = graph_.add("Cast", {graph_.add("Shape", {x})}, {{"to", int64_t{1}}});
    const Program program = program_for({graph_.add("Mul", {x, size})});
    size_t when_full = 0;
    for (int64_t length = 400; length > 0; --length) {
      inputs_ = {random_.tensor({length})};
      run(program);
      if (length == 200) when_full = simulator::bytes_on_device();
    }
    EXPECT_EQ(simulator::bytes_on_device(), when_full);
  }
  EXPECT_EQ(simulator::bytes_on_device(), at_first);
}

TEST_F(GpuPlans, ValuesThatStartAndEndOnTheDeviceNeverCross) {
  const std::string x = fed(Shape{3, 4});
  const std::vector outputs{graph_.add("Softmax", {x}), x, graph_.add("Transpose", {x})};
  const Program program = program_for(outputs);
  const std::vector<Tensor> answers = expected(outputs);
  inputs_[0] = gpu::upload(simulated_, inputs_[0]);
  for (int turn = 0; turn < 3; ++turn) {
    const int64_t crossed = counts().uploaded_bytes + counts().downloaded_bytes;
    const std::vector<Tensor> results = run(program, nullptr, {{true}, {true, true, true}});
    EXPECT_EQ(counts().uploaded_bytes + counts().downloaded_bytes, crossed);
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(is_close(gpu::download(simulated_, results[i]), answers[i]));
  }
}

TEST_F(GpuPlans, EveryPlacementHoldsAcrossAPause) {
  const std::string x = fed(Shape{6});
  const std::string z = fed(Shape{6});
  const std::string places = graph_.add("NonZero", {graph_.add("Relu", {x})});
  const std::string picked = graph_.add("Gather", {z, places});
  const std::vector outputs{graph_.add("Exp", {picked}), graph_.add("Sign", {z}), constant({2})};
  const Program program = program_for(outputs);
  const std::vector<Tensor> answers = expected(outputs);
  const std::vector<Tensor> on_host = inputs_;
  for (int bits = 0; bits < 32; ++bits) {
    const Placement placement{{(bits & 1) != 0, (bits & 2) != 0},
                              {(bits & 4) != 0, (bits & 8) != 0, (bits & 16) != 0}};
    for (size_t i = 0; i < inputs_.size(); ++i)
      inputs_[i] = placement.inputs[i] ? gpu::upload(simulated_, on_host[i]) : on_host[i];
    const std::vector<Tensor> results = run(program, nullptr, placement);
    for (size_t i = 0; i < results.size(); ++i) {
      ASSERT_EQ(simulator::is_on_device(results[i].data()), placement.outputs[i]);
      EXPECT_TRUE(is_close(
          placement.outputs[i] ? gpu::download(simulated_, results[i]) : results[i], answers[i]));
    }
  }
}

TEST_F(GpuPlans, AnIndexOutOfRangeFailsOnlyThatRun) {
  const std::string y = graph_.add("Gather", {constant({5, 3}), fed(integers({0, 4}))});
  const Program program = program_for({y});
  for (const int64_t index : {int64_t{5}, int64_t{-6}, INT64_MIN}) {
    inputs_ = {integers({-5, 4})};
    for (int turn = 0; turn < 2; ++turn)
      EXPECT_TRUE(is_close(run(program)[0], expected({y})[0], 0));
    inputs_ = {integers({1, index})};
    const std::string message =
        "(Gather): index " + std::to_string(index) + " is out of range for an axis of size 5";
    EXPECT_TRUE(fails_with(ErrorKind::kInvalidArgument, message, [&] { run(program); }));
  }
}

/// Its libraries have no epilogues, and no convolution at all for groups.
class ModestDevice final : public simulator::SimulatedDevice {
 public:
  std::shared_ptr<const gpu::Routine> prepare(const gpu::Work& work) override {
    const auto* convolution = std::get_if<gpu::Convolution>(&work.kind);
    if (convolution != nullptr && (convolution->epilogue.has_bias || convolution->groups > 1))
      return nullptr;
    const auto* product = std::get_if<gpu::Gemm>(&work.kind);
    return product != nullptr && product->epilogue.has_bias ? nullptr
                                                            : SimulatedDevice::prepare(work);
  }
};

TEST_F(GpuPlans, WhatALibraryTurnsDownIsDoneInParts) {
  ModestDevice modest;
  device_ = &modest;
  const std::string dense = graph_.add(
      "Relu", {graph_.add("Conv", {fed(Shape{1, 2, 4}), constant({4, 2, 1}), constant({4})})});
  const std::string grouped =
      graph_.add("Conv", {dense, constant({4, 2, 1})}, {{"group", int64_t{2}}});
  const std::string y =
      graph_.add("Add", {graph_.add("MatMul", {grouped, constant({4, 3})}), constant({3})});
  const Program program = program_for({y});
  EXPECT_EQ(steps_of(program),
            "MemcpyFromHost cuda:Conv MemcpyToHost cpu:Conv MemcpyFromHost cuda:MatMul cuda:Add "
            "MemcpyToHost");
  EXPECT_TRUE(is_close(run(program)[0], expected({y})[0]));
}

TEST_F(GpuPlans, ARecordHasEveryStepAndCopyInOrder) {
  const std::string flat = graph_.add("Flatten", {graph_.add("Exp", {fed(Shape{40, 50, 2})})});
  const Program program = program_for({graph_.add("Sign", {flat})});
  RunRecord record{.start = now()};
  run(program, &record);
  std::string steps;
  Tick moment = record.start;
  for (const auto& [step, start, end, depth] : record.spans) {
    if (step == nullptr) continue;
    steps += step->op_type + (step->provider == kCudaProvider ? "@cuda " : "@cpu ");
    EXPECT_GE(start, moment);
    EXPECT_EQ(end == start, step->kernel == "view") << step->op_type;
    moment = end;
  }
  EXPECT_LE(moment, record.spans.back().end);
  EXPECT_EQ(steps, "MemcpyFromHost@cuda Exp@cuda Flatten@cuda MemcpyToHost@cuda Sign@cpu ");
}

TEST_F(GpuPlans, ThreadsShareAProgram) {
  const std::string y =
      graph_.add("Sign", {graph_.add("MatMul", {fed(Shape{4, 8}), constant({8, 8})})});
  const Program program = program_for({y});
  const Tensor answer = expected({y})[0];
  std::array<std::jthread, 4> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int turn = 0; turn < 20; ++turn) EXPECT_TRUE(is_close(run(program)[0], answer, 0));
    });
  }
}

}  // namespace
}  // namespace pellucid::test
