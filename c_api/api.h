#pragma once

// onnxruntime's C interface, as a thin layer over the session. docs/c-api.md describes it.

#include <cstdint>

namespace pellucid::c_api {

/// The release that is followed is 1.32.
inline constexpr uint32_t kNewestVersion = 32;

struct OrtApiBase {
  /// One table serves all versions. Null for one that is too new.
  const void* (*get_api)(uint32_t version) noexcept;
  const char* (*get_version_string)() noexcept;
};

const OrtApiBase& api_base() noexcept;

}  // namespace pellucid::c_api
