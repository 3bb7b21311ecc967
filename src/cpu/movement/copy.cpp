// Strided copies, and the operators that are made of them.

#include "cpu/movement/copy.h"

#include <array>
#include <cstring>

#include "cpu/elementwise/loop_nest.h"
#include "cpu/movement/interleave_loops.h"
#include "kernels/bytes/bytes.h"
#include "ops/shapes/broadcast.h"

namespace pellucid::cpu {
namespace {

enum Side : size_t { kFrom, kTo };

template <typename T>
void copy_piece(const LoopNest& nest, const LoopNest::Piece& piece, const T* from, T* to) {
  const int64_t from_step = nest.column_stride(kFrom);
  const int64_t to_step = nest.column_stride(kTo);
  const size_t row_bytes = piece.columns * sizeof(T);
  from += nest.offset(kFrom, piece);
  to += nest.offset(kTo, piece);
  for (int64_t row = 0; row < piece.rows; ++row) {
    const T* source = from + row * nest.row_stride(kFrom);
    T* target = to + row * nest.row_stride(kTo);
    if (from_step == 1 && to_step == 1) {
      std::memcpy(target, source, row_bytes);
    } else if (from_step == 0 && to_step == 1 && *source == 0) {
      std::memset(target, 0, row_bytes);
    } else {
      for (int64_t i = 0; i < piece.columns; ++i) target[i * to_step] = source[i * from_step];
    }
  }
}

kernels::Block block_of(const LoopNest& nest, const LoopNest::Piece& piece, float* to) {
  return {to + nest.offset(kTo, piece), nest.row_stride(kTo), piece.rows, piece.columns};
}

/// The copy that takes two runs to one in turns, as a shuffle of two groups of channels does. Null
/// for any other.
Action make_interleaving(const Operand& from, const Operand& to) {
  constexpr int64_t kLeastPairs = 8;
  if (bits_of(from.type) != 32 || to.rank() < 2) return nullptr;
  const AxisOrder order = to.order();
  const int axis = order.back();
  if (to.shape[axis] != 2 || to.strides[axis] != 1) return nullptr;
  std::array<Layout, 2> evens{from, to};
  for (Layout& layout : evens) layout.shape[axis] = 1;
  const LoopNest nest(evens, order);
  if (nest.column_stride(kFrom) != 1 || nest.column_stride(kTo) != 2 ||
      nest.columns() < kLeastPairs) {
    return nullptr;
  }
  return [nest, source = from.address, target = to.address,
          to_odd = from.strides[axis]](const Frame& frame) {
    nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
      const uint32_t* evens_start = frame.at<uint32_t>(source) + nest.offset(kFrom, piece);
      uint32_t* pairs_start = frame.at<uint32_t>(target) + nest.offset(kTo, piece);
      for (int64_t row = 0; row < piece.rows; ++row) {
        const uint32_t* even = evens_start + row * nest.row_stride(kFrom);
        interleave(even, even + to_odd, piece.columns, pairs_start + row * nest.row_stride(kTo));
      }
    });
  };
}

/// The part of `whole` that has the shape of `part` and starts at `corner`.
Operand window_into(const Operand& whole, const Layout& part, std::span<const int64_t> corner) {
  return whole.viewed({part.shape, whole.strides}, offset_of(corner, whole.strides));
}

/// Joins narrow parts along the last axis, a band of rows at a time. Copied one after the other,
/// each part would pass over all the output's cache lines. False for other parts.
bool emit_narrow_concat(std::span<const Operand> parts, std::span<const Operand> places,
                        const Operand& output, const Target& target) {
  constexpr int64_t kNarrow = 32;
  constexpr int64_t kBandRows = 192;
  /// Parts that are narrower are copied column by column.
  constexpr int64_t kLeastVector = 4;
  const int64_t width = output.shape.back();
  const int64_t rows = output.size() / width;
  if (bits_of(output.type) != 32 || !output.is_row_major() || width > kNarrow * std::ssize(parts)) {
    return false;
  }
  struct Columns {
    Address from;
    Address to;
    int64_t count;
    int64_t row_stride;
    int64_t column_stride;
  };
  std::vector<Columns> joined;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].size() == 0) continue;
    const int64_t count = parts[i].shape.back();
    const auto matrix =
        parts[i].size() == rows * count ? parts[i].reshaped({rows, count}) : std::nullopt;
    if (!matrix) return false;
    joined.push_back(
        {parts[i].address, places[i].address, count, matrix->strides[0], matrix->strides[1]});
  }
  target.builder.emit([=, unary = target.kernels.unary](const Frame& frame) {
    frame.threads.for_ranges(rows, ceil_div(kGrain, width), [&](int64_t begin, int64_t end, int) {
      for (int64_t top = begin; top < end; top += kBandRows) {
        const int64_t height = std::min(int64_t{kBandRows}, end - top);
        for (const auto [source, place, count, row_stride, column_stride] : joined) {
          const float* from = frame.at(source) + top * row_stride;
          float* to = frame.at(place) + top * width;
          if (count >= kLeastVector && column_stride == 1) {
            unary({}, {from, row_stride}, {to, width, height, count});
            continue;
          }
          for (int64_t column = 0; column < count; ++column, from += column_stride, ++to) {
            for (int64_t row = 0; row < height; ++row) {
              std::memcpy(to + row * width, from + row * row_stride, sizeof(float));
            }
          }
        }
      }
    });
  });
  return true;
}

}  // namespace

Action make_copy(const kernels::Kernels& kernels, const Operand& from, const Operand& to) {
  if (from.size() == 0) return [](const Frame&) {};
  if (Action interleaving = make_interleaving(from, to)) return interleaving;
  LoopNest nest(std::array<Layout, 2>{from, to}, to.order());
  const Address source = from.address;
  const Address target = to.address;

  if (bits_of(from.type) == 32 && nest.column_stride(kTo) == 1 &&
      std::abs(nest.column_stride(kFrom)) > 1 && nest.turn_rows_along(kFrom)) {
    return [=, transpose = kernels.transpose](const Frame& frame) {
      nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
        transpose({frame.at(source) + nest.offset(kFrom, piece), nest.column_stride(kFrom)},
                  block_of(nest, piece, frame.at(target)));
      });
    };
  }
  if (nest.column_stride(kFrom) == 1) nest.prefer_many_rows();
  // Rows of a few vectors are too short to repay a call of memcpy.
  if (bits_of(from.type) == 32 && nest.column_stride(kTo) == 1 && nest.column_stride(kFrom) == 1 &&
      nest.columns() <= 256) {
    return [=, unary = kernels.unary](const Frame& frame) {
      nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
        unary({}, {frame.at(source) + nest.offset(kFrom, piece), nest.row_stride(kFrom)},
              block_of(nest, piece, frame.at(target)));
      });
    };
  }
  if (bits_of(from.type) == 8 && nest.column_stride(kTo) == 1 &&
      std::abs(nest.column_stride(kFrom)) > 1 && nest.turn_rows_along(kFrom)) {
    return [=, transpose = kernels.bytes->transpose](const Frame& frame) {
      nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
        transpose(frame.at<uint8_t>(source) + nest.offset(kFrom, piece), nest.column_stride(kFrom),
                  piece.rows, piece.columns, frame.at<uint8_t>(target) + nest.offset(kTo, piece),
                  nest.row_stride(kTo));
      });
    };
  }
  if (bits_of(from.type) == 8 && nest.column_stride(kTo) == 1 && nest.column_stride(kFrom) == 1) {
    return [=, copy_rows = kernels.bytes->copy_rows](const Frame& frame) {
      nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
        copy_rows(frame.at<uint8_t>(source) + nest.offset(kFrom, piece), nest.row_stride(kFrom),
                  piece.rows, piece.columns, 0, frame.at<uint8_t>(target) + nest.offset(kTo, piece),
                  nest.row_stride(kTo));
      });
    };
  }
  Action action;
  visit_width(from.type, [&]<typename T>(T) {
    action = [=](const Frame& frame) {
      nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int) {
        copy_piece(nest, piece, frame.at<const T>(source), frame.at<T>(target));
      });
    };
  });
  return action;
}

void emit_padding(const Target& target, const Operand& source, Address filler,
                  std::span<const int64_t> corner, const Operand& padded) {
  // Peels off the borders axis by axis, outermost first, until the source's place is left.
  Operand rest = padded;
  for (const int axis : padded.order()) {
    const auto slab = [&](int64_t begin, int64_t end) {
      Layout part = rest;
      part.shape[axis] = end - begin;
      return rest.viewed(std::move(part), begin * rest.strides[axis]);
    };
    const int64_t end = corner[axis] + source.shape[axis];
    for (const Operand& border : {slab(0, corner[axis]), slab(end, rest.shape[axis])}) {
      if (border.size() == 0) continue;
      target.builder.emit_copy({Layout{}.broadcast(border.shape), border.type, filler}, border);
    }
    rest = slab(corner[axis], end);
  }
  target.builder.emit_copy(source, rest);
}

Address zero_filler(PlanBuilder& builder) { return builder.embed(Tensor::of<float>({}, {0})); }

std::vector<Operand> plan_concatenation(const Node& concat, std::span<const Operand> parts,
                                        PlanBuilder& builder) {
  const Operand& largest = *std::ranges::max_element(parts, {}, &Operand::size);
  const Operand output = builder.output(concat.outputs[0], largest.order());
  const int axis = normalize_axis(attribute<int64_t>(concat, "axis"), output.rank());
  Shape corner(output.rank());
  std::vector<Operand> places;
  places.reserve(parts.size());
  for (const Operand& part : parts) {
    places.push_back(part.size() == 0 ? part : window_into(output, part, corner));
    if (part.size() > 0) corner[axis] += part.shape[axis];
  }
  return places;
}

bool lower_concat(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  std::vector<Operand> parts;
  parts.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) parts.push_back(builder.input(name));
  const std::vector<Operand> places = plan_concatenation(node, parts, builder);
  builder.name_kernel("copy");
  if (emit_narrow_concat(parts, places, builder.input(node.outputs[0]), target)) return true;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].size() > 0) builder.emit_copy(parts[i], places[i]);
  }
  return true;
}

}  // namespace pellucid::cpu
