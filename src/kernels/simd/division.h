#pragma once

#include <cstdint>

namespace pellucid::kernels::PELLUCID_ISA {

/// Divides `total` into the fewest parts of at most `most`, as evenly as can be: `longer` parts of
/// size + 1, then the others of `size`.
struct Division {
  Division(int64_t total, int64_t most)
      : parts((total + most - 1) / most), size(total / parts), longer(total % parts) {}

  int64_t size_of(int64_t part) const { return size + (part < longer ? 1 : 0); }

  int64_t parts;
  int64_t size;
  int64_t longer;
};

}  // namespace pellucid::kernels::PELLUCID_ISA
