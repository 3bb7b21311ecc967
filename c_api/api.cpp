#include "c_api/api.h"

#include <array>
#include <cstdio>
#include <string>

#include <fmt/core.h>

#include "c_api/custom/domains.h"
#include "c_api/custom/kernels.h"
#include "c_api/custom/shape_function.h"
#include "c_api/sessions/environment.h"
#include "c_api/sessions/options.h"
#include "c_api/sessions/sessions.h"
#include "c_api/table/key_values.h"
#include "c_api/values/memory.h"
#include "c_api/values/types.h"
#include "c_api/values/values.h"

namespace pellucid::c_api {
namespace {

constexpr const char* kRelease = "1.32.0";

const char* build_info() noexcept {
  static const std::string kInfo =
      fmt::format("Pellucid {}, standing in for onnxruntime {}", version(), kRelease);
  return kInfo.c_str();
}

/// Bindings copy the tables for compiling and editing models when they start, so these must exist.
const void* refusing_table() noexcept {
  using Refusal = OrtStatus* (*)() noexcept;
  static constexpr auto kTable = [] {
    std::array<Refusal, 128> table{};
    table.fill([]() noexcept {
      return make_status(Code::kNotImplemented,
                         "Pellucid implements neither OrtCompileApi nor OrtModelEditorApi");
    });
    return table;
  }();
  return &kTable;
}

/// Slots that are not implemented and return no status. Apart from those that look for further
/// tables, they take objects which no other slot makes.
void define_empty_slots(Table& table) {
  // clang-format off
  table.ignore({
      "GetTrainingApi", "GetEpApi", "GetInteropApi", "GetExperimentalFunction",
      "ReleaseTensorRTProviderOptions", "ReleaseCANNProviderOptions", "ReleaseDnnlProviderOptions",
      "ReleaseROCMProviderOptions", "ReleaseOpAttr", "ReleaseOp", "ReleaseLoraAdapter",
      "ReleaseValueInfo", "ReleaseNode", "ReleaseGraph", "ReleaseModel", "ReleaseSyncStream",
      "ReleaseExternalInitializerInfo", "ReleaseDeviceEpIncompatibilityDetails",
      "ExternalInitializerInfo_GetFilePath", "ExternalInitializerInfo_GetFileOffset",
      "ExternalInitializerInfo_GetByteSize", "SyncStream_GetHandle", "RunOptionsSetSyncStream"});
  // clang-format on
}

void define_statuses(Table& table) {
  table.define_plain("CreateStatus", &make_status);
  table.define_plain("ReleaseStatus", &release_status);
  table.define_plain(
      "GetErrorCode", +[](const OrtStatus* status) noexcept {
        return status == nullptr ? Code::kOk : status->code;
      });
  table.define_plain(
      "GetErrorMessage", +[](const OrtStatus* status) noexcept {
        return status == nullptr ? "" : status->message.c_str();
      });
}

Table make_table() {
  Table table;
  for (const auto define :
       {define_statuses,       define_empty_slots, define_key_values,     define_memory,
        define_types,          define_tensors,     define_strings,        define_containers,
        define_environment,    define_options,     define_providers,      define_provider_devices,
        define_sessions,       define_metadata,    define_runs,           define_bindings,
        define_custom_domains, define_kernel_info, define_kernel_context, define_shape_functions}) {
    define(table);
  }
  table.define_plain("GetBuildInfoString", &build_info);
  table.define_plain("GetCompileApi", &refusing_table);
  table.define_plain("GetModelEditorApi", &refusing_table);
  return table;
}

const void* get_api(uint32_t version) noexcept {
  static const Table kTable = make_table();
  if (version >= 1 && version <= kNewestVersion) return static_cast<const void*>(kTable.slots());
  std::fprintf(stderr,
               "pellucid: the program asks for version %u of onnxruntime's interface, but only 1 "
               "to %u are available\n",
               version, kNewestVersion);
  return nullptr;
}

}  // namespace

const OrtApiBase& api_base() noexcept {
  static constexpr OrtApiBase kBase{get_api, []() noexcept { return kRelease; }};
  return kBase;
}

}  // namespace pellucid::c_api
