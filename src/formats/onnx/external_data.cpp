#include "formats/onnx/external_data.h"

#include <algorithm>
#include <filesystem>

#include "core/fail.h"
#include "formats/lookalikes.h"
#include "formats/stored_tensor.h"

namespace pellucid {
namespace {

namespace fs = std::filesystem;

/// Both paths are canonical, or `folder` is empty.
bool is_inside(const fs::path& path, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
             folder.end();
}

[[noreturn]] void fail_outside(std::string_view location) {
  fail(ErrorKind::kInvalidFile, "the external data '{}' lies outside the model's folder", location);
}

}  // namespace

ExternalData ExternalData::beside(const std::string& model_path) {
  const fs::path folder = fs::path(model_path).parent_path();
  ExternalData data(folder.empty() ? "." : folder.string());
  std::error_code ignored;
  data.real_folder_ = fs::canonical(model_path, ignored).parent_path().string();
  return data;
}

const system::MappedFile& ExternalData::file(std::string_view location) {
  std::string key(location);
  if (const auto known = files_by_location_.find(key); known != files_by_location_.end()) {
    return *known->second;
  }
  const std::string path = resolve(location);
  const system::MappedFile& mapped = files_by_real_path_.try_emplace(path, path).first->second;
  try {
    fail_if_placeholder(as_text(mapped.bytes()));
  } catch (const Error& error) {
    rethrow_in(fmt::format("the external data '{}'", location), error);
  }
  files_by_location_[std::move(key)] = &mapped;
  return mapped;
}

std::vector<std::string> ExternalData::paths() const {
  std::vector<std::string> paths;
  paths.reserve(files_by_real_path_.size());
  for (const auto& [path, file] : files_by_real_path_) paths.push_back(path);
  return paths;
}

std::string ExternalData::resolve(std::string_view location) const {
  if (location.empty() || location.find('\0') != std::string_view::npos) {
    fail(ErrorKind::kInvalidFile, "its external data has no valid location");
  }
  if (folder_.empty()) {
    fail(ErrorKind::kInvalidArgument,
         "its data is in the file '{}', but no folder was given to look for it in; load the model "
         "from its path",
         location);
  }
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.has_root_path() || *relative.begin() == "..") fail_outside(location);

  const fs::path named = folder_ / relative;
  std::error_code error;
  const fs::path real = fs::canonical(named, error);
  if (error) {
    const bool missing = error == std::errc::no_such_file_or_directory;
    fail(missing ? ErrorKind::kNoSuchFile : ErrorKind::kIo, "cannot read the external data {}: {}",
         named.string(), error.message());
  }
  if (!is_inside(real, fs::canonical(folder_, error)) && real.parent_path() != real_folder_) {
    fail_outside(location);
  }
  if (!fs::is_regular_file(real, error)) {
    fail(ErrorKind::kInvalidFile, "the external data '{}' is not a regular file", location);
  }
  return real.string();
}

}  // namespace pellucid
