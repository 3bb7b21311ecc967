// Operators that make a tensor from attributes, scalars or a shape.

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/elements.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

template <typename T>
Tensor list_of(const std::vector<T>& values) {
  return Tensor::of<T>({std::ssize(values)}, values);
}

Tensor require_holdable(Tensor value) {
  if (!kTensorTypes.contains(value.type())) fail_unsupported_type(value.type());
  return value;
}

Tensor constant_value(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (attributes.size() != 1) {
    fail(ErrorKind::kInvalidGraph, "exactly one attribute must give the value, but there are {}",
         attributes.size());
  }
  const std::string& name = attributes.begin()->name;
  if (name == "value_float") return Tensor::of<float>({}, {attributes.required<float>(name)});
  if (name == "value_int") return Tensor::of<int64_t>({}, {attributes.required<int64_t>(name)});
  if (name == "value_floats") return list_of(attributes.required<std::vector<float>>(name));
  if (name == "value_ints") return list_of(attributes.required<std::vector<int64_t>>(name));
  if (name == "value_string") {
    return Tensor::of<std::string>({}, {attributes.required<std::string>(name)});
  }
  if (name == "value_strings") return list_of(attributes.required<std::vector<std::string>>(name));
  // The reader has made a sparse_value dense.
  return require_holdable(attributes.required<Tensor>("value"));
}

void infer_constant(const Node& node, Inputs<Fact> /*inputs*/, std::span<Fact> outputs) {
  outputs[0] = Fact::of(constant_value(node));
}

void run_constant(const Node& node, Inputs<Tensor> /*inputs*/, std::span<Tensor> outputs) {
  const Tensor value = constant_value(node);
  copy_elements(value, 0, outputs[0], 0, value.size());
}

Tensor fill_value(const Node& node) {
  const auto* value = node.attributes.find<Tensor>("value");
  if (value == nullptr) return scalar_of(ElementType::kFloat32, 0);
  if (value->size() != 1) {
    fail(ErrorKind::kInvalidGraph, "attribute 'value' must be one element, but has shape {}",
         to_string(value->shape()));
  }
  return require_holdable(*value);
}

void infer_constant_of_shape(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = fill_value(node).type(), .dims = listed_dims(inputs[0], "the shape")};
}

void run_constant_of_shape(const Node& node, Inputs<Tensor> /*inputs*/, std::span<Tensor> outputs) {
  fill_with(fill_value(node), outputs[0]);
}

[[noreturn]] void fail_zero_delta() { fail(ErrorKind::kRuntime, "delta must not be 0"); }

/// A count that a shape can hold. Whether it can be allocated is for element_count() to say.
Dim checked_count(double count) {
  if (!(count < 0x1p62)) fail(ErrorKind::kRuntime, "the range cannot have {} elements", count);
  return count > 0 ? static_cast<int64_t>(count) : 0;
}

Dim integer_range_size(Dim start, Dim limit, Dim delta) {
  if (delta.same_as(0)) fail_zero_delta();
  // A symbol is a size, and so never negative.
  if (start.same_as(0) && delta.same_as(1) && limit.is_symbol()) return limit;
  if (!start.is_number() || !limit.is_number() || !delta.is_number()) return {};
  const bool rising = delta.number() > 0;
  const int64_t low = rising ? start.number() : limit.number();
  const int64_t high = rising ? limit.number() : start.number();
  if (high <= low) return 0;
  // Unsigned, as neither the distance nor the step's magnitude need fit an int64_t.
  const uint64_t distance = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const auto step = static_cast<uint64_t>(delta.number());
  const uint64_t more = (distance - 1) / (rising ? step : 0 - step);
  return checked_count(static_cast<double>(more) + 1);
}

void infer_range(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  require_one_element(inputs[0], "start");
  require_one_element(inputs[1], "limit");
  require_one_element(inputs[2], "delta");
  // The kernel works in float64, which serves for both.
  const int64_t stash = attribute<int64_t>(node, "stash_type");
  if (kHalfTypes.kSet.contains(inputs[0].type) &&
      stash != static_cast<int>(ElementType::kFloat32) &&
      stash != static_cast<int>(ElementType::kFloat64)) {
    fail(ErrorKind::kInvalidGraph, "attribute 'stash_type' must name float32 or float64");
  }

  Dim size;
  if (kIntegers.kSet.contains(inputs[0].type)) {
    const auto scalar = [&](size_t i) { return known_elements(inputs[i]).value_or(Dims(1))[0]; };
    size = integer_range_size(scalar(0), scalar(1), scalar(2));
  } else if (inputs[0].value && inputs[1].value && inputs[2].value) {
    const auto scalar = [&](size_t i) { return to_doubles(*inputs[i].value)[0]; };
    if (scalar(2) == 0) fail_zero_delta();
    size = checked_count(std::ceil((scalar(1) - scalar(0)) / scalar(2)));
  }
  outputs[0] = {.type = inputs[0].type, .dims = Dims{size}};
}

template <typename T>
void fill_range(T start, T delta, Tensor& output) {
  Tensor wide(kElementTypeOf<T>, output.shape());
  T steps = 0;
  for (T& value : wide.values<T>()) {
    value = start + steps * delta;
    steps += 1;
  }
  convert_into(wide, output);
}

void run_range(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  if (kIntegers.kSet.contains(outputs[0].type())) {
    // Modulo 2^64: every element fits the type, though a product on the way may not.
    fill_range<uint64_t>(to_integers(inputs[0])[0], to_integers(inputs[2])[0], outputs[0]);
  } else {
    fill_range<double>(to_doubles(inputs[0])[0], to_doubles(inputs[2])[0], outputs[0]);
  }
}

/// The sizes that a Shape node reports.
template <typename T>
std::span<const T> reported_sizes(const Node& node, const std::vector<T>& sizes) {
  const int64_t rank = std::ssize(sizes);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(attribute<int64_t>(node, "start"));
  return std::span(sizes).subspan(
      start, std::max(bound(node.attributes.integer("end", rank)), start) - start);
}

void infer_shape(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = ElementType::kInt64, .dims = Dims(1)};
  if (!inputs[0].dims) return;
  const std::span<const Dim> sizes = reported_sizes(node, *inputs[0].dims);
  outputs[0].dims = Dims{std::ssize(sizes)};
  outputs[0].elements = Dims(sizes.begin(), sizes.end());
}

void run_shape(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  std::ranges::copy(reported_sizes(node, inputs[0].shape()), outputs[0].values<int64_t>().begin());
}

void infer_size(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = ElementType::kInt64, .dims = Dims()};
  if (inputs[0].dims) outputs[0].elements = Dims{product(*inputs[0].dims)};
}

void run_size(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  outputs[0].values<int64_t>()[0] = inputs[0].size();
}

}  // namespace

std::span<const Operator> generator_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Constant",
       .revisions = {9, 11, 12, 13, 19, 21, 23, 24, 25},
       .inputs = {0, 0},
       .attributes = {{"value", AttributeType::kTensor},
                      AttributeSchema("sparse_value", AttributeType::kSparseTensor).since(11),
                      AttributeSchema("value_float", AttributeType::kFloat).since(12),
                      AttributeSchema("value_floats", AttributeType::kFloatList).since(12),
                      AttributeSchema("value_int", AttributeType::kInt).since(12),
                      AttributeSchema("value_ints", AttributeType::kIntList).since(12),
                      AttributeSchema("value_string", AttributeType::kString).since(12),
                      AttributeSchema("value_strings", AttributeType::kStringList).since(12)},
       .infer = infer_constant,
       .reference = run_constant},
      {.name = "ConstantOfShape",
       .since = 9,
       .revisions = {20, 21, 23, 24, 25},
       .attributes = {{"value", AttributeType::kTensor}},
       .types = kIndexTypes,
       .infer = infer_constant_of_shape,
       .reference = run_constant_of_shape},
      {.name = "Range",
       .since = 11,
       .revisions = {27},
       .inputs = {3, 3},
       .attributes = {type_attribute("stash_type", 1).since(27)},
       .types = kFloats + kHalfTypes + Types<int16_t>() + kIndexTypes,
       .infer = infer_range,
       .reference = run_range},
      {.name = "Shape",
       .revisions = {13, 15, 19, 21, 23, 24, 25},
       .attributes = {AttributeSchema("end", AttributeType::kInt).since(15),
                      AttributeSchema("start", 0).since(15)},
       .types = kTensorTypes,
       .infer = infer_shape,
       .reference = run_shape},
      {.name = "Size",
       .revisions = {13, 19, 21, 23, 24, 25},
       .types = kTensorTypes,
       .infer = infer_size,
       .reference = run_size},
  };
  return kOperators;
}

}  // namespace pellucid
