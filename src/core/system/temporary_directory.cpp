#include "core/system/temporary_directory.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "core/fail.h"

namespace pellucid::system {

TemporaryDirectory::TemporaryDirectory() {
  std::error_code error;
  path_ = std::filesystem::temp_directory_path(error) / "pellucid-XXXXXX";
  if (!error && mkdtemp(path_.data()) == nullptr) error.assign(errno, std::generic_category());
  if (error) fail(ErrorKind::kIo, "cannot make a temporary folder: {}", error.message());
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace pellucid::system
