#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "core/numeric/float_mode.h"
#include "core/system/memory.h"
#include "core/threads/thread_pool.h"

namespace pellucid {

/// A parallel loop. Its tasks are divided into a contiguous range for each seat.
struct Loop {
  const void* body = nullptr;
  Threads::Call call = nullptr;
  int64_t tasks = 0;
  /// At most as many as the tasks. The caller has seat 0.
  int seats = 0;
  bool spins = true;
  /// The caller's, since workers serve every session.
  FloatMode mode = FloatMode::current();
  /// Counts the loops of its board.
  uint64_t epoch = 0;
};

/// Where one caller at a time shares its loops with a team, at a cost that does not grow with the
/// team. Posting writes one cache line, which all workers watch. A loop ends when its tasks are
/// counted as done, in a tree, so nobody waits for a worker that has not come.
class LoopBoard {
 public:
  /// For the caller: returns the loop with its epoch.
  Loop post(Loop loop);
  /// For the caller: takes part, does whatever nobody else has taken, and waits for the rest.
  void complete(const Loop& loop);

  /// Whether there is another loop than the one of `epoch`.
  bool is_past(uint64_t epoch) const { return version_ != 2 * epoch; }
  /// The latest loop, which may be over. Nothing while one is being posted.
  std::optional<Loop> read() const;
  /// Does the tasks of `seat`, then helps a few others. Does nothing for a loop that is over.
  void take_part(const Loop& loop, int seat);

 private:
  static constexpr int kGroupSize = 8;

  struct alignas(kAlignment) Range {
    /// The epoch in which it was last used, and how much was taken then. So nobody has to reset it,
    /// and a late worker can take nothing of a later loop.
    std::atomic<uint64_t> taken = 0;
    std::atomic<int64_t> done = 0;
  };
  struct alignas(kAlignment) Counter {
    std::atomic<int> count = 0;
  };

  void drain(const Loop& loop, int range, int seat);
  void count_as_done(const Loop& loop, int range);

  /// Twice the epoch, and odd while the fields after it change.
  alignas(kAlignment) std::atomic<uint64_t> version_ = 0;
  std::atomic<const void*> body_ = nullptr;
  std::atomic<Threads::Call> call_ = nullptr;
  std::atomic<int64_t> tasks_ = 0;
  std::atomic<int> seats_ = 0;
  std::atomic<bool> spins_ = true;
  std::atomic<FloatMode> mode_ = FloatMode::ieee();

  /// The ranges, or with many the groups, that are not done.
  Counter pending_;
  /// Each counts its ranges that are done.
  std::array<Counter, Threads::kMost / kGroupSize> groups_;
  std::array<Range, Threads::kMost> ranges_;
};

}  // namespace pellucid
