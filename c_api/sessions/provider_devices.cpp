// onnxruntime's newer way to choose a provider: from a list of devices. It lists only the CPU,
// since bindings read it when they start, and finding a GPU loads large libraries.

#include "c_api/sessions/options.h"
#include "c_api/table/key_values.h"
#include "core/fail.h"

namespace pellucid::c_api {
namespace {

/// Serves as both the OrtEpDevice and the OrtHardwareDevice. Its type and numbers are all zero.
struct Processor {
  const OrtKeyValuePairs no_entries;
};

const Processor* const* processors() {
  static const Processor kProcessor;
  static const Processor* const kOnly = &kProcessor;
  return &kOnly;
}

}  // namespace

void define_provider_devices(Table& table) {
  table.define("GetEpDevices", [](const OrtEnv&, const Processor* const*& out, size_t& count) {
    out = processors();
    count = 1;
  });
  table.define("SessionOptionsAppendExecutionProvider_V2",
               [](OrtSessionOptions&, const OrtEnv&, const Processor* const* chosen, size_t count) {
                 if (count != 1 || array_of(chosen, count)[0] != *processors()) {
                   fail(ErrorKind::kInvalidArgument, "choose the one device of GetEpDevices");
                 }
               });
  table.define_plain("EpDevice_EpName", +[]() noexcept { return "CPUExecutionProvider"; });
  table.define_plain("EpDevice_EpVendor", +[]() noexcept { return "Pellucid"; });
  table.define_plain("EpDevice_Device", +[](const Processor* self) noexcept { return self; });
  table.define_plain("HardwareDevice_Vendor", +[]() noexcept { return ""; });
  for (const std::string_view name :
       {"EpDevice_EpMetadata", "EpDevice_EpOptions", "HardwareDevice_Metadata"}) {
    table.define_plain(name, +[](const Processor* self) noexcept { return &self->no_entries; });
  }
  table.ignore({"HardwareDevice_Type", "HardwareDevice_VendorId", "HardwareDevice_DeviceId",
                "EpDevice_MemoryInfo"});
}

}  // namespace pellucid::c_api
