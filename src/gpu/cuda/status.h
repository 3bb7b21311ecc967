#pragma once

// Checks the statuses of NVIDIA's three libraries, and owns their handles.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

namespace pellucid::cuda {

/// The library's words for a status.
std::string failure_of(cudaError_t status);
std::string failure_of(cudnnStatus_t status);
std::string failure_of(cublasStatus_t status);

[[noreturn]] void fail(const std::string& message);

/// Throws unless `call` succeeded.
template <typename Status>
void check(Status status, std::string_view call) {
  if (status != Status{}) fail(std::string(call) + " failed: " + failure_of(status));
}

void warn(const std::string& message);

/// For destructors, which have no caller to tell.
template <typename Status>
void report(Status status, std::string_view call) {
  if constexpr (std::is_same_v<Status, cudaError_t>) {
    if (status == cudaErrorCudartUnloading) return;  // The process is ending.
  }
  if (status != Status{}) warn(std::string(call) + " failed: " + failure_of(status));
}

template <auto kDestroy>
struct Destroy {
  template <typename Handle>
  void operator()(Handle handle) const {
    report(kDestroy(handle), "releasing a CUDA object");
  }
};

template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

/// Calls a function whose first argument receives a new handle.
template <typename Result, typename Create, typename... Arguments>
Result make(std::string_view call, Create create, Arguments... arguments) {
  typename Result::pointer handle = nullptr;
  check(create(&handle, arguments...), call);
  return Result(handle);
}

/// Makes a device the calling thread's current one, and then restores the caller's choice, if it
/// had made one.
class DeviceScope {
 public:
  explicit DeviceScope(int index);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int index_;
  int previous_;
};

/// For destructors: calls `release` with that device current, or else as well as it can. Without
/// that, CUDA would act on the thread's own device, and take memory there for a new context.
void release_on(int device, const std::function<void()>& release) noexcept;

}  // namespace pellucid::cuda
