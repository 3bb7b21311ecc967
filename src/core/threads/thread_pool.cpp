#include "core/threads/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <system_error>
#include <utility>
#include <vector>

#include "core/system/system.h"
#include "core/threads/fair_shares.h"
#include "core/threads/rehearsal.h"
#include "core/threads/team.h"

namespace pellucid {
namespace {

/// A team, with the threads that its caller asks for and those that it may have just now.
struct Claim {
  Team team;
  int wanted = 1;
  std::atomic<int> allowed = 1;
};

/// All workers and teams. A team keeps its workers when it is given back, so the next caller finds
/// them in their seats.
class Pool {
 public:
  Claim& lease(int wanted) {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) {
      // So that giving back cannot throw.
      idle_.reserve(claims_.size() + 1);
      leased_.reserve(claims_.size() + 1);
      idle_.push_back(&claims_.emplace_back());
    }
    const auto largest =
        std::ranges::max_element(idle_, {}, [](const Claim* each) { return each->team.size(); });
    Claim& claim = **largest;
    idle_.erase(largest);
    claim.wanted = wanted;
    leased_.insert(std::ranges::upper_bound(leased_, wanted, {}, &Claim::wanted), &claim);
    divide_cores();
    return claim;
  }

  void give_back(Claim& claim) {
    const std::lock_guard lock(mutex_);
    std::erase(leased_, &claim);
    idle_.push_back(&claim);
    divide_cores();
  }

  /// Brings the team to `size`, or as near as the system allows.
  void resize(Claim& claim, int size) {
    const std::lock_guard lock(mutex_);
    Team& team = claim.team;
    while (team.size() > size) spare_.push_back(&team.dismiss());
    try {
      while (team.size() < size) team.recruit(find_worker());
    } catch (const std::system_error&) {
      claim.allowed = team.size();
    }
  }

 private:
  /// Callers at the same time together use as many threads as there are cores, or as one asks for.
  void divide_cores() {
    static const int kCores = system::usable_cores();
    if (leased_.empty()) return;
    FairShares shares(std::max(kCores, leased_.back()->wanted), static_cast<int>(leased_.size()));
    for (Claim* const claim : leased_) {
      claim->allowed.store(shares.next(claim->wanted), std::memory_order_relaxed);
    }
  }

  Worker& find_worker() {
    if (!spare_.empty()) {
      Worker& worker = *spare_.back();
      spare_.pop_back();
      return worker;
    }
    for (Claim* const claim : idle_) {
      if (claim->team.size() > 1) return claim->team.dismiss();
    }
    return workers_.emplace_back();
  }

  std::mutex mutex_;
  std::deque<Claim> claims_;
  std::deque<Worker> workers_;
  /// In order of what they ask for.
  std::vector<Claim*> leased_;
  std::vector<Claim*> idle_;
  std::vector<Worker*> spare_;
};

struct Caller {
  Claim* claim = nullptr;
  int leases = 0;
  bool is_in_loop = false;
};

thread_local Caller own_caller;

/// Never destroyed, since the threads outlive main. A forked child has none of them and starts
/// over.
Pool& pool() {
  alignas(Pool) static std::array<std::byte, sizeof(Pool)> storage;
  static Pool* const kPool = [] {
    system::on_fork_in_child([] {
      std::construct_at(reinterpret_cast<Pool*>(storage.data()));
      own_caller.claim = nullptr;
    });
    return std::construct_at(reinterpret_cast<Pool*>(storage.data()));
  }();
  return *kPool;
}

void give_team_back(Caller& caller) {
  if (caller.claim != nullptr) pool().give_back(*std::exchange(caller.claim, nullptr));
}

/// The caller's team, with no more than its share of the cores, and no more recruits than tasks.
Team& team_for(Caller& caller, int wanted, int64_t tasks) {
  if (caller.claim == nullptr || caller.claim->wanted != wanted) {
    give_team_back(caller);
    caller.claim = &pool().lease(wanted);
  }
  Claim& claim = *caller.claim;
  const int useful = static_cast<int>(std::min<int64_t>(tasks, wanted));
  const int size =
      std::min(claim.allowed.load(std::memory_order_relaxed), std::max(claim.team.size(), useful));
  if (size != claim.team.size()) pool().resize(claim, size);
  return claim.team;
}

}  // namespace

void TeamLease::begin() { ++own_caller.leases; }

void TeamLease::end() {
  if (--own_caller.leases == 0) give_team_back(own_caller);
}

void Threads::share(int64_t tasks, const void* body, Call call) const {
  const auto seats_among = [&](int threads) {
    return static_cast<int>(std::min<int64_t>(tasks, threads));
  };
  const auto run_alone = [&] {
    for (int64_t task = 0; task < tasks; ++task) call(body, task, 0);
  };
  Caller& caller = own_caller;
  if (caller.is_in_loop || Worker::is_calling_thread()) return run_alone();

  const TeamLease lease(*this);
  Rehearsal* const rehearsal = Rehearsal::current();
  Team* const team = rehearsal == nullptr ? &team_for(caller, count_, tasks) : nullptr;
  caller.is_in_loop = true;
  if (rehearsal != nullptr) {
    rehearsal->run(tasks, seats_among(count_), body, call);
  } else if (team->size() == 1) {
    run_alone();
  } else {
    team->run({body, call, tasks, seats_among(team->size()), spins_});
  }
  caller.is_in_loop = false;
}

}  // namespace pellucid
