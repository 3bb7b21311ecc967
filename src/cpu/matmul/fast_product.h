#pragma once

// A float GEMM at Precision::kFast. A thread rounds the rows that it is about to multiply, so they
// are read once, and their rounded form never leaves its cache. The other factor is a constant: in
// one that changes, an outlier would cost every row of the result its digits.

#include <optional>
#include <span>
#include <vector>

#include "cpu/packed/fast_panels.h"

namespace pellucid::cpu {

/// The runs of neighbours among kernels::Gemm's `depth_offsets`.
std::vector<kernels::DepthSlice> runs_of(std::span<const int64_t> offsets);

/// How the depth of a GEMM is cut into slices, and what that costs.
struct Slicing {
  /// `depth_offsets` are kernels::Gemm's.
  Slicing(std::span<const int64_t> depth_offsets, int64_t columns, const kernels::Kernels& kernels,
          int64_t longest = kernels::kMostSliceLength);

  /// It must not depend on the number of rows, or a result would depend on the batch.
  bool gains() const { return relative_time < 0.92; }

  int64_t depth = 0;
  /// Short runs are gathered into one, of which `slices` then speak. Empty otherwise.
  std::vector<kernels::DepthSlice> gathered;
  std::vector<kernels::DepthSlice> slices;
  /// Estimated, over that of float32.
  double relative_time = 1;
};

void set_fast_arithmetic(const Target& target);

class FastProduct {
 public:
  /// For the matrices of a constant, of which `panels` lacks only the slices. Nothing where float32
  /// is faster, or the weights need it.
  static std::optional<FastProduct> of_constant(const Weight& weight, FastPanels panels,
                                                Slicing slicing, const Target& target);

  /// Turns one matrix into one for each of the `count` rows of `gates`, which scale its steps of
  /// depth.
  void gate(Address gates, int64_t count, const Target& target);
  /// Takes each thread's room for up to `rows` rounded rows. Call it last.
  void reserve(int64_t rows, const Target& target);

  /// The matrix that would start at this offset among float32 panels.
  int64_t matrix_at(int64_t offset) const { return offset / float_matrix_size_; }

  // These take the place of Kernels::multiply. `gemm.b` is not read.

  void round(const Frame& frame, const kernels::Gemm& gemm, int64_t matrix, int thread_id) const;
  /// The rows that this thread rounded last, by the matrix's columns from `column` on.
  void multiply(const Frame& frame, const kernels::Gemm& gemm, int64_t matrix, int64_t column,
                int thread_id) const;

 private:
  FastProduct(Slicing slicing, int64_t columns, const Target& target);

  kernels::RoundedRows room(const Frame& frame, int thread_id) const;

  const kernels::Kernels* kernels_;
  Slicing slicing_;
  int64_t column_words_;
  int64_t float_matrix_size_;
  // Each with the words from one matrix to the next.
  Address equalizers_;
  int64_t equalizers_stride_ = 0;
  Address panels_;
  int64_t panels_stride_ = 0;

  /// A thread's room has the rounded rows, their scales, and gathered rows.
  Address scratch_;
  int64_t rows_ = 0;
  int64_t row_stride_ = 0;
  int64_t scales_stride_ = 0;
  int64_t gathered_stride_ = 0;
  int64_t room_size_ = 0;
};

}  // namespace pellucid::cpu
