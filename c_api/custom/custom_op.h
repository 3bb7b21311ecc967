#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>

#include "c_api/table/status.h"
#include "pellucid/element_type.h"

namespace pellucid::c_api {

struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtShapeInferContext;

enum class Presence : int { kRequired = 0, kOptional = 1, kVariadic = 2 };

/// A library's operator, in onnxruntime's layout. It ends where that of its `version` ended.
struct OrtCustomOp {
  static constexpr uint32_t kPresenceSince = 8;
  static constexpr uint32_t kVariadicSince = 14;
  static constexpr uint32_t kStatusesSince = 16;
  static constexpr uint32_t kOpsetsSince = 17;

  using Self = const OrtCustomOp*;

  uint32_t version;
  void* (*create_kernel)(Self, const void* api, const OrtKernelInfo* info);
  const char* (*name)(Self);
  /// Null for the CPU's.
  const char* (*provider)(Self);
  /// kUndefined allows any.
  ElementType (*input_type)(Self, size_t index);
  size_t (*input_count)(Self);
  ElementType (*output_type)(Self, size_t index);
  size_t (*output_count)(Self);
  void (*compute)(void* kernel, OrtKernelContext* context);
  void (*destroy_kernel)(void* kernel);

  Presence (*input_presence)(Self, size_t index);
  Presence (*output_presence)(Self, size_t index);
  int (*input_memory)(Self, size_t index);

  int (*least_variadic_inputs)(Self);
  int (*variadic_inputs_are_alike)(Self);
  int (*least_variadic_outputs)(Self);
  int (*variadic_outputs_are_alike)(Self);

  OrtStatus* (*create_kernel_v2)(Self, const void* api, const OrtKernelInfo* info, void** kernel);
  OrtStatus* (*compute_v2)(void* kernel, OrtKernelContext* context);

  OrtStatus* (*infer_shapes)(Self, OrtShapeInferContext* context);
  int (*first_opset)(Self);
  int (*last_opset)(Self);
  // What follows allows outputs to share memory with inputs, which they never do here.
};

/// Libraries also report failure by throwing through their C functions.
template <typename Call>
void call_library(const Call& call) {
  try {
    call();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(ErrorKind::kRuntime, error.what());
  }
}

}  // namespace pellucid::c_api
