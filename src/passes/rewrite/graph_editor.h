#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/rename.h"
#include "ops/shapes/inference.h"
#include "passes/optimizer.h"

namespace pellucid {

/// Answers questions about a graph, and edits it so that the answers stay true. The graph is
/// indexed and inferred once; after that an edit costs only as much as what it touches.
///
/// Nodes are passed as the references that the editor handed out. A subgraph's use of a value
/// counts as a read by the node that holds the subgraph.
class GraphEditor {
 public:
  /// Looks at one node, and says whether it rewrote anything.
  using Rule = std::function<bool(const Node&)>;
  enum class Order { kForward, kBackward };

  /// `outer` edits the graph around a subgraph. `graph` is not usable again until finish().
  explicit GraphEditor(Graph& graph, GraphEditor* outer = nullptr);
  void finish();
  /// Infers the graph anew, which may show more than before the edits. References to nodes end.
  void refresh();

  const std::vector<Initializer>& initializers() const { return graph_.initializers; }

  const Fact& fact(const std::string& name) const;
  /// The facts of a node's inputs, for Inputs<Fact>.
  std::vector<const Fact*> input_facts(const Node& node) const;
  /// Whether the node's shape rule accepted it, so that its inputs and attributes can be trusted.
  bool is_checked(const Node& node) const;
  /// The rank, or 0 when it is unknown.
  int least_rank(const std::string& name) const;
  /// Null unless the value is the same in every run; an input's default is not.
  const Tensor* constant(const std::string& name) const;

  /// Null for inputs, initializers and values of an outer graph.
  const Node* producer(const std::string& name) const;
  /// Whether the value is read or is an output of the graph.
  bool is_used(const std::string& name) const;
  /// The node that reads the value, if that one read is its only use.
  const Node* sole_reader(const std::string& name) const;
  /// Whether nothing but `nodes` uses the value.
  bool is_used_only_by(const std::string& name, const std::vector<const Node*>& nodes) const;

  /// One entry for each read, in graph order.
  std::vector<const Node*> readers(const std::string& name) const;
  /// Why is_used_only_by() is false, to end a sentence: "is also read by node 'a' (Add)".
  std::string other_use(const std::string& name, const std::vector<const Node*>& nodes) const;

  /// Offers each node to `rule`, and returns how many it rewrote. After each rewrite, the nodes and
  /// constants that it left unused are removed. The edits below are for rules to make.
  int rewrite_each(const Rule& rule, Order order = Order::kForward);

  /// Puts in the place of `node` one that computes the same outputs.
  void replace(const Node& node, Node replacement);
  /// Turns the outputs of `node` into constants.
  void replace(const Node& node, const std::vector<Tensor>& values);
  /// Removes a node whose first output equals `source`, and whose others are unused. Declines when
  /// only that node can give an output of the graph its name.
  bool bypass(const Node& node, const std::string& source);
  /// Removes a node whose outputs all equal those of the earlier `twin`. May decline, as bypass().
  bool merge(const Node& node, const Node& twin);
  /// A name that no value has.
  std::string fresh_name(const std::string& stem);
  /// Stores a constant that a node is about to read, and returns its fresh name.
  std::string new_constant(const std::string& stem, Tensor constant);
  /// Stores what one reader of the constant `name` is about to read instead, and returns its name:
  /// the same unless the constant is shared.
  std::string revise_constant(const std::string& name, Tensor revised);
  /// Records more than inference knew at first.
  void refine(const std::string& name, Fact fact);

  /// Removes every node and constant that no output depends on, and returns their number.
  int remove_unused();

  /// What folding may still do in the main graph and its subgraphs. docs/limits.md has the amounts.
  struct FoldingBudget {
    /// To add to the constants.
    int64_t elements = 0;
    /// In arithmetic operations.
    int64_t work = 0;
    /// Whether what a fused::kPackedGemm or kTiedGather will take in is left for that.
    bool keeps_packed_gemms = false;
    /// OptimizerOptions::most_growth.
    int64_t bytes_of_node = std::numeric_limits<int64_t>::max();
  };
  FoldingBudget& folding_budget();

  /// Records why `node` is left as it is. Returns false, for a rule to pass on.
  bool decline(const Node& node, std::string reason);
  /// Moves into `report` the node changes and near misses since the last call.
  void report_to(PassReport& report);

 private:
  static constexpr size_t kNowhere = static_cast<size_t>(-1);

  /// A node's position, and one of its slots: its inputs, followed by its captures.
  using Read = std::pair<size_t, size_t>;

  struct Value {
    size_t producer = kNowhere;
    size_t initializer = kNowhere;
    bool is_input = false;
    bool is_output = false;
    std::set<Read> reads;
  };

  const Value& value(const std::string& name) const;
  size_t position(const Node& node) const;
  void add_constant(const std::string& name, Tensor constant);

  void index();
  void link(size_t at);
  void unlink(size_t at);
  void remove(size_t at);
  int remove_abandoned();
  bool has_used_output(size_t at);
  void redirect_reads(const std::string& from, const std::string& to);
  void update_subgraphs();

  Graph& graph_;
  GraphEditor* outer_;
  Facts facts_;
  std::unordered_map<std::string, Value> values_;
  /// By position. A removed node keeps its place until finish(), so that references stay valid.
  std::vector<bool> removed_;
  std::vector<std::vector<std::string>> captures_;
  std::vector<size_t> used_output_;
  /// Nodes whose subgraphs still use old names. Renaming copies a subgraph, so it is done once for
  /// each pass.
  std::set<size_t> stale_subgraphs_;
  /// Values that may have lost their last use.
  std::vector<std::string> abandoned_;
  /// Made on first use by the outermost editor, which serves all its subgraphs.
  std::optional<FreshNames> fresh_names_;
  FoldingBudget folding_budget_;
  std::map<std::string, int> node_changes_;
  std::vector<NearMiss> near_misses_;
};

}  // namespace pellucid
