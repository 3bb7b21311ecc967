#pragma once

#include <vector>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// The filters of a transposed convolution, as the right-hand side of a GEMM for each phase
/// (cpu/conv/phases.h) and group. The depth runs over the taps, then the input channels; the
/// columns over the phase's neighbours, then the output channels.
struct PhasePanels {
  /// What the filters' order depends on of a phase.
  struct Taps {
    int64_t width = 1;
    /// For each tap, its place in the kernel for each of the `width` neighbours.
    std::vector<std::vector<int64_t>> places;

    bool operator==(const Taps&) const = default;
  };

  std::vector<Taps> phases;
  int64_t groups = 1;
  // For one group.
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t taps = 0;

  /// The floats of one group's matrix. A phase without taps has one row of zeros.
  int64_t matrix_size(const kernels::Kernels& kernels, const Taps& phase) const;
  int64_t packed_size(const kernels::Kernels& kernels) const;
  void pack_into(const kernels::Kernels& kernels, const float* plain, float* packed) const;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool can_unpack(const Weight& weight) const;
  void unpack(const Tensor& packed, Tensor& plain, const kernels::Kernels& kernels) const;
  bool operator==(const PhasePanels&) const = default;
};

}  // namespace pellucid::cpu
