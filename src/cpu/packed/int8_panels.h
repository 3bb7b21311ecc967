#pragma once

// The right-hand side of an int8 GEMM or convolution, in the forms that their kernels read.

#include <vector>

#include "cpu/packed/float_panels.h"
#include "cpu/packed/parameter.h"
#include "kernels/integer/gemm.h"
#include "kernels/integer/quantized.h"

namespace pellucid::cpu {

inline const kernels::IntegerGemmKernels& integer_gemm_kernels(const kernels::Kernels& kernels) {
  return *kernels.quantized->gemm;
}

/// The matrices lie matrix_bytes() apart.
struct Int8Panels {
  Matrices matrices;
  /// The depth is made of runs of so many weights, and each is filled up to whole steps.
  int64_t run = 0;
  bool is_signed = false;
  /// None, one, one for each column, or one for each column of each matrix.
  int64_t zero_point_count = 0;
  /// For pack().
  Parameter constant_zero_points;

  int64_t steps() const { return matrices.depth() / run * ceil_div(run, kernels::kStepDepth); }
  int64_t matrix_bytes(const kernels::Kernels& kernels) const {
    return integer_gemm_kernels(kernels).most_packed_bytes(steps(), matrices.columns);
  }
  /// For kernels::IntegerMatrix.
  std::vector<int64_t> depth_offsets() const;
  /// Packs one matrix into its place in `to`, and returns where it ends.
  int64_t pack_matrix(const kernels::Kernels& kernels, std::span<const int64_t> depth,
                      int64_t index, const uint8_t* from, const uint8_t* zero_points,
                      std::byte* to) const;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool can_unpack(const Weight& weight) const { return matrices.size() == weight.size(); }
  void unpack(const Tensor& packed, Tensor& plain, const kernels::Kernels& kernels) const;
  bool operator==(const Int8Panels&) const = default;
};

/// 3 x 3 filters of bytes, less their zero points, transformed into int16. Empty if some input
/// could make a sum overflow.
struct Int16WinogradFilters {
  const kernels::IntegerWinograd* winograd = nullptr;
  Parameter zero_points;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const Int16WinogradFilters&) const = default;
};

}  // namespace pellucid::cpu
