#pragma once

// A GPU for machines that have none. It is strict where a real one may seem to work: its memory is
// out of the host's reach, and nothing runs until a stream is waited for.

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "gpu/device/device.h"

namespace pellucid::simulator {

struct Counts {
  std::atomic<int64_t> allocations = 0;
  std::atomic<int64_t> uploaded_bytes = 0;
  std::atomic<int64_t> downloaded_bytes = 0;
  /// Of single routines, outside recordings.
  std::atomic<int64_t> launches = 0;
  std::atomic<int64_t> recordings = 0;
  std::atomic<int64_t> replays = 0;
};

/// Of the whole process.
Counts& counts();

/// Throws, for what a real device would refuse or get wrong.
void require(bool holds, const char* rule);
/// The output and the inputs must be on the device, at multiples of `alignment`.
void require_usable(const gpu::Pointers& at, uintptr_t alignment);

class SimulatedStream final : public gpu::Stream {
 public:
  using Tasks = std::vector<std::function<void()>>;

  // NOLINTNEXTLINE(*-exception-escape): a fault in work that nobody awaited should end the test.
  ~SimulatedStream() override { drain(); }

  /// Queues or records work, whose pointers must all be on the device.
  void launch(const gpu::Work& work, const gpu::Pointers& at);
  void push(std::function<void()> task);
  /// Calls `note` when the device gets here, which an idle one does at once.
  void on_arrival(std::function<void()> note);
  void begin_recording();
  Tasks end_recording();
  void replay(const Tasks& tasks);
  gpu::IndexFault* fault() { return &fault_; }

  void copy(void* to, const void* from, size_t bytes) override;
  std::unique_ptr<gpu::Recording> record(const std::function<void()>& enqueue) override;
  gpu::IndexFault finish() override;
  void mark() override;
  std::vector<int64_t> take_marks() override;

 private:
  void drain();

  Tasks queued_;
  std::optional<Tasks> recorded_;
  gpu::IndexFault fault_;
  std::vector<int64_t> marks_;
};

/// Nanoseconds on the simulated device's clock.
int64_t device_time();

class SimulatedDevice : public gpu::Device {
 public:
  std::string name() const override { return "Simulated GPU"; }
  std::shared_ptr<std::byte> allocate(size_t bytes) override;
  void copy(void* to, const void* from, size_t bytes) override;
  void wait() override {}
  std::shared_ptr<const gpu::Routine> prepare(const gpu::Work& work) override;
  std::unique_ptr<gpu::Stream> new_stream() override { return std::make_unique<SimulatedStream>(); }
};

}  // namespace pellucid::simulator
