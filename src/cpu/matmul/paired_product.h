#pragma once

// A float32 GEMM by a constant, with a quarter fewer multiply-adds: kernels/paired.h says how. A
// thread scales the rows that it is about to multiply, in a room of its own.

#include <optional>
#include <span>
#include <vector>

#include "cpu/lowering.h"
#include "kernels/paired.h"

namespace pellucid::cpu {

class PairedProduct {
 public:
  struct Size {
    /// Those that meet the same weights in one go. It must not depend on the threads.
    int64_t rows = 0;
    int64_t columns = 0;
    /// As in kernels::Gemm.
    std::span<const int64_t> depth_offsets;
  };

  /// For a form in FloatPanels. Nothing where the plain method is faster, or the weights need it.
  static std::optional<PairedProduct> of(const Weight& panels, const Size& size,
                                         const Target& target);

  int64_t tile_rows() const { return kernels_->tile_rows; }
  /// Takes each thread's room for up to `rows` rows.
  void reserve(int64_t rows, const Target& target);

  // These take the place of Kernels::multiply. The matrix starts `offset` weights into the form.

  void scale(const Frame& frame, const kernels::Gemm& gemm, int64_t offset, int thread_id) const;
  /// The rows that this thread scaled last, by the matrix's columns from `column` on.
  void multiply(const Frame& frame, const kernels::Gemm& gemm, int64_t offset, int64_t column,
                int thread_id) const;

 private:
  PairedProduct() = default;

  const float* survey_at(const Frame& frame, int64_t offset) const;
  kernels::ScaledRows room(const Frame& frame, int thread_id) const;

  const kernels::PairedKernels* kernels_ = nullptr;
  std::vector<kernels::DepthSlice> runs_;
  int64_t depth_ = 0;
  int64_t matrix_size_ = 0;
  Address surveys_;
  int64_t survey_size_ = 0;
  /// A thread's room has the scaled rows, how many those are, and their order.
  Address scratch_;
  int64_t rows_size_ = 0;
  int64_t room_size_ = 0;
};

}  // namespace pellucid::cpu
