#include "runtime/execute/device_workspace.h"

#include <algorithm>

#include "core/fail.h"
#include "core/threads/checkpoint.h"
#include "gpu/device/device.h"
#include "ops/tensor/indexed_blocks.h"
#include "runtime/backend.h"
#include "runtime/execute/plan_cache.h"

namespace pellucid {
namespace {

/// Records the actions first, if need be. False when they must be launched one by one.
bool replay(std::unique_ptr<gpu::Recording>& recording, std::span<const PlacedAction> actions,
            const Frame& frame) {
  if (recording == nullptr) {
    recording = frame.stream->record([&] {
      for (const PlacedAction& action : actions) action(frame);
    });
  }
  if (recording != nullptr) recording->enqueue(*frame.stream);
  return recording != nullptr;
}

}  // namespace

DeviceWorkspace::DeviceWorkspace(const Accelerator& accelerator)
    : device_(accelerator.device()),
      records_(accelerator.records()),
      stream_(device_.new_stream()) {}

DeviceWorkspace::~DeviceWorkspace() = default;

std::byte* DeviceWorkspace::arena(size_t bytes) {
  if (arena_ == nullptr || bytes > arena_bytes_) {
    recorded_.clear();
    arena_.reset();
    arena_ = device_.allocate(bytes);
    arena_bytes_ = bytes;
  }
  return arena_.get();
}

void DeviceWorkspace::run(const std::shared_ptr<const CachedPlan>& cached, Frame frame) {
  const Plan& plan = cached->plan();
  frame.stream = stream_.get();
  // A first run loads the kernels, which a recording must not. And shapes that never come again
  // are not worth one.
  const auto recorded = recorded_.find(cached->id());
  const bool is_first = recorded == recorded_.end();
  const Checkpoint checkpoint;
  complete([&] {
    for (size_t i = 0, begin = 0; i < plan.skeleton->stretches.size(); ++i) {
      const auto [side, end] = plan.skeleton->stretches[i];
      const auto actions = std::span(plan.actions).subspan(begin, end - begin);
      begin = end;
      enter(side);
      if (side == Side::kOnDevice && !is_first) {
        checkpoint.pass();
        if (replay(recorded->second.stretches[i], actions, frame)) continue;
      }
      for (const PlacedAction& action : actions) {
        checkpoint.pass();
        action(frame);
      }
    }
  });
  if (!is_first || !records_) return;
  std::erase_if(recorded_, [](const auto& entry) { return entry.second.plan.expired(); });
  Recorded& entry = recorded_[cached->id()];
  entry.plan = cached;
  entry.stretches.resize(plan.skeleton->stretches.size());
}

std::vector<Tick> DeviceWorkspace::run_timed(const Plan& plan, std::span<const size_t> step_ends,
                                             Frame frame) {
  frame.stream = stream_.get();
  const Checkpoint checkpoint;
  const Tick start = now();
  complete([&] {
    stream_->mark();
    size_t action = 0;
    auto stretch = plan.skeleton->stretches.begin();
    for (const size_t step_end : step_ends) {
      if (action == step_end) continue;
      for (; action < step_end; ++action) {
        if (action == stretch->actions_end) ++stretch;
        checkpoint.pass();
        enter(stretch->side);
        plan.actions[action](frame);
      }
      stream_->mark();
    }
  });

  const Tick end = now();
  const std::vector<int64_t> marks = stream_->take_marks();
  std::vector<Tick> moments{start};
  size_t mark = 0;
  size_t action = 0;
  for (const size_t step_end : step_ends) {
    if (std::exchange(action, step_end) != step_end) ++mark;
    // The two clocks drift apart, and a step must not end after its run.
    moments.push_back(std::clamp(start + marks.at(mark), moments.back(), end));
  }
  return moments;
}

void DeviceWorkspace::perform(const PlacedAction& action, Frame frame) {
  frame.stream = stream_.get();
  complete([&] { action(frame); });
}

void DeviceWorkspace::complete(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    // The caller may free what the stream still reads. A failed run's workspace is not used again.
    stream_.reset();
    throw;
  }
  finish();
}

void DeviceWorkspace::enter(Side side) {
  if (side != Side::kOnHost) {
    is_busy_ = true;
  } else if (is_busy_) {
    finish();
  }
}

void DeviceWorkspace::finish() {
  is_busy_ = false;
  const gpu::IndexFault fault = stream_->finish();
  if (fault.source == nullptr) return;
  try {
    fail_index(fault.index, fault.size);
  } catch (const Error& error) {
    rethrow_in(static_cast<const Node*>(fault.source)->label(), error);
  }
}

}  // namespace pellucid
