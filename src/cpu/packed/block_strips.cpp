#include "cpu/packed/block_strips.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/packed/halves.h"
#include "kernels/blocks/blocks.h"
#include "ops/quantized/block_quantized.h"
#include "ops/quantized/quantization.h"

namespace pellucid::cpu {
namespace {

constexpr int kWordBits = 32;

/// Strips of `entries` vectors, for whole panels of columns.
class Strips {
 public:
  Strips(const kernels::Kernels& kernels, int64_t columns, int64_t entries)
      : lanes_(kernels.blocks->lanes),
        count_(round_up(columns, kernels.blocks->panel_columns) / lanes_),
        columns_(columns),
        entries_(entries) {}

  /// Zeros are where no column is.
  Tensor allocate(ElementType type, const Target& target) const {
    Tensor form = target.memory.allocate({count_, entries_, lanes_}, type);
    const size_t filled = byte_size_of(type, columns_ / lanes_ * entries_ * lanes_);
    std::memset(form.data() + filled, 0, form.byte_size() - filled);
    return form;
  }

  /// Calls `visit(column, entry, place in the form)` for each entry of each column.
  template <typename Visit>
  void for_each(const Threads& threads, const Visit& visit) const {
    const int64_t grain = ceil_div(kGrain, entries_ * lanes_);
    threads.for_ranges(count_, grain, [&](int64_t begin, int64_t end, int) {
      const Strips own = *this;  // Which no store can alias.
      const Visit own_visit = visit;
      for (int64_t first = begin * own.lanes_; first < end * own.lanes_; first += own.lanes_) {
        for (int64_t column = first; column < std::min(first + own.lanes_, own.columns_);
             ++column) {
          int64_t place = first * own.entries_ + column - first;
          for (int64_t entry = 0; entry < own.entries_; ++entry, place += own.lanes_) {
            own_visit(column, entry, place);
          }
        }
      }
    });
  }

 private:
  int64_t lanes_;
  int64_t count_;
  int64_t columns_;
  int64_t entries_;
};

/// The unsigned integer at an index of the grid.
int integer_at(const uint8_t* bytes, const NumberGrid& grid, int64_t index, int offset) {
  return grid.packed_bits != 0 ? packed_number(bytes, index, grid.packed_bits)
                               : bytes[index] ^ offset;
}

/// Its inverse, for bytes that start as zeros.
void put_integer(uint8_t* bytes, const NumberGrid& grid, int64_t index, int offset, int value) {
  const int64_t bit = index * (grid.packed_bits != 0 ? grid.packed_bits : 8);
  bytes[bit / 8] |= (value ^ offset) << bit % 8;
}

uint8_t* cleared_bytes(Tensor& tensor) {
  std::memset(tensor.data(), 0, tensor.byte_size());
  return reinterpret_cast<uint8_t*>(tensor.data());
}

/// Whether the plain tensor has the very words of the strips, in another order.
bool has_whole_words(const LevelStrips& format) {
  return format.grid.packed_bits != 0 &&
         format.grid.count * format.bits == format.words * kWordBits;
}

}  // namespace

int level_offset(ElementType type) { return -quantized_range(type).value().least; }

Tensor LevelStrips::pack(const Tensor& plain, const Target& target) const {
  const Strips strips(target.kernels, grid.columns, words);
  Tensor form = strips.allocate(ElementType::kUint32, target);
  const auto* from = reinterpret_cast<const uint8_t*>(plain.data());
  uint32_t* to = form.values<uint32_t>().data();
  const Threads& threads = target.builder.options().threads;
  if (has_whole_words(*this)) {
    strips.for_each(threads, [from, to, row = words](int64_t column, int64_t word, int64_t place) {
      std::memcpy(to + place, from + (column * row + word) * sizeof(uint32_t), sizeof(uint32_t));
    });
    return form;
  }
  strips.for_each(
      threads, [*this, from, to, offset = level_offset(plain.type()), per_word = kWordBits / bits](
                   int64_t column, int64_t word, int64_t place) {
        uint32_t levels = 0;
        for (int64_t k = std::min(grid.count, (word + 1) * per_word); k-- > word * per_word;) {
          levels = levels << bits | integer_at(from, grid, grid.index(column, k), offset);
        }
        to[place] = levels;
      });
  return form;
}

void LevelStrips::unpack(const Tensor& packed, Tensor& plain,
                         const kernels::Kernels& kernels) const {
  const uint32_t* from = packed.values<uint32_t>().data();
  uint8_t* to = cleared_bytes(plain);
  const int offset = level_offset(plain.type());
  const int per_word = kWordBits / bits;
  Strips(kernels, grid.columns, words)
      .for_each(Threads(), [&](int64_t column, int64_t word, int64_t place) {
        uint32_t levels = from[place];
        for (int64_t k = word * per_word; k < std::min(grid.count, (word + 1) * per_word); ++k) {
          put_integer(to, grid, grid.index(column, k), offset, levels & ((1 << bits) - 1));
          levels >>= bits;
        }
      });
}

Tensor BlockTableStrips::pack(const Tensor& plain, const Target& target) const {
  const Strips strips(target.kernels, grid.columns, grid.count);
  if (quantized_range(plain.type())) {
    // A bfloat16 holds every byte.
    Tensor form = strips.allocate(ElementType::kBfloat16, target);
    const auto* from = reinterpret_cast<const uint8_t*>(plain.data());
    Bfloat16* to = form.values<Bfloat16>().data();
    const int offset = level_offset(plain.type());
    strips.for_each(Threads(), [&](int64_t column, int64_t i, int64_t place) {
      const auto value = static_cast<float>(integer_at(from, grid, grid.index(column, i), offset));
      to[place].bits = std::bit_cast<uint32_t>(value) >> 16;
    });
    return form;
  }
  const Tensor narrow = narrowest(plain, target.kernels);
  Tensor form = strips.allocate(narrow.type(), target);
  visit_type(Types<float>() + kHalfTypes, narrow.type(), [&]<typename T>(T) {
    strips.for_each(Threads(), [*this, from = narrow.values<T>(), to = form.values<T>()](
                                   int64_t column, int64_t i, int64_t place) {
      to[place] = from[grid.index(column, i)];
    });
  });
  return form;
}

void BlockTableStrips::unpack(const Tensor& packed, Tensor& plain,
                              const kernels::Kernels& kernels) const {
  const Strips strips(kernels, grid.columns, grid.count);
  if (quantized_range(plain.type())) {
    uint8_t* to = cleared_bytes(plain);
    const std::span<const Bfloat16> from = packed.values<Bfloat16>();
    const int offset = level_offset(plain.type());
    return strips.for_each(Threads(), [&](int64_t column, int64_t i, int64_t place) {
      put_integer(to, grid, grid.index(column, i), offset, static_cast<int>(float(from[place])));
    });
  }
  fill_as(packed.type(), plain, kernels, [&](Tensor& narrow) {
    const size_t width = byte_size_of(packed.type(), 1);
    strips.for_each(Threads(), [&](int64_t column, int64_t i, int64_t place) {
      std::memcpy(narrow.data() + grid.index(column, i) * width, packed.data() + place * width,
                  width);
    });
  });
}

}  // namespace pellucid::cpu
