#include "core/threads/loop_board.h"

#include <algorithm>

#include "core/threads/spinning.h"

namespace pellucid {
namespace {

// The other 48 bits are the epoch's, and last nine years at a million loops a second.
constexpr int kTakenBits = 16;
constexpr int64_t kMostTaken = (int64_t{1} << kTakenBits) - 1;

/// The position within its range of the next of `size` batches, if one is left in this epoch.
std::optional<int64_t> take_next(std::atomic<uint64_t>& taken, uint64_t epoch, int64_t size) {
  const uint64_t none = epoch << kTakenBits;
  uint64_t seen = taken.load(std::memory_order_relaxed);
  for (;;) {
    const uint64_t next = std::max(seen, none);
    if (next - none >= static_cast<uint64_t>(size)) return std::nullopt;
    if (taken.compare_exchange_weak(seen, next + 1, std::memory_order_relaxed)) {
      return static_cast<int64_t>(next - none);
    }
  }
}

}  // namespace

Loop LoopBoard::post(Loop loop) {
  const int groups = (loop.seats + kGroupSize - 1) / kGroupSize;
  pending_.count.store(groups > 1 ? groups : loop.seats, std::memory_order_relaxed);
  loop.epoch = version_.load(std::memory_order_relaxed) / 2 + 1;
  version_.store(2 * loop.epoch - 1, std::memory_order_relaxed);
  body_.store(loop.body, std::memory_order_release);
  call_.store(loop.call, std::memory_order_release);
  tasks_.store(loop.tasks, std::memory_order_release);
  seats_.store(loop.seats, std::memory_order_release);
  spins_.store(loop.spins, std::memory_order_release);
  mode_.store(loop.mode, std::memory_order_release);
  version_ = 2 * loop.epoch;
  return loop;
}

std::optional<Loop> LoopBoard::read() const {
  const uint64_t version = version_;
  const Loop loop{body_, call_, tasks_, seats_, spins_, mode_, version / 2};
  if (version % 2 != 0 || version_ != version) return std::nullopt;
  return loop;
}

void LoopBoard::complete(const Loop& loop) {
  const auto is_over = [this] { return pending_.count.load(std::memory_order_acquire) == 0; };
  for (int range = 0; range < loop.seats && !is_over(); ++range) drain(loop, range, 0);
  if (spin_until(loop.spins, is_over)) return;
  while (const int pending = pending_.count) pending_.count.wait(pending);
}

void LoopBoard::take_part(const Loop& loop, int seat) {
  const FloatModeScope scope(loop.mode);
  for (int distance = 0; distance < loop.seats; distance = next_distance_of(seat, distance)) {
    drain(loop, (seat + distance) % loop.seats, seat);
  }
}

void LoopBoard::drain(const Loop& loop, int range, int seat) {
  const int64_t begin = first_task_of(range, loop.seats, loop.tasks);
  const int64_t end = first_task_of(range + 1, loop.seats, loop.tasks);
  const int64_t batch = (end - begin + kMostTaken - 1) / kMostTaken;
  const int64_t batches = (end - begin + batch - 1) / batch;
  Range& own = ranges_[range];
  int64_t done = 0;
  for (; const std::optional<int64_t> next = take_next(own.taken, loop.epoch, batches); ++done) {
    const int64_t first = begin + *next * batch;
    for (int64_t task = first; task < std::min(end, first + batch); ++task) {
      loop.call(loop.body, task, seat);
    }
  }
  if (done == 0) return;
  if (done < batches) {
    if (own.done.fetch_add(done, std::memory_order_acq_rel) + done < batches) return;
    own.done.store(0, std::memory_order_relaxed);
  }
  count_as_done(loop, range);
}

void LoopBoard::count_as_done(const Loop& loop, int range) {
  if (loop.seats > kGroupSize) {
    const int group = range / kGroupSize;
    const int size = std::min(kGroupSize, loop.seats - group * kGroupSize);
    std::atomic<int>& count = groups_[group].count;
    if (count.fetch_add(1, std::memory_order_acq_rel) + 1 < size) return;
    count.store(0, std::memory_order_relaxed);
  }
  if (--pending_.count == 0) pending_.count.notify_one();
}

}  // namespace pellucid
