#pragma once

// The one loop in which the reference MatMul, Gemm and Conv spend their time.

#include <cstdint>

namespace pellucid {

struct ProductSize {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

/// y += a b, for dense row-major matrices. Each element adds its terms in order.
void add_product(const double* a, const double* b, double* y, ProductSize size);
/// Wraps around on overflow.
void add_product(const int64_t* a, const int64_t* b, int64_t* y, ProductSize size);

}  // namespace pellucid
