// Operators that cut evenly spaced parts out of a tensor.

#include <algorithm>
#include <limits>
#include <vector>

#include "core/fail.h"
#include "ops/schema/arguments.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

/// What a Slice asks for along one axis, before clamping.
struct SliceRequest {
  int axis = 0;
  Dim start;
  Dim end;
  Dim step = 1;
};

std::optional<Dims> slice_bounds(const Node& node, Inputs<Fact> inputs, std::string_view name,
                                 size_t index) {
  if (node.opset < 10) return to_dims(node.attributes.required<std::vector<int64_t>>(name));
  if (inputs.find(index) == nullptr) fail(ErrorKind::kInvalidGraph, "'{}' is missing", name);
  return listed_dims(inputs[index], name);
}

/// Nothing while it is not known which axes are sliced.
std::optional<std::vector<SliceRequest>> slice_requests(const Node& node, Inputs<Fact> inputs) {
  const std::optional<Dims> starts = slice_bounds(node, inputs, "starts", 1);
  const std::optional<Dims> ends = slice_bounds(node, inputs, "ends", 2);
  const auto named_axes = integer_list(node, inputs, "axes", 3, 10);
  if (!starts || !ends || !named_axes || !inputs[0].dims) return std::nullopt;
  const size_t count = starts->size();
  const std::optional<Dims> steps =
      inputs.find(4) != nullptr ? listed_dims(inputs[4], "steps") : Dims(count, 1);
  if (!steps) return std::nullopt;

  const std::vector<int> axes = axes_or_first(*named_axes, count, inputs[0].rank());
  if (ends->size() != count || axes.size() != count || steps->size() != count) {
    fail(ErrorKind::kRuntime,
         "starts, ends, axes and steps must be equally long, but have {}, {}, {} and {} elements",
         count, ends->size(), axes.size(), steps->size());
  }
  std::vector<SliceRequest> requests(count);
  for (size_t i = 0; i < count; ++i) {
    requests[i] = {axes[i], (*starts)[i], (*ends)[i], (*steps)[i]};
    if (requests[i].step.same_as(0)) fail(ErrorKind::kRuntime, "a step must not be 0");
  }
  return requests;
}

std::optional<SliceAxis> resolve(const SliceRequest& request, Dim dim) {
  if (!dim.is_number() || !request.start.is_number() || !request.end.is_number() ||
      !request.step.is_number()) {
    return std::nullopt;
  }
  const int64_t size = dim.number();
  if (size == 0) return SliceAxis{};
  const int64_t step = request.step.number();
  const int64_t last = step > 0 ? size : size - 1;
  const auto position = [&](Dim bound, int64_t first) {
    return std::clamp(bound.number() < 0 ? bound.number() + size : bound.number(), first, last);
  };
  const int64_t start = position(request.start, 0);
  const int64_t end = position(request.end, step > 0 ? 0 : -1);
  if (step > 0 ? end <= start : end >= start) return SliceAxis{};
  const int64_t count = (end - start - (step > 0 ? 1 : -1)) / step + 1;
  // A step that is never taken may be too large to multiply by a stride.
  return SliceAxis{start, count > 1 ? step : 1, count};
}

Dim sliced_size(const SliceRequest& request, Dim dim) {
  if (const std::optional<SliceAxis> axis = resolve(request, dim)) return axis->count;
  const bool to_the_end =
      request.end.same_as(dim) || request.end.same_as(std::numeric_limits<int64_t>::max());
  return request.start.same_as(0) && request.step.same_as(1) && to_the_end ? dim : Dim();
}

void run_slice(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::vector<SliceAxis> axes = slice_axes(node, InputFacts(inputs)).value();
  Strides strides = row_major_strides(inputs[0].shape());
  int64_t start = 0;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    start += axes[axis].start * strides[axis];
    strides[axis] *= axes[axis].step;
  }
  copy_strided(inputs[0], start, outputs[0].shape(), strides, outputs[0]);
}

void infer_slice(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const auto requests = slice_requests(node, inputs);
  outputs[0].type = inputs[0].type;
  if (!inputs[0].dims) return;
  if (!requests) {
    outputs[0].dims = Dims(inputs[0].rank());
    return;
  }
  Dims& dims = outputs[0].dims.emplace(*inputs[0].dims);
  for (const SliceRequest& request : *requests) {
    dims[request.axis] = sliced_size(request, dims[request.axis]);
  }
  carry_elements(node, inputs, 1, run_slice, outputs);
}

Dims equal_parts(const Node& node, Dim total) {
  const int64_t count = std::ssize(node.outputs);
  if (count == 1 || !total.is_number()) return Dims(count, total / count);
  const int64_t size = total.number() / count + (total.number() % count != 0 ? 1 : 0);
  const Dim last = total - Dim(size) * (count - 1);
  // Only from opset 18 may the last part be smaller.
  if (node.opset < 18 ? last.differs_from(size) : last.number() < 0) {
    fail(ErrorKind::kRuntime, "cannot split a size of {} into {} equal parts", total.number(),
         count);
  }
  Dims parts(count, size);
  parts.back() = last;
  return parts;
}

Dims split_sizes(const Node& node, Inputs<Fact> inputs, Dim total) {
  const size_t count = node.outputs.size();
  const auto sizes = integer_list(node, inputs, "split", 1, 13);
  const bool has_sizes = inputs.find(1) != nullptr || node.attributes.has("split");
  if (node.opset >= 18) {
    const auto* declared = node.attributes.find<int64_t>("num_outputs");
    if (has_sizes == (declared != nullptr)) {
      fail(ErrorKind::kInvalidGraph, "exactly one of 'split' and 'num_outputs' must be given");
    }
    if (declared != nullptr && *declared != std::ssize(node.outputs)) {
      fail(ErrorKind::kInvalidGraph, "attribute 'num_outputs' is {}, but there are {} outputs",
           *declared, count);
    }
  }
  if (!has_sizes) return equal_parts(node, total);

  Dims parts = sizes ? to_dims(*sizes) : known_elements(inputs[1]).value_or(Dims(count));
  Dim sum = 0;
  bool negative = false;
  for (const Dim part : parts) {
    sum = sum + part;
    negative |= part.is_number() && part.number() < 0;
  }
  if (parts.size() != count || negative || sum.differs_from(total)) {
    fail(ErrorKind::kRuntime, "cannot split a size of {} into {} parts of sizes {}",
         total.is_number() ? std::to_string(total.number()) : "?", count, to_string(parts));
  }
  return parts;
}

void run_split(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), inputs[0].rank());
  const Strides strides = row_major_strides(inputs[0].shape());
  // The sizes come from the arguments, since an output that is left out may have no tensor.
  const Dims sizes = split_sizes(node, InputFacts(inputs), inputs[0].shape()[axis]);
  int64_t start = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    copy_strided(inputs[0], start, outputs[i].shape(), strides, outputs[i]);
    start += sizes[i].number() * strides[axis];
  }
}

void infer_split(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& input = inputs[0];
  std::ranges::fill(outputs, Fact{.type = input.type, .dims = input.dims});
  if (!input.dims) return;
  const int axis = normalize_axis(attribute<int64_t>(node, "axis"), input.rank());
  const Dims sizes = split_sizes(node, inputs, (*input.dims)[axis]);
  for (size_t i = 0; i < outputs.size(); ++i) (*outputs[i].dims)[axis] = sizes[i];
  carry_elements(node, inputs, 1, run_split, outputs);
}

}  // namespace

std::optional<std::vector<SliceAxis>> slice_axes(const Node& node, Inputs<Fact> inputs) {
  const auto requests = slice_requests(node, inputs);
  if (!requests || !inputs[0].is_concrete()) return std::nullopt;
  const Shape shape = inputs[0].shape();
  std::vector<SliceAxis> axes(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) axes[axis].count = shape[axis];
  for (const SliceRequest& request : *requests) {
    const std::optional<SliceAxis> axis = resolve(request, shape[request.axis]);
    if (!axis) return std::nullopt;
    axes[request.axis] = *axis;
  }
  return axes;
}

std::span<const Operator> slicing_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Slice",
       .revisions = {10, 11, 13},
       .inputs = {1, 5},
       .attributes = {AttributeSchema("axes", AttributeType::kIntList).before(10),
                      AttributeSchema("ends", AttributeType::kIntList).before(10),
                      AttributeSchema("starts", AttributeType::kIntList).before(10)},
       .traits = Trait::kSelects,
       .types = kTensorTypes,
       .infer = infer_slice,
       .reference = run_slice},
      {.name = "Split",
       .since = 2,
       .revisions = {11, 13, 18},
       .inputs = {1, 2},
       .outputs = {1, Arity::kAny},
       .attributes = {{"axis", 0},
                      AttributeSchema("split", AttributeType::kIntList).before(13),
                      AttributeSchema("num_outputs", AttributeType::kInt).since(18)},
       .traits = Trait::kCopies,
       .types = kTensorTypes,
       .infer = infer_split,
       .reference = run_split},
  };
  return kOperators;
}

}  // namespace pellucid
