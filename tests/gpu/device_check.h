#pragma once

#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "gpu/lowering/gpu_backend.h"
#include "gpu/simulator/simulated_device.h"
#include "pellucid/session.h"
#include "runtime/plan/plan_description.h"
#include "runtime/program.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid::test {

/// A graph in the making, with values for its inputs, and programs that run it on a simulated GPU.
class DeviceCheck : public testing::Test {
 protected:
  /// A new input of the graph.
  std::string fed(Tensor value);
  std::string fed(const Shape& shape) { return fed(random_.tensor(shape)); }
  std::string constant(const Shape& shape) { return graph_.constant(random_.tensor(shape)); }
  /// A value of this shape whose axes are in a random order in memory, and which may have gaps.
  std::string strided(const Shape& shape);
  Shape random_shape(int64_t least_rank, int64_t most_rank, int64_t longest);

  /// Of the graph as it stands, optimized if `tune` says so.
  Program program_for(const std::vector<std::string>& outputs, bool tune = true);
  std::vector<Tensor> run(const Program& program, RunRecord* record = nullptr,
                          const Placement& placement = {}) const;
  PlanDescription plan_of(const Program& program) const;
  /// "cuda:Relu cpu:Sign": all steps but the views.
  std::string steps_of(const Program& program) const;
  std::vector<Tensor> expected(const std::vector<std::string>& outputs) const;

  /// Expects the reference kernels' answer, with the device doing all the work, and starts a new
  /// graph.
  void expect_on_device(const std::string& output, double tolerance = 1e-5);

  simulator::SimulatedDevice simulated_;
  gpu::Device* device_ = &simulated_;
  GpuOptions options_;
  Random random_{1};
  GraphBuilder graph_;
  std::vector<Tensor> inputs_;
};

}  // namespace pellucid::test
