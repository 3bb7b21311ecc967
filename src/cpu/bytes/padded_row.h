#pragma once

#include <vector>

#include "core/tensor/shape.h"
#include "cpu/conv/image_window.h"
#include "kernels/bytes/bytes.h"

namespace pellucid::cpu {

/// A row of an int8 image in which each tap of a window lies at a fixed distance from the output's
/// own place. The columns that are a stride apart form a phase, with its padding.
class PaddedRow {
 public:
  static constexpr int64_t kAlignment = 64;

  explicit PaddedRow(const ImageWindow& window);

  /// An odd number of cache lines, so that the rows of a column do not compete for one set.
  int64_t size() const { return std::ssize(phases_) * phase_size() | kAlignment; }
  int64_t offset_of(int64_t tap) const;

  /// Writes the padding alone.
  void pad(uint8_t zero, uint8_t* to) const;
  /// Writes all but the padding.
  void fill(const kernels::ByteKernels& kernels, const uint8_t* from, uint8_t flip,
            uint8_t* to) const;

 private:
  /// Its pixels [begin, end) are in the input, and pixel 0 is at the column `origin`.
  struct Phase {
    int64_t origin = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };

  int64_t phase_size() const { return ceil_div(width_ * channels_, kAlignment) * kAlignment; }

  WindowAxis x_;
  int64_t channels_;
  int64_t width_;
  std::vector<Phase> phases_;
};

}  // namespace pellucid::cpu
