#pragma once

// The tables of vectors that GGUF's IQ formats index.

#include <array>
#include <cstdint>
#include <string_view>

namespace pellucid {

struct Codebook {
  float at(int row, int column) const {
    const int bit = column * bits;
    const char digit = rows[4 * row + bit / 4];
    const int nibble = digit <= '9' ? digit - '0' : digit - 'a' + 10;
    return levels[nibble >> bit % 4 & ((1 << bits) - 1)];
  }

  std::array<int8_t, 8> levels;
  /// What the number of a level takes: 2 in rows of eight, and 4 in rows of four.
  int bits;
  /// Four hexadecimal digits for each, the lowest first.
  std::string_view rows;
};

extern const Codebook kIq1;
extern const Codebook kIq2xxs;
extern const Codebook kIq2xs;
extern const Codebook kIq2s;
extern const Codebook kIq3xxs;
extern const Codebook kIq3s;

}  // namespace pellucid
