#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/link/plan.h"
#include "runtime/plan/fragment_cache.h"

namespace pellucid {

using ConstantStates = std::unordered_map<std::string_view, SharedState>;

/// Joins fragments into a plan: follows the state of each value from node to node, and gives the
/// fragments' buffers their places and lifetimes.
class Linker {
 public:
  /// Only the types and shapes of `arguments` matter.
  Linker(FragmentCache& cache, const ConstantStates& constants, const PlanStart& start,
         std::span<const Tensor* const> arguments);

  /// False, having added nothing, for a node that must run between two plans.
  bool add_node(const Task& task);
  /// After all nodes. A copy that this takes is put down to `node`.
  void add_result(std::string_view name, const Node* node, bool on_device = false);
  /// Instead of results: ends the plan before `awaited`, and fills in the values of `resume`.
  void add_break(const Task& awaited, PlanStart resume,
                 const std::function<bool(std::string_view)>& is_read_later);
  Plan finish() &&;

 private:
  struct Value {
    SharedState state;
    /// For each of its forms.
    std::vector<int> buffers;
    /// Whether every plan of the graph can look it up, or makes its own, as of a Concat's whole.
    bool is_constant = false;
  };

  int define(std::string_view name, Value value);
  int number_of(std::string_view name);
  std::vector<int> values_read_by(const Task& task);
  /// Fills the three tables that follow `values_`.
  void gather_inputs(std::span<const int> values);
  bool add_part(const Task& task, const Node* node, std::vector<int> values);
  /// False if an earlier If has used one of them: a plan has one value for each name.
  bool claim_branch_names(const Fragment& fragment);
  /// Returns the plan's buffer for each of the fragment's.
  std::span<const int> add_buffers(const Fragment& fragment);
  void add_actions(const Fragment& fragment);

  FragmentCache& cache_;
  const ConstantStates& constants_;
  Skeleton skeleton_;
  Plan plan_;
  std::vector<std::shared_ptr<const Fragment>> fragments_;
  int moment_ = 0;
  std::unordered_map<std::string_view, int> numbers_;
  std::vector<Value> values_;
  std::unordered_set<std::string_view> branch_names_;

  // Of the part at hand: its inputs as the cache takes them, and the plan's buffer for each of
  // their buffers.
  std::vector<const ValueState*> input_states_;
  std::vector<int> input_buffers_;
  std::vector<int> imported_;
};

}  // namespace pellucid
