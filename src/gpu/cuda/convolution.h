#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "gpu/cuda/memory.h"
#include "gpu/cuda/stream.h"
#include "gpu/device/work.h"

namespace pellucid::cuda {

/// Finds an algorithm of cuDNN's that works for each convolution, once. Thread-safe.
class Convolutions {
 public:
  Convolutions(int device, Memory& memory) : device_(device), memory_(memory) {}

  /// Null when no algorithm can do it, and after any failure with an epilogue.
  std::shared_ptr<const gpu::Routine> prepare(const gpu::Convolution& work);

 private:
  std::shared_ptr<const gpu::Routine> search(const gpu::Convolution& work);
  Stream& stream();

  int device_;
  Memory& memory_;
  std::mutex mutex_;
  std::map<gpu::Convolution, std::shared_ptr<const gpu::Routine>> found_;
  /// For the trials.
  std::unique_ptr<Stream> stream_;
};

}  // namespace pellucid::cuda
