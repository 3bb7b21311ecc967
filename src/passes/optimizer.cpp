#include "passes/optimizer.h"

#include <array>

#include "graph/subgraphs.h"
#include "passes/passes.h"

namespace pellucid {
namespace {

using enum OptimizationLevel;

constexpr std::array kPasses = {
    // First, so that an unused reader stops no rewrite. Later passes clear up after themselves.
    Pass{"remove_unused", kBasic, remove_unused},
    Pass{"fold_constants", kBasic, fold_constants},
    Pass{"remove_no_ops", kBasic, remove_no_ops},
    Pass{"fold_batch_norms", kBasic, fold_batch_norms},
    // Before the epilogues, which would take the Sigmoid or Add of an activation.
    Pass{"fuse_activations", kExtended, fuse_activations},
    Pass{"fuse_epilogues", kExtended, fuse_epilogues},
};

class Optimizer {
 public:
  explicit Optimizer(OptimizationLevel level) : level_(level) {}

  /// Returns whether anything changed.
  bool run(Graph& graph, GraphEditor* outer) const {
    GraphEditor editor(graph, outer);
    // Subgraphs gain from the constants folded around them, and may then let go of a value that
    // stood in the way of a rewrite here.
    const int rewrites = run_passes(editor);
    const int changed_nodes =
        editor.rewrite_each([&](const Node& node) { return run_on_subgraphs(editor, node); });
    if (changed_nodes > 0) run_passes(editor);
    editor.finish();
    return rewrites + changed_nodes > 0;
  }

 private:
  int run_passes(GraphEditor& editor) const {
    int rewrites = 0;
    for (const Pass& pass : kPasses) {
      if (pass.level <= level_) rewrites += pass.run(editor);
    }
    return rewrites;
  }

  bool run_on_subgraphs(GraphEditor& editor, const Node& node) const {
    int subgraphs = 0;
    for_each_subgraph(node, [&](const Graph& /*subgraph*/) { ++subgraphs; });
    if (subgraphs == 0) return false;
    Node edited = node;
    bool changed = false;
    edit_subgraphs(edited, [&](Graph& subgraph) { changed |= run(subgraph, &editor); });
    if (changed) editor.replace(node, std::move(edited));
    return changed;
  }

  OptimizationLevel level_;
};

}  // namespace

std::span<const Pass> all_passes() { return kPasses; }

void optimize(Graph& graph, OptimizationLevel level) {
  if (level != kNone) Optimizer(level).run(graph, nullptr);
}

}  // namespace pellucid
