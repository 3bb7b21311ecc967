#pragma once

#include <stdexcept>
#include <string>

#include "pellucid/error.h"

namespace pellucid::c_api {

/// Those of OrtErrorCode that Pellucid gives.
enum class Code : int {
  kOk = 0,
  kFail = 1,
  kInvalidArgument = 2,
  kNoSuchFile = 3,
  kRuntimeException = 6,
  kInvalidProtobuf = 7,
  kNotImplemented = 9,
  kInvalidGraph = 10,
};

struct OrtStatus {
  Code code;
  std::string message;
};

/// For the caller to release.
OrtStatus* make_status(Code code, const char* message) noexcept;
void release_status(OrtStatus* status) noexcept;

/// Within a handler: the exception as a status.
OrtStatus* status_of_caught() noexcept;

/// Releases a status that a client's callback has returned, and throws it as an Error.
void throw_if_failed(OrtStatus* status);

/// What onnxruntime reports as plain FAIL, though it is no failure of the system.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// For a call whose errors onnxruntime reports so.
template <typename Call>
decltype(auto) as_failure(const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    throw Failure(error.what());
  }
}

}  // namespace pellucid::c_api
