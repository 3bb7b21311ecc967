#pragma once

// The layouts of quantized weights that DequantizePacked reads: those of GGUF files.

#include <cstdint>
#include <span>
#include <string_view>

namespace pellucid {

struct BlockFormat {
  std::string_view name;
  /// In each block.
  int64_t elements = 0;
  int64_t bytes = 0;
  void (*decode)(std::span<const uint8_t> block, std::span<float> values) = nullptr;
};

/// Null for an unknown name.
const BlockFormat* find_block_format(std::string_view name);

}  // namespace pellucid
