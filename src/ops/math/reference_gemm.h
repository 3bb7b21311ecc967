#pragma once

// The one loop in which the reference MatMul, Gemm and Conv spend their time.

#include <cstdint>
#include <functional>
#include <vector>

#include "core/tensor/element_types.h"
#include "pellucid/tensor.h"

namespace pellucid {

/// The types in which it adds.
inline constexpr Types<double, int64_t> kWideTypes;

/// For sums to start from.
Tensor zeros(ElementType type, Shape shape);

struct GemmSize {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

/// y += a b, for dense row-major matrices. Each element adds its terms in order.
void add_gemm(const double* a, const double* b, double* y, GemmSize size);
/// Wraps around on overflow.
void add_gemm(const int64_t* a, const int64_t* b, int64_t* y, GemmSize size);

/// Decodes the weights of one column of a product.
using ColumnReader = std::function<std::vector<double>(int64_t column)>;

/// The same for a packed b. Each column is read once, and only a few are held at a time.
void add_gemm(const double* a, const ColumnReader& b, double* y, GemmSize size);

}  // namespace pellucid
