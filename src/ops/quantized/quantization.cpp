// Conversions between real numbers and their quantized forms.

#include "ops/quantized/quantization.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "core/numeric/narrow.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

using enum ElementType;

constexpr TypeSet kRealTypes = kHalfTypes.kSet | kSetOf<kFloat32>;
constexpr TypeSet kScaleTypes = kRealTypes | kSetOf<kFloat8E8M0>;
constexpr TypeSet kQuantizedTypes =
    kInt8Types.kSet | kSubByteIntegers |
    kSetOf<kInt16, kUint16, kFloat8E4M3Fn, kFloat8E4M3Fnuz, kFloat8E5M2, kFloat8E5M2Fnuz,
           kFloat6E2M3, kFloat6E3M2, kFloat4E2M1>;

int64_t block_size_of(const Node& node) { return attribute<int64_t>(node, "block_size"); }

bool may_be_one_element(const Fact& fact) {
  return !fact.dims || !product(*fact.dims).differs_from(1);
}

void check_blocks(const Node& node, const Fact& x, const Fact& scale) {
  require_rank(scale, x.rank(), "the scale of blocks");
  const int blocked = quantized_axis(node, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    Dim wanted = (*x.dims)[axis];
    if (axis == blocked) {
      if (!wanted.is_number()) continue;
      const int64_t size = wanted.number();
      wanted = size == 0 ? 0 : (size - 1) / block_size_of(node) + 1;
    }
    merge_dims(wanted, (*scale.dims)[axis], "the numbers of blocks and of scales");
  }
}

void check_granularity(const Node& node, Inputs<Fact> inputs) {
  const Fact& x = inputs[0];
  const Fact& scale = inputs[1];
  if (block_size_of(node) < 0) {
    fail(ErrorKind::kInvalidGraph, "'block_size' must not be negative, but is {}",
         block_size_of(node));
  }
  if (!scale.dims) return;
  if (const Fact* zero_point = inputs.find(2);
      zero_point != nullptr && zero_point->dims &&
      !(may_be_one_element(scale) && may_be_one_element(*zero_point))) {
    require_rank(*zero_point, scale.rank(), "the zero point");
    for (int axis = 0; axis < scale.rank(); ++axis) {
      merge_dims((*scale.dims)[axis], (*zero_point->dims)[axis],
                 "the sizes of the scale and of the zero point");
    }
  }
  if (!x.dims) return;
  if (block_size_of(node) > 0) return check_blocks(node, x, scale);
  if (may_be_one_element(scale)) return;
  require_rank(scale, 1, "the scale");
  merge_dims((*x.dims)[quantized_axis(node, x.rank())], scale.dims->front(),
             "the size of the axis and the number of scales");
}

/// Replaces each of `values`, the elements of the first input, by `formula(value, scale, zero
/// point)`.
template <typename Formula>
void apply_scaling(const Node& node, Inputs<Tensor> inputs, const Tensor& scale,
                   std::span<double> values, const Formula& formula) {
  const std::vector<double> scales = to_doubles(scale);
  const std::vector<double> zero_points =
      inputs.find(2) != nullptr ? to_doubles(inputs[2]) : std::vector<double>(scales.size());
  if (scales.size() == 1) {
    for (double& value : values) value = formula(value, scales[0], zero_points[0]);
    return;
  }
  const int axis = quantized_axis(node, inputs[0].rank());
  const auto [outer, size, inner] = around_axis(inputs[0].shape(), axis);
  const int64_t block = block_size_of(node);
  double* value = values.data();
  for (int64_t row = 0; row < outer; ++row) {
    for (int64_t index = 0; index < size; ++index) {
      const int64_t first =
          block == 0 ? index : (row * scale.shape()[axis] + index / block) * inner;
      for (int64_t i = 0; i < inner; ++i, ++value) {
        const int64_t at = block == 0 ? first : first + i;
        *value = formula(*value, scales[at], zero_points[at]);
      }
    }
  }
}

ElementType precision_of(const Node& node, ElementType scale) {
  const ElementType usual = kRealTypes.contains(scale) ? scale
                            : scale == kInt32          ? kFloat64
                                                       : kFloat32;
  return type_in(node, "precision", kReals, usual);
}

void infer_quantize(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_type(inputs[1], kScaleTypes | kSetOf<kInt32>, "the scale");
  precision_of(node, inputs[1].type);
  const Fact* zero_point = inputs.find(2);
  if (zero_point != nullptr) require_type(*zero_point, kQuantizedTypes, "the zero point");
  const ElementType type = type_in(node, "output_dtype", kQuantizedTypes,
                                   zero_point != nullptr ? zero_point->type : kUint8);
  if (zero_point != nullptr && zero_point->type != type) {
    fail(ErrorKind::kInvalidGraph, "'output_dtype' is {}, but the zero point is {}", name_of(type),
         name_of(zero_point->type));
  }
  check_granularity(node, inputs);
  outputs[0] = {.type = type, .dims = inputs[0].dims};
}

void run_quantize(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const ElementType precision = precision_of(node, inputs[1].type());
  const Tensor scale = convert(inputs[1], precision);
  std::vector<double> values = to_doubles(convert(inputs[0], precision));
  apply_scaling(node, inputs, scale, values,
                [](double x, double step, double /*zero_point*/) { return x / step; });
  Tensor wide = Tensor::view(kFloat64, inputs[0].shape(), values.data());
  convert_into(convert(wide, precision), wide);

  const std::optional<IntegerRange> range = quantized_range(outputs[0].type());
  apply_scaling(node, inputs, scale, values, [&](double steps, double /*step*/, double zero_point) {
    if (range) return quantize_steps(steps, zero_point, *range);
    return zero_point == 0 ? steps : steps + zero_point;  // -0 stays.
  });
  if (range) {
    convert_into(wide, outputs[0]);
  } else {
    narrow_into(wide, outputs[0], attribute<bool>(node, "saturate"));
  }
}

void infer_dequantize(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_type(inputs[1], kScaleTypes, "the scale");
  if (const Fact* zero_point = inputs.find(2)) {
    require_type(*zero_point, TypeSet(inputs[0].type), "the zero point");
  }
  check_granularity(node, inputs);
  const ElementType usual = kRealTypes.contains(inputs[1].type) ? inputs[1].type : kFloat32;
  outputs[0] = {.type = type_in(node, "output_dtype", kRealTypes, usual), .dims = inputs[0].dims};
}

void run_dequantize(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  std::vector<double> values = to_doubles(inputs[0]);
  apply_scaling(node, inputs, inputs[1], values,
                [](double x, double step, double zero_point) { return (x - zero_point) * step; });
  store_doubles(std::move(values), outputs[0]);
}

void infer_dynamic(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = kUint8, .dims = inputs[0].dims};
  outputs[1] = Fact::of(kFloat32, {});
  outputs[2] = Fact::of(kUint8, {});
}

void run_dynamic(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::span<const float> x = inputs[0].values<float>();
  float least = 0;
  float most = 0;
  for (const float value : x) {
    if (value < least) least = value;
    if (value > most) most = value;
  }
  const DynamicScaling scaling = dynamic_scaling(least, most);
  std::ranges::transform(x, outputs[0].values<uint8_t>().begin(), [&](float value) {
    return static_cast<uint8_t>(
        quantize_steps(value / scaling.scale, scaling.zero_point, {0, UINT8_MAX}));
  });
  outputs[1].values<float>()[0] = scaling.scale;
  outputs[2].values<uint8_t>()[0] = scaling.zero_point;
}

}  // namespace

ElementType type_in(const Node& node, std::string_view name, TypeSet allowed,
                    std::optional<ElementType> fallback) {
  const int64_t number = attribute<int64_t>(node, name);
  if (number == 0 && fallback) return *fallback;
  if (!is_element_type(number)) {
    fail(ErrorKind::kInvalidGraph, "'{}' is {}, which is no element type", name, number);
  }
  const auto type = static_cast<ElementType>(number);
  if (!kTensorTypes.contains(type)) fail_unsupported_type(type);
  require_type({.type = type}, allowed, fmt::format("'{}'", name));
  return type;
}

std::span<const Operator> quantization_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "QuantizeLinear",
       .since = 10,
       .revisions = {13, 19, 21, 23, 24, 25, 28},
       .inputs = {2, 3},
       .attributes = {AttributeSchema("axis", 1).since(13),
                      AttributeSchema("saturate", 1).since(19),
                      AttributeSchema("block_size", 0).since(21),
                      type_attribute("output_dtype", 0).since(21),
                      type_attribute("precision", 0).since(23)},
       .types = kRealTypes | kSetOf<kInt32>,
       .infer = infer_quantize,
       .reference = run_quantize,
       .flops = per_output_element<2>},
      {.name = "DequantizeLinear",
       .since = 10,
       .revisions = {13, 19, 21, 23, 24, 25, 28},
       .inputs = {2, 3},
       .attributes = {AttributeSchema("axis", 1).since(13),
                      AttributeSchema("block_size", 0).since(21),
                      type_attribute("output_dtype", 0).since(23)},
       .types = kQuantizedTypes | kSetOf<kInt32>,
       .infer = infer_dequantize,
       .reference = run_dequantize,
       .flops = per_output_element<2>},
      {.name = "DynamicQuantizeLinear",
       .since = 11,
       .outputs = {3, 3},
       .types = kSetOf<kFloat32>,
       .infer = infer_dynamic,
       .reference = run_dynamic,
       .flops = per_output_element<4>},
  };
  return kOperators;
}

std::optional<IntegerRange> quantized_range(ElementType type) {
  const bool is_signed = kSetOf<kInt2, kInt4, kInt8, kInt16>.contains(type);
  if (!is_signed && !kSetOf<kUint2, kUint4, kUint8, kUint16>.contains(type)) return std::nullopt;
  const int count = 1 << stored_bits_of(type);
  return is_signed ? IntegerRange{-count / 2, count / 2 - 1} : IntegerRange{0, count - 1};
}

double quantize_steps(double steps, double zero_point, IntegerRange range) {
  if (std::isnan(steps)) return range.least;
  return std::clamp<double>(std::nearbyint(steps) + zero_point, range.least, range.most);
}

bool is_per_tensor(const Node& node, const Fact& scale) {
  return block_size_of(node) == 0 && scale.dims && product(*scale.dims).same_as(1);
}

int quantized_axis(const Node& node, int rank) {
  // A vector has only one axis to mean, whatever the default says.
  if (rank == 1 && !node.attributes.has("axis")) return 0;
  return normalize_axis(attribute<int64_t>(node, "axis"), rank);
}

std::optional<Grid> grid_of(const Node& node, Inputs<Fact> inputs, ElementType type) {
  const std::optional<IntegerRange> range = quantized_range(type);
  const Fact& scale = inputs[1];
  const Fact* zero_point = inputs.find(2);
  if (!range || !is_per_tensor(node, scale) || scale.type != kFloat32 || !scale.value ||
      (zero_point != nullptr && !zero_point->value) ||
      (node.is("QuantizeLinear") && precision_of(node, kFloat32) != kFloat32)) {
    return std::nullopt;
  }
  // Neither its reciprocal nor any of its multiples may leave the normal floats.
  const float step = scale.value->values<float>()[0];
  if (!(step >= 0x1p-100F && step <= 0x1p100F)) return std::nullopt;
  const int zero = zero_point == nullptr ? 0 : static_cast<int>(to_doubles(*zero_point->value)[0]);
  return Grid{step, {range->least - zero, range->most - zero}};
}

Attributes to_attributes(const Grid& grid) {
  return {{"step", grid.step},
          {"least", int64_t{grid.multiples.least}},
          {"most", int64_t{grid.multiples.most}}};
}

Grid grid_in(const Attributes& attributes) {
  return {attributes.required<float>("step"),
          {static_cast<int>(attributes.required<int64_t>("least")),
           static_cast<int>(attributes.required<int64_t>("most"))}};
}

DynamicScaling dynamic_scaling(float least, float most) {
  const float scale = (most - least) / UINT8_MAX;
  if (scale == 0) return {};
  return {scale, static_cast<uint8_t>(quantize_steps(-least / scale, 0, {0, UINT8_MAX}))};
}

}  // namespace pellucid
