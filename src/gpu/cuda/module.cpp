// An NVIDIA GPU as a gpu::Device, and the module's one exported symbol.

#include <string>
#include <utility>

#include "gpu/cuda/convolution.h"
#include "gpu/cuda/gemm.h"
#include "gpu/cuda/launch.h"
#include "gpu/cuda/memory.h"
#include "gpu/cuda/stream.h"
#include "gpu/device/driver.h"

namespace pellucid::cuda {
namespace {

class KernelCall final : public gpu::Routine {
 public:
  explicit KernelCall(const gpu::Work& work) : work_(work) {}

  size_t workspace_bytes() const override { return 0; }

  void enqueue(gpu::Stream& given, const gpu::Pointers& at) const override {
    const Stream& stream = Stream::of(given);
    const DeviceScope scope(stream.device());
    gpu::Pointers with_fault = at;
    with_fault.fault = stream.fault();
    check(launch(work_, with_fault, stream.handle()), "launching a kernel");
  }

 private:
  gpu::Work work_;
};

/// Takes no memory on the GPU until it is given work, so asking whether there is one costs little.
class Device final : public gpu::Device {
 public:
  Device(int index, std::string name)
      : index_(index),
        name_(std::move(name)),
        memory_(index),
        convolutions_(index, memory_),
        gemms_(index) {}

  std::string name() const override { return name_; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override { return memory_.allocate(bytes); }

  /// cudaMemcpy may return before the bytes have arrived, and our streams would not wait for them.
  void copy(void* to, const void* from, size_t bytes) override {
    const std::lock_guard lock(copying_);
    if (copies_ == nullptr) copies_ = new_stream();
    copies_->copy(to, from, bytes);
    copies_->finish();
  }

  void wait() override {
    const DeviceScope scope(index_);
    const std::lock_guard lock(recording_mutex());
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  std::shared_ptr<const gpu::Routine> prepare(const gpu::Work& work) override {
    if (const auto* convolution = std::get_if<gpu::Convolution>(&work.kind)) {
      return convolutions_.prepare(*convolution);
    }
    if (const auto* gemm = std::get_if<gpu::Gemm>(&work.kind)) return gemms_.prepare(*gemm);
    return std::make_shared<KernelCall>(work);
  }

  std::unique_ptr<gpu::Stream> new_stream() override { return std::make_unique<Stream>(index_); }

 private:
  int index_;
  std::string name_;
  Memory memory_;
  Convolutions convolutions_;
  GemmBatch gemms_;
  std::mutex copying_;
  std::unique_ptr<gpu::Stream> copies_;
};

std::unique_ptr<gpu::Device> open_device(int index) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  if (driver == 0) fail("no NVIDIA driver is installed");
  int count = 0;
  check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  if (index >= count) fail("the last device is cuda:" + std::to_string(count - 1));
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  if (std::pair(properties.major, properties.minor) < gpu::kLeastCapability) {
    fail(std::string(properties.name) + " has a compute capability below 7.5");
  }
  return std::make_unique<Device>(index, properties.name);
}

}  // namespace
}  // namespace pellucid::cuda

extern "C" [[gnu::visibility("default")]] const pellucid::gpu::Module pellucid_module{
    .open = pellucid::cuda::open_device};
