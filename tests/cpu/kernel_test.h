#pragma once

#include <limits>
#include <map>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "cpu/instruction_sets.h"
#include "profile/run_record.h"
#include "support/graph_builder.h"
#include "support/tensors.h"

namespace pellucid::test {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A small graph with its inputs.
class Trial {
 public:
  explicit Trial(Random& random, int opset = 21) : graph(opset), random_(random) {}

  std::string input(const Tensor& value);
  std::string input(const Shape& shape) { return input(random_.tensor(shape)); }
  /// An input whose axes lie in memory in a random order.
  std::string shuffled_input(const Shape& shape);
  std::string constant(const Shape& shape) { return graph.constant(random_.tensor(shape)); }
  /// Adds a random bias, residual and activation after `product`, a Conv or a MatMul of two
  /// matrices, and has them fused with it.
  std::string add_epilogue(const std::string& product, const Shape& shape, int channel_axis,
                           bool may_add_bias);

  /// Has `first` and all that follows from it fused. `roles` names the inputs that attributes of
  /// those names point to.
  void fuse_from(const std::string& first, std::string_view kind, Attributes attributes = {},
                 std::map<std::string, std::string> roles = {});

  /// Has the last two nodes of the fused node's body fused with each other.
  void nest_last_two(std::string_view kind, Attributes attributes);

  Graph build(const std::string& output) const;

  GraphBuilder graph;
  std::map<std::string, Tensor> feeds;
  /// Whether the optimizer does the fusing.
  bool optimizes = false;

 private:
  Random& random_;
  std::string first_fused_;
  Node fused_;
  Node nested_;
  std::map<std::string, std::string> roles_;
};

/// Runs once for each instruction set that the processor has.
class KernelTest : public testing::TestWithParam<cpu::InstructionSet> {
 protected:
  int64_t lanes() const { return GetParam().kernels->lanes; }

  Tensor run(const Trial& trial, const std::string& output, int threads = 1, bool tune = true,
             RunRecord* record = nullptr, const Tensor* target = nullptr) const;

  /// Requires that the kernel of this name, or one of "this|that", computes `output` as the
  /// reference kernels do, with the same bits on any number of threads and at any address.
  void check(const Trial& trial, const std::string& output, std::string_view kernel,
             double tolerance = 1e-5) const;

  Random random{7};
};

/// Also runs for the sets that only add dot products of integers.
class IntegerKernelTest : public KernelTest {};

}  // namespace pellucid::test

namespace pellucid::cpu {

inline void PrintTo(const InstructionSet& set, std::ostream* out) { *out << set.name; }

}  // namespace pellucid::cpu
