#include "runtime/execute/output_pool.h"

#include <iterator>
#include <map>
#include <mutex>
#include <utility>

#include "core/system/memory.h"
#include "core/system/memory_budget.h"

namespace pellucid {
namespace {

/// The allocator reuses smaller blocks by itself, and larger ones are too much to keep.
constexpr size_t kLeastPooledBytes = size_t{16} << 10;
constexpr size_t kMostPooledBytes = size_t{32} << 20;

size_t with_slack(size_t bytes) { return bytes + bytes / 4; }

/// By their size.
using Blocks = std::multimap<size_t, std::shared_ptr<std::byte>>;

Blocks::node_type new_block(size_t bytes) {
  Blocks one{{bytes, allocate_uncounted(bytes)}};
  return one.extract(one.begin());
}

}  // namespace

struct OutputPool::Shelf {
  /// An idle block that suits `bytes`, or else a new one.
  Blocks::node_type take(size_t bytes) {
    std::unique_lock lock(mutex);
    auto found = idle.lower_bound(bytes);
    if (found != idle.end() && found->first <= with_slack(bytes)) return remove(found);
    // A result that has just outgrown its block will go on growing.
    const bool creeps = found != idle.begin() && with_slack(std::prev(found)->first) >= bytes;
    if (creeps) remove(std::prev(found));
    // Idle blocks make way, so that they add nothing to the peak.
    for (size_t freed = 0; !creeps && freed < bytes && !idle.empty();) {
      freed += remove(std::prev(idle.end())).key();
    }
    lock.unlock();
    return new_block(creeps ? with_slack(bytes) : bytes);
  }

  void give_back(Blocks::node_type block) {
    const std::lock_guard lock(mutex);
    if (idle_bytes + block.key() > capacity) return;
    idle_bytes += block.key();
    idle.insert(std::move(block));
  }

  /// Requires the lock.
  Blocks::node_type remove(Blocks::iterator block) {
    idle_bytes -= block->first;
    return idle.extract(block);
  }

  std::mutex mutex;
  Blocks idle;
  size_t idle_bytes = 0;
  size_t capacity = 0;
};

OutputPool::OutputPool() : shelf_(std::make_shared<Shelf>()) {}

std::shared_ptr<std::byte> OutputPool::take(size_t bytes) {
  if (bytes < kLeastPooledBytes || bytes > kMostPooledBytes) return allocate(bytes);
  Reservation reservation(bytes);
  Blocks::node_type block = shelf_->take(bytes);
  taken_ += block.key();
  std::byte* const data = block.mapped().get();
  return {data, [block = std::move(block), reservation = std::move(reservation),
                 home = std::weak_ptr(shelf_)](std::byte*) mutable {
            if (const auto shelf = home.lock()) shelf->give_back(std::move(block));
          }};
}

void OutputPool::end_run() {
  const std::lock_guard lock(shelf_->mutex);
  shelf_->idle.clear();
  shelf_->idle_bytes = 0;
  shelf_->capacity = with_slack(std::exchange(taken_, 0));
}

size_t OutputPool::idle_bytes() const {
  const std::lock_guard lock(shelf_->mutex);
  return shelf_->idle_bytes;
}

}  // namespace pellucid
