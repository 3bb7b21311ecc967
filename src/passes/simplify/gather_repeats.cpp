// Exporters repeat each slice along an axis, such as attention's key heads, as
// Reshape(Expand(Unsqueeze(x))), and compute both shapes from that of x. A Gather says the same
// with one constant, so a new length leaves no arithmetic to plan.

#include <algorithm>

#include "core/numeric/convert.h"
#include "passes/passes.h"

namespace pellucid {
namespace {

/// Bounds the constant. Models have a few hundred heads at most.
constexpr int64_t kMostSlices = 1024;

struct Repetition {
  std::string source;
  int64_t axis;
  int64_t slices;
  int64_t times;
};

/// What `expand` repeats, if it fills one axis that was put after one of known size.
std::optional<Repetition> repetition_by(const GraphEditor& graph, const Node& expand) {
  const Node* widening = graph.producer(expand.inputs[0]);
  if (widening == nullptr || !has_trait(*widening, Trait::kReshapes)) return std::nullopt;
  const std::optional<Dims>& source = graph.fact(widening->inputs[0]).dims;
  const std::optional<Dims>& before = graph.fact(expand.inputs[0]).dims;
  const std::optional<Dims>& after = graph.fact(expand.outputs[0]).dims;
  if (!source || !before || !after || after->size() != source->size() + 1) return std::nullopt;
  const int64_t added = std::ranges::mismatch(*before, *after, &Dim::same_as).in2 - after->begin();
  if (added == 0 || added == std::ssize(*after)) return std::nullopt;
  const auto is_source_with = [&](const Dims& dims, Dim size) {
    Dims wanted = *source;
    wanted.insert(wanted.begin() + added, size);
    return std::ranges::equal(dims, wanted, &Dim::same_as);
  };
  const Dim slices = (*after)[added - 1];
  const Dim times = (*after)[added];
  if (!is_source_with(*before, 1) || !is_source_with(*after, times) || !slices.is_number() ||
      !times.is_number() || times.number() < 1 || slices.number() < 1 ||
      slices.number() > kMostSlices / times.number()) {
    return std::nullopt;
  }
  return Repetition{widening->inputs[0], added - 1, slices.number(), times.number()};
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

/// Whether `shape` lists all sizes, and nothing reads that of `axis` from it.
bool ignores_axis(const GraphEditor& graph, const Node& shape, int64_t axis) {
  const std::vector<const Node*> readers = graph.readers(shape.outputs[0]);
  const int64_t rank = graph.least_rank(shape.inputs[0]);
  const auto picks_another = [&](const Node* reader) {
    const Tensor* index = reader->is("Gather") ? graph.constant(reader->inputs[1]) : nullptr;
    return index != nullptr && std::ranges::none_of(to_integers(*index), [&](int64_t picked) {
             return picked == axis || picked == axis - rank;
           });
  };
  return attribute<int64_t>(shape, "start") == 0 && !shape.attributes.has("end") &&
         graph.is_used_only_by(shape.outputs[0], readers) &&
         std::ranges::all_of(readers, picks_another);
}

/// Has the other sizes of `repeated` taken from its source, lest that keep it from being fused.
void redirect_shapes(GraphEditor& graph, const std::string& repeated, const Repetition& found) {
  for (const Node* reader : graph.readers(repeated)) {
    if (!reader->is("Shape") || !ignores_axis(graph, *reader, found.axis)) continue;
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
  if (!found) return false;
  Dims dims = *graph.fact(found->source).dims;
  dims[found->axis] = found->slices * found->times;
  if (!reshapes_to(graph, reshape, dims)) return false;

  Shape indices(found->slices * found->times);
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i / found->times;
  const std::string repeated = reshape.outputs[0];
  Node gather = reshape;
  gather.op_type = "Gather";
  gather.attributes = {{"axis", found->axis}};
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
