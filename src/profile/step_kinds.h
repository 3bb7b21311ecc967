#pragma once

// The names of the steps that the planner adds, and of the providers that steps run on.

#include <string_view>

#include "profile/run_record.h"

namespace pellucid {

inline constexpr std::string_view kCopyDomain = "pellucid";

inline constexpr std::string_view kLayoutCopy = "LayoutCopy";
// Transfers. The first two have ONNX Runtime's names.
inline constexpr std::string_view kCopyFromHost = "MemcpyFromHost";
inline constexpr std::string_view kCopyToHost = "MemcpyToHost";
/// Between the caller's memory on a device and the arena there.
inline constexpr std::string_view kCopyOnDevice = "MemcpyOnDevice";

inline constexpr std::string_view kCpuProvider = "CPUExecutionProvider";
inline constexpr std::string_view kCudaProvider = "CUDAExecutionProvider";

inline bool is_layout_copy(const StepInfo& step) {
  return step.domain == kCopyDomain && step.op_type == kLayoutCopy;
}

inline bool is_transfer(const StepInfo& step) {
  return step.op_type == kCopyFromHost || step.op_type == kCopyToHost ||
         step.op_type == kCopyOnDevice;
}

/// Whether the CPU does a node's work: the step is no copy, no view and no loop around others.
inline bool computes_on_cpu(const StepInfo& step) {
  return step.provider == kCpuProvider && step.domain != kCopyDomain && step.kernel != "view" &&
         step.kernel != "planned" && step.kernel != "empty" && step.kernel != "subgraph";
}

}  // namespace pellucid
