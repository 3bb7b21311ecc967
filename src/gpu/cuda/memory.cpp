#include "gpu/cuda/memory.h"

#include <algorithm>
#include <string>
#include <utility>

#include "gpu/cuda/stream.h"

namespace pellucid::cuda {
namespace {

constexpr size_t kMostSpareBytes = size_t{256} << 20;

}  // namespace

void Memory::Free::operator()(void* block) const {
  release_on(device, [block] {
    const std::lock_guard lock(recording_mutex());
    report(cudaFree(block), "cudaFree");
  });
}

std::shared_ptr<std::byte> Memory::allocate(size_t bytes) {
  if (auto memory = try_allocate(bytes)) return memory;
  fail("out of memory: cuda:" + std::to_string(device_) + " has no room for " +
       std::to_string(bytes) + " more bytes");
}

std::shared_ptr<std::byte> Memory::try_allocate(size_t bytes) {
  bytes = std::max(bytes, gpu::kDeviceAlignment);
  Block block = take_spare(bytes);
  if (block == nullptr) block = new_block(bytes);
  if (block == nullptr) {
    free_spares();
    block = new_block(bytes);
  }
  if (block == nullptr) return nullptr;
  return {static_cast<std::byte*>(block.release()),
          [this, bytes](std::byte* freed) { give_back(Block(freed, {device_}), bytes); }};
}

Memory::Block Memory::new_block(size_t bytes) const {
  const DeviceScope scope(device_);
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) return nullptr;
  check(status, "cudaMalloc");
  return {block, {device_}};
}

Memory::Block Memory::take_spare(size_t bytes) {
  const std::lock_guard lock(mutex_);
  auto spare = spares_.extract(bytes);
  if (spare.empty()) return nullptr;
  spare_bytes_ -= bytes;
  return std::move(spare.mapped());
}

void Memory::give_back(Block block, size_t bytes) {
  if (bytes > kMostSpareBytes) return;
  Blocks stale;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  // Starting over makes room for the sizes that are in use now.
  if (spare_bytes_ + bytes > kMostSpareBytes) {
    stale.swap(spares_);
    spare_bytes_ = 0;
  }
  spares_.emplace(bytes, std::move(block));
  spare_bytes_ += bytes;
}

void Memory::free_spares() {
  Blocks stale;
  const std::lock_guard lock(mutex_);
  stale.swap(spares_);
  spare_bytes_ = 0;
}

}  // namespace pellucid::cuda
