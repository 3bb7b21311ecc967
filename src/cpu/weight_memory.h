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
  WeightMemory() = default;
  /// For forms that go into a file: each has a block of its own, and its gaps are zero rather than
  /// whatever the heap held.
  static WeightMemory for_writing() { return WeightMemory(true); }

  /// Uninitialised. Thread-safe.
  Tensor allocate(Shape shape, ElementType type = ElementType::kFloat32);

 private:
  explicit WeightMemory(bool is_for_writing) : is_for_writing_(is_for_writing) {}

  bool is_for_writing_ = false;
  std::mutex mutex_;
  std::weak_ptr<std::byte> slab_;
  size_t slab_bytes_ = 0;
  size_t used_ = 0;
};

}  // namespace pellucid::cpu
