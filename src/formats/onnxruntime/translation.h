#pragma once

#include <span>
#include <string_view>

#include "formats/onnxruntime/builder.h"
#include "ops/schema/operator.h"

namespace pellucid::dialects {

inline constexpr std::string_view kNchwcDomain = "com.microsoft.nchwc";

/// How one foreign operator is written in standard ones.
struct Translation {
  std::string_view name;
  void (*write)(Builder& b) = nullptr;
  /// The first `least` inputs are present.
  Arity inputs;
  /// Those that `write` heeds, separated by spaces. A node with another one is refused.
  std::string_view attributes;
  int most_outputs = 1;
  std::string_view domain = kMicrosoftDomain;
};

// Each is defined in the file of its name.
std::span<const Translation> fusion_translations();
std::span<const Translation> normalization_translations();
std::span<const Translation> attention_translations();
std::span<const Translation> quantization_translations();
std::span<const Translation> quantized_gemm_translations();
std::span<const Translation> nchwc_translations();

}  // namespace pellucid::dialects
