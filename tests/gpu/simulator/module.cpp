// The simulated device as a module, for PELLUCID_CUDA_MODULE.

#include "gpu/simulator/simulated_device.h"

extern "C" [[gnu::visibility("default")]] const pellucid::gpu::Module pellucid_module{
    .open = [](int index) -> std::unique_ptr<pellucid::gpu::Device> {
      pellucid::simulator::require(index == 0, "the device is cuda:0");
      return std::make_unique<pellucid::simulator::SimulatedDevice>();
    }};
