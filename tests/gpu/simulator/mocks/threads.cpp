#include "gpu/simulator/mocks/threads.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

#include <ucontext.h>

namespace pellucid::simulator {
namespace {

constexpr uint32_t kWarp = 32;
constexpr size_t kStackBytes = size_t{32} << 10;

struct Fibre {
  enum class State { kReady, kAtShuffle, kAtBarrier, kDone };

  State state = State::kReady;
  ucontext_t context{};
  float offered = 0;
  /// What it offered at the warp's last complete shuffle.
  float shown = 0;
  std::vector<std::byte> stack = std::vector<std::byte>(kStackBytes);
};

using State = Fibre::State;

thread_local std::vector<Fibre> fibres;
thread_local ucontext_t scheduler;
thread_local const std::function<void()>* current_kernel = nullptr;

void wait_in(State state) {
  Fibre& fibre = fibres[thread_index.x];
  fibre.state = state;
  swapcontext(&fibre.context, &scheduler);
}

void enter() {
  (*current_kernel)();
  wait_in(State::kDone);
}

bool all_are(std::span<const Fibre> group, State state) {
  return std::ranges::all_of(group, [=](const Fibre& fibre) { return fibre.state == state; });
}

/// Runs one warp as far as it gets alone, so that a missing barrier shows.
void run_warp(uint32_t first) {
  const std::span<Fibre> warp = std::span(fibres).subspan(first, kWarp);
  for (;;) {
    for (uint32_t lane = 0; lane < kWarp; ++lane) {
      thread_index.x = first + lane;
      if (warp[lane].state == State::kReady) swapcontext(&scheduler, &warp[lane].context);
    }
    if (!all_are(warp, State::kAtShuffle)) return;
    for (Fibre& fibre : warp) {
      fibre.shown = fibre.offered;
      fibre.state = State::kReady;
    }
  }
}

void prepare(Fibre& fibre) {
  fibre.state = State::kReady;
  getcontext(&fibre.context);
  fibre.context.uc_stack = {.ss_sp = fibre.stack.data(), .ss_size = kStackBytes};
  makecontext(&fibre.context, enter, 0);
}

void run_block() {
  std::ranges::for_each(fibres, prepare);
  for (;;) {
    for (uint32_t first = 0; first < fibres.size(); first += kWarp) run_warp(first);
    if (all_are(fibres, State::kDone)) return;
    if (!all_are(fibres, State::kAtBarrier)) {
      std::fputs("the threads of a block wait for each other in vain\n", stderr);
      std::abort();
    }
    for (Fibre& fibre : fibres) fibre.state = State::kReady;
  }
}

}  // namespace

void run_grid(uint32_t blocks, uint32_t threads, bool threads_meet,
              const std::function<void()>& kernel) {
  current_kernel = &kernel;
  if (threads_meet) fibres.resize(threads);
  for (block_index.x = 0; block_index.x < blocks; ++block_index.x) {
    if (threads_meet) {
      run_block();
    } else {
      for (thread_index.x = 0; thread_index.x < threads; ++thread_index.x) kernel();
    }
  }
}

void meet_block() { wait_in(State::kAtBarrier); }

float exchange_in_warp(float value, uint32_t lane_mask) {
  fibres[thread_index.x].offered = value;
  wait_in(State::kAtShuffle);
  return fibres[thread_index.x ^ lane_mask].shown;
}

}  // namespace pellucid::simulator
