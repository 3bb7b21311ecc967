// Stands in for both libraries of NVIDIA's driver. SIMULATED_GPUS has a digit for each GPU: the
// major number of its compute capability. Starting CUDA is reported on the standard output.

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

const char* gpus() { return std::getenv("SIMULATED_GPUS"); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned int /*flags*/) {
  constexpr int kNoDevice = 100;
  std::puts("cuInit");
  std::fflush(stdout);
  return *gpus() == '\0' ? kNoDevice : 0;
}

int nvmlInit_v2() { return 0; }

int nvmlShutdown() { return 0; }

int nvmlDeviceGetCount_v2(unsigned int* count) {
  *count = std::strlen(gpus());
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned int index, const char** device) {
  *device = gpus() + index;
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(const char* device, int* major, int* minor) {
  *major = *device - '0';
  *minor = 0;
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
