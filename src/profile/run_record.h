#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "pellucid/tensor.h"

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

/// Describes one step of a plan. The first five fields are those of its main source node.
struct StepInfo {
  std::string name;
  std::string op_type;
  std::string domain;
  int node_index = 0;
  std::vector<std::string> source_nodes;
  /// The algorithm chosen.
  std::string kernel;
  std::string provider;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  int64_t flops = 0;
};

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
  /// In order of their ends, so a step follows the spans of its subgraph.
  std::vector<Span> spans;
  /// Keeps alive what the spans point to.
  std::vector<std::shared_ptr<const StepTable>> tables;
};

}  // namespace pellucid
