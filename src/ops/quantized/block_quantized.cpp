// onnxruntime's operators on weights that are quantized by blocks.

#include "ops/quantized/block_quantized.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/schema/families.h"
#include "ops/shapes/optional_inputs.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

constexpr TypeSet kBlockScaleTypes = kHalfTypes.kSet | kSetOf<ElementType::kFloat32>;

int level_bits_of(const Node& node) {
  const int64_t bits = attribute<int64_t>(node, "bits");
  if (bits != 2 && bits != 4 && bits != 8) {
    fail(ErrorKind::kUnsupported, "'bits' {} is not supported, only 2, 4 and 8", bits);
  }
  return static_cast<int>(bits);
}

const uint8_t* bytes_of(const Tensor& tensor) {
  return reinterpret_cast<const uint8_t*>(tensor.data());
}

}  // namespace

namespace matmul_nbits {
namespace {

/// Files have these inputs flat as well, so only the number of elements counts.
void require_elements(const Fact* fact, const Shape& shape, std::string_view what) {
  if (fact == nullptr || !fact->dims) return;
  if (const Dim size = product(*fact->dims); size.differs_from(element_count(shape))) {
    fail(ErrorKind::kInvalidGraph, "{} must have shape {}, but have {} elements", what,
         to_string(shape), size.number());
  }
}

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (inputs.find(kGroups) != nullptr) {
    fail(ErrorKind::kUnsupported, "the deprecated input 'g_idx' is not supported");
  }
  if (attribute<bool>(node, "weight_prepacked")) {
    fail(ErrorKind::kUnsupported, "a 'weight_prepacked' other than 0 is for a GPU's own layout");
  }
  const Blocking b = blocking_of(node);
  require_same_type_at(inputs, {kActivations, kScales, kBias});
  require_type(inputs[kLevels], kSetOf<ElementType::kUint8>, "the weights");
  require_elements(&inputs[kLevels], {b.columns, b.blocks(), b.block / 8 * b.bits}, "the weights");
  require_elements(&inputs[kScales], {b.columns, b.blocks()}, "the scales");
  if (const Fact* zero_points = inputs.find(kZeroPoints)) {
    require_type(*zero_points, kBlockScaleTypes | kSetOf<ElementType::kUint8>, "the zero points");
    const bool is_packed = zero_points->type == ElementType::kUint8;
    require_elements(zero_points, {b.columns, is_packed ? b.zero_point_bytes() : b.blocks()},
                     "the zero points");
  }
  require_dims(inputs.find(kBias), {b.columns}, "the bias");
  require_least_rank(inputs[kActivations], 1, "A");
  outputs[0] = {.type = inputs[kActivations].type, .dims = inputs[kActivations].dims};
  if (!outputs[0].dims) return;
  merge_dims(outputs[0].dims->back(), b.depth, "the columns of A and 'K'");
  outputs[0].dims->back() = b.columns;
}

/// In float32, since a last bit may decide a level. A block that is not finite becomes NaN.
void round_block(std::span<double> block) {
  // Below this, the reciprocal of the step would overflow.
  constexpr float kLeastMagnitude = 0x1p-119F;
  float most = 0;
  for (const double x : block) most = std::max(most, std::abs(static_cast<float>(x)));
  const bool is_finite = std::ranges::all_of(block, [](double x) { return std::isfinite(x); });
  const double step = is_finite ? most / INT8_MAX : std::numeric_limits<float>::quiet_NaN();
  const float factor = most < kLeastMagnitude ? 0 : INT8_MAX / most;
  for (double& x : block) x = std::nearbyint(static_cast<float>(x) * factor) * step;
}

/// Goes column by column, so that the weights are never all unpacked.
void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Blocking b = blocking_of(node);
  const int64_t blocks = b.blocks();
  std::vector<double> a = to_doubles(inputs[kActivations]);
  const int64_t rows = std::ssize(a) / b.depth;
  for (int64_t i = rounds_activations(node) ? rows * blocks : 0; i-- > 0;) {
    const int64_t start = i % blocks * b.block;
    round_block({&a[i / blocks * b.depth + start], size_t(std::min(b.block, b.depth - start))});
  }

  const std::vector<double> bias = values_or_zeros(inputs.find(kBias), b.columns);
  std::vector<double> y(outputs[0].size());
  for (int64_t row = 0; row < rows; ++row) std::ranges::copy(bias, &y[row * b.columns]);
  add_gemm(a.data(), reader(b, inputs), y.data(), {rows, b.depth, b.columns});
  store_doubles(std::move(y), outputs[0]);
}

int64_t flops(const Node& node, Inputs<Fact> /*inputs*/, std::span<const Fact> outputs) {
  return saturating_product({2, size_of(outputs[0]), attribute<int64_t>(node, "K")});
}

}  // namespace

Blocking blocking_of(const Node& node) {
  const Blocking blocking{.depth = attribute<int64_t>(node, "K"),
                          .columns = attribute<int64_t>(node, "N"),
                          .block = attribute<int64_t>(node, "block_size"),
                          .bits = level_bits_of(node)};
  if (blocking.depth < 1 || blocking.columns < 1 || blocking.block < 1 ||
      blocking.block % 16 != 0) {
    fail(ErrorKind::kInvalidGraph,
         "'K' and 'N' must be positive, and 'block_size' a positive multiple of 16");
  }
  return blocking;
}

bool rounds_activations(const Node& node) {
  return attribute<int64_t>(node, "accuracy_level") == 4;
}

ColumnReader reader(const Blocking& b, Inputs<Tensor> inputs) {
  const Tensor* zero_points = inputs.find(kZeroPoints);
  const bool is_packed = zero_points != nullptr && zero_points->type() == ElementType::kUint8;
  return [=, scales = to_doubles(inputs[kScales]),
          unpacked = values_or_zeros(is_packed ? nullptr : zero_points, 0)](int64_t column) {
    const int64_t blocks = b.blocks();
    const auto zero_point = [&](int64_t block) -> double {
      if (zero_points == nullptr) return b.middle_level();
      if (!is_packed) return unpacked[column * blocks + block];
      return packed_number(bytes_of(*zero_points) + column * b.zero_point_bytes(), block, b.bits);
    };
    const uint8_t* levels = bytes_of(inputs[kLevels]) + column * blocks * (b.block / 8 * b.bits);
    std::vector<double> weights(b.depth);
    for (int64_t block = 0, k = 0; block < blocks; ++block) {
      const double zero = zero_point(block);
      const double scale = scales[column * blocks + block];
      for (const int64_t end = std::min(b.depth, k + b.block); k < end; ++k) {
        weights[k] = (packed_number(levels, k, b.bits) - zero) * scale;
      }
    }
    return weights;
  };
}

}  // namespace matmul_nbits

namespace gather_block_quantized {
namespace {

using enum ElementType;

constexpr TypeSet kFloatLevelTypes =
    kSetOf<kFloat8E4M3Fn, kFloat8E4M3Fnuz, kFloat8E5M2, kFloat8E5M2Fnuz, kFloat4E2M1>;

/// How many levels an element of the table holds.
int levels_per_element(const Node& node, ElementType type) {
  return type == kUint8 ? 8 / level_bits_of(node) : 1;
}

int axis_in(const Node& node, std::string_view name, int rank) {
  return normalize_axis(attribute<int64_t>(node, name), rank);
}

/// `table` has the levels unpacked.
void check_scales(const Node& node, Inputs<Fact> inputs, Dims table) {
  const int rank = static_cast<int>(table.size());
  const int64_t block = attribute<int64_t>(node, "block_size");
  const auto ceiling = [](Dim size, int64_t divisor) {
    return size.same_as(0) ? size : (size - 1) / divisor + 1;
  };
  const int quantized = axis_in(node, "quantize_axis", rank);
  table[quantized] = block == 0 ? Dim(1) : ceiling(table[quantized], block);
  const Dims scales = dims_of_rank(&inputs[kScales], rank, "the scales");
  for (int axis = 0; axis < rank && kFloatLevelTypes.contains(inputs[kLevels].type); ++axis) {
    if (axis != quantized && !scales[axis].differs_from(1)) table[axis] = scales[axis];
  }
  require_dims(&inputs[kScales], table, "the scales");
  table.back() = ceiling(table.back(), levels_per_element(node, inputs[kLevels].type));
  require_dims(inputs.find(kZeroPoints), table, "the zero points");
}

void infer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& levels = inputs[kLevels];
  require_type(inputs[kIndices], kIndexTypes, "the indices");
  require_type(inputs[kScales], kBlockScaleTypes, "the scales");
  require_same_type_at(inputs, {kLevels, kZeroPoints});
  require_least_rank(levels, 1, "the data");
  const bool has_float_levels = kFloatLevelTypes.contains(levels.type);
  if (has_float_levels && inputs.find(kZeroPoints) != nullptr) {
    fail(ErrorKind::kInvalidGraph, "data of {} has no zero points", name_of(levels.type));
  }
  const int64_t block = attribute<int64_t>(node, "block_size");
  if (block < 0 || block % 16 != 0 || (block == 0 && !has_float_levels)) {
    fail(ErrorKind::kInvalidGraph, "'block_size' must be a positive multiple of 16, but is {}",
         block);
  }
  const int per_element = levels_per_element(node, levels.type);
  outputs[0] = {.type = inputs[kScales].type};
  if (!levels.dims) return;
  Dims dims = *levels.dims;
  dims.back() = dims.back() * per_element;
  check_scales(node, inputs, dims);
  const int gathered = axis_in(node, "gather_axis", levels.rank());
  if (!inputs[kIndices].dims) return;
  const Dims& indices = *inputs[kIndices].dims;
  dims.insert(dims.erase(dims.begin() + gathered), indices.begin(), indices.end());
  outputs[0].dims = std::move(dims);
}

/// One element, so that a large table is never converted as a whole.
double element_at(const Tensor& tensor, int64_t offset) {
  // NOLINTNEXTLINE(*-const-cast): the view is only read.
  std::byte* element = const_cast<std::byte*>(tensor.data()) + byte_size_of(tensor.type(), offset);
  double value = 0;
  Tensor target = Tensor::view(kFloat64, {}, &value);
  convert_into(Tensor::view(tensor.type(), {}, element), target);
  return value;
}

/// The number at `index`, whose last entry counts unpacked numbers. An axis of size 1 broadcasts.
double number_at(const Tensor& tensor, const Shape& index, int per_element) {
  int64_t row = 0;
  for (int axis = 0; axis + 1 < tensor.rank(); ++axis) {
    row = row * tensor.shape()[axis] + index[axis] % tensor.shape()[axis];
  }
  const int64_t length = tensor.shape().back();
  if (tensor.type() != kUint8) return element_at(tensor, row * length + index.back() % length);
  return packed_number(bytes_of(tensor) + row * length, index.back(), 8 / per_element);
}

void run(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor& levels = inputs[kLevels];
  const int per_element = levels_per_element(node, levels.type());
  const int gathered = axis_in(node, "gather_axis", levels.rank());
  const int quantized = axis_in(node, "quantize_axis", levels.rank());
  const int64_t block = attribute<int64_t>(node, "block_size");
  const int usual_zero = levels.type() == kUint8 ? 1 << (level_bits_of(node) - 1) : 0;
  const std::vector<int64_t> indices = to_integers(inputs[kIndices]);

  Shape shape = levels.shape();
  shape.back() *= per_element;
  const int64_t size = std::exchange(shape[gathered], std::ssize(indices));
  std::vector<double> values(outputs[0].size());
  Shape place(shape.size(), 0);
  Shape index;
  for (double& value : values) {
    index = place;
    next_index(place, shape);
    const int64_t wanted = indices[index[gathered]];
    if (wanted < -size || wanted >= size) continue;  // Unlike Gather, it gives zeros.
    index[gathered] = wanted < 0 ? wanted + size : wanted;
    const double level = number_at(levels, index, per_element);
    index[quantized] = block == 0 ? 0 : index[quantized] / block;
    const Tensor* zero_points = inputs.find(kZeroPoints);
    const double zero = zero_points ? number_at(*zero_points, index, per_element) : usual_zero;
    value = (level - zero) * number_at(inputs[kScales], index, 1);
  }
  store_doubles(std::move(values), outputs[0]);
}

}  // namespace
}  // namespace gather_block_quantized

std::span<const Operator> block_quantized_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "MatMulNBits",
       .domain = kMicrosoftDomain,
       .inputs = {3, 6},
       .attributes = {{"K", AttributeType::kInt},
                      {"N", AttributeType::kInt},
                      {"accuracy_level", 0},
                      {"bits", 4},
                      {"block_size", AttributeType::kInt},
                      {"weight_prepacked", 0}},
       .types = kBlockScaleTypes,
       .infer = matmul_nbits::infer,
       .reference = matmul_nbits::run,
       .flops = matmul_nbits::flops},
      {.name = "GatherBlockQuantized",
       .domain = kMicrosoftDomain,
       .inputs = {3, 4},
       .attributes = {{"bits", 4}, {"block_size", 128}, {"gather_axis", 0}, {"quantize_axis", 1}},
       .types = gather_block_quantized::kFloatLevelTypes |
                kSetOf<ElementType::kInt4, ElementType::kUint4, ElementType::kUint8>,
       .infer = gather_block_quantized::infer,
       .reference = gather_block_quantized::run,
       .flops = per_output_element<2>},
  };
  return kOperators;
}

}  // namespace pellucid
