#include "c_api/table/status.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

namespace pellucid::c_api {
namespace {

using Meaning = std::pair<ErrorKind, Code>;
constexpr std::array kMeanings{
    Meaning{ErrorKind::kInvalidArgument, Code::kInvalidArgument},
    Meaning{ErrorKind::kNoSuchFile, Code::kNoSuchFile},
    Meaning{ErrorKind::kInvalidFile, Code::kInvalidProtobuf},
    Meaning{ErrorKind::kInvalidGraph, Code::kInvalidGraph},
    Meaning{ErrorKind::kUnsupported, Code::kNotImplemented},
    Meaning{ErrorKind::kRuntime, Code::kRuntimeException},
    Meaning{ErrorKind::kIo, Code::kFail},
};

/// Null would mean success, so one status exists beforehand. Its text is too short to allocate.
OrtStatus& out_of_memory() noexcept {
  static OrtStatus status{Code::kFail, "out of memory"};
  return status;
}

}  // namespace

OrtStatus* make_status(Code code, const char* message) noexcept {
  try {
    return new OrtStatus{code, message == nullptr ? "" : message};
  } catch (const std::bad_alloc&) {
    return &out_of_memory();
  }
}

void release_status(OrtStatus* status) noexcept {
  if (status != &out_of_memory()) delete status;
}

OrtStatus* status_of_caught() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_status(std::ranges::find(kMeanings, error.kind(), &Meaning::first)->second,
                       error.what());
  } catch (const Failure& error) {
    return make_status(Code::kFail, error.what());
  } catch (const std::exception& error) {
    return make_status(Code::kRuntimeException, error.what());
  } catch (...) {
    return make_status(Code::kFail, "an exception of an unknown type was thrown");
  }
}

void throw_if_failed(OrtStatus* status) {
  const std::unique_ptr<OrtStatus, decltype(&release_status)> owned(status, &release_status);
  if (status == nullptr || status->code == Code::kOk) return;
  const auto* meaning = std::ranges::find(kMeanings, status->code, &Meaning::second);
  throw Error(meaning == kMeanings.end() ? ErrorKind::kIo : meaning->first, status->message);
}

}  // namespace pellucid::c_api
