#pragma once

// What CUDA's language gives a kernel, for the host's compiler. The threads of a block are fibres,
// which take turns at each barrier and shuffle.

#include <cstdint>
#include <functional>

namespace pellucid::simulator {

struct Index {
  uint32_t x = 0;
};

/// Of the thread that is running.
inline thread_local Index block_index;
inline thread_local Index thread_index;

/// Calls `kernel` for each thread of each block. Unless `threads_meet`, one after the other.
void run_grid(uint32_t blocks, uint32_t threads, bool threads_meet,
              const std::function<void()>& kernel);

/// Each ends the process if a thread that it waits for has left the kernel.
void meet_block();
float exchange_in_warp(float value, uint32_t lane_mask);

}  // namespace pellucid::simulator
