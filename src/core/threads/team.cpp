#include "core/threads/team.h"

#include <algorithm>
#include <thread>

#include "core/threads/spinning.h"

namespace pellucid {
namespace {

thread_local bool is_worker = false;

}  // namespace

Worker::Worker() {
  std::thread([this] { serve(); }).detach();
}

bool Worker::is_calling_thread() { return is_worker; }

void Worker::wake() {
  if (is_asleep_ != 0 && is_asleep_.exchange(0) != 0) is_asleep_.notify_one();
}

void Worker::serve() {
  is_worker = true;
  Seat* seat = nullptr;
  uint64_t epoch = 0;
  bool spins = false;
  const auto has_news = [&] {
    return seat_ != seat || (seat != nullptr && seat->team->board_.is_past(epoch));
  };
  for (;;) {
    // Without a seat, its core is needed by another caller.
    if (!spin_until(spins && seat != nullptr, has_news)) {
      is_asleep_ = 1;
      if (!has_news()) is_asleep_.wait(1);
      is_asleep_ = 0;
    }
    seat = seat_;
    if (seat == nullptr) continue;
    Team& team = *seat->team;
    const std::optional<Loop> loop = team.board_.read();
    // The seat may have gone to another worker before that loop was posted.
    if (!loop || seat_ != seat) {
      epoch = 0;
      continue;
    }
    epoch = loop->epoch;
    spins = loop->spins;
    if (seat->number >= loop->seats) continue;
    team.wake_after(seat->number, *loop);
    team.board_.take_part(*loop, seat->number);
  }
}

Team::Team() {
  for (int number = 0; number < Threads::kMost; ++number) {
    seats_[number].team = this;
    seats_[number].number = number;
  }
}

void Team::recruit(Worker& worker) {
  Seat& seat = seats_[size_++];
  seat.worker = &worker;
  worker.move_to(&seat);
}

Worker& Team::dismiss() {
  Worker& worker = *seats_[--size_].worker.exchange(nullptr);
  worker.move_to(nullptr);
  return worker;
}

void Team::run(const Loop& loop) {
  const Loop posted = board_.post(loop);
  wake_after(0, posted);
  board_.complete(posted);
}

void Team::wake_after(int seat, const Loop& loop) {
  constexpr int kFanOut = 4;
  const int first = seat * kFanOut + 1;
  for (int later = first; later < std::min(first + kFanOut, loop.seats); ++later) {
    if (Worker* const worker = seats_[later].worker) worker->wake();
  }
}

}  // namespace pellucid
