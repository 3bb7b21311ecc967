#include "passes/optimizer.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>

#include "core/fail.h"
#include "graph/subgraphs.h"
#include "graph/unfuse.h"
#include "passes/passes.h"
#include "passes/quantize/quantized.h"

namespace pellucid {
namespace {

using enum OptimizationLevel;

constexpr std::array kPasses = {
    // First, so that an unused reader stops no rewrite. Later passes clear up after themselves.
    Pass{"remove_unused", kBasic, remove_unused},
    Pass{"fold_constants", kBasic, fold_constants},
    Pass{"fold_shapes", kBasic, fold_shapes},
    Pass{"dissolve_sequences", kBasic, dissolve_sequences},
    Pass{"remove_no_ops", kBasic, remove_no_ops},
    Pass{"remove_duplicates", kBasic, remove_duplicates},
    Pass{"gather_repeats", kBasic, gather_repeats},
    Pass{"collapse_chains", kBasic, collapse_chains},
    Pass{"fold_pads", kBasic, fold_pads},
    Pass{"fold_batch_norms", kBasic, fold_batch_norms},
    Pass{"fold_arithmetic", kBasic, fold_arithmetic},
    // Last, since the nodes that they add take their places only at the end of a round.
    Pass{"select_early", kBasic, select_early},
    Pass{"shrink_convolutions", kBasic, shrink_convolutions},
    Pass{"expose_lengths", kBasic, expose_lengths},
    Pass{"number_labels", kBasic, number_labels},
    Pass{"simplify_quantized", kBasic, simplify_quantized},
    Pass{"move_as_integers", kBasic, move_as_integers},
    Pass{"widen_halves", kExtended, widen_halves},
    // Each before those that would take a part of its formula: attention a Mul, an epilogue an Add.
    Pass{"fuse_integer_products", kExtended, fuse_integer_products},
    Pass{"fuse_integer_operators", kExtended, fuse_integer_operators},
    Pass{"fuse_quantized", kExtended, fuse_quantized},
    Pass{"fuse_activations", kExtended, fuse_activations},
    Pass{"fuse_norms", kExtended, fuse_norms},
    Pass{"fuse_rotations", kExtended, fuse_rotations},
    Pass{"fuse_attention", kExtended, fuse_attention},
    Pass{"fuse_epilogues", kExtended, fuse_epilogues},
    Pass{"fuse_requantization", kExtended, fuse_requantization},
    Pass{"fuse_convolutions", kExtended, fuse_convolutions},
    Pass{"fuse_elementwise", kExtended, fuse_elementwise},
};

/// Exported models need two to four. The bound keeps the time linear for any graph.
constexpr int kMostRounds = 32;

void require_known(const std::string& name, std::span<const Pass> passes) {
  if (std::ranges::find(passes, name, &Pass::name) != passes.end()) return;
  std::string known;
  for (const Pass& pass : passes) known += (known.empty() ? "" : ", ") + std::string(pass.name);
  fail(ErrorKind::kInvalidArgument, "there is no pass '{}'; the passes are {}", name, known);
}

/// Passes that run together, with their reports.
class Phase {
 public:
  void add(const Pass& pass) {
    passes_.push_back(pass);
    reports_.push_back({.name = std::string(pass.name)});
  }

  /// Runs each pass once on the graph and on its subgraphs. Returns whether anything changed.
  bool run_round(GraphEditor& editor) {
    for (PassReport& report : reports_) report.near_misses.clear();
    return !passes_.empty() && run_on(editor);
  }

  const std::vector<PassReport>& reports() const { return reports_; }

 private:
  bool run_on(GraphEditor& editor) {
    int rewrites = 0;
    for (size_t i = 0; i < passes_.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      const int count = passes_[i].run(editor);
      reports_[i].rewrites += count;
      editor.report_to(reports_[i]);
      const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
      reports_[i].nanoseconds += time.count();
      rewrites += count;
    }
    // Afterwards, so that subgraphs gain from the constants folded around them.
    rewrites += editor.rewrite_each([&](const Node& node) { return run_inside(editor, node); });
    // What only a subgraph read has gone with that read.
    editor.report_to(reports_.front());
    return rewrites > 0;
  }

  bool run_inside(GraphEditor& editor, const Node& node) {
    int subgraphs = 0;
    for_each_subgraph(node, [&](const Graph& /*subgraph*/) { ++subgraphs; });
    if (subgraphs == 0) return false;
    Node edited = node;
    bool changed = false;
    edit_subgraphs(edited, [&](Graph& subgraph) {
      GraphEditor inner(subgraph, &editor);
      changed |= run_on(inner);
      inner.finish();
    });
    if (changed) editor.replace(node, std::move(edited));
    return changed;
  }

  std::vector<Pass> passes_;
  std::vector<PassReport> reports_;
};

void simplify(Phase& simplification, GraphEditor& editor, const OptimizerOptions& options) {
  editor.folding_budget().keeps_packed_gemms =
      options.level >= kExtended &&
      std::ranges::count(options.disabled_passes, "fuse_quantized") == 0;
  editor.folding_budget().bytes_of_node = options.most_growth;
  for (int round = 0; round < kMostRounds && simplification.run_round(editor); ++round) {
    editor.refresh();
  }
}

void count_nodes(const Graph& graph, int sign, std::map<std::string, int>& counts) {
  for (const Node& node : graph.nodes) {
    counts[node.op_type] += sign;
    for_each_subgraph(node, [&](const Graph& subgraph) { count_nodes(subgraph, sign, counts); });
  }
}

/// Runs widen_halves, which enters subgraphs by itself and leaves the nodes that it adds in groups.
/// If it rewrites anything, `editor` has finished.
PassReport widen(const Pass& pass, Graph& graph, GraphEditor& editor) {
  const auto start = std::chrono::steady_clock::now();
  std::map<std::string, int> changes;
  count_nodes(graph, -1, changes);
  PassReport report{.name = std::string(pass.name), .rewrites = pass.run(editor)};
  editor.report_to(report);
  if (report.rewrites > 0) {
    editor.finish();
    unfuse(graph);
    count_nodes(graph, 1, changes);
    std::erase_if(changes, [](const auto& change) { return change.second == 0; });
    report.node_changes = std::move(changes);
  }
  report.nanoseconds = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  return report;
}

}  // namespace

std::span<const Pass> all_passes() { return kPasses; }

std::vector<PassReport> optimize(Graph& graph, const OptimizerOptions& options,
                                 std::span<const Pass> passes) {
  const std::vector<std::string>& disabled = options.disabled_passes;
  for (const std::string& name : disabled) require_known(name, passes);
  if (options.level == kNone) return {};

  Phase simplification;
  const Pass* widening = nullptr;
  Phase fusion;
  for (const Pass& pass : passes) {
    if (pass.level > options.level) continue;
    if (std::ranges::find(disabled, pass.name) != disabled.end()) continue;
    if (pass.run == widen_halves) {
      widening = &pass;
    } else {
      (pass.level <= kBasic ? simplification : fusion).add(pass);
    }
  }

  // Fusion only groups the nodes of a graph that is as simple as it gets. So the bodies, put back
  // in their places, leave nothing to simplify, and are grouped in the same way again.
  unfuse(graph);
  std::optional<GraphEditor> editor(std::in_place, graph);
  simplify(simplification, *editor, options);
  // Between two simplifications: the first reveals types and constants, and the second does what is
  // done only in float32.
  std::optional<PassReport> widened;
  if (widening != nullptr) widened = widen(*widening, graph, *editor);
  if (widened && widened->rewrites > 0) simplify(simplification, editor.emplace(graph), options);
  fusion.run_round(*editor);
  editor->finish();

  std::vector<PassReport> reports = simplification.reports();
  if (widened) reports.push_back(std::move(*widened));
  reports.insert(reports.end(), fusion.reports().begin(), fusion.reports().end());
  return reports;
}

std::vector<PassReport> optimize(Graph& graph, const OptimizerOptions& options) {
  return optimize(graph, options, kPasses);
}

}  // namespace pellucid
