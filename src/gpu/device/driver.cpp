#include "gpu/device/driver.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "core/fail.h"
#include "core/system/shared_library.h"

namespace pellucid::gpu {
namespace {

constexpr const char* kCudaDriver = "libcuda.so.1";
constexpr const char* kManagementLibrary = "libnvidia-ml.so.1";

/// Calls a function whose parameters are exactly `Args`, and returns its status: 0 for success.
/// Throws when the library or the function is missing.
template <typename... Args>
int call_in(const char* library, const char* function, Args... args) {
  void* address = const_cast<void*>(system::load_symbol(library, function));
  return reinterpret_cast<int (*)(Args...)>(address)(args...);
}

struct GpuCounts {
  unsigned int all = 0;
  unsigned int supported = 0;
};

std::optional<GpuCounts> count_managed_gpus() {
  GpuCounts counts;
  if (call_in(kManagementLibrary, "nvmlDeviceGetCount_v2", &counts.all) != 0) return std::nullopt;
  for (unsigned int index = 0; index < counts.all; ++index) {
    void* device = nullptr;
    std::pair<int, int> capability;
    if (call_in(kManagementLibrary, "nvmlDeviceGetHandleByIndex_v2", index, &device) != 0 ||
        call_in(kManagementLibrary, "nvmlDeviceGetCudaComputeCapability", device, &capability.first,
                &capability.second) != 0) {
      return std::nullopt;
    }
    if (capability >= kLeastCapability) ++counts.supported;
  }
  return counts;
}

std::optional<GpuCounts> count_gpus() {
  try {
    if (call_in(kManagementLibrary, "nvmlInit_v2") != 0) return std::nullopt;
    const std::optional<GpuCounts> counts = count_managed_gpus();
    call_in(kManagementLibrary, "nvmlShutdown");
    return counts;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// CUDA reads CUDA_VISIBLE_DEVICES up to the first entry that names no GPU, so that entry decides.
bool are_all_hidden(unsigned int gpus) {
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (variable == nullptr) return false;
  std::string_view list = variable;
  while (list.starts_with(' ')) list.remove_prefix(1);
  if (list.starts_with("GPU-") || list.starts_with("MIG-")) return false;
  unsigned int first = 0;
  return std::from_chars(list.data(), list.data() + list.size(), first).ec != std::errc() ||
         first >= gpus;
}

}  // namespace

std::optional<bool> survey_gpus() {
  static const std::optional<GpuCounts> kCounts = count_gpus();
  if (!kCounts) return std::nullopt;
  if (kCounts->supported == 0 || are_all_hidden(kCounts->all)) return false;
  // CUDA numbers the GPUs in an order of its own.
  if (kCounts->supported < kCounts->all) return std::nullopt;
  return true;
}

void start_driver() {
  constexpr int kNoDevice = 100;
  int status = 0;
  try {
    status = call_in(kCudaDriver, "cuInit", 0U);
  } catch (const Error& error) {
    fail(ErrorKind::kUnsupported, "no NVIDIA driver is installed: {}", error.what());
  }
  if (status == kNoDevice) fail(ErrorKind::kUnsupported, "NVIDIA's driver finds no GPU");
  if (status != 0) fail(ErrorKind::kUnsupported, "cuInit failed with status {}", status);
}

}  // namespace pellucid::gpu
