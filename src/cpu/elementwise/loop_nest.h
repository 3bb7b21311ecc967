#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/threads/thread_pool.h"
#include "cpu/lowering.h"
#include "runtime/plan/layout.h"

namespace pellucid::cpu {

/// Walks several layouts of one shape together, in pieces of a few rows and columns. Axes that
/// every layout steps through evenly are merged, so dense tensors become one long row.
class LoopNest {
 public:
  /// A piece has at most this many elements, so that a few of them fit the first-level cache.
  static constexpr int64_t kPieceSize = 2048;

  struct Piece {
    /// The position along the axes outside the rows.
    int64_t plane = 0;
    int64_t row = 0;
    int64_t column = 0;
    int64_t rows = 0;
    int64_t columns = 0;
  };

  /// The last axis of `order` gives the columns.
  LoopNest(std::span<const Layout> layouts, const AxisOrder& order);

  /// Takes the rows from an outer axis where a few short ones would cost more to find than to
  /// compute. A piece of a dense layout is then no longer dense.
  void prefer_many_rows();

  /// Makes the rows an axis along which `layout` is contiguous, and the pieces square, as suits a
  /// transposition. False if no axis but the columns is.
  bool turn_rows_along(size_t layout);

  int64_t columns() const { return axes_[0].size; }
  int64_t row_stride(size_t layout) const { return axes_[1].strides[layout]; }
  int64_t column_stride(size_t layout) const { return axes_[0].strides[layout]; }
  /// Of the piece's first element.
  int64_t offset(size_t layout, const Piece& piece) const;

  /// Calls `body(piece, thread_id)`. See Threads::for_each().
  template <typename Body>
  void for_each_piece(const Threads& threads, const Body& body) const {
    threads.for_ranges(pieces_, grain_, [&](int64_t begin, int64_t end, int thread_id) {
      for (int64_t i = begin; i < end; ++i) body(piece(i), thread_id);
    });
  }

  /// The same for a body that keeps something from one piece to the next: `body(piece, state)` gets
  /// a new State for each run of pieces on one thread.
  template <typename State, typename Body>
  void for_each_piece_with(const Threads& threads, const Body& body) const {
    threads.for_ranges(pieces_, grain_, [&](int64_t begin, int64_t end, int) {
      State state;
      for (int64_t i = begin; i < end; ++i) body(piece(i), state);
    });
  }

 private:
  struct Axis {
    int64_t size = 1;
    /// By layout.
    Strides strides;
  };

  void cut(int64_t most_columns);
  Piece piece(int64_t index) const;

  /// Innermost first, and at least two.
  std::vector<Axis> axes_;
  int64_t piece_rows_ = 1;
  int64_t piece_columns_ = 1;
  int64_t pieces_across_ = 1;
  int64_t pieces_down_ = 1;
  int64_t pieces_ = 1;
  int64_t grain_ = 1;
};

}  // namespace pellucid::cpu
