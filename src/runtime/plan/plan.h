#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/node.h"
#include "ops/shapes/fact.h"
#include "profile/step_kinds.h"
#include "runtime/plan/operand.h"
#include "runtime/plan/placement.h"
#include "runtime/weights/weight.h"

namespace pellucid {

struct Buffer {
  enum class Home {
    kArena,     ///< At `position` bytes into the run's arena.
    kHeap,      ///< Allocated in each run, because it outlives the plan's steps.
    kArgument,  ///< The plan's argument number `position`.
    kConstant,  ///< `constant`.
  };

  Home home = Home::kArena;
  size_t bytes = 0;
  size_t position = 0;
  /// The plain elements of `weight`, which stay in memory for as long as the plan holds them.
  Tensor constant;
  Weight weight;
  /// The first and the last moment at which it is used. See Step::moment.
  int first = 0;
  int last = 0;
  /// Whether it is written over a buffer whose last moment is its first.
  bool in_place = false;
  /// Whether its home is in the accelerator's memory. Kernels there use only the arena and the
  /// constants, so that their addresses are the same in every run.
  bool on_device = false;
  /// For a constant on the device, its copy there.
  Tensor uploaded;
};

/// Where an action works.
enum class Side { kHost, kDevice, kBetween };

/// Actions of one side. They begin where the previous stretch ends.
struct Stretch {
  Side side = Side::kHost;
  size_t actions_end = 0;
};

struct PlannedValue {
  /// Has the elements of a large weight only if planning has read them.
  Fact fact;
  /// Set if the value is known while planning.
  Weight weight;
  /// Where it lies, then the copies made of it in other layouts or memories. Empty for a known
  /// value that no action reads.
  std::vector<Operand> forms;
};

/// What a profile shows as one event.
struct Step {
  /// The node that it runs or, for a copy, serves. Null for the copy of an output that no node
  /// makes.
  const Node* node = nullptr;
  StepKind kind = StepKind::kCompute;
  std::string kernel;
  /// Its actions end here, and begin where the previous step's end. A view has none.
  size_t actions_end = 0;
  /// For a layout copy or a transfer between memories, the value copied.
  std::string_view copied;
  /// Counts the nodes planned. A copy has the moment of the node that it serves.
  int moment = 0;
  /// 0 unless its algorithm does other arithmetic than the direct method.
  int64_t executed_flops = 0;
  /// See Backend::provider().
  std::string_view provider;
  /// For a copy: its operator in a profile, and which of the value's forms it makes.
  std::string_view copy_type;
  size_t form = 0;
};

/// A row-major value that the plan hands on.
struct Result {
  std::string_view name;
  Operand operand;
  /// Whether it fills a heap buffer that nothing else uses.
  bool exclusive = false;
};

/// Where planning starts: at the top of the graph, or after a node that it had to wait for.
struct PlanStart {
  size_t node = 0;
  /// The values that arrive with each run.
  std::vector<std::string_view> arguments;
  /// Values that earlier planning worked out.
  std::vector<std::pair<std::string_view, Weight>> known;
  /// The outputs asked for, and by node whether they need it.
  std::vector<std::string_view> requested;
  std::shared_ptr<const std::vector<bool>> needed;
  /// Of `arguments` and `requested`.
  Placement placement;
};

/// A stretch of the graph with every shape, kernel and address fixed. Names point into the graph.
struct Plan {
  std::vector<Action> actions;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  std::vector<Stretch> stretches;
  size_t arena_bytes = 0;
  size_t device_arena_bytes = 0;
  bool uses_device = false;
  /// The nanoseconds of its making that went into packing weights.
  int64_t packing_time = 0;
  std::unordered_map<std::string_view, PlannedValue> values;

  /// The requested outputs or, before a graph break, the values that the rest of the graph reads.
  std::vector<Result> results;
  /// Set when the plan stops before node `resume->node - 1`, whose output shapes depend on data.
  /// The arguments from there on are `results`, then that node's outputs.
  std::optional<PlanStart> resume;
};

}  // namespace pellucid
