#pragma once

// The files here stand in for NVIDIA's libraries, so that the CUDA module's own code can run on the
// simulated device. They prove nothing about the real ones.

#include <cuda_runtime_api.h>

#include "gpu/simulator/simulated_device.h"

namespace pellucid::simulator {

inline SimulatedStream& stream_of(cudaStream_t stream) {
  return *reinterpret_cast<SimulatedStream*>(stream);
}

/// A thread that records may not allocate or wait.
bool is_recording();

/// Counts a call, and tells whether it is the one that pellucid_fail_after() has chosen.
bool is_due_to_fail();

/// The object behind one of the libraries' opaque handles.
template <typename Object, typename Handle>
Object& object_of(Handle handle) {
  return *reinterpret_cast<Object*>(handle);
}

template <typename Object, typename Handle>
void create(Handle* handle, Object object = {}) {
  *handle = reinterpret_cast<Handle>(new Object(std::move(object)));
}

template <typename Object, typename Handle>
void destroy(Handle handle) {
  delete &object_of<Object>(handle);
}

}  // namespace pellucid::simulator
