#pragma once

// Everything that the engine asks of the operating system. Each function has a fallback in
// standard C++ for systems other than Linux.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace pellucid::system {

/// The bytes of a file, mapped where the system can and read otherwise.
class MappedFile {
 public:
  /// Throws kNoSuchFile or kIo, naming the path.
  explicit MappedFile(const std::string& path);

  std::span<const std::byte> bytes() const { return {data_.get(), size_}; }

  /// Stops counting the whole pages of `part` as this process's memory. They stay readable. Does
  /// nothing unless `part` is of this file, and the file is mapped.
  void release(std::string_view part) const;

  /// Maps all pages at once, which is faster than one by one. False unless the file is mapped.
  bool load_pages() const;

 private:
  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
  bool mapped_ = false;
};

/// Takes the pieces of a file in order.
using Sink = std::function<void(std::string_view)>;

/// Throws kIo if a file clearly cannot be written there, so that no long work is done for it.
void require_place_for(const std::string& path);

/// Writes a file whole or not at all: a failure leaves what was at `path` untouched.
void write_file(const std::string& path, const std::function<void(const Sink&)>& write);

/// Writes a file that only this user can read, whole or not at all, unless the name is taken by
/// then. Its draft's name starts with `path`.
void write_private_file_once(const std::string& path,
                             const std::function<void(const Sink&)>& write);

/// Whether that is a regular file which nobody but this user or root can have written.
bool is_trusted_file(const std::string& path);

/// Creates an empty file; false when the name is taken. Throws kIo for any other failure.
bool create_new_file(const std::string& path);

/// The threads worth running at once: the least of the physical cores in the affinity mask and
/// the cgroup's processor quota, and at least 1.
int usable_cores();

/// The size of the data cache at `level`, 1 to 3, of the first core in use; 0 if it is not known.
size_t cache_bytes(int level);

/// One core's share of the second level, or a cautious guess.
size_t l2_cache_bytes();

/// Asks for huge pages under a long-lived, page-aligned region. Only a hint.
void prefer_huge_pages(void* memory, size_t bytes);

/// Gives the whole pages within allocated `memory` back to the system until they are written again.
/// What they held is lost.
void discard(std::span<std::byte> memory);

/// Has `handler` called in the child after every fork.
void on_fork_in_child(void (*handler)());

/// Does `work` in a copy of this process, and returns the most memory that the copy had resident.
/// None if `work` throws or the system cannot tell.
std::optional<size_t> peak_memory_of(const std::function<void()>& work);

/// How long this process's threads have so far, all together, been ready to run without a core.
int64_t nanoseconds_kept_waiting();

bool is_terminal(std::FILE* stream);

/// Has a write past the limit on file size fail, where a signal would end the process. For
/// programs: a library leaves signals alone.
void report_failed_writes_as_errors();

std::tm local_time(std::time_t moment);

int64_t process_id();
int64_t thread_id();

}  // namespace pellucid::system
