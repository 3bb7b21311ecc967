// The half of system.h that is about files.
#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#ifdef __linux__
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

#include "core/fail.h"
#include "core/system/system.h"
#include "core/threads/stopping.h"

namespace pellucid::system {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// Null on failure, with the reason in errno.
File open_file(const std::string& path, std::string mode) {
  if (path.find('\0') != std::string::npos) {
    errno = EINVAL;
    return nullptr;
  }
#ifdef __linux__
  mode += 'e';  // Not inherited by a program that another thread starts meanwhile.
#endif
  return File(std::fopen(path.c_str(), mode.c_str()));
}

[[noreturn]] void fail_to_read(const std::string& path, int code = errno) {
  if (code == ENOENT || code == ENOTDIR) fail(ErrorKind::kNoSuchFile, "{}: no such file", path);
  fail(ErrorKind::kIo, "cannot read {}: {}", path, std::generic_category().message(code));
}

[[noreturn]] void fail_to_write(const std::string& path, int code = errno) {
  fail(ErrorKind::kIo, "cannot write {}: {}", path, std::generic_category().message(code));
}

/// Null for what cannot be mapped, such as a pipe or an empty file.
std::shared_ptr<const std::byte> map([[maybe_unused]] std::FILE* file,
                                     [[maybe_unused]] size_t& size) {
#ifdef __linux__
  struct stat status = {};
  if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  size = static_cast<size_t>(status.st_size);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  if (memory == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(memory), [size](std::byte* mapped) { munmap(mapped, size); }};
#else
  return nullptr;
#endif
}

void write_and_close(File file, const std::string& path,
                     const std::function<void(const Sink&)>& write) {
  if (!file) fail_to_write(path);
  write([&](std::string_view piece) {
    // In parts, so that Ctrl-C need not wait for gigabytes.
    constexpr size_t kPart = size_t{4} << 20;
    for (size_t start = 0; start < piece.size(); start += kPart) {
      StopGuard::give_way();
      const std::string_view part = piece.substr(start, kPart);
      if (std::fwrite(part.data(), 1, part.size(), file.get()) != part.size()) fail_to_write(path);
    }
  });
  if (std::fclose(file.release()) != 0) fail_to_write(path);
}

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  const File file = open_file(path, "rb");
  if (!file) fail_to_read(path);
  data_ = map(file.get(), size_);
  mapped_ = data_ != nullptr;
  if (mapped_) return;

  std::error_code ignored;
  if (fs::is_character_file(path, ignored)) {
    fail(ErrorKind::kIo, "cannot read {}: it is a device, not a file", path);
  }
  const auto content = std::make_shared<std::string>();
  std::array<char, 16384> block{};
  while (std::feof(file.get()) == 0) {
    const size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) fail_to_read(path);
    content->append(block.data(), count);
  }
  data_ = {content, reinterpret_cast<const std::byte*>(content->data())};
  size_ = content->size();
}

void MappedFile::release([[maybe_unused]] std::string_view part) const {
#ifdef __linux__
  const size_t begin =
      reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(data_.get());
  if (!mapped_ || begin > size_ || part.size() > size_ - begin) return;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t first = (begin + page - 1) / page * page;
  const size_t end = (begin + part.size()) / page * page;
  if (first < end) madvise(const_cast<std::byte*>(data_.get()) + first, end - first, MADV_DONTNEED);
#endif
}

bool MappedFile::load_pages() const {
#ifdef MADV_POPULATE_READ
  if (mapped_) madvise(const_cast<std::byte*>(data_.get()), size_, MADV_POPULATE_READ);
#endif
  return mapped_;
}

void require_place_for(const std::string& path) {
  std::error_code ignored;
  const fs::path folder = fs::absolute(path, ignored).parent_path();
  if (fs::is_directory(path, ignored))
    fail(ErrorKind::kIo, "cannot write {}: it is a folder", path);
  if (!fs::is_directory(folder, ignored)) {
    fail(ErrorKind::kIo, "cannot write {}: there is no folder {}", path, folder.string());
  }
#ifdef __linux__
  if (!fs::exists(path, ignored) && access(folder.c_str(), W_OK) != 0) {
    fail(ErrorKind::kIo, "cannot write {}: no permission in {}", path, folder.string());
  }
#endif
}

void write_file(const std::string& path, const std::function<void(const Sink&)>& write) {
  std::error_code error;
  const fs::file_status existing = fs::status(path, error);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    // A pipe or a device must not be replaced by a file.
    write_and_close(open_file(path, "wb"), path, write);
    return;
  }
  // A link stays a link: the file that it leads to is replaced.
  fs::path target = fs::canonical(path, error);
  if (error) target = path;

  const StopGuard guard;
  static std::atomic<unsigned> drafts = 0;
  std::string draft;
  File file;
  while (!file) {
    draft =
        (target.parent_path() / fmt::format(".pellucid-{}-{}", process_id(), drafts++)).string();
    file = open_file(draft, "wbx");
    if (!file && errno != EEXIST) fail_to_write(path);
  }
  try {
    if (fs::exists(existing)) fs::permissions(draft, existing.permissions(), error);
    write_and_close(std::move(file), path, write);
    fs::rename(draft, target, error);
    if (error) fail_to_write(path, error.value());
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
}

#ifdef __linux__

void write_private_file_once(const std::string& path,
                             const std::function<void(const Sink&)>& write) {
  const StopGuard guard;
  std::string draft = path + ".XXXXXX";
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) fail_to_write(path);
  try {
    File file(fdopen(descriptor, "wb"));
    if (!file) close(descriptor);
    // Some file systems give every file the same permissions.
    if (!is_trusted_file(draft)) fail_to_write(path, EPERM);
    write_and_close(std::move(file), path, write);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
  // A link replaces nothing, so all who race here end with one file. Some file systems have none.
  if (link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST) {
    std::rename(draft.c_str(), path.c_str());
  }
  unlink(draft.c_str());
}

bool is_trusted_file(const std::string& path) {
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

#else

void write_private_file_once(const std::string& path,
                             const std::function<void(const Sink&)>& /*write*/) {
  fail_to_write(path, ENOSYS);
}

bool is_trusted_file(const std::string& /*path*/) { return false; }

#endif

int64_t nanoseconds_kept_waiting() {
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator each("/proc/self/task", error); each != end(each);
       each.increment(error)) {
    int64_t running = 0;
    int64_t waiting = 0;
    std::ifstream(each->path() / "schedstat") >> running >> waiting;
    total += waiting;
  }
  return total;
}

bool create_new_file(const std::string& path) {
  if (open_file(path, "wbx")) return true;
  if (errno != EEXIST) fail_to_write(path);
  return false;
}

}  // namespace pellucid::system
