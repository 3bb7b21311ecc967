#include "gpu/device/devices.h"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/fail.h"
#include "core/system/shared_library.h"
#include "core/system/system.h"
#include "gpu/device/device.h"
#include "gpu/device/driver.h"

namespace pellucid::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModuleFile = "libpellucid_cuda.so";

/// Beside the program or the extension, above the C library, and where CMake and pip install it for
/// a program in `bin`.
std::vector<fs::path> module_folders() {
  const fs::path own = fs::path(system::own_binary()).parent_path();
  const fs::path libraries = own.parent_path() / "lib";
  std::vector<fs::path> folders{own, libraries / "pellucid"};
  if (own.filename() == "capi" || own.filename() == "onnxruntime") {
    folders.push_back(own.parent_path());
  }
  std::error_code absent;
  for (const fs::path& folder : fs::directory_iterator(libraries, absent)) {
    if (folder.filename().string().starts_with("python3")) {
      folders.push_back(folder / "site-packages" / "pellucid");
    }
  }
  return folders;
}

/// Null unless the user has chosen a module. That one may be a simulator, which needs no driver.
const char* named_module() {
  const char* named = std::getenv("PELLUCID_CUDA_MODULE");
  return named != nullptr && *named != '\0' ? named : nullptr;
}

std::string module_path() {
  if (const char* named = named_module()) return named;
  const std::vector<fs::path> folders = module_folders();
  std::error_code absent;
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / kModuleFile, absent)) return folder / kModuleFile;
  }
  fail(ErrorKind::kUnsupported,
       "this build has no CUDA module: there is no {} in {}, and PELLUCID_CUDA_MODULE names none",
       kModuleFile, folders.front().string());
}

const Module& load_module(const std::string& path) {
  const auto& module = *static_cast<const Module*>(system::load_symbol(path, "pellucid_module"));
  if (module.interface_version != kInterfaceVersion) {
    fail(ErrorKind::kUnsupported, "{} is of another release of Pellucid", path);
  }
  return module;
}

std::unique_ptr<Device> open_device(int index) {
  const std::string path = module_path();
  // The module brings cuDNN and cuBLAS, which are large and stay mapped.
  if (named_module() == nullptr) start_driver();
  return load_module(path).open(index);
}

/// The process that has opened a device, or 0.
std::atomic<int64_t> device_owner = 0;

}  // namespace

std::optional<int> cuda_index_of(std::string_view name) {
  if (name == "cpu") return std::nullopt;
  if (name == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    int index = 0;
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + kPrefix.size(), last, index);
    if (error == std::errc() && end == last && index >= 0) return index;
  }
  fail(ErrorKind::kInvalidArgument, "a device is cpu, cuda or cuda:N, not '{}'", name);
}

Device& cuda_device(int index) {
  static std::mutex mutex;
  // Never destroyed: tensors may outlive main, and by then CUDA may have shut down.
  static auto& devices = *new std::map<int, std::unique_ptr<Device>>;
  const std::lock_guard lock(mutex);
  if (!devices.empty() && device_owner != system::process_id()) {
    fail(ErrorKind::kUnsupported,
         "cuda:{} cannot be used: CUDA was started before this process was forked; ask for it only "
         "after the fork, or start the process with spawn",
         index);
  }
  if (const auto found = devices.find(index); found != devices.end()) return *found->second;
  try {
    Device& device = *devices.emplace(index, open_device(index)).first->second;
    device_owner = system::process_id();
    return device;
  } catch (const Error& error) {
    fail(ErrorKind::kUnsupported, "cuda:{} cannot be used: {}", index, error.what());
  }
}

bool has_cuda_device() {
  try {
    const std::string path = module_path();
    const std::optional<bool> has_gpu = device_owner == 0 ? survey_gpus() : std::nullopt;
    if (has_gpu == false && named_module() == nullptr) return false;
    if (has_gpu == true) {
      load_module(path);
    } else {
      cuda_device(0);
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace pellucid::gpu
