#pragma once

#include <array>
#include <atomic>

#include "core/threads/loop_board.h"

namespace pellucid {

class Team;
class Worker;

struct Seat {
  Team* team = nullptr;
  int number = 0;
  std::atomic<Worker*> worker = nullptr;
};

/// A thread that does the loops of the team in which it has a seat. It must never be destroyed.
class Worker {
 public:
  /// Throws std::system_error if the system has no thread to spare.
  Worker();

  static bool is_calling_thread();

  /// Between two loops of both teams. Null is no seat.
  void move_to(Seat* seat) { seat_ = seat; }
  void wake();

 private:
  [[noreturn]] void serve();

  alignas(kAlignment) std::atomic<Seat*> seat_ = nullptr;
  std::atomic<int> is_asleep_ = 0;
};

/// The workers of one caller at a time. It must never be destroyed, since a late worker may still
/// look at it.
class Team {
 public:
  Team();

  /// The caller's seat included.
  int size() const { return size_; }
  void recruit(Worker& worker);
  /// The one that came last.
  Worker& dismiss();

  /// `loop.seats` is at most size().
  void run(const Loop& loop);

 private:
  friend class Worker;

  /// Each seat wakes a few of the later ones, so that none has to wake all.
  void wake_after(int seat, const Loop& loop);

  LoopBoard board_;
  std::array<Seat, Threads::kMost> seats_;
  int size_ = 1;
};

}  // namespace pellucid
