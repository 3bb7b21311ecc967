#include "formats/numpy/inflate.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/fail.h"

namespace pellucid {
namespace {

constexpr int kLongestCode = 15;
constexpr int kEndOfBlock = 256;
constexpr size_t kLiteralSymbols = 288;
constexpr size_t kDistanceSymbols = 32;

[[noreturn]] void fail_damaged(std::string_view cause) {
  fail(ErrorKind::kInvalidFile, "its compressed data is damaged ({})", cause);
}

/// Reads each byte from its lowest bit up.
class BitReader {
 public:
  explicit BitReader(std::string_view bytes) : rest_(bytes) {}

  /// Beyond the end there are zeros, which may be looked at but not taken.
  uint32_t peek(int count) {
    for (; held_ < count && !rest_.empty(); held_ += 8) {
      bits_ |= uint32_t{static_cast<uint8_t>(rest_.front())} << held_;
      rest_.remove_prefix(1);
    }
    return bits_ & ((1U << count) - 1);
  }

  /// Up to 16 bits.
  uint32_t take(int count) {
    const uint32_t value = peek(count);
    if (count > held_) fail_damaged("it is cut short");
    bits_ >>= count;
    held_ -= count;
    return value;
  }

  void skip_to_byte() { take(held_ % 8); }

 private:
  std::string_view rest_;
  uint32_t bits_ = 0;
  int held_ = 0;
};

/// A canonical Huffman code, which the length of each symbol's code defines.
class HuffmanCode {
 public:
  explicit HuffmanCode(std::span<const uint8_t> lengths) {
    for (const uint8_t length : lengths) ++counts_[length];
    std::array<int, kLongestCode + 1> next_code{};
    std::array<int, kLongestCode + 1> next_place{};
    for (int length = 1, code = 0, place = 0; length <= kLongestCode; ++length) {
      if (code + counts_[length] > 1 << length) fail_damaged("a table has too many codes");
      next_code[length] = std::exchange(code, (code + counts_[length]) * 2);
      next_place[length] = std::exchange(place, place + counts_[length]);
    }
    for (size_t symbol = 0; symbol < lengths.size(); ++symbol) {
      const uint8_t length = lengths[symbol];
      if (length == 0) continue;
      symbols_[next_place[length]++] = static_cast<uint16_t>(symbol);
      if (length > kShortCode) continue;
      const size_t first = reversed(next_code[length]++, length);
      for (size_t bits = first; bits < short_codes_.size(); bits += size_t{1} << length) {
        short_codes_[bits] = {static_cast<uint16_t>(symbol), length};
      }
    }
  }

  int take_symbol(BitReader& input) const {
    if (const Match match = short_codes_[input.peek(kShortCode)]; match.length != 0) {
      input.take(match.length);
      return match.symbol;
    }
    // The codes of one length are consecutive numbers, which follow those of the shorter ones.
    for (int length = 1, rank = 0, place = 0; length <= kLongestCode; ++length) {
      rank = rank * 2 + static_cast<int>(input.take(1));
      if (rank < counts_[length]) return symbols_[place + rank];
      rank -= counts_[length];
      place += counts_[length];
    }
    fail_damaged("a code stands for nothing");
  }

 private:
  static constexpr int kShortCode = 10;

  struct Match {
    uint16_t symbol = 0;
    uint8_t length = 0;
  };

  /// Codes are stored from their highest bit down.
  static size_t reversed(int code, int length) {
    size_t bits = 0;
    for (int bit = 0; bit < length; ++bit) bits = bits * 2 + (code >> bit & 1);
    return bits;
  }

  /// By length.
  std::array<int, kLongestCode + 1> counts_{};
  /// In the order of their codes.
  std::array<uint16_t, kLiteralSymbols> symbols_{};
  /// By the next bits of the input.
  std::array<Match, size_t{1} << kShortCode> short_codes_{};
};

struct BlockCodes {
  /// Bytes, the end of the block, and the lengths of repeats.
  HuffmanCode literals;
  HuffmanCode distances;
};

BlockCodes make_fixed_codes() {
  std::array<uint8_t, kLiteralSymbols> literals{};
  literals.fill(8);
  std::fill(literals.begin() + 144, literals.begin() + 256, 9);
  std::fill(literals.begin() + 256, literals.begin() + 280, 7);
  std::array<uint8_t, kDistanceSymbols> distances{};
  distances.fill(5);
  return {HuffmanCode(literals), HuffmanCode(distances)};
}

class Inflater {
 public:
  Inflater(std::string_view compressed, std::span<char> output)
      : input_(compressed), output_(output) {}

  void run() {
    static const BlockCodes kFixedCodes = make_fixed_codes();
    for (bool is_last = false; !is_last;) {
      is_last = input_.take(1) == 1;
      switch (input_.take(2)) {
        case 0:
          copy_block();
          break;
        case 1:
          decode_block(kFixedCodes);
          break;
        case 2:
          decode_block(take_codes());
          break;
        default:
          fail_damaged("a block is of no known kind");
      }
    }
    if (filled_ != output_.size()) fail_damaged("it holds less than its header says");
  }

 private:
  /// The next `count` bytes of the output.
  std::span<char> claim(size_t count) {
    if (count > output_.size() - filled_) fail_damaged("it holds more than its header says");
    return output_.subspan(std::exchange(filled_, filled_ + count), count);
  }

  void copy_block() {
    input_.skip_to_byte();
    const uint32_t size = input_.take(16);
    if ((size ^ input_.take(16)) != 0xFFFF) fail_damaged("a block's two sizes disagree");
    for (char& byte : claim(size)) byte = static_cast<char>(input_.take(8));
  }

  /// The lengths that define a block's codes are themselves coded, with runs.
  BlockCodes take_codes() {
    const size_t literals = input_.take(5) + 257;
    const size_t distances = input_.take(5) + 1;
    const size_t stored = input_.take(4) + 4;
    static constexpr auto kOrder =
        std::to_array<uint8_t>({16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15});
    std::array<uint8_t, kOrder.size()> code_lengths{};
    for (size_t i = 0; i < stored; ++i) code_lengths[kOrder[i]] = input_.take(3);
    const HuffmanCode length_code(code_lengths);

    std::array<uint8_t, kLiteralSymbols + kDistanceSymbols> room{};
    const std::span<uint8_t> lengths(room.data(), literals + distances);
    for (size_t known = 0; known < lengths.size();) {
      const int symbol = length_code.take_symbol(input_);
      int length = symbol;
      size_t count = 1;
      if (symbol == 16) {
        if (known == 0) fail_damaged("a table starts with a repeat");
        length = lengths[known - 1];
        count = 3 + input_.take(2);
      } else if (symbol > 16) {
        length = 0;
        count = symbol == 17 ? 3 + input_.take(3) : 11 + input_.take(7);
      }
      if (count > lengths.size() - known) fail_damaged("a table is too long");
      std::ranges::fill(lengths.subspan(known, count), static_cast<uint8_t>(length));
      known += count;
    }
    return {HuffmanCode(lengths.first(literals)), HuffmanCode(lengths.subspan(literals))};
  }

  void decode_block(const BlockCodes& codes) {
    for (int symbol = 0; (symbol = codes.literals.take_symbol(input_)) != kEndOfBlock;) {
      if (symbol < kEndOfBlock) {
        claim(1).front() = static_cast<char>(symbol);
        continue;
      }
      const int length_class = symbol - kEndOfBlock - 1;
      if (length_class > 28) fail_damaged("a repeat has no valid length");
      const size_t length = length_class == 28 ? 258 : 3 + take_in_class(length_class, 4);
      const int distance_class = codes.distances.take_symbol(input_);
      if (distance_class > 29) fail_damaged("a repeat has no valid distance");
      const size_t distance = 1 + take_in_class(distance_class, 2);
      if (distance > filled_) fail_damaged("a repeat reaches before the start");
      // Byte by byte, since a repeat may overlap what it repeats.
      const char* source = output_.data() + (filled_ - distance);
      for (char& byte : claim(length)) byte = *source++;
    }
  }

  /// Lengths and distances are coded like floats: a class, `per_octave` of them to each power of
  /// two, and then the bits that tell its numbers apart.
  size_t take_in_class(int number_class, int per_octave) {
    if (number_class < per_octave) return number_class;
    const int bits = number_class / per_octave - 1;
    return (static_cast<size_t>(per_octave + number_class % per_octave) << bits) +
           input_.take(bits);
  }

  BitReader input_;
  std::span<char> output_;
  size_t filled_ = 0;
};

}  // namespace

void inflate(std::string_view compressed, std::span<char> output) {
  Inflater(compressed, output).run();
}

}  // namespace pellucid
