// A node that makes strings is a graph break, on its reference kernel. A classifier that gives
// numbers keeps its fast kernel, and only looking up the strings is left for the break.

#include <numeric>

#include "ops/ml/tables.h"
#include "passes/passes.h"
#include "passes/rewrite/expansion.h"

namespace pellucid {
namespace {

bool number_labels_of(GraphEditor& graph, const Node& node) {
  if (node.domain != kMlDomain || !node.op_type.ends_with("Classifier") || !node.has_output(0) ||
      !graph.is_checked(node)) {
    return false;
  }
  const std::span<const std::string> labels = list_of<std::string>(node, "classlabels_strings");
  if (labels.empty()) return false;
  std::vector<int64_t> numbers(labels.size());
  std::iota(numbers.begin(), numbers.end(), 0);

  Node classifier = node;
  classifier.outputs[0] = graph.fresh_name(node.outputs[0] + "_number");
  classifier.attributes.erase("classlabels_strings");
  classifier.attributes.set(
      node.op_type == "TreeEnsembleClassifier" ? "classlabels_int64s" : "classlabels_ints",
      numbers);
  Node mapper{.op_type = "CategoryMapper",
              .inputs = {classifier.outputs[0]},
              .outputs = {node.outputs[0]},
              .attributes = {{"cats_int64s", numbers},
                             {"cats_strings", std::vector(labels.begin(), labels.end())}},
              .opset = node.opset,
              .domain = node.domain,
              .origin = node.origin};
  // Expansion::commit() would take the scores, too, from the last node.
  Node both{.op_type = std::string(Expansion::kKind),
            .inputs = node.inputs,
            .outputs = node.outputs,
            .opset = 1,
            .domain = std::string(kFusedDomain),
            .origin = node.origin};
  both.body.push_back(std::move(classifier));
  both.body.push_back(std::move(mapper));
  graph.replace(node, std::move(both));
  return true;
}

}  // namespace

int number_labels(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return number_labels_of(graph, node); });
}

}  // namespace pellucid
