#pragma once

#include <cstddef>
#include <memory>

namespace pellucid {

/// Memory for the results of one run at a time. What the caller frees comes back for the next run:
/// the system's allocator would return it to the system, and filling fresh pages takes longer than
/// computing a language model's cache. It keeps about as much as the latest run took.
class OutputPool {
 public:
  OutputPool();

  /// As allocate(). The block may outlive the pool, and be freed on any thread.
  std::shared_ptr<std::byte> take(size_t bytes);
  /// Frees the blocks that this run had no use for.
  void end_run();
  /// Of the blocks that have come back. They do not count toward the limit on memory.
  size_t idle_bytes() const;

 private:
  struct Shelf;

  std::shared_ptr<Shelf> shelf_;
  size_t taken_ = 0;
};

}  // namespace pellucid
