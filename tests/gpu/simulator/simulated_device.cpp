#include "gpu/simulator/simulated_device.h"

#include <chrono>
#include <cstring>
#include <string>
#include <utility>

#include "gpu/simulator/device_memory.h"
#include "gpu/simulator/host_work.h"
#include "pellucid/error.h"

namespace pellucid::simulator {
namespace {

bool is_of_a_library(const gpu::Work& work) {
  return std::holds_alternative<gpu::Convolution>(work.kind) ||
         std::holds_alternative<gpu::Gemm>(work.kind);
}

class SimulatedRoutine final : public gpu::Routine {
 public:
  explicit SimulatedRoutine(const gpu::Work& work) : work_(work) {}

  size_t workspace_bytes() const override { return is_of_a_library(work_) ? 1000 : 0; }

  void enqueue(gpu::Stream& given, const gpu::Pointers& at) const override {
    auto& stream = static_cast<SimulatedStream&>(given);
    if (const size_t bytes = workspace_bytes(); bytes > 0) {
      require(is_on_device(at.workspace, bytes), "a workspace is on the device");
      stream.push([=] { std::memset(at.workspace, 0xFF, bytes); });
    }
    gpu::Pointers with_fault = at;
    with_fault.fault = stream.fault();
    stream.launch(work_, with_fault);
  }

 private:
  gpu::Work work_;
};

class SimulatedRecording final : public gpu::Recording {
 public:
  explicit SimulatedRecording(SimulatedStream::Tasks tasks) : tasks_(std::move(tasks)) {}

  void enqueue(gpu::Stream& stream) const override {
    static_cast<SimulatedStream&>(stream).replay(tasks_);
  }

 private:
  SimulatedStream::Tasks tasks_;
};

}  // namespace

Counts& counts() {
  static Counts counts;
  return counts;
}

void require(bool holds, const char* rule) {
  if (!holds) throw Error(ErrorKind::kRuntime, std::string("the simulator requires that ") + rule);
}

void require_usable(const gpu::Pointers& at, uintptr_t alignment) {
  const auto is_usable = [&](const void* pointer) {
    return is_on_device(pointer) && reinterpret_cast<uintptr_t>(pointer) % alignment == 0;
  };
  require(is_usable(at.output), "an output is on the device, and aligned");
  for (const void* input : at.inputs) {
    require(input == nullptr || is_usable(input), "an input is on the device, and aligned");
  }
}

int64_t device_time() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

void SimulatedStream::launch(const gpu::Work& work, const gpu::Pointers& at) {
  require_usable(at, is_of_a_library(work) ? gpu::kLibraryAlignment : 1);
  if (!recorded_) ++counts().launches;
  push([work, at] { compute(work, at); });
}

void SimulatedStream::push(std::function<void()> task) {
  (recorded_ ? *recorded_ : queued_).push_back(std::move(task));
}

void SimulatedStream::on_arrival(std::function<void()> note) {
  if (queued_.empty()) return note();
  push(std::move(note));
}

void SimulatedStream::begin_recording() { recorded_.emplace(); }

SimulatedStream::Tasks SimulatedStream::end_recording() {
  ++counts().recordings;
  return std::exchange(recorded_, std::nullopt).value();
}

void SimulatedStream::replay(const Tasks& tasks) {
  ++counts().replays;
  queued_.insert(queued_.end(), tasks.begin(), tasks.end());
}

void SimulatedStream::copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  require(!recorded_, "a recording holds no copy, whose ends change from run to run");
  const bool to_device = is_on_device(to, bytes);
  const bool from_device = is_on_device(from, bytes);
  require(to_device || from_device, "one end of a copy is on the device");
  if (!from_device) counts().uploaded_bytes += static_cast<int64_t>(bytes);
  if (!to_device) counts().downloaded_bytes += static_cast<int64_t>(bytes);
  push([=] { std::memcpy(to, from, bytes); });
}

std::unique_ptr<gpu::Recording> SimulatedStream::record(const std::function<void()>& enqueue) {
  begin_recording();
  enqueue();
  return std::make_unique<SimulatedRecording>(end_recording());
}

gpu::IndexFault SimulatedStream::finish() {
  require(!recorded_, "a stream is not waited for while it records");
  drain();
  return std::exchange(fault_, {});
}

void SimulatedStream::mark() {
  on_arrival([this] { marks_.push_back(device_time()); });
}

std::vector<int64_t> SimulatedStream::take_marks() {
  require(queued_.empty(), "marks are read after finish()");
  std::vector<int64_t> times = std::exchange(marks_, {});
  for (size_t i = times.size(); i-- > 0;) times[i] -= times.front();
  return times;
}

void SimulatedStream::drain() {
  with_device_memory([this] {
    for (const auto& task : std::exchange(queued_, {})) task();
  });
}

std::shared_ptr<std::byte> SimulatedDevice::allocate(size_t bytes) {
  ++counts().allocations;
  std::byte* block = allocate_on_device(bytes);
  require(block != nullptr, "its memory is not used up");
  return {block, free_on_device};
}

void SimulatedDevice::copy(void* to, const void* from, size_t bytes) {
  SimulatedStream().copy(to, from, bytes);
}

std::shared_ptr<const gpu::Routine> SimulatedDevice::prepare(const gpu::Work& work) {
  return std::make_shared<SimulatedRoutine>(work);
}

}  // namespace pellucid::simulator

/// For the Python tests.
extern "C" [[gnu::visibility("default")]] int64_t pellucid_bytes_over_the_bus() {
  return pellucid::simulator::counts().uploaded_bytes +
         pellucid::simulator::counts().downloaded_bytes;
}
