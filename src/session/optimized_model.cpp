#include "session/optimized_model.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "core/numeric/float_mode.h"
#include "core/system/memory_budget.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "formats/onnxruntime/translate.h"
#include "graph/fix_dimensions.h"
#include "graph/inline_functions.h"
#include "graph/outline_functions.h"
#include "graph/subgraphs.h"
#include "ops/schema/registry.h"
#include "passes/weights.h"

namespace pellucid {
namespace {

/// The least that a node takes in a file, which folding it frees.
constexpr int64_t kBytesOfNode = 16;

void add_size(const Graph& graph, GraphSize& size) {
  size.nodes += graph.nodes.size();
  for (const Initializer& each : graph.initializers) {
    size.initializer_bytes += each.value.byte_size();
  }
  for (const Node& node : graph.nodes) {
    for_each_subgraph(node, [&](const Graph& subgraph) { add_size(subgraph, size); });
  }
}

/// A rewrite can give a name another shape, so a declared type stays only where no pass has been
/// and another engine may depend on it: after an operator that is unknown here, or there.
void drop_inferable_types(Graph& graph) {
  std::unordered_set<std::string> opaque;
  for (Node& node : graph.nodes) {
    edit_subgraphs(node, drop_inferable_types);
    const bool is_standard =
        find_operator(node) != nullptr && node.domain != kMicrosoftDomain && !node.custom;
    if (node.is_fused() || is_standard) continue;
    opaque.insert(node.outputs.begin(), node.outputs.end());
  }
  std::erase_if(graph.value_info,
                [&](const Declaration& value) { return !opaque.contains(value.name); });
}

/// Whether the graph has an operator of ONNX Runtime that no standard ones stand for.
bool is_unportable(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    bool found = node.domain == kMicrosoftDomain && find_operator(node) != nullptr;
    for_each_subgraph(node, [&](const Graph& subgraph) { found |= is_unportable(subgraph); });
    return found;
  });
}

void inline_and_drop_functions(Model& model) {
  model.graph = inline_functions(model);
  model.functions.clear();
}

OptimizerOptions optimizer_options(const SessionOptions& options) {
  return {.level = options.optimization, .disabled_passes = options.disabled_passes};
}

}  // namespace

void flatten(Model& model, const SessionOptions& options) {
  inline_and_drop_functions(model);
  translate_dialects(model, options.nchwc_block);
}

std::vector<PassReport> optimize_flattened(Model& model, const SessionOptions& options) {
  const FloatModeScope scope(FloatMode::ieee());
  return optimize(model.graph, optimizer_options(options));
}

Optimization optimize_model(Model model, const SessionOptions& options,
                            SubnormalWeights subnormals) {
  const FloatModeScope scope(FloatMode::ieee());
  const bool saves = !options.optimized_model_path.empty();
  inline_and_drop_functions(model);
  // Translating, widening and fusing would make such a file larger, and slower in ONNX Runtime,
  // without making it portable.
  const bool only_simplifies = saves && is_unportable(model.graph);
  OptimizerOptions chosen = optimizer_options(options);
  if (only_simplifies) {
    chosen.level = std::min(chosen.level, OptimizationLevel::kBasic);
    chosen.most_growth = kBytesOfNode;
    chosen.disabled_passes.emplace_back("expose_lengths");  // It serves our planner alone.
  } else {
    translate_dialects(model, options.nchwc_block);
    if (saves) chosen.most_growth = kMostSavedGrowth;
  }
  fix_dimensions(model.graph, options.dimensions_by_name, options.dimensions_by_denotation);

  Optimization result;
  add_size(model.graph, result.before);
  result.passes = optimize(model.graph, chosen);
  // Afterwards, since folding can make weights subnormal, and subnormal ones normal.
  if (subnormals == SubnormalWeights::kFlush) {
    result.flushed_weights = flush_subnormal_weights(model.graph);
  }
  add_size(model.graph, result.after);
  if (!saves) return result;
  if (options.optimization != OptimizationLevel::kNone) drop_inferable_types(model.graph);
  const UnnamedNodes unnamed = only_simplifies ? UnnamedNodes::kLeave : UnnamedNodes::kName;
  result.data_path =
      write_onnx_file(options.optimized_model_path, outline_functions(std::move(model), unnamed));
  return result;
}

Optimization optimize_file(const std::string& path, const SessionOptions& options,
                           SubnormalWeights subnormals) {
  Model model = read_onnx_file(path);
  try {
    return optimize_model(std::move(model), options, subnormals);
  } catch (const std::exception&) {
    rethrow_caught_in(path);
  }
}

}  // namespace pellucid
