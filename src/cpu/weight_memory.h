#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "pellucid/tensor.h"

namespace pellucid::cpu {

/// Memory for packed weights. Most are smaller than a huge page, so they are laid side by side in
/// large slabs, in the order in which a run reads them. A slab is freed with its last tensor.
class WeightMemory {
 public:
  /// Uninitialised. Thread-safe.
  Tensor allocate(Shape shape, ElementType type = ElementType::kFloat32);

 private:
  std::mutex mutex_;
  std::weak_ptr<std::byte> slab_;
  size_t slab_bytes_ = 0;
  size_t used_ = 0;
};

}  // namespace pellucid::cpu
