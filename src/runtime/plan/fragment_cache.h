#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/plan/plan_builder.h"
#include "runtime/plan/task.h"

namespace pellucid {

/// Makes the fragments of one graph, and finds those that some plan still has. Thread-safe.
class FragmentCache {
 public:
  /// As Fragment::before and Fragment::buffers_before.
  struct Inputs {
    std::span<const ValueState* const> states;
    std::span<const int> buffers;
  };

  explicit FragmentCache(const PlanContext& context) : context_(context) {}

  /// Null when the node must run between two plans. Adds the nanoseconds that it spends on packing
  /// weights to `packing_time`.
  std::shared_ptr<const Fragment> fragment_for(const Task& task, Inputs inputs,
                                               int64_t& packing_time);

  ValueStates& states() { return states_; }

 private:
  std::shared_ptr<const Fragment> make(const Task& task, Inputs inputs);
  void record_after(const Task& task, Fragment& fragment);

  PlanContext context_;
  ValueStates states_;
  WeakSet<Fragment> fragments_;
};

}  // namespace pellucid
