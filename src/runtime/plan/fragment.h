#pragma once

#include <cstdint>
#include <forward_list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/system/memory_budget.h"
#include "graph/node.h"
#include "profile/arithmetic.h"
#include "profile/step_kinds.h"
#include "runtime/plan/value_state.h"

namespace pellucid {

/// Where an action works.
enum class Side { kOnHost, kOnDevice, kBetween };

/// Actions of one side. They begin where the previous stretch ends.
struct Stretch {
  Side side = Side::kOnHost;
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

using PlannedValues = std::unordered_map<std::string_view, PlannedValue>;

/// What a profile shows as one event.
struct Step {
  /// The node that it runs or, for a copy, serves. Null for the copy of an output that no node
  /// makes.
  const Node* node = nullptr;
  StepKind kind = StepKind::kCompute;
  std::string kernel;
  Arithmetic arithmetic = Arithmetic::kFloat32;
  /// Its actions end here, and begin where the previous step's end. A view has none.
  size_t actions_end = 0;
  /// For a layout copy or a transfer between memories, the value copied.
  std::string_view copied;
  /// Counts the nodes planned, from 1. A copy has the moment of the node that it serves.
  int moment = 0;
  /// 0 unless its algorithm does other arithmetic than the direct method.
  int64_t executed_flops = 0;
  /// See Backend::provider().
  std::string_view provider;
  /// For a copy: its operator in a profile, and which of the value's forms it makes.
  std::string_view copy_type;
  size_t form = 0;
};

/// The plan of one node for one state of its inputs. It numbers its buffers and moments by itself,
/// so every plan, and every node like that one, can use it wherever those states come up.
struct Fragment : std::enable_shared_from_this<Fragment> {
  // What PlanBuilder makes. Names are those of `node`.

  std::vector<Action> actions;
  std::vector<Stretch> stretches;
  std::vector<Step> steps;
  int moments = 0;
  /// The first `imports` hold its inputs, and have `last` 0 unless it reads them.
  std::vector<Buffer> buffers;
  int imports = 0;
  std::forward_list<Embedded> constants;
  PlannedValues values;
  /// For a fragment that hands on a result instead of running a node.
  Operand result;
  /// For an If, the branches that have become part of it.
  std::vector<const Graph*> branches;
  /// Whether its actions speak of `node`, so that no other node may use it.
  bool is_private = false;
  /// The nanoseconds of its making that went into packing weights.
  int64_t packing_time = 0;

  // What FragmentCache adds.

  /// The one that it was made for.
  const Node* node = nullptr;
  int node_class = 0;
  /// The states of the values that it reads, and the buffer of each of their forms.
  std::vector<SharedState> before;
  std::vector<int> buffers_before;
  /// The same afterwards, for those values and then for its outputs.
  std::vector<SharedState> after;
  std::vector<int> buffers_after;
  /// All about it that a plan's structure depends on, which leaves out sizes. Where two fragments
  /// have the same, one can take the other's place.
  std::vector<int64_t> wiring;
  /// For the large tables in its actions.
  Reservation tables;
};

}  // namespace pellucid
