#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "profile/run_record.h"
#include "runtime/link/plan.h"

namespace pellucid {

class Accelerator;
class CachedPlan;
namespace gpu {
class Device;
class Recording;
}  // namespace gpu

/// What one run at a time has on a device: a stream, an arena, and the plans recorded for them.
class DeviceWorkspace {
 public:
  explicit DeviceWorkspace(const Accelerator& accelerator);
  ~DeviceWorkspace();

  gpu::Device& device() const { return device_; }
  /// Its address changes only when it must grow.
  std::byte* arena(size_t bytes);

  // Each returns when all the plan's work is done.

  /// From a plan's second run on, each stretch of work on the device is one launch, if it can
  /// be recorded.
  void run(const std::shared_ptr<const CachedPlan>& cached, Frame frame);
  /// Launches the steps one by one. Returns the moment of the start, and then that at which each
  /// step ended, by the device's clock.
  std::vector<Tick> run_timed(const Plan& plan, std::span<const size_t> step_ends, Frame frame);
  /// One action.
  void perform(const PlacedAction& action, Frame frame);

 private:
  struct Recorded {
    std::weak_ptr<const CachedPlan> plan;
    /// By stretch, and null for those that are not on the device.
    std::vector<std::unique_ptr<gpu::Recording>> stretches;
  };

  /// Calls `work`, and waits for the stream, also when that throws.
  void complete(const std::function<void()>& work);
  /// Before work on the host, waits for the stream.
  void enter(Side side);
  void finish();

  gpu::Device& device_;
  bool records_;
  std::shared_ptr<std::byte> arena_;
  size_t arena_bytes_ = 0;
  /// By CachedPlan::id(), for the plans that have run here.
  std::map<int64_t, Recorded> recorded_;
  std::unique_ptr<gpu::Stream> stream_;
  bool is_busy_ = false;
};

}  // namespace pellucid
