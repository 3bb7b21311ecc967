// Exporters repeat attention's key heads as Reshape(Expand(Unsqueeze(x))), and compute both shapes
// from that of x. A Gather says the same with one constant, so a new length leaves no arithmetic to
// plan, and fuse_attention can take it in.

#include <algorithm>

#include "core/numeric/convert.h"
#include "passes/passes.h"

namespace pellucid {
namespace {

/// In [batch, heads, tokens, size].
constexpr int64_t kHeadAxis = 1;
/// Bounds the constant. Models have a few hundred at most.
constexpr int64_t kMostHeads = 1024;

struct Repetition {
  std::string source;
  int64_t heads;
  int64_t times;
};

/// What `expand` repeats, if it fills one axis that was put after a known number of heads.
std::optional<Repetition> repetition_by(const GraphEditor& graph, const Node& expand) {
  const Node* widening = graph.producer(expand.inputs[0]);
  if (widening == nullptr || !has_trait(*widening, Trait::kReshapes) ||
      graph.least_rank(widening->inputs[0]) != 4 || graph.least_rank(expand.inputs[0]) != 5 ||
      graph.least_rank(expand.outputs[0]) != 5) {
    return std::nullopt;
  }
  const Dims& source = *graph.fact(widening->inputs[0]).dims;
  const auto is_source_with = [&](const std::string& name, Dim added) {
    Dims wanted = source;
    wanted.insert(wanted.begin() + kHeadAxis + 1, added);
    return std::ranges::equal(*graph.fact(name).dims, wanted, &Dim::same_as);
  };
  const Dim heads = source[kHeadAxis];
  const Dim times = (*graph.fact(expand.outputs[0]).dims)[kHeadAxis + 1];
  if (!is_source_with(expand.inputs[0], 1) || !is_source_with(expand.outputs[0], times) ||
      !heads.differs_from(0) || !times.differs_from(0) ||
      heads.number() > kMostHeads / times.number()) {
    return std::nullopt;
  }
  return Repetition{widening->inputs[0], heads.number(), times.number()};
}

/// Other repeats, such as of an image's channels, are better left to the kernel that copies.
bool may_lead_to_attention(const Node* reader) {
  return reader->is("MatMul") || reader->is("Transpose") || reader->is("Reshape");
}

/// Whether `reshape` asks for `dims`. Inference leaves open a free size in its target, which may
/// turn out to be 0 and then copy another, but here that could only fail or misshape no elements.
bool reshapes_to(const GraphEditor& graph, const Node& reshape, const Dims& dims) {
  const std::optional<Dims>& result = graph.fact(reshape.outputs[0]).dims;
  const std::optional<Dims> target = known_elements(graph.fact(reshape.inputs[1]));
  if (!result || !target || target->size() != dims.size()) return false;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const bool is_listed = dims[axis].is_symbol() && dims[axis].same_as((*target)[axis]);
    if (!is_listed && !dims[axis].same_as((*result)[axis])) return false;
  }
  return true;
}

/// Whether `shape` lists all sizes, and nothing reads the number of heads from it.
bool ignores_heads(const GraphEditor& graph, const Node& shape) {
  const std::vector<const Node*> readers = graph.readers(shape.outputs[0]);
  const auto picks_another = [&](const Node* reader) {
    const Tensor* index = reader->is("Gather") ? graph.constant(reader->inputs[1]) : nullptr;
    return index != nullptr && std::ranges::none_of(to_integers(*index), [&](int64_t picked) {
             return picked == kHeadAxis || picked == kHeadAxis - 4;
           });
  };
  return attribute<int64_t>(shape, "start") == 0 && !shape.attributes.has("end") &&
         graph.is_used_only_by(shape.outputs[0], readers) &&
         std::ranges::all_of(readers, picks_another);
}

/// Has the other sizes of `repeated` taken from its source, lest that keep it from being fused.
void redirect_shapes(GraphEditor& graph, const std::string& repeated, const Repetition& found) {
  for (const Node* reader : graph.readers(repeated)) {
    if (!reader->is("Shape") || !ignores_heads(graph, *reader)) continue;
    Node shape = *reader;
    shape.inputs[0] = found.source;
    const std::string sizes = shape.outputs[0];
    graph.replace(*reader, std::move(shape));
    graph.refine(sizes, {.type = ElementType::kInt64, .dims = graph.fact(sizes).dims});
  }
}

bool gather_repeat(GraphEditor& graph, const Node& reshape) {
  if (!reshape.is("Reshape") || !graph.is_checked(reshape)) return false;
  const Node* expand = graph.producer(reshape.inputs[0]);
  if (expand == nullptr || !expand->is("Expand") || !graph.is_checked(*expand)) return false;
  const std::optional<Repetition> found = repetition_by(graph, *expand);
  if (!found || std::ranges::none_of(graph.readers(reshape.outputs[0]), may_lead_to_attention))
    return false;
  Dims dims = *graph.fact(found->source).dims;
  dims[kHeadAxis] = found->heads * found->times;
  if (!reshapes_to(graph, reshape, dims)) return false;

  Shape indices(found->heads * found->times);
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i / found->times;
  const std::string repeated = reshape.outputs[0];
  Node gather = reshape;
  gather.op_type = "Gather";
  gather.attributes = {{"axis", kHeadAxis}};
  gather.inputs = {found->source, graph.new_constant(repeated + "_indices",
                                                     Tensor::of({std::ssize(indices)}, indices))};
  graph.replace(reshape, std::move(gather));
  redirect_shapes(graph, repeated, *found);
  return true;
}

}  // namespace

int gather_repeats(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return gather_repeat(graph, node); });
}

}  // namespace pellucid
