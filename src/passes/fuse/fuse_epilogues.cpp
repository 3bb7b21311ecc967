
#include "ops/schema/fused.h"
#include "ops/schema/traits.h"
#include "passes/passes.h"
#include "passes/rewrite/discontinuity.h"
#include "passes/rewrite/fusion.h"

namespace pellucid {
namespace {

/// A bias and a residual.
constexpr int kMostAdds = 2;

bool is_activation(const Node& node) { return has_trait(node, Trait::kFusibleActivation); }

void explain_shared_result(GraphEditor& graph, const Node& node) {
  const std::string& result = node.outputs[0];
  for (const Node* reader : graph.readers(result)) {
    if (!is_activation(*reader) || reader->inputs[0] != result) continue;
    graph.decline(node, "its output " + graph.other_use(result, {reader}));
    return;
  }
}

/// Empty for a node that is no GEMM.
std::string_view kind_with_epilogue(const Node& node) {
  if (node.is("Conv")) return fused::kConv;
  if (node.is("ConvTranspose")) return fused::kConvTranspose;
  if (node.is("MatMul") || node.is("Gemm")) return fused::kMatMul;
  if (OperatorId(node) == OperatorId(kMicrosoftDomain, "MatMulNBits") ||
      node.is_fused(fused::kPackedGemm)) {
    return fused::kPackedWithEpilogue;
  }
  return node.is_fused(fused::kQuantizedGemm) ? fused::kQuantizedWithEpilogue : "";
}

bool fuse_epilogue(GraphEditor& graph, const Node& gemm) {
  const std::string_view kind = kind_with_epilogue(gemm);
  if (kind.empty() || !graph.is_checked(gemm) || !gives_float32(graph, gemm)) return false;

  std::vector<const Node*> nodes = {&gemm};
  for (int adds = 0;; ++adds) {
    const std::string& result = nodes.back()->outputs[0];
    const Node* next = graph.sole_reader(result);
    if (next == nullptr) explain_shared_result(graph, *nodes.back());
    if (next == nullptr || !graph.is_checked(*next)) break;
    if (is_activation(*next) && next->inputs[0] == result) nodes.push_back(next);
    if (!next->is("Add") || adds == kMostAdds) break;
    // The kernels start their sums from the bias.
    if (!may_change_rounding(graph, gemm, next->outputs[0])) break;
    nodes.push_back(next);
  }
  const Node& last = *nodes.back();
  const Node* next = graph.sole_reader(last.outputs[0]);
  if (next != nullptr && next->is_fused(fused::kRounding) &&
      (!is_activation(last) || last.is("Relu") || last.is("Clip"))) {
    nodes.push_back(next);
  }
  if (nodes.size() == 1) return false;
  fuse(graph,
       {.kind = kind, .nodes = std::move(nodes), .main = &gemm, .first_input = gemm.inputs[0]});
  return true;
}

}  // namespace

int fuse_epilogues(GraphEditor& graph) {
  // Backward, so that the later of two GEMMs takes their sum, and the earlier need not wait.
  return graph.rewrite_each([&](const Node& node) { return fuse_epilogue(graph, node); },
                            GraphEditor::Order::kBackward);
}

}  // namespace pellucid
