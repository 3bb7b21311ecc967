#pragma once

#include <memory>
#include <mutex>

#include "gpu/cuda/stream.h"
#include "gpu/device/work.h"

namespace pellucid::cuda {

/// GEMMs by the algorithm that cuBLASLt's heuristic ranks first. Thread-safe.
class GemmBatch {
 public:
  explicit GemmBatch(int device) : device_(device) {}

  /// Null when it has none.
  std::shared_ptr<const gpu::Routine> prepare(const gpu::Gemm& work);

 private:
  int device_;
  std::mutex mutex_;
  Owned<cublasLtHandle_t, cublasLtDestroy> library_;
};

}  // namespace pellucid::cuda
