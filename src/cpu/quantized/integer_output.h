#pragma once

// What becomes of the sums of an int8 GEMM or convolution.

#include <optional>
#include <string_view>

#include "cpu/quantized/product_terms.h"
#include "kernels/integer/gemm.h"

namespace pellucid::cpu {

/// Whether the kernels can do all that follows the product before they store it.
bool suits_integer_output(const ProductTerms& terms);

/// kernels::IntegerOutput in a plan, and a table after it.
class PlannedIntegerOutput {
 public:
  /// Allocates the value `result`, dense in `order`, which has the product's columns innermost. It
  /// reads inputs and may emit actions: call it after reading the factors, and before emitting.
  PlannedIntegerOutput(const ProductTerms& terms, std::string_view result, const AxisOrder& order,
                       int64_t stride, const Target& target);

  int64_t stride() const { return stride_; }
  bool has_table() const { return look_up_ != nullptr; }

  /// For the part of the output that starts `offset` elements in, at `channel`.
  kernels::IntegerOutput at(const Frame& frame, int64_t offset, int64_t channel) const;
  /// Applies the table, if there is one, to such a part.
  void look_up(const Frame& frame, int64_t offset, int64_t rows, int64_t columns) const;

 private:
  kernels::ByteResult rounding(const Frame& frame) const;

  // Each may be nowhere.
  Address offsets_;
  Address factor_;
  Address scales_;
  bool scales_repeat_ = true;
  PlannedEpilogue epilogue_;
  Address divisor_;
  Address zero_point_;
  /// Of the requantized product, if it is that.
  std::optional<ElementType> byte_type_;

  Address addend_;
  /// With the addend's own scale as its ratio.
  kernels::ByteTerm residual_;
  /// Instead of that.
  std::optional<kernels::ByteSum> sum_;

  decltype(kernels::ByteKernels::look_up) look_up_ = nullptr;
  Address table_;
  Address data_;
  int64_t stride_;
};

}  // namespace pellucid::cpu
