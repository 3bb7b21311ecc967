// Each format is a function of a block that gives the formula for its element i. The products are
// taken in float32, from left to right, as the standard asks.

#include "ops/quantized/block_formats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/numeric/half.h"
#include "ops/quantized/codebooks.h"

namespace pellucid {
namespace {

struct Block {
  /// Field `index` of those of `width` bits that follow byte `start` without gaps, lowest bit
  /// first.
  int field(int start, int width, int index = 0) const {
    const int first = 8 * start + width * index;
    int value = 0;
    for (int byte = (first + width - 1) / 8; byte >= first / 8; --byte)
      value = value << 8 | bytes[byte];
    return value >> first % 8 & ((1 << width) - 1);
  }
  /// The same where a run of `run` bytes holds `run` fields in its lowest bits, the next `run`
  /// above those, and so on.
  int plane(int start, int width, int run, int index) const {
    const int per_byte = 8 / width;
    return field(start + index / (run * per_byte) * run + index % run, width,
                 index / run % per_byte);
  }
  int signed_byte(int at) const { return (bytes[at] ^ 0x80) - 0x80; }
  float half(int at) const {
    return static_cast<float>(Float16{static_cast<uint16_t>(field(at, 16))});
  }

  std::span<const uint8_t> bytes;
};

// One scale, and perhaps an offset, for the whole block.

auto q1_0(Block b) {
  return [b, d = b.half(0)](int i) { return b.field(2, 1, i) != 0 ? d : -d; };
}
auto q2_0(Block b) {
  return [b, d = b.half(0)](int i) { return d * (b.field(2, 2, i) - 1); };
}
auto q4_0(Block b) {
  return [b, d = b.half(0)](int i) { return d * (b.plane(2, 4, 16, i) - 8); };
}
auto q4_1(Block b) {
  return [b, d = b.half(0), m = b.half(2)](int i) { return d * b.plane(4, 4, 16, i) + m; };
}
auto q5_0(Block b) {
  return
      [b, d = b.half(0)](int i) { return d * (b.plane(6, 4, 16, i) + 16 * b.field(2, 1, i) - 16); };
}
auto q5_1(Block b) {
  return [b, d = b.half(0), m = b.half(2)](int i) {
    return d * (b.plane(8, 4, 16, i) + 16 * b.field(4, 1, i)) + m;
  };
}
template <int kStart>
auto q8(Block b) {
  return [b, d = b.half(0)](int i) { return d * b.signed_byte(kStart + i); };
}
auto q8_k(Block b) {
  const auto d = std::bit_cast<float>(static_cast<uint32_t>(b.field(2, 16)) << 16 | b.field(0, 16));
  return [b, d](int i) { return d * b.signed_byte(4 + i); };
}

/// A byte is a fraction of 256, whose leading ternary digits are the codes.
auto tq1_0(Block b) {
  return [b, d = b.half(52)](int i) {
    constexpr std::array kPowers = {1, 3, 9, 27, 81};
    const int start = i < 160 ? 0 : i < 240 ? 32 : 48;
    const int run = i < 160 ? 32 : i < 240 ? 16 : 4;
    const int index = i - 5 * start;
    const int fraction = b.bytes[start + index % run] * kPowers[index / run] % 256;
    return d * ((3 * fraction >> 8) - 1);
  };
}
auto tq2_0(Block b) {
  return [b, d = b.half(64)](int i) { return d * (b.plane(0, 2, 32, i) - 1); };
}

// A further small scale for each 16 or 32 elements.

auto q2_k(Block b) {
  return [b, d = b.half(80), m = b.half(82)](int i) {
    return d * b.field(i / 16, 4, 0) * b.plane(16, 2, 32, i) - m * b.field(i / 16, 4, 1);
  };
}
auto q3_k(Block b) {
  return [b, d = b.half(108)](int i) {
    const int scale = b.plane(96, 4, 8, i / 16) + 16 * b.plane(104, 2, 4, i / 16) - 32;
    return d * scale * (b.plane(32, 2, 32, i) + 4 * b.plane(0, 1, 32, i) - 4);
  };
}
template <bool kHasFifthBit>
auto q4_or_5_k(Block b) {
  return [b, d = b.half(0), m = b.half(2)](int i) {
    // Six bits each. The last four scales and offsets borrow the top bits of the first four.
    const auto factor = [&, part = i / 32](int which) {
      const int at = 4 + 4 * which + part % 4;
      return part < 4 ? b.field(at, 6) : b.field(8 + part, 4, which) + 16 * b.field(at, 2, 3);
    };
    const int code =
        kHasFifthBit ? b.plane(48, 4, 32, i) + 16 * b.plane(16, 1, 32, i) : b.plane(16, 4, 32, i);
    return d * factor(0) * code - m * factor(1);
  };
}
auto q6_k(Block b) {
  return [b, d = b.half(208)](int i) {
    return d * b.signed_byte(192 + i / 16) *
           (b.plane(0, 4, 64, i) + 16 * b.plane(128, 2, 32, i) - 32);
  };
}

// Codes of four bits for levels that are not evenly spaced.

constexpr std::array kUnevenLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

/// Twice the value of a float4e2m1, but without its negative zero.
int doubled_float4(int code) {
  constexpr std::array kMagnitudes = {0, 1, 2, 3, 4, 6, 8, 12};
  return code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8];
}

auto iq4_nl(Block b) {
  return [b, d = b.half(0)](int i) { return d * kUnevenLevels[b.plane(2, 4, 16, i)]; };
}
auto iq4_xs(Block b) {
  return [b, d = b.half(0)](int i) {
    const int scale = b.field(4, 4, i / 32) + 16 * b.field(2, 2, i / 32) - 32;
    return d * scale * kUnevenLevels[b.plane(8, 4, 16, i)];
  };
}
auto mxfp4(Block b) {
  return [b, d = std::ldexp(1.0F, b.bytes[0] - 128)](int i) {
    return d * doubled_float4(b.plane(1, 4, 16, i));
  };
}
/// Its scales are float8e4m3fn whose sign is ignored, with 0 for the positive NaN.
auto nvfp4(Block b) {
  std::array<float, 4> halved{};
  for (int part = 0; part < 4; ++part) {
    if (b.bytes[part] == 0x7F) continue;
    const int exponent = b.bytes[part] >> 3 & 15;
    const int significand = b.field(part, 3) + (exponent == 0 ? 0 : 8);
    halved[part] = std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 11);
  }
  return [b, halved](int i) { return halved[i / 16] * doubled_float4(b.plane(4, 4, 8, i)); };
}

// Each four or eight elements are a row of a codebook.

/// For eight elements seven signs are stored, and the last makes the number of negatives even.
float sign_by_parity(int signs, int i) {
  const int bit = i % 8 < 7 ? signs >> i % 8 : std::popcount(static_cast<unsigned>(signs));
  return bit % 2 == 0 ? 1 : -1;
}
float stored_sign(Block b, int start, int i) { return b.field(start, 1, i) == 0 ? 1 : -1; }

auto iq2_xxs(Block b) {
  return [b, d = b.half(0)](int i) {
    const int part = 2 + i / 32 * 8;
    const int row = i / 8 % 4;
    return d * (0.5F + b.field(part + 4, 4, 7)) * 0.25F * kIq2xxs.at(b.bytes[part + row], i % 8) *
           sign_by_parity(b.field(part + 4, 7, row), i);
  };
}
auto iq2_xs(Block b) {
  return [b, d = b.half(0)](int i) {
    const int word = b.field(2, 16, i / 8);
    return d * (0.5F + b.field(66, 4, i / 16)) * 0.25F * kIq2xs.at(word % 512, i % 8) *
           sign_by_parity(word / 512, i);
  };
}
auto iq2_s(Block b) {
  return [b, d = b.half(0)](int i) {
    const int row = b.field(2, 8, i / 8) + 256 * b.field(66, 2, i / 8);
    return d * (0.5F + b.field(74, 4, i / 16)) * 0.25F * kIq2s.at(row, i % 8) *
           stored_sign(b, 34, i);
  };
}
auto iq3_xxs(Block b) {
  return [b, d = b.half(0)](int i) {
    const int part = 66 + i / 32 * 4;
    return d * (0.5F + b.field(part, 4, 7)) * 0.5F * kIq3xxs.at(b.field(2, 8, i / 4), i % 4) *
           sign_by_parity(b.field(part, 7, i / 8 % 4), i);
  };
}
auto iq3_s(Block b) {
  return [b, d = b.half(0)](int i) {
    const int row = b.field(2, 8, i / 4) + 256 * b.field(66, 1, i / 4);
    return d * (1 + 2 * b.field(106, 4, i / 32)) * kIq3s.at(row, i % 4) * stored_sign(b, 74, i);
  };
}

float shifted_trit(int row, int i, int shifts_down) {
  return kIq1.at(row, i % 8) + (shifts_down != 0 ? -0.125F : 0.125F);
}

auto iq1_s(Block b) {
  return [b, d = b.half(0)](int i) {
    const int part = 34 + i / 32 * 2;
    const int row = b.field(2, 8, i / 8) + 256 * b.field(part, 3, i / 8 % 4);
    return d * (1 + 2 * b.field(part, 3, 4)) * shifted_trit(row, i, b.field(part, 1, 15));
  };
}
/// The block's scale is spread over the top four bits of four words.
auto iq1_m(Block b) {
  Float16 scale;
  for (int word = 0; word < 4; ++word) scale.bits |= b.field(48 + 2 * word, 4, 3) << 4 * word;
  return [b, d = static_cast<float>(scale)](int i) {
    const int high = b.field(32, 4, i / 8);
    const int row = b.field(0, 8, i / 8) + 256 * (high % 8);
    return d * (1 + 2 * b.field(48 + i / 64 * 2, 3, i / 16 % 4)) * shifted_trit(row, i, high / 8);
  };
}

template <auto kFormula>
void decode(std::span<const uint8_t> block, std::span<float> values) {
  const auto element = kFormula({block});
  for (int i = 0; i < std::ssize(values); ++i) values[i] = element(i);
}

constexpr auto kFormats = std::to_array<BlockFormat>({
    {"gguf:q1_0", 128, 18, decode<q1_0>},
    {"gguf:q2_0", 64, 18, decode<q2_0>},
    {"gguf:q4_0", 32, 18, decode<q4_0>},
    {"gguf:q4_1", 32, 20, decode<q4_1>},
    {"gguf:q5_0", 32, 22, decode<q5_0>},
    {"gguf:q5_1", 32, 24, decode<q5_1>},
    {"gguf:q8_0", 32, 34, decode<q8<2>>},
    {"gguf:q8_1", 32, 36, decode<q8<4>>},
    {"gguf:q8_k", 256, 292, decode<q8_k>},
    {"gguf:tq1_0", 256, 54, decode<tq1_0>},
    {"gguf:tq2_0", 256, 66, decode<tq2_0>},
    {"gguf:q2_k", 256, 84, decode<q2_k>},
    {"gguf:q3_k", 256, 110, decode<q3_k>},
    {"gguf:q4_k", 256, 144, decode<q4_or_5_k<false>>},
    {"gguf:q5_k", 256, 176, decode<q4_or_5_k<true>>},
    {"gguf:q6_k", 256, 210, decode<q6_k>},
    {"gguf:iq4_nl", 32, 18, decode<iq4_nl>},
    {"gguf:iq4_xs", 256, 136, decode<iq4_xs>},
    {"gguf:mxfp4", 32, 17, decode<mxfp4>},
    {"gguf:nvfp4", 64, 36, decode<nvfp4>},
    {"gguf:iq2_xxs", 256, 66, decode<iq2_xxs>},
    {"gguf:iq2_xs", 256, 74, decode<iq2_xs>},
    {"gguf:iq2_s", 256, 82, decode<iq2_s>},
    {"gguf:iq3_xxs", 256, 98, decode<iq3_xxs>},
    {"gguf:iq3_s", 256, 110, decode<iq3_s>},
    {"gguf:iq1_s", 256, 50, decode<iq1_s>},
    {"gguf:iq1_m", 256, 56, decode<iq1_m>},
});

}  // namespace

const BlockFormat* find_block_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &BlockFormat::name);
  return found == kFormats.end() ? nullptr : found;
}

}  // namespace pellucid
