#pragma once

// What the quantizing operators, their passes and their kernels agree on.

#include <cstdint>
#include <optional>

#include "ops/schema/operator.h"

namespace pellucid {

inline constexpr Types<int8_t, uint8_t> kInt8Types;

/// From this opset on, QuantizeLinear and DequantizeLinear take a scale for each index of an axis.
inline constexpr int kPerAxisQuantizationSince = 13;

/// The type that an attribute names, or the fallback, if there is one, when it is absent or 0.
ElementType type_in(const Node& node, std::string_view name, TypeSet allowed,
                    std::optional<ElementType> fallback = std::nullopt);

struct IntegerRange {
  int least = 0;
  int most = 0;

  bool operator==(const IntegerRange&) const = default;
};

/// For the integer types that QuantizeLinear writes.
std::optional<IntegerRange> quantized_range(ElementType type);

/// Rounds `steps` to the nearest even integer, adds the zero point and saturates. NaN becomes the
/// least value.
double quantize_steps(double steps, double zero_point, IntegerRange range);

/// Whether a QuantizeLinear or DequantizeLinear is known to have one scale for all elements.
bool is_per_tensor(const Node& node, const Fact& scale);
/// The axis along which the scales vary, where they do.
int quantized_axis(const Node& node, int rank);

/// The floats `step * i`, for each i of `multiples`.
struct Grid {
  float step = 1;
  IntegerRange multiples;

  bool operator==(const Grid&) const = default;
};

/// The values that a QuantizeLinear or DequantizeLinear with integers of `type` tells apart, if it
/// has one constant float32 scale of an ordinary size.
std::optional<Grid> grid_of(const Node& node, Inputs<Fact> inputs, ElementType type);

/// A grid in the attributes of a fused node.
Attributes to_attributes(const Grid& grid);
Grid grid_in(const Attributes& attributes);

struct DynamicScaling {
  float scale = 1;
  uint8_t zero_point = 0;
};

/// DynamicQuantizeLinear's, for `least` <= 0 <= `most`.
DynamicScaling dynamic_scaling(float least, float most);

}  // namespace pellucid
