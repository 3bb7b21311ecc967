#include "tools/profile/loop_schedule.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "core/threads/thread_pool.h"

namespace pellucid {

Tick scheduled_time(std::span<const Tick> tasks, int seats) {
  const auto start_of = [&](int range) { return first_task_of(range, seats, std::ssize(tasks)); };
  std::vector<int64_t> next(seats);
  // How far from its own the range is that a seat works on.
  std::vector<int> distances(seats);
  using Free = std::pair<Tick, int>;
  std::priority_queue<Free, std::vector<Free>, std::greater<>> free_seats;
  for (int seat = 0; seat < seats; ++seat) {
    next[seat] = start_of(seat);
    free_seats.emplace(0, seat);
  }
  Tick end = 0;
  while (!free_seats.empty()) {
    const auto [time, seat] = free_seats.top();
    free_seats.pop();
    end = time;
    for (int& distance = distances[seat]; distance < seats;
         distance = next_distance_of(seat, distance)) {
      const int range = (seat + distance) % seats;
      if (next[range] == start_of(range + 1)) continue;
      free_seats.emplace(time + tasks[next[range]++], seat);
      break;
    }
  }
  return end + kLoopOverhead;
}

}  // namespace pellucid
