#pragma once

#include <memory>

namespace pellucid {

class Accelerator;
namespace gpu {
class Device;
}

/// See SessionOptions.
struct GpuOptions {
  bool use_tf32 = false;
  bool use_graphs = true;
};

std::shared_ptr<const Accelerator> make_gpu_backend(gpu::Device& device, GpuOptions options = {});

}  // namespace pellucid
