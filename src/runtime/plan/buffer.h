#pragma once

#include <cstddef>

#include "runtime/plan/operand.h"
#include "runtime/weights/weight.h"

namespace pellucid {

/// A weight as actions read it.
struct Embedded {
  Weight weight;
  /// Its plain elements, which stay in memory for as long as this does.
  Tensor plain;
  /// For one on a device, its copy there.
  Tensor uploaded;
};

/// Plain data, so that a plan's table of them is quick to copy.
struct Buffer {
  enum class Home {
    kArena,     ///< At `position` bytes into the run's arena.
    kHeap,      ///< Allocated in each run, because it outlives the plan's steps.
    kArgument,  ///< The plan's argument number `position`.
    kConstant,  ///< At `data`.
  };

  Home home = Home::kArena;
  /// Whether its home is in the accelerator's memory. Kernels there use only the arena and the
  /// constants, so that their addresses are the same in every run.
  bool on_device = false;
  /// Whether it is written over its donor, whose last moment is its first.
  bool in_place = false;
  /// The first and the last moment at which it is used. See Step::moment.
  int first = 0;
  int last = 0;
  /// The buffer whose place it may take. See PlanBuilder::allow_in_place().
  int donor = Address::kNowhere;
  /// The buffer that it may extend. See PlanBuilder::allow_appending().
  int past = Address::kNowhere;
  size_t bytes = 0;
  size_t position = 0;
  /// In the arena, the size up to which it can keep its position.
  size_t room = 0;
  /// For a constant. The fragment that embeds it owns both.
  const Embedded* constant = nullptr;
  const std::byte* data = nullptr;
};

}  // namespace pellucid
