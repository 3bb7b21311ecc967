// MatMulNBits: a product whose weights have, for each column, blocks of levels that share a scale
// and a zero point.

#include <array>
#include <cmath>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/shape.h"
#include "formats/onnxruntime/standard_forms.h"
#include "formats/onnxruntime/translation.h"

namespace pellucid::dialects {
namespace {

enum Input { kData, kLevels, kScales, kZeros, kGroups, kAddend };

struct Blocking {
  explicit Blocking(const Attributes& attributes)
      : rows(attributes.required<int64_t>("K")),
        columns(attributes.required<int64_t>("N")),
        bits(attributes.integer("bits", 4)),
        block(attributes.required<int64_t>("block_size")) {
    if (bits != 2 && bits != 4 && bits != 8) Builder::refuse(fmt::format("'bits' {}", bits));
    if (rows < 1 || columns < 1 || block < 1 || block % 16 != 0) {
      fail(ErrorKind::kInvalidGraph,
           "'K' and 'N' must be positive, and 'block_size' a positive multiple of 16");
    }
    blocks = (rows - 1) / block + 1;
  }

  int64_t block_bytes() const { return block / 8 * bits; }
  /// Of a column's packed zero points.
  int64_t zero_bytes() const { return ceil_div(blocks * bits, 8); }
  int default_zero() const { return 1 << (bits - 1); }

  /// The first of a byte's numbers is in its lowest bits.
  int unpack(std::span<const uint8_t> bytes, int64_t index) const {
    return (bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
  }

  int64_t rows;
  int64_t columns;
  int64_t bits;
  int64_t block;
  int64_t blocks = 0;
};

bool has_packed_zeros(const Builder& b) { return b.type(b.input(kZeros)) == ElementType::kUint8; }

/// As far as they are known before a run.
void check_inputs(const Builder& b, const Blocking& in) {
  const auto require_size = [&](Input input, const Shape& shape, std::string_view what) {
    const Fact& fact = b.fact(b.input(input));
    const Dim size = fact.dims ? product(*fact.dims) : Dim();
    const int64_t needed = element_count(shape);
    if (!size.is_number() || size.number() == needed) return;
    fail(ErrorKind::kInvalidGraph, "the {} must have shape {}, but have {} elements", what,
         to_string(shape), size.number());
  };
  if (const ElementType type = b.type(b.input(kLevels)); type != ElementType::kUint8) {
    fail(ErrorKind::kInvalidGraph, "the weights must be uint8, not {}", name_of(type));
  }
  require_size(kLevels, {in.columns, in.blocks, in.block_bytes()}, "weights");
  require_size(kScales, {in.columns, in.blocks}, "scales");
  if (!b.node().has_input(kZeros)) return;
  require_size(kZeros, {in.columns, has_packed_zeros(b) ? in.zero_bytes() : in.blocks},
               "zero points");
}

std::vector<double> constant_zeros(const Builder& b, const Blocking& in) {
  std::vector<double> zeros(in.columns * in.blocks, in.default_zero());
  if (!b.node().has_input(kZeros)) return zeros;
  const Tensor& given = b.constant_value(b.input(kZeros));
  if (!has_packed_zeros(b)) return to_doubles(given);
  for (int64_t i = 0; i < std::ssize(zeros); ++i) {
    zeros[i] =
        in.unpack(given.values<uint8_t>().subspan(i / in.blocks * in.zero_bytes()), i % in.blocks);
  }
  return zeros;
}

/// Float32 [K, N], without the intermediate values that folding the formula would need.
Tensor constant_weights(const Builder& b, const Blocking& in) {
  const std::span<const uint8_t> levels = b.constant_value(b.input(kLevels)).values<uint8_t>();
  const std::vector<double> scales = to_doubles(b.constant_value(b.input(kScales)));
  const std::vector<double> zeros = constant_zeros(b, in);
  Tensor result(ElementType::kFloat32, {in.rows, in.columns});
  const std::span<float> weights = result.values<float>();
  for (int64_t row = 0; row < in.rows; ++row) {
    for (int64_t column = 0; column < in.columns; ++column) {
      const int64_t block = column * in.blocks + row / in.block;
      const int level = in.unpack(levels, column * in.blocks * in.block + row);
      weights[row * in.columns + column] =
          static_cast<float>((level - zeros[block]) * scales[block]);
    }
  }
  return result;
}

/// The numbers in `count` bytes of each column, as float32 [N, numbers]. Floats do it exactly, and
/// in opsets without bitwise operators.
Value unpacked(Builder& b, const Blocking& in, const Value& bytes, int64_t count) {
  std::vector<float> shifts(8 / in.bits);
  for (int i = 0; i < std::ssize(shifts); ++i) shifts[i] = std::ldexp(1.0F, -i * in.bits);
  const Value x = reshape(b, cast(b, bytes, ElementType::kFloat32), {in.columns, count, 1});
  const Value shifted =
      b.op("Floor", {b.op("Mul", {x, b.constant(Tensor::of({std::ssize(shifts)}, shifts))})});
  const double range = 1 << in.bits;
  const Value higher = scale(b, b.op("Floor", {scale(b, shifted, 1 / range)}), range);
  return reshape(b, b.op("Sub", {shifted, higher}), {in.columns, -1});
}

/// Float32 [K, N], computed in each run.
Value computed_weights(Builder& b, const Blocking& in) {
  const auto by_blocks = [&](const Value& x, int64_t size) {
    return reshape(b, cast(b, x, ElementType::kFloat32), {in.columns, in.blocks, size});
  };
  const Value levels =
      by_blocks(unpacked(b, in, b.input(kLevels), in.blocks * in.block_bytes()), in.block);
  Value zeros = b.input(kZeros);
  if (!zeros.empty() && has_packed_zeros(b)) {
    zeros = slice(b, unpacked(b, in, zeros, in.zero_bytes()), 1, 0, in.blocks);
  }
  zeros = zeros.empty() ? b.number(in.default_zero(), levels) : by_blocks(zeros, 1);
  const Value centered = b.op("Sub", {levels, zeros});
  const Value weights = b.op("Mul", {centered, by_blocks(b.input(kScales), 1)});
  return transpose(b, slice(b, reshape(b, weights, {in.columns, -1}), 1, 0, in.rows), {1, 0});
}

void write_matmul_n_bits(Builder& b) {
  if (b.node().has_input(kGroups)) Builder::refuse("the input 'g_idx'");
  if (b.attributes().flag("weight_prepacked")) Builder::refuse("a 'weight_prepacked' other than 0");
  const Blocking in(b.attributes());
  check_inputs(b, in);
  const auto is_constant = [&](Input input) {
    return !b.node().has_input(input) || b.fact(b.input(input)).value.has_value();
  };
  const ElementType type = b.type(b.input(kScales));
  const Value weights = is_constant(kLevels) && is_constant(kScales) && is_constant(kZeros)
                            ? b.constant(convert(constant_weights(b, in), type))
                            : cast(b, computed_weights(b, in), type);
  b.set_output(0, add(b, b.op("MatMul", {b.input(kData), weights}), b.input(kAddend)));
}

constexpr std::array kBlockGemms = {
    // `accuracy_level` is a minimum, which floats always meet.
    Translation{"MatMulNBits",
                write_matmul_n_bits,
                {3, 6},
                "K N accuracy_level bits block_size weight_prepacked"},
};

}  // namespace

std::span<const Translation> matmul_nbits_translations() { return kBlockGemms; }

}  // namespace pellucid::dialects
