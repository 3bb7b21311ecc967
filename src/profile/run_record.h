#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pellucid/tensor.h"
#include "profile/arithmetic.h"
#include "profile/step_kinds.h"

namespace pellucid {

/// Nanoseconds on the monotonic clock.
using Tick = int64_t;

inline Tick now() {
  const auto since_start = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(since_start).count();
}

struct TensorInfo {
  ElementType type = ElementType::kUndefined;
  Shape shape;
  bool constant = false;
};

/// Memory that a run holds: a value, a copy of it in another layout, or a step's scratch.
struct LiveTensor {
  std::string name;
  /// Undefined for scratch.
  ElementType type = ElementType::kUndefined;
  Shape shape;
  size_t bytes = 0;
};

/// What a plan holds while one of its steps runs.
struct StepMemory {
  /// Inputs, activations and scratch.
  size_t live_bytes = 0;
  /// What they are. Listed only for the step at which its plan holds most.
  std::vector<LiveTensor> alive;
  /// The constants that no earlier step of the plan reads.
  size_t new_weight_bytes = 0;
};

/// One of the model's operators, and the part of a step's time that counts for it.
struct StepPart {
  std::string name;
  std::string op_type;
  std::string domain;
  int node_index = 0;
  double share = 0;
};

/// Describes one step of a plan. The first five fields are those of its main source node.
struct StepInfo {
  std::string name;
  std::string op_type;
  std::string domain;
  int node_index = 0;
  std::vector<std::string> source_nodes;
  StepKind kind = StepKind::kCompute;
  /// The algorithm chosen.
  std::string kernel;
  /// None for a step that only moves data or runs a reference kernel, and in others' traces.
  std::optional<Arithmetic> arithmetic;
  std::string provider;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Of the direct method.
  int64_t flops = 0;
  /// Of the algorithm chosen.
  int64_t executed_flops = 0;
  /// The least that it must read and write, and how much of that is constants, as packed.
  size_t bytes = 0;
  size_t weight_bytes = 0;
  StepMemory memory;
  /// Empty if all its time counts for its main node. An attention or a norm is one part, and the
  /// nodes of an elementwise chain have estimated shares.
  std::vector<StepPart> parts;
  /// Those that decide its cost: "kernel 3×3, stride 2".
  std::string attributes;
  /// Of `executed_flops`, what multiplies padding.
  double padding_share = 0;
};

inline bool computes_on_cpu(const StepInfo& step) {
  return step.provider == kCpuProvider && computes(step.kind);
}

/// The operator under which a step is listed.
inline const std::string& listed_operator(const StepInfo& step) {
  return step.parts.size() == 1 ? step.parts.front().op_type : step.op_type;
}

using StepTable = std::vector<StepInfo>;

/// A stretch of time within a run.
struct Span {
  /// Null for the execution of a whole graph or subgraph.
  const StepInfo* step = nullptr;
  Tick start = 0;
  Tick end = 0;
  /// 0 for the main graph's steps and its execution; one more inside each subgraph.
  int depth = 0;
};

/// The clock readings of one run, which the executor fills in.
struct RunRecord {
  Tick start = 0;
  Tick end = 0;
  /// What the run spent on making plans, and on packing weights for them.
  Tick planning = 0;
  Tick packing = 0;
  /// And on describing new plans, which only a profiled run does.
  Tick describing = 0;
  /// In order of their ends, so a step follows the spans of its subgraph.
  std::vector<Span> spans;
  /// Keeps alive what the spans point to.
  std::vector<std::shared_ptr<const StepTable>> tables;
};

}  // namespace pellucid
