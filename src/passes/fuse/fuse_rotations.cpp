#include <algorithm>

#include "ops/schema/arguments.h"
#include "ops/schema/fused.h"
#include "passes/passes.h"
#include "passes/rewrite/discontinuity.h"
#include "passes/rewrite/fusion.h"
#include "passes/rewrite/pattern.h"

namespace pellucid {
namespace {

enum RotationVariable { kRotated, kCosines, kSines };

Pattern rotation() {
  const Pattern x = Pattern::variable(kRotated);
  const Pattern half = Pattern::call("Slice", {x});
  return x * Pattern::variable(kCosines) +
         Pattern::call("Concat", {Pattern::call("Neg", {half}), half}) * Pattern::variable(kSines);
}

/// Whether `slice` takes the first or the second half of the last axis, and all of the others.
bool takes_half(const GraphEditor& graph, const Node& slice, int64_t which) {
  const std::optional<Dims>& whole = graph.fact(slice.inputs[0]).dims;
  const std::optional<Dims>& part = graph.fact(slice.outputs[0]).dims;
  if (!whole || !part || whole->empty() || !whole->back().is_number() ||
      !std::equal(whole->begin(), whole->end() - 1, part->begin(),
                  [](Dim a, Dim b) { return a.same_as(b); })) {
    return false;
  }
  // A free size that the slice keeps is whole, so any number can stand for it.
  Fact example{.type = ElementType::kFloat32, .dims = whole};
  std::ranges::replace_if(*example.dims, [](Dim size) { return !size.is_number(); }, Dim(2));
  std::vector<const Fact*> inputs = graph.input_facts(slice);
  inputs[0] = &example;
  const auto axes = slice_axes(slice, Inputs<Fact>(inputs));
  return axes && std::ranges::all_of(*axes, [](SliceAxis axis) { return axis.step == 1; }) &&
         2 * axes->back().count == whole->back().number() &&
         axes->back().start == which * axes->back().count;
}

bool fuse_rotation(GraphEditor& graph, const Node& root) {
  static const Pattern kRotation = rotation();
  if (!root.is("Add") || root.opset < kNumpyBroadcastingSince) return false;
  const std::optional<Match> found = match(graph, kRotation, root);
  if (!found) return false;
  const auto& names = found->variables;
  const Node& concat = found->last("Concat");
  const int64_t axis = attribute<int64_t>(concat, "axis");
  if (concat.inputs.size() != 2 || (axis != -1 && axis + 1 != graph.least_rank(names[kRotated])) ||
      !takes_half(graph, *graph.producer(found->last("Neg").inputs[0]), 1) ||
      !takes_half(graph, *graph.producer(concat.inputs[1]), 0)) {
    return false;
  }
  if (!gives_float32(graph, root)) return graph.decline(concat, "its type is not float32");
  if (!may_change_rounding(graph, concat, root.outputs[0])) return false;
  fuse(graph, {.kind = fused::kRotation,
               .nodes = found->nodes,
               .main = &root,
               .first_input = names[kRotated],
               .roles = {{"cosines", names[kCosines]}, {"sines", names[kSines]}}});
  return true;
}

}  // namespace

int fuse_rotations(GraphEditor& graph) {
  return graph.rewrite_each([&](const Node& node) { return fuse_rotation(graph, node); });
}

}  // namespace pellucid
