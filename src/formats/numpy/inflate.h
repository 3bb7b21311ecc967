#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace pellucid {

/// The most that DEFLATE can expand: two bits may stand for 258 bytes.
inline constexpr size_t kMostInflation = 1032;

/// Decompresses a DEFLATE stream (RFC 1951). Throws kInvalidFile unless it fills `output` exactly.
void inflate(std::string_view compressed, std::span<char> output);

}  // namespace pellucid
