#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "gpu/cuda/status.h"

namespace pellucid::cuda {

/// A device's memory. It keeps some freed blocks for requests of the same size, as the results of
/// each run are: cudaFree waits for the whole device. Thread-safe.
class Memory {
 public:
  explicit Memory(int device) : device_(device) {}

  std::shared_ptr<std::byte> allocate(size_t bytes);
  /// Null, and no error, when the device has no room.
  std::shared_ptr<std::byte> try_allocate(size_t bytes);

 private:
  struct Free {
    void operator()(void* block) const;
    int device;
  };
  using Block = std::unique_ptr<void, Free>;
  using Blocks = std::multimap<size_t, Block>;

  Block new_block(size_t bytes) const;
  Block take_spare(size_t bytes);
  void give_back(Block block, size_t bytes);
  void free_spares();

  int device_;
  std::mutex mutex_;
  Blocks spares_;
  size_t spare_bytes_ = 0;
};

}  // namespace pellucid::cuda
