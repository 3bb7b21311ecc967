#pragma once

// The kinds of step, the names of those that the planner adds, and the providers that steps run on.

#include <array>
#include <string_view>

namespace pellucid {

/// What a step does. Code decides by this; a kernel's name is for people.
enum class StepKind {
  kCompute,      ///< A back end's kernel, which has a name of its own.
  kElementwise,  ///< A back end's kernel for elementwise operators.
  kReference,    ///< The operator's reference kernel.
  kSubgraph,     ///< A node around the steps of its subgraphs.
  kView,         ///< Only strides change.
  kPlanned,      ///< Its outputs were worked out while planning.
  kEmpty,        ///< Its outputs have no elements.
  kLayoutCopy,   ///< A value is copied into another layout.
  kTransfer,     ///< A value is copied between memories.
};

/// What a profile shows as the kernel of a step of this kind. Empty for kCompute.
constexpr std::string_view kernel_name_of(StepKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"", "elementwise", "reference", "subgraph", "view", "planned", "empty", "copy", "transfer"});
  return kNames.at(static_cast<size_t>(kind));
}

constexpr bool is_copy(StepKind kind) {
  return kind == StepKind::kLayoutCopy || kind == StepKind::kTransfer;
}

/// Whether a kernel does a node's work in the step.
constexpr bool computes(StepKind kind) {
  return kind == StepKind::kCompute || kind == StepKind::kElementwise ||
         kind == StepKind::kReference;
}

inline constexpr std::string_view kCopyDomain = "pellucid";

inline constexpr std::string_view kLayoutCopy = "LayoutCopy";
// Transfers. The first two have ONNX Runtime's names.
inline constexpr std::string_view kCopyFromHost = "MemcpyFromHost";
inline constexpr std::string_view kCopyToHost = "MemcpyToHost";
/// Between the caller's memory on a device and the arena there.
inline constexpr std::string_view kCopyOnDevice = "MemcpyOnDevice";

inline constexpr std::string_view kCpuProvider = "CPUExecutionProvider";
inline constexpr std::string_view kCudaProvider = "CUDAExecutionProvider";

}  // namespace pellucid
