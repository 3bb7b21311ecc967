#pragma once

// The right-hand side of a GEMM, in the form that Kernels::multiply reads.

#include <vector>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// How `columns` columns are cut into panels.
class Panels {
 public:
  Panels(const kernels::Kernels& kernels, int64_t columns);

  int64_t count() const { return count_; }
  /// The first column of a panel; for count(), the number of columns.
  int64_t start(int64_t panel) const { return panel < count_ ? panel * width_ : columns_; }
  /// A panel's columns, filled up to whole vectors.
  int64_t padded_width(int64_t panel) const {
    return (panel + 1 < count_ ? start(panel + 1) : padded_columns_) - start(panel);
  }
  /// The floats that one step of depth takes in all panels together.
  int64_t padded_columns() const { return padded_columns_; }

 private:
  int64_t columns_;
  int64_t padded_columns_;
  int64_t width_;
  int64_t count_;
};

/// Where the elements of some matrices lie within a tensor. Their depth runs over `taps` runs of
/// `run` elements, as a filter's does over its taps and channels.
struct Matrices {
  /// Of each matrix.
  std::vector<int64_t> offsets;
  int64_t columns = 0;
  int64_t column_stride = 0;
  int64_t run = 0;
  int64_t run_stride = 0;
  int64_t taps = 1;
  int64_t tap_stride = 0;

  int64_t depth() const { return taps * run; }
  int64_t size() const { return std::ssize(offsets) * depth() * columns; }
  /// Within one matrix.
  int64_t offset_of(int64_t k, int64_t column) const {
    return k / run * tap_stride + k % run * run_stride + column * column_stride;
  }
  bool operator==(const Matrices&) const = default;
};

/// Packs one panel of the matrix at `from` into `to`, which is that panel's own place.
void pack_panel(const kernels::Kernels& kernels, const Matrices& matrices, int64_t panel,
                const float* from, float* to);

/// Packs all panels of the matrix at `from`.
void pack_matrix(const kernels::Kernels& kernels, const Matrices& matrices, const float* from,
                 float* to);

/// The panels of each matrix, one matrix after the other.
struct FloatPanels {
  Matrices matrices;
  /// Whether the form has a half type if the weight has, or if that loses nothing.
  bool narrows = false;

  Shape packed_shape(const kernels::Kernels& kernels) const;
  void pack_into(const kernels::Kernels& kernels, const float* from, float* to,
                 const Threads& threads) const;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool can_unpack(const Weight& weight) const;
  void unpack(const Tensor& packed, Tensor& plain, const kernels::Kernels& kernels) const;
  bool operator==(const FloatPanels&) const = default;
};

}  // namespace pellucid::cpu
