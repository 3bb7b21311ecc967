#include "cache/cache_folder.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <vector>

#include "core/fail.h"

namespace pellucid {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "pellucid-";
constexpr size_t kKeyDigits = 32;
/// The part of the limit that a writer may fill without looking at what the others do.
constexpr size_t kAllowanceParts = 16;
constexpr auto kAllowanceLife = std::chrono::seconds(1);

struct StoredFile {
  fs::path path;
  fs::file_time_type last_use;
  size_t bytes = 0;
};

/// An entry or a draft of one. The user's own files in the folder are left alone.
bool is_ours(std::string_view name) {
  if (!name.starts_with(kPrefix)) return false;
  name.remove_prefix(kPrefix.size());
  return std::min(name.find_first_not_of("0123456789abcdef"), name.size()) == kKeyDigits;
}

std::vector<StoredFile> files_in(const fs::path& folder) {
  std::vector<StoredFile> files;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); each != end(each); each.increment(error)) {
    if (!is_ours(each->path().filename().native())) continue;
    const size_t bytes = each->file_size(error);
    if (!error) files.push_back({each->path(), each->last_write_time(error), bytes});
  }
  return files;
}

/// Less a margin for other programs. 0 if the folder is gone.
size_t room_on_disk(const fs::path& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  if (error) return 0;
  const size_t margin = std::min<size_t>(space.capacity / 20, size_t{256} << 20);
  return space.available - std::min<size_t>(space.available, margin);
}

void mark_as_used(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

}  // namespace

CacheFolder::CacheFolder(const std::string& path, size_t most_bytes)
    : most_bytes_(most_bytes), start_(fs::file_time_type::clock::now()) {
  std::error_code error;
  // The program may change its directory later.
  path_ = fs::absolute(path, error);
  if (!error) fs::create_directories(path_, error);
  if (error && error.value() != ENOSPC && error.value() != EDQUOT) {
    fail(ErrorKind::kIo, "cannot use {} as the cache's folder: {}", path, error.message());
  }
}

fs::path CacheFolder::path_of(Digest key) const {
  return path_ / fmt::format("{}{:016x}{:016x}", kPrefix, key.high, key.low);
}

std::optional<system::MappedFile> CacheFolder::open(Digest key) const {
  const fs::path path = path_of(key);
  if (!system::is_trusted_file(path)) return std::nullopt;
  try {
    system::MappedFile file(path);
    mark_as_used(path);
    return file;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void CacheFolder::add(Digest key, size_t bytes,
                      const std::function<void(const system::Sink&)>& write) const {
  const fs::path path = path_of(key);
  std::error_code ignored;
  // Nobody trusts an entry that others may write, so it would hold its name for ever.
  const fs::file_status status = fs::symlink_status(path, ignored);
  constexpr fs::perms kOthersWrite = fs::perms::group_write | fs::perms::others_write;
  if (fs::exists(status) && (status.permissions() & kOthersWrite) != fs::perms::none) remove(key);
  if (fs::exists(path, ignored) || !reserve(bytes)) return;
  try {
    system::write_private_file_once(path, write);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kIo) throw;
  }
}

void CacheFolder::remove(Digest key) const {
  std::error_code ignored;
  fs::remove(path_of(key), ignored);
}

bool CacheFolder::reserve(size_t bytes) const {
  static std::atomic<const CacheFolder*> last_writer = nullptr;
  const std::lock_guard lock(mutex_);
  const bool is_outdated = last_writer.exchange(this) != this ||
                           fs::file_time_type::clock::now() - measured_ > kAllowanceLife;
  if (is_outdated || bytes > allowance_) {
    measured_ = fs::file_time_type::clock::now();
    allowance_ = make_room(bytes);
  }
  if (bytes > allowance_) return false;
  allowance_ -= bytes;
  return true;
}

size_t CacheFolder::make_room(size_t bytes) const {
  std::vector<StoredFile> files = files_in(path_);
  std::ranges::sort(files, {}, &StoredFile::last_use);
  size_t held = 0;
  for (const StoredFile& file : files) held += file.bytes;
  const size_t most = std::min(most_bytes_, held + room_on_disk(path_));
  if (bytes > most) return 0;
  const size_t wanted = std::max(bytes, most / kAllowanceParts);
  for (const StoredFile& file : files) {
    if (held + wanted <= most || file.last_use >= start_) break;
    std::error_code error;
    fs::remove(file.path, error);
    if (!error) held -= file.bytes;
  }
  return std::min(wanted, most - std::min(held, most));
}

}  // namespace pellucid
