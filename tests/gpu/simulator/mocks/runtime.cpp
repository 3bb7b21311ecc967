#include "gpu/simulator/mocks/runtime.h"

#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

#include <cuda.h>

#include "gpu/simulator/device_memory.h"

using namespace pellucid::simulator;

namespace {

using Tasks = SimulatedStream::Tasks;

struct Event {
  /// Negative until its stream gets to it.
  int64_t time = -1;
};

thread_local bool recording = false;
thread_local bool has_context = false;
thread_local int current_device = 0;
std::atomic<int> device_count = 1;
std::atomic<int> device_waits = 0;
std::atomic<bool> spoils_recordings = false;
std::atomic<int64_t> calls_until_failure = -1;

/// The device that was current when each block or stream was made.
class Owners {
 public:
  void add(const void* object) {
    const std::lock_guard lock(mutex_);
    devices_[object] = current_device;
  }

  /// CUDA is more lenient, but makes a context on the current device.
  cudaError_t remove(const void* object) {
    const std::lock_guard lock(mutex_);
    const auto owner = devices_.extract(object);
    return owner && owner.mapped() == current_device ? cudaSuccess : cudaErrorInvalidDevice;
  }

 private:
  std::mutex mutex_;
  std::map<const void*, int> devices_;
};

/// Never destroyed, since tensors may outlive main.
Owners& owners() {
  static Owners& the_one = *new Owners;
  return the_one;
}

/// Does `work` unless the call is the one that is to fail.
template <typename Work>
cudaError_t call(const Work& work) {
  if (is_due_to_fail()) return cudaErrorUnknown;
  work();
  return cudaSuccess;
}

template <typename Work>
cudaError_t call_outside_recording(const Work& work) {
  return recording ? cudaErrorStreamCaptureUnsupported : call(work);
}

}  // namespace

bool pellucid::simulator::is_recording() { return recording; }

bool pellucid::simulator::is_due_to_fail() { return calls_until_failure-- == 0; }

/// Has the call after the next `calls` fail. Returns whether the last such failure came about.
extern "C" [[gnu::visibility("default")]] bool pellucid_fail_after(int64_t calls) {
  return calls_until_failure.exchange(calls) < 0;
}

/// As another thread does that waits for the whole device.
extern "C" [[gnu::visibility("default")]] void pellucid_spoil_recordings(bool spoils) {
  spoils_recordings = spoils;
}

/// They share the one simulated memory.
extern "C" [[gnu::visibility("default")]] void pellucid_set_device_count(int count) {
  device_count = count;
}

/// How often the whole device has been waited for.
extern "C" [[gnu::visibility("default")]] int pellucid_device_waits() { return device_waits; }

// NOLINTBEGIN(*-identifier-naming)

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorUnknown ? "cudaErrorUnknown" : "other";
}
const char* cudaGetErrorString(cudaError_t /*error*/) { return "a mock's failure"; }

cudaError_t cudaDriverGetVersion(int* version) {
  return call([&] { *version = CUDART_VERSION; });
}
cudaError_t cudaGetDeviceCount(int* count) {
  return call([&] { *count = device_count; });
}
cudaError_t cudaGetDevice(int* device) {
  return call([&] { *device = current_device; });
}
cudaError_t cudaSetDevice(int device) {
  if (device >= device_count) return cudaErrorInvalidDevice;
  return call([&] {
    current_device = device;
    has_context = true;
  });
}
cudaError_t cudaDeviceSynchronize() {
  return call_outside_recording([] { ++device_waits; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  return call([&] {
    std::string_view("Mocked GPU").copy(properties->name, sizeof(properties->name));
    properties->major = 9;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned int /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const auto get_context = +[](CUcontext* context) {
    *context = has_context ? reinterpret_cast<CUcontext>(&has_context) : nullptr;
    return CUDA_SUCCESS;
  };
  if (std::string_view(symbol) != "cuCtxGetCurrent") return cudaErrorInvalidValue;
  return call([&] { *function = reinterpret_cast<void*>(get_context); });
}

cudaError_t cudaMalloc(void** block, size_t bytes) {
  const cudaError_t status = call_outside_recording([&] { *block = allocate_on_device(bytes); });
  if (status != cudaSuccess) return status;
  if (*block == nullptr) return cudaErrorMemoryAllocation;
  owners().add(*block);
  return cudaSuccess;
}

cudaError_t cudaFree(void* block) {
  if (recording || !is_on_device(block)) return cudaErrorInvalidValue;
  const cudaError_t status = owners().remove(block);
  free_on_device(block);
  return status;
}

cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned int flags) {
  if (flags != cudaHostAllocMapped) return cudaErrorInvalidValue;
  return call_outside_recording([&] { *block = operator new(bytes); });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned int /*flags*/) {
  return call([&] { *on_device = on_host; });
}

cudaError_t cudaFreeHost(void* block) {
  operator delete(block);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (kind != cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  return call([&] { stream_of(stream).copy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* block, int value, size_t bytes, cudaStream_t stream) {
  if (!is_on_device(block, bytes)) return cudaErrorInvalidValue;
  return call([&] { stream_of(stream).push([=] { std::memset(block, value, bytes); }); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned int /*flags*/) {
  return call([&] {
    *stream = reinterpret_cast<cudaStream_t>(new SimulatedStream);
    owners().add(*stream);
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const cudaError_t status = owners().remove(stream);
  destroy<SimulatedStream>(stream);
  return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (recording) return cudaErrorStreamCaptureUnsupported;
  stream_of(stream).finish();
  return call([] {});
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return call_outside_recording([&] {
    stream_of(stream).begin_recording();
    recording = true;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  recording = false;
  const Tasks tasks = stream_of(stream).end_recording();
  if (spoils_recordings) return cudaErrorStreamCaptureInvalidated;
  return call([&] { create(graph, tasks); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return call([&] { create(executable, object_of<Tasks>(graph)); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&] { stream_of(stream).replay(object_of<Tasks>(executable)); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  destroy<Tasks>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  destroy<Tasks>(executable);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned int /*flags*/) {
  return call([&] { create<Event>(event); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  destroy<Event>(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] {
    object_of<Event>(event) = {};
    stream_of(stream).on_arrival([event] { object_of<Event>(event).time = device_time(); });
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const int64_t from = object_of<Event>(start).time;
  const int64_t to = object_of<Event>(end).time;
  if (from < 0 || to < 0) return cudaErrorNotReady;
  return call([&] { *milliseconds = static_cast<float>(to - from) / 1e6F; });
}

// NOLINTEND(*-identifier-naming)
