#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/link/placement.h"
#include "runtime/plan/fragment.h"
#include "runtime/plan/task.h"

namespace pellucid {

/// A row-major value that the plan hands on.
struct Result {
  std::string_view name;
  Operand operand;
  size_t bytes = 0;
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
  /// The positions of the graph's outputs that are asked for.
  std::vector<int> requested;
  /// By node, whether they need it. Null until a plan has worked that out.
  std::shared_ptr<const std::vector<bool>> needed;
  /// Of `arguments` and `requested`.
  Placement placement;
};

/// How a plan's fragments are joined. Plans that differ only in sizes share one.
struct Skeleton {
  /// The place of one fragment. Its entries in the tables below start at these positions.
  struct Part {
    const Task* task = nullptr;
    /// The task's or, for a result, the node that a copy is put down to.
    const Node* node = nullptr;
    int slot = 0;
    int value = 0;
    int action = 0;
    int moment = 0;
    /// For a result: its position, and whether it is the first in a buffer that the plan allocates.
    int result = 0;
    bool owns_buffer = false;
  };

  /// A known value or an argument that the plan starts with.
  struct Entry {
    int value = 0;
    int buffer = Address::kNowhere;
  };

  /// The nodes, then the results.
  std::vector<Part> parts;
  /// For each buffer of each part, the plan's buffer.
  std::vector<int> slots;
  /// For each value of each part, its position in `names`.
  std::vector<int> values;
  std::vector<std::string_view> names;
  std::vector<Stretch> stretches;
  bool uses_device = false;

  /// With no weights in `known`.
  PlanStart start;
  /// For `start.known`, then for `start.arguments`. Nothing for an argument that is not given.
  std::vector<std::optional<Entry>> entries;
  /// Before a graph break, the values that the next node reads, and those of `Plan::resume.known`.
  std::vector<int> awaited_values;
  std::vector<int> known_values;
};

/// A fragment's action at its place in a plan.
struct PlacedAction {
  const Action* action = nullptr;
  const Node* node = nullptr;
  /// Where the fragment's own table starts in Frame::buffers.
  size_t first_address = 0;

  /// An error that does not name a node yet names this one.
  void operator()(Frame frame) const;
};

/// A stretch of the graph with every shape, kernel and address fixed. Names point into the graph.
/// A run's Frame has the address of each buffer, and then that of each of the skeleton's slots.
struct Plan {
  std::shared_ptr<const Skeleton> skeleton;
  /// For each of the skeleton's parts, and for each of its entries.
  std::vector<const Fragment*> fragments;
  std::vector<SharedState> entries;
  std::vector<PlacedAction> actions;
  std::vector<Buffer> buffers;
  size_t arena_bytes = 0;
  size_t device_arena_bytes = 0;
  /// The nanoseconds of its making that went into packing weights.
  int64_t packing_time = 0;

  /// The requested outputs or, before a graph break, the values that the rest of the graph reads.
  std::vector<Result> results;
  /// Set when the plan stops before node `resume->node - 1`, whose output shapes depend on data.
  /// The arguments from there on are `results`, then that node's outputs. Both those results and
  /// the known values are sorted by name.
  std::optional<PlanStart> resume;
  /// The states of what that node reads, and their buffers, as in a fragment.
  std::vector<SharedState> awaited_states;
  std::vector<int> awaited_buffers;

  /// These own the fragments. Successive plans share the first, which saves counting a reference to
  /// every fragment for every length. The second has, by part, those that stand in for one of
  /// the first, which lives on meanwhile.
  std::shared_ptr<const std::vector<std::shared_ptr<const Fragment>>> settled;
  std::vector<std::pair<size_t, std::shared_ptr<const Fragment>>> replaced;

  /// Fills in the actions, the sizes of the buffers and the result of a part from its fragment.
  void place(size_t part, const Fragment& fragment);
  /// Makes `settled` own every fragment.
  void settle();
};

}  // namespace pellucid
