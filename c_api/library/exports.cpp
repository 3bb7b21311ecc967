// All that the shared library exports. The linker hides what comes from the archives.

#include "c_api/api.h"

// NOLINTBEGIN(readability-identifier-naming): these are onnxruntime's names.
extern "C" {

[[gnu::visibility("default")]] const void* OrtGetApiBase() noexcept {
  return &pellucid::c_api::api_base();
}

/// Succeeds, since every session has the CPU.
[[gnu::visibility("default")]] void* OrtSessionOptionsAppendExecutionProvider_CPU(
    void* /*options*/, int /*use_arena*/) noexcept {
  return nullptr;
}
}
// NOLINTEND(readability-identifier-naming)
