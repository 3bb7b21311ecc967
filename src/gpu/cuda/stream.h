#pragma once

#include <mutex>
#include <vector>

#include "gpu/cuda/status.h"
#include "gpu/device/device.h"

namespace pellucid::cuda {

/// Waiting for a whole device, as freeing memory does, would spoil a recording on any of its
/// streams.
std::mutex& recording_mutex();

class Stream final : public gpu::Stream {
 public:
  explicit Stream(int device);
  ~Stream() override;

  /// Routines get their stream by the interface.
  static Stream& of(gpu::Stream& stream) { return static_cast<Stream&>(stream); }

  int device() const { return device_; }
  cudaStream_t handle() const { return stream_.get(); }
  /// Bound to this stream, and made at the first call.
  cudnnHandle_t cudnn();
  /// Its address on the device.
  gpu::IndexFault* fault() const { return fault_on_device_; }

  void copy(void* to, const void* from, size_t bytes) override;
  std::unique_ptr<gpu::Recording> record(const std::function<void()>& enqueue) override;
  gpu::IndexFault finish() override;
  void mark() override;
  std::vector<int64_t> take_marks() override;

 private:
  int device_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  /// In host memory that kernels can write, so that a run without faults copies nothing for it.
  Owned<gpu::IndexFault*, cudaFreeHost> fault_;
  gpu::IndexFault* fault_on_device_ = nullptr;
  /// The first `marks_` are in use.
  std::vector<Owned<cudaEvent_t, cudaEventDestroy>> events_;
  size_t marks_ = 0;
};

}  // namespace pellucid::cuda
