#include "core/threads/rehearsal.h"

#include <chrono>
#include <utility>

namespace pellucid {
namespace {

thread_local Rehearsal* own_rehearsal = nullptr;

int64_t steady_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Rehearsal::Rehearsal() : outer_(std::exchange(own_rehearsal, this)) {}

Rehearsal::~Rehearsal() { own_rehearsal = outer_; }

Rehearsal* Rehearsal::current() { return own_rehearsal; }

void Rehearsal::run(int64_t tasks, int seats, const void* body, Threads::Call call) {
  const int64_t start = steady_nanoseconds();
  TimedLoop& loop = loops.emplace_back(TimedLoop{start, start, seats, std::vector<int64_t>(tasks)});
  loop.end = steady_nanoseconds();
  for (int seat = 0; seat < seats; ++seat) {
    const int64_t end = first_task_of(seat + 1, seats, tasks);
    for (int64_t task = first_task_of(seat, seats, tasks); task < end; ++task) {
      call(body, task, seat);
      const int64_t before = std::exchange(loop.end, steady_nanoseconds());
      loop.task_nanoseconds[task] = loop.end - before;
    }
  }
}

}  // namespace pellucid
