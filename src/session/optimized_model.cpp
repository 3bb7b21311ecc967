#include "session/optimized_model.h"

#include <unordered_set>
#include <utility>

#include "core/numeric/float_mode.h"
#include "core/system/memory_budget.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "formats/onnxruntime/translate.h"
#include "graph/inline_functions.h"
#include "graph/outline_functions.h"
#include "graph/subgraphs.h"
#include "ops/schema/registry.h"
#include "passes/weights.h"

namespace pellucid {
namespace {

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
/// and another engine may depend on it: after an operator that is unknown here.
void drop_inferable_types(Graph& graph) {
  std::unordered_set<std::string> opaque;
  for (Node& node : graph.nodes) {
    edit_subgraphs(node, drop_inferable_types);
    if (node.is_fused() || find_operator(node) != nullptr) continue;
    opaque.insert(node.outputs.begin(), node.outputs.end());
  }
  std::erase_if(graph.value_info,
                [&](const Declaration& value) { return !opaque.contains(value.name); });
}

std::string save(Model model, const SessionOptions& options) {
  if (options.optimization != OptimizationLevel::kNone) drop_inferable_types(model.graph);
  return write_onnx_file(options.optimized_model_path, outline_functions(std::move(model)));
}

}  // namespace

void flatten(Model& model, const SessionOptions& options) {
  model.graph = inline_functions(model);
  model.functions.clear();
  translate_dialects(model, options.nchwc_block);
}

Optimization optimize_model(Model& model, const SessionOptions& options,
                            SubnormalWeights subnormals) {
  const FloatModeScope scope(FloatMode::ieee());
  Optimization result;
  add_size(model.graph, result.before);
  result.passes = optimize(
      model.graph, {.level = options.optimization, .disabled_passes = options.disabled_passes});
  // Afterwards, since folding can make weights subnormal, and subnormal ones normal.
  if (subnormals == SubnormalWeights::kFlush) {
    result.flushed_weights = flush_subnormal_weights(model.graph);
  }
  add_size(model.graph, result.after);
  if (!options.optimized_model_path.empty()) result.data_path = save(model, options);
  return result;
}

Optimization optimize_file(const std::string& path, const SessionOptions& options,
                           SubnormalWeights subnormals) {
  Model model = read_onnx_file(path);
  try {
    flatten(model, options);
    return optimize_model(model, options, subnormals);
  } catch (const std::exception&) {
    rethrow_caught_in(path);
  }
}

}  // namespace pellucid
