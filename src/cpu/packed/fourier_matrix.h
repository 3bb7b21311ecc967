#pragma once

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// The windowed Fourier matrix as float panels: a row for each sample, and two columns for each
/// bin. It is a form of the window or, without one, of the constant that gives the length.
struct FourierMatrix {
  int64_t length = 0;
  int64_t bins = 0;
  bool has_window = false;

  Tensor pack(const Tensor& plain, const Target& target) const;
  bool operator==(const FourierMatrix&) const = default;
};

}  // namespace pellucid::cpu
