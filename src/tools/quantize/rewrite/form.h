#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace pellucid::quantize {

/// How a layer multiplies, roughly from the most exact to the least. docs/quantizing.md describes
/// each.
enum class Form : uint8_t {
  kFloat32,
  kFast,
  kWeights8,
  kInt8,
  kDynamicInt8,
  kInt8W7,
  kDynamicInt8W7,
  kWeights4,
};

inline constexpr std::array kForms = {Form::kFloat32,       Form::kFast,        Form::kWeights8,
                                      Form::kInt8,          Form::kDynamicInt8, Form::kInt8W7,
                                      Form::kDynamicInt8W7, Form::kWeights4};

/// Indexed by Form.
inline constexpr std::array<std::string_view, kForms.size()> kFormNames = {
    "float32",      "fast",    "weights8",        "int8",
    "dynamic-int8", "int8-w7", "dynamic-int8-w7", "weights4"};

constexpr size_t index_of(Form form) { return static_cast<size_t>(form); }

/// Throws kInvalidArgument, with the names, for any other.
Form form_named(std::string_view name);

/// Whether the file keeps the layer's float nodes.
constexpr bool is_float(Form form) { return form == Form::kFloat32 || form == Form::kFast; }
/// Whether the scale of its input comes from calibration.
constexpr bool is_static(Form form) { return form == Form::kInt8 || form == Form::kInt8W7; }
constexpr bool is_dynamic(Form form) {
  return form == Form::kDynamicInt8 || form == Form::kDynamicInt8W7;
}
/// Whether weights and activations have a scale for each block.
constexpr bool has_blocks(Form form) { return form == Form::kWeights8 || form == Form::kWeights4; }

/// For a form that is not float.
constexpr int weight_bits(Form form) {
  if (form == Form::kWeights4) return 4;
  return form == Form::kInt8W7 || form == Form::kDynamicInt8W7 ? 7 : 8;
}

/// A form for each layer.
using Choice = std::vector<Form>;

}  // namespace pellucid::quantize
