#pragma once

// All that a device can be asked to compute: our own kernels, and two calls of its libraries.

#include <variant>

#include "gpu/device/kernels/elementwise.h"
#include "gpu/device/kernels/movement.h"
#include "gpu/device/kernels/pooling.h"
#include "gpu/device/kernels/rows.h"

namespace pellucid::gpu {

/// The libraries take only addresses that are multiples of this.
inline constexpr int64_t kLibraryAlignment = 16;

/// The inputs of a Convolution or a GEMM. The last two are null where the epilogue has none.
enum LibraryInput : uint8_t { kData, kWeights, kBias, kResidual };

enum class Activation : uint8_t { kNone, kRelu, kGeluTanh };

/// activation(result + bias + residual). The residual lies like the output, but elsewhere. A device
/// turns down an activation that would lose a NaN.
struct Epilogue {
  bool has_bias = false;
  bool has_residual = false;
  Activation activation = Activation::kNone;

  auto operator<=>(const Epilogue&) const = default;
};

/// Row-major images and filters, with a bias for each filter. Both ends of an axis are padded
/// alike.
struct Convolution {
  int batch = 1;
  int channels = 1;
  int filters = 1;
  int groups = 1;
  Window y;
  Window x;
  Epilogue epilogue;
  bool may_use_tf32 = false;

  auto operator<=>(const Convolution&) const = default;
};

/// How a factor's matrices lie.
struct Matrices {
  /// From one row to the next or, if the columns are what is contiguous, from one column.
  int64_t stride = 1;
  bool is_by_columns = false;
  int64_t batch_stride = 0;

  auto operator<=>(const Matrices&) const = default;
};

/// alpha * data * weights, as row-major [batch, rows, columns], with a bias for each column.
struct Gemm {
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  Matrices data;
  Matrices weights;
  float alpha = 1;
  /// Scales the residual.
  float beta = 1;
  Epilogue epilogue;
  bool may_use_tf32 = false;
};

/// A type of its own, so that it can be declared without all of the above.
struct Work {
  std::variant<Copy, Gather, Elementwise, Pooling, Reduction, Softmax, Normalization, Convolution,
               Gemm>
      kind;
};

/// Our kernels compute either one element in each thread, or one row in each team of threads.
template <typename Kernel>
concept WorksOnElements = requires(Kernel kernel) { kernel.elements(); };
template <typename Kernel>
concept WorksOnRows = requires(Kernel kernel) { kernel.rows.lanes(); };

}  // namespace pellucid::gpu
