#include "core/system/shared_library.h"

#include <filesystem>

#include <dlfcn.h>
#include <link.h>

#include "core/fail.h"

namespace pellucid::system {

std::string own_binary() {
  static const int kLandmark = 0;
  Dl_info info{};
  link_map* object = nullptr;
  const bool is_found =
      dladdr1(&kLandmark, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0;
  // The loader has no name for the program itself.
  const char* path = is_found && *object->l_name != '\0' ? object->l_name : "/proc/self/exe";
  std::error_code failure;
  return std::filesystem::canonical(path, failure);
}

const void* load_symbol(const std::string& path, const std::string& name) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* symbol = library == nullptr ? nullptr : dlsym(library, name.c_str());
  if (symbol == nullptr) fail(ErrorKind::kIo, "{}", dlerror());
  return symbol;
}

}  // namespace pellucid::system
