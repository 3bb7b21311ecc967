#pragma once

// The kernels in this folder are compiled for the device and for the host, where tests run them.
// Each is a plain description of some work, and the code for one element or one row of it.

#include <array>
#include <cstdint>

#ifdef __CUDACC__
#define PELLUCID_HOST_DEVICE __host__ __device__
#else
#define PELLUCID_HOST_DEVICE
#endif

namespace pellucid::gpu {

inline constexpr int kMostInputs = 8;
/// Of one launch, so that they are counted in 32 bits.
inline constexpr int64_t kMostElements = (int64_t{1} << 31) - 1;

/// How a kernel tells the host of an index that is out of range.
struct IndexFault {
  /// What the work names as its source. Null while there is no fault.
  const void* source = nullptr;
  int64_t index = 0;
  int64_t size = 0;
};

/// Where the values of one launch lie. Each kind of work says what its inputs are.
struct Pointers {
  void* output = nullptr;
  std::array<const void*, kMostInputs> inputs{};
  void* workspace = nullptr;
  IndexFault* fault = nullptr;

  template <typename T = float>
  PELLUCID_HOST_DEVICE const T* in(int index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <typename T = float>
  PELLUCID_HOST_DEVICE T* out() const {
    return static_cast<T*>(output);
  }
};

}  // namespace pellucid::gpu
