#include "cpu/elementwise/loop_nest.h"

namespace pellucid::cpu {

LoopNest::LoopNest(std::span<const Layout> layouts, const AxisOrder& order) {
  for (size_t i = order.size(); i-- > 0;) {
    Axis axis{layouts.front().shape[order[i]]};
    if (axis.size == 1) continue;
    for (const Layout& layout : layouts) axis.strides.push_back(layout.strides[order[i]]);
    const auto continues = [this](int64_t outer, int64_t inner) {
      return outer == inner * axes_.back().size;
    };
    if (!axes_.empty() && std::ranges::equal(axis.strides, axes_.back().strides, continues)) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(std::move(axis));
    }
  }
  while (axes_.size() < 2) axes_.push_back({1, Strides(layouts.size(), 1)});
  cut(kPieceSize);
}

void LoopNest::prefer_many_rows() {
  constexpr int64_t kSmallPiece = 128;
  if (axes_.size() > 2 && axes_[0].size * axes_[1].size <= kSmallPiece &&
      axes_[2].size >= 8 * axes_[1].size) {
    std::swap(axes_[1], axes_[2]);
    cut(kPieceSize);
  }
}

bool LoopNest::turn_rows_along(size_t layout) {
  const auto found = std::find_if(axes_.begin() + 1, axes_.end(), [&](const Axis& axis) {
    return axis.size > 1 && axis.strides[layout] == 1;
  });
  if (found == axes_.end()) return false;
  std::rotate(axes_.begin() + 1, found, found + 1);
  cut(std::max<int64_t>(64, kPieceSize / axes_[1].size / 16 * 16));
  return true;
}

void LoopNest::cut(int64_t most_columns) {
  piece_columns_ = std::min(axes_[0].size, most_columns);
  piece_rows_ = std::min(axes_[1].size, kPieceSize / piece_columns_);
  pieces_across_ = ceil_div(axes_[0].size, piece_columns_);
  pieces_down_ = ceil_div(axes_[1].size, piece_rows_);
  pieces_ = pieces_across_ * pieces_down_;
  for (size_t i = 2; i < axes_.size(); ++i) pieces_ *= axes_[i].size;
  // Finding a piece takes as long as streaming so many elements.
  constexpr int64_t kStartOfPiece = 64;
  grain_ = ceil_div(kGrain, piece_rows_ * piece_columns_ + kStartOfPiece);
}

LoopNest::Piece LoopNest::piece(int64_t index) const {
  const int64_t band = index / pieces_across_;
  const int64_t row = band % pieces_down_ * piece_rows_;
  const int64_t column = index % pieces_across_ * piece_columns_;
  return {band / pieces_down_, row, column, std::min(piece_rows_, axes_[1].size - row),
          std::min(piece_columns_, axes_[0].size - column)};
}

int64_t LoopNest::offset(size_t layout, const Piece& piece) const {
  int64_t offset = piece.row * row_stride(layout) + piece.column * column_stride(layout);
  int64_t rest = piece.plane;
  for (size_t i = 2; rest != 0; ++i) {
    offset += rest % axes_[i].size * axes_[i].strides[layout];
    rest /= axes_[i].size;
  }
  return offset;
}

}  // namespace pellucid::cpu
