// Back ends, as onnxruntime's execution providers.

#include <array>
#include <map>
#include <string>

#include "c_api/sessions/options.h"
#include "c_api/table/key_values.h"
#include "c_api/values/memory.h"
#include "core/fail.h"
#include "gpu/device/devices.h"

namespace pellucid::c_api {
namespace {

/// The beginning of onnxruntime's structure.
struct OrtCudaOptions {
  int device_id;
  int convolution_search;
  size_t memory_limit;
  int arena_strategy;
  int copies_in_default_stream;
  int has_user_stream;
};

struct OrtCudaOptionsV2 {
  std::map<std::string, std::string> entries{
      {"device_id", "0"}, {"enable_cuda_graph", "1"}, {"use_tf32", "0"}};

  bool is_on(const std::string& key) const {
    const auto found = entries.find(key);
    return found != entries.end() && found->second != "0" && found->second != "false";
  }
};

/// Fails here unless the device can be used, since that is where programs fall back to the CPU.
void choose_cuda(SessionOptions& options, const std::string& device_id, bool has_user_stream) {
  if (has_user_stream)
    fail(ErrorKind::kUnsupported, "runs cannot be queued on the caller's stream");
  const std::string device = "cuda:" + device_id;
  gpu::cuda_device(gpu::cuda_index_of(device).value_or(0));
  options.device = device;
}

void define_cuda(Table& table) {
  table.define("SessionOptionsAppendExecutionProvider_CUDA", [](OrtSessionOptions& self,
                                                                const OrtCudaOptions& cuda) {
    choose_cuda(self.options, std::to_string(cuda.device_id), cuda.has_user_stream != 0);
  });
  table.define("SessionOptionsAppendExecutionProvider_CUDA_V2", [](OrtSessionOptions& self,
                                                                   const OrtCudaOptionsV2& cuda) {
    choose_cuda(self.options, cuda.entries.at("device_id"), cuda.is_on("user_compute_stream"));
    self.options.use_tf32 = cuda.is_on("use_tf32");
    self.options.use_cuda_graphs = cuda.is_on("enable_cuda_graph");
  });
  table.define("CreateCUDAProviderOptions", [](Created<OrtCudaOptionsV2> out) {
    gpu::cuda_device(0);  // Bindings take this function's success for CUDA's presence.
    out.emplace();
  });
  table.define_release<OrtCudaOptionsV2>("ReleaseCUDAProviderOptions");
  table.define("UpdateCUDAProviderOptions", [](OrtCudaOptionsV2& cuda, const char* const* keys,
                                               const char* const* values, size_t count) {
    for (const auto& [key, value] : entries_of(keys, values, count)) cuda.entries[key] = value;
  });
  table.define("GetCUDAProviderOptionsAsString",
               [](const OrtCudaOptionsV2& cuda, OrtAllocator& allocator, char*& out) {
                 std::string text;
                 for (const auto& [key, value] : cuda.entries)
                   text += fmt::format("{}{}={}", text.empty() ? "" : ";", key, value);
                 out = copy_text(text, allocator);
               });
}

}  // namespace

void define_providers(Table& table) {
  table.define("GetAvailableProviders", [](const char* const*& out, int& count) {
    static constexpr std::array kProviders{"CUDAExecutionProvider", "CPUExecutionProvider"};
    const std::span available = std::span(kProviders).last(gpu::has_cuda_device() ? 2 : 1);
    out = available.data();
    count = static_cast<int>(available.size());
  });
  table.ignore({"ReleaseAvailableProviders"});
  table.define("SessionOptionsAppendExecutionProvider",
               [](OrtSessionOptions& /*self*/, std::string_view name) {
                 if (name == "CPU" || name == "CPUExecutionProvider") return;
                 fail(ErrorKind::kInvalidArgument, "Pellucid has no execution provider '{}'", name);
               });
  // Every policy falls back to the CPU.
  table.ignore({"SessionOptionsSetEpSelectionPolicy"});
  define_cuda(table);
}

}  // namespace pellucid::c_api
