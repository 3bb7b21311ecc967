#include "cpu/weight_memory.h"

#include <algorithm>

#include "core/system/memory.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"

namespace pellucid::cpu {

Tensor WeightMemory::allocate(Shape shape, ElementType type) {
  // Slabs grow with the model. What is never touched of one takes no memory.
  constexpr size_t kSmallest = size_t{256} << 10;
  constexpr size_t kLargest = size_t{64} << 20;
  const size_t bytes =
      byte_size_of(type, round_up(element_count(shape), kAlignment / byte_size_of(type, 1)));
  if (is_for_writing_) {
    const std::shared_ptr<std::byte> block = pellucid::allocate(bytes);
    std::fill_n(block.get(), bytes, std::byte{0});
    return Tensor::view(type, std::move(shape), block.get(), block);
  }

  const std::lock_guard lock(mutex_);
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (slab == nullptr || used_ + bytes > slab_bytes_) {
    const size_t size = std::max(bytes, std::clamp(16 * slab_bytes_, kSmallest, kLargest));
    slab_ = slab = pellucid::allocate(size);
    slab_bytes_ = size;
    used_ = 0;
  }
  std::byte* data = slab.get() + used_;
  used_ += bytes;
  return Tensor::view(type, std::move(shape), data, std::move(slab));
}

}  // namespace pellucid::cpu
