// Operators that give the same elements, in the same order, another shape.

#include <algorithm>
#include <set>
#include <vector>

#include "core/fail.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

/// `input` under `dims`, with whatever is known of its elements.
Fact reshaped(const Fact& input, std::optional<Dims> dims) {
  Fact output{.type = input.type, .dims = std::move(dims)};
  if (output.is_concrete()) {
    if (input.value) output.value = input.value->reshaped(output.shape());
    output.elements = input.elements;
  }
  return output;
}

/// Works out a Reshape's output from its target, in which 0 may mean "copy" and -1 "the rest".
class ReshapeSolver {
 public:
  ReshapeSolver(const Fact& input, const Dims& target, bool allow_zero)
      : input_(input), target_(target), allow_zero_(allow_zero) {}

  Dims solve() const {
    Dims output(target_.size());
    std::optional<size_t> rest;
    for (size_t axis = 0; axis < target_.size(); ++axis) {
      if (!target_[axis].same_as(-1)) {
        output[axis] = size_at(axis);
      } else if (rest) {
        fail_because("only one size may be -1");
      } else {
        rest = axis;
      }
    }
    if (!input_.dims) return output;
    if (rest) output[*rest] = size_of_rest(output, *rest);
    if (product(*input_.dims).differs_from(product(output))) fail_counts_differ();
    return output;
  }

 private:
  bool input_has(size_t axis) const { return input_.dims && axis < input_.dims->size(); }

  /// Whether the target is certain to repeat the input's size at `axis`.
  bool copies(size_t axis) const {
    if (allow_zero_ || !input_has(axis)) return false;
    const Dim size = target_[axis];
    return size.same_as(0) || (size.is_symbol() && size.same_as((*input_.dims)[axis]));
  }

  Dim size_at(size_t axis) const {
    const Dim size = target_[axis];
    if (size.is_number() && size.number() < 0) fail_because("a size is below -1");
    if (copies(axis)) return (*input_.dims)[axis];
    if (allow_zero_ || size.differs_from(0)) return size;
    // What remains is 0, or may turn out to be 0 in a run, and would then mean "copy".
    if (!input_.dims || input_has(axis)) return {};
    if (size.same_as(0)) fail_because("a 0 copies an axis that the input lacks");
    return size;
  }

  /// Cancels what both sides have in common. So an empty batch that is copied leaves -1 defined.
  Dim size_of_rest(const Dims& output, size_t rest) const {
    Dims above = *input_.dims;
    Dims below = output;
    below[rest] = 1;
    for (size_t axis = 0; axis < below.size(); ++axis) {
      if (copies(axis)) above[axis] = below[axis] = 1;
    }
    for (Dim& size : below) {
      if (!size.is_symbol()) continue;
      const auto match = std::ranges::find_if(above, [&](Dim dim) { return dim.same_as(size); });
      if (match != above.end()) *match = size = 1;
    }
    const Dim divisor = product(below);
    if (divisor.same_as(0)) fail_because("-1 is ambiguous beside a size of 0");
    if (!divisor.is_number()) return {};

    Dim numbers = 1;
    Dim others = 1;
    for (const Dim dim : above) {
      Dim& factor = dim.is_number() ? numbers : others;
      factor = factor * dim;
    }
    if (numbers.number() % divisor.number() == 0) return others * (numbers / divisor);
    if (others.same_as(1)) fail_counts_differ();
    return {};
  }

  [[noreturn]] void fail_counts_differ() const { fail_because("the numbers of elements differ"); }

  [[noreturn]] void fail_because(std::string_view reason) const {
    fail(ErrorKind::kRuntime, "cannot reshape {} to {}: {}",
         input_.dims ? to_string(*input_.dims) : "the input", to_string(target_), reason);
  }

  const Fact& input_;
  const Dims& target_;
  bool allow_zero_;
};

void infer_reshape(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  std::optional<Dims> dims = listed_dims(inputs[1], "the shape");
  if (dims) dims = ReshapeSolver(inputs[0], *dims, attribute<bool>(node, "allowzero")).solve();
  outputs[0] = reshaped(inputs[0], std::move(dims));
}

void infer_flatten(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& input = inputs[0];
  Dims dims(2);
  if (input.dims) {
    const int64_t given = attribute<int64_t>(node, "axis");
    const int axis = given == input.rank() ? input.rank() : normalize_axis(given, input.rank());
    const std::span<const Dim> sizes = *input.dims;
    dims = {product(sizes.first(axis)), product(sizes.subspan(axis))};
  }
  outputs[0] = reshaped(input, std::move(dims));
}

bool names_axes(const Node& node, Inputs<Fact> inputs) {
  return inputs.find(1) != nullptr || node.attributes.has("axes");
}

/// For axes whose values are unknown: only the rank follows, once their number is known.
std::optional<Dims> with_rank_changed(const Fact& input, const Fact& axes, int direction) {
  const std::optional<Dims> list = known_elements(axes);
  if (!list) return std::nullopt;
  const int64_t rank = input.rank() + direction * std::ssize(*list);
  if (rank < 0) {
    fail(ErrorKind::kRuntime, "cannot remove {} axes of shape {}", list->size(),
         to_string(*input.dims));
  }
  // A rank of 0 would make the output concrete without the axes having been checked.
  return rank > 0 ? std::optional(Dims(rank)) : std::nullopt;
}

std::optional<Dims> squeezed_dims(const Node& node, Inputs<Fact> inputs) {
  const auto axes = integer_list(node, inputs, "axes", 1, 13);
  const Fact& input = inputs[0];
  if (!input.dims) return std::nullopt;
  if (!axes) return with_rank_changed(input, inputs[1], -1);

  Dims dims = *input.dims;
  if (!names_axes(node, inputs)) {
    if (!input.is_concrete()) return std::nullopt;
    std::erase_if(dims, [](Dim dim) { return dim.same_as(1); });
    return dims;
  }
  // onnxruntime lets an axis be named twice.
  std::set<int, std::greater<>> removed;
  for (const int64_t axis : *axes) removed.insert(normalize_axis(axis, input.rank()));
  for (const int axis : removed) {
    if (dims[axis].differs_from(1)) {
      fail(ErrorKind::kRuntime, "cannot remove axis {} of shape {}: its size is not 1", axis,
           to_string(*input.dims));
    }
    dims.erase(dims.begin() + axis);
  }
  return dims;
}

void infer_squeeze(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = reshaped(inputs[0], squeezed_dims(node, inputs));
}

std::optional<Dims> unsqueezed_dims(const Node& node, Inputs<Fact> inputs) {
  if (!names_axes(node, inputs)) fail(ErrorKind::kInvalidGraph, "'axes' is missing");
  const auto axes = integer_list(node, inputs, "axes", 1, 13);
  const Fact& input = inputs[0];
  if (!input.dims) return std::nullopt;
  if (!axes) return with_rank_changed(input, inputs[1], 1);

  std::vector<int> added = normalize_axes(*axes, input.rank() + static_cast<int>(axes->size()));
  std::ranges::sort(added);
  Dims dims = *input.dims;
  for (const int axis : added) dims.insert(dims.begin() + axis, 1);
  return dims;
}

void infer_unsqueeze(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = reshaped(inputs[0], unsqueezed_dims(node, inputs));
}

}  // namespace

std::span<const Operator> reshaping_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Reshape",
       .since = 5,
       .revisions = {13, 14, 19, 21, 23, 24, 25},
       .inputs = {2, 2},
       .attributes = {AttributeSchema("allowzero", 0).since(14)},
       .traits = Trait::kSelects | Trait::kReshapes,
       .types = kTensorTypes,
       .infer = infer_reshape,
       .reference = copy_input},
      {.name = "Flatten",
       .revisions = {9, 11, 13, 21, 23, 24, 25},
       .attributes = {{"axis", 1}},
       .traits = Trait::kSelects | Trait::kReshapes,
       .types = kTensorTypes,
       .infer = infer_flatten,
       .reference = copy_input},
      {.name = "Squeeze",
       .revisions = {11, 13, 21, 23, 24, 25},
       .inputs = {1, 2},
       .attributes = {AttributeSchema("axes", AttributeType::kIntList).before(13)},
       .traits = Trait::kSelects | Trait::kReshapes,
       .types = kTensorTypes,
       .infer = infer_squeeze,
       .reference = copy_input},
      {.name = "Unsqueeze",
       .revisions = {11, 13, 21, 23, 24, 25},
       .inputs = {1, 2},
       .attributes = {AttributeSchema("axes", AttributeType::kIntList).before(13)},
       .traits = Trait::kSelects | Trait::kReshapes,
       .types = kTensorTypes,
       .infer = infer_unsqueeze,
       .reference = copy_input},
  };
  return kOperators;
}

}  // namespace pellucid
