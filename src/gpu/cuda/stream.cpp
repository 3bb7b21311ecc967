#include "gpu/cuda/stream.h"

#include <cmath>
#include <exception>
#include <utility>

namespace pellucid::cuda {
namespace {

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

class GraphRecording final : public gpu::Recording {
 public:
  GraphRecording(int device, const Graph& graph)
      : device_(device),
        executable_(make<Executable>("cudaGraphInstantiate", cudaGraphInstantiateWithFlags,
                                     graph.get(), 0)) {}

  ~GraphRecording() override {
    release_on(device_, [this] { executable_.reset(); });
  }

  void enqueue(gpu::Stream& given) const override {
    const Stream& stream = Stream::of(given);
    const DeviceScope scope(stream.device());
    check(cudaGraphLaunch(executable_.get(), stream.handle()), "cudaGraphLaunch");
  }

 private:
  int device_;
  Executable executable_;
};

}  // namespace

std::mutex& recording_mutex() {
  static std::mutex mutex;
  return mutex;
}

Stream::Stream(int device) : device_(device) {
  const DeviceScope scope(device_);
  // A stream that waited for the default one could not be recorded while others use that.
  stream_ =
      make<decltype(stream_)>("cudaStreamCreate", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, sizeof(gpu::IndexFault), cudaHostAllocMapped), "cudaHostAlloc");
  fault_.reset(std::construct_at(static_cast<gpu::IndexFault*>(memory)));
  check(cudaHostGetDevicePointer(&memory, fault_.get(), 0), "cudaHostGetDevicePointer");
  fault_on_device_ = static_cast<gpu::IndexFault*>(memory);
}

Stream::~Stream() {
  release_on(device_, [this] {
    report(cudaStreamSynchronize(handle()), "cudaStreamSynchronize");
    const std::lock_guard lock(recording_mutex());
    events_.clear();
    fault_.reset();
    cudnn_.reset();
    stream_.reset();
  });
}

cudnnHandle_t Stream::cudnn() {
  if (cudnn_ == nullptr) {
    auto made = make<decltype(cudnn_)>("cudnnCreate", cudnnCreate);
    check(cudnnSetStream(made.get(), handle()), "cudnnSetStream");
    cudnn_ = std::move(made);
  }
  return cudnn_.get();
}

void Stream::copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const DeviceScope scope(device_);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle()), "cudaMemcpyAsync");
}

std::unique_ptr<gpu::Recording> Stream::record(const std::function<void()>& enqueue) {
  const DeviceScope scope(device_);
  const std::lock_guard lock(recording_mutex());
  // In the global mode, other threads could not even allocate meanwhile.
  check(cudaStreamBeginCapture(handle(), cudaStreamCaptureModeThreadLocal),
        "cudaStreamBeginCapture");
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(handle(), &captured);
  const Graph graph(captured);
  if (status == cudaErrorStreamCaptureInvalidated) {
    static std::once_flag told;
    std::call_once(told, warn,
                   "a CUDA graph could not be recorded, so its steps were launched one by one; if "
                   "other threads synchronize the device, set enable_cuda_graph to 0");
    return nullptr;
  }
  if (failure) std::rethrow_exception(failure);
  check(status, "cudaStreamEndCapture");
  return std::make_unique<GraphRecording>(device_, graph);
}

gpu::IndexFault Stream::finish() {
  check(cudaStreamSynchronize(handle()), "running on the device");
  return std::exchange(*fault_, {});
}

void Stream::mark() {
  const DeviceScope scope(device_);
  if (marks_ == events_.size()) {
    events_.push_back(make<decltype(events_)::value_type>(
        "cudaEventCreate", cudaEventCreateWithFlags, cudaEventDefault));
  }
  check(cudaEventRecord(events_[marks_++].get(), handle()), "cudaEventRecord");
}

std::vector<int64_t> Stream::take_marks() {
  const DeviceScope scope(device_);
  std::vector<int64_t> times(std::exchange(marks_, 0));
  // From one to the next, since a float holds too few digits for a long run.
  for (size_t i = 1; i < times.size(); ++i) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, events_[i - 1].get(), events_[i].get()),
          "cudaEventElapsedTime");
    times[i] = times[i - 1] + std::llround(1e6 * milliseconds);
  }
  return times;
}

}  // namespace pellucid::cuda
