#include "gpu/cuda/status.h"

#include <array>
#include <cstdio>
#include <exception>
#include <optional>

#include <cuda.h>

#include "pellucid/error.h"

namespace pellucid::cuda {
namespace {

/// Only the driver can tell, and the module does not link that.
bool thread_has_context() {
  static const auto kGetContext = [] {
    constexpr unsigned int kVersion = 12'000;
    void* function = nullptr;
    check(
        cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, kVersion, cudaEnableDefault),
        "cudaGetDriverEntryPointByVersion");
    if (function == nullptr) fail("the driver has no cuCtxGetCurrent");
    return reinterpret_cast<CUresult (*)(CUcontext*)>(function);
  }();
  CUcontext context = nullptr;
  if (const CUresult status = kGetContext(&context); status != CUDA_SUCCESS) {
    fail("cuCtxGetCurrent failed with status " + std::to_string(status));
  }
  return context != nullptr;
}

}  // namespace

std::string failure_of(cudaError_t status) {
  return std::string(cudaGetErrorString(status)) + " (" + cudaGetErrorName(status) + ")";
}

std::string failure_of(cudnnStatus_t status) {
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return std::string(cudnnGetErrorString(status)) + (detail[0] == '\0' ? "" : ": ") + detail.data();
}

std::string failure_of(cublasStatus_t status) { return cublasLtGetStatusString(status); }

void fail(const std::string& message) { throw Error(ErrorKind::kRuntime, message); }

void warn(const std::string& message) { std::fprintf(stderr, "pellucid: %s\n", message.c_str()); }

DeviceScope::DeviceScope(int index) : index_(index), previous_(index) {
  // Going back to a device that the thread never used would take memory there.
  if (thread_has_context()) check(cudaGetDevice(&previous_), "cudaGetDevice");
  // Also where it is current already: a new thread has no context until then.
  check(cudaSetDevice(index_), "cudaSetDevice");
}

DeviceScope::~DeviceScope() {
  if (previous_ != index_) report(cudaSetDevice(previous_), "cudaSetDevice");
}

void release_on(int device, const std::function<void()>& release) noexcept {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  report(status, "cudaGetDeviceCount");
  if (status == cudaErrorCudartUnloading) return;
  std::optional<DeviceScope> scope;
  try {
    scope.emplace(device);
  } catch (const std::exception& error) {
    warn(error.what());
  }
  release();
}

}  // namespace pellucid::cuda
