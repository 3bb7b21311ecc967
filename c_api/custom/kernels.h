#pragma once

// What a custom kernel sees of its node when it is made, and of a run.

#include <memory>
#include <optional>
#include <vector>

#include "c_api/sessions/environment.h"
#include "c_api/values/types.h"
#include "c_api/values/values.h"
#include "core/threads/thread_pool.h"
#include "graph/node.h"
#include "session/configuration.h"

namespace pellucid::c_api {

/// What all the kernels of a session share.
struct KernelHost {
  /// The table of functions, as kernels call it.
  const void* api = nullptr;
  OrtLogger logger;
  ConfigEntries entries;
  Threads threads;
};

struct OrtKernelInfo {
  std::shared_ptr<const KernelHost> host;
  Node node;
  int first_opset = 1;
  std::vector<OrtTypeInfo> input_types;
  std::vector<OrtTypeInfo> output_types;
  /// One for each input.
  std::vector<std::optional<OrtValue>> constants;
};

struct OrtKernelContext {
  const OrtKernelInfo& info;
  /// Absent where the node leaves one out.
  std::vector<std::optional<OrtValue>> inputs;
  /// Absent until the kernel asks for one.
  std::vector<std::optional<OrtValue>> outputs;
};

void define_kernel_info(Table& table);
void define_kernel_context(Table& table);

}  // namespace pellucid::c_api
