// The half of system.h that is about processors and processes. Files are in system_files.cpp.
#include "core/system/system.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <numeric>
#include <thread>
#include <vector>

#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "core/system/processor_limits.h"

namespace pellucid::system {
namespace {

/// The logical processors that this thread may run on. Never empty.
std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
#ifdef __linux__
  // The call refuses a mask smaller than the kernel's, which can exceed one cpu_set_t.
  std::vector<cpu_set_t> mask(16);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) == 0) {
    for (size_t cpu = 0; cpu < 8 * bytes; ++cpu) {
      if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(static_cast<int>(cpu));
    }
  }
#endif
  if (cpus.empty()) {
    cpus.resize(std::max(std::thread::hardware_concurrency(), 1U));
    std::iota(cpus.begin(), cpus.end(), 0);
  }
  return cpus;
}

size_t find_l2_cache_bytes() {
  if (const size_t bytes = cache_bytes(2); bytes > 0) {
    // The four cores of a Raspberry Pi 4 have one between them, and each thread blocks for its
    // part.
    return bytes / cores_sharing_cache("", allowed_cpus(), 2);
  }
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const auto bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
#endif
  // Blocking for too small a cache costs less than for too large a one.
  return size_t{512} << 10;
}

}  // namespace

int usable_cores() {
  const int cores = physical_cores("", allowed_cpus());
  return std::min(cores, processor_quota("").value_or(cores));
}

size_t cache_bytes(int level) {
  return cache_bytes_of("", allowed_cpus().front(), level).value_or(0);
}

size_t l2_cache_bytes() {
  static const size_t bytes = find_l2_cache_bytes();
  return bytes;
}

#ifdef __linux__

void prefer_huge_pages(void* memory, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, memory, bytes) != nullptr) {
    madvise(memory, bytes - bytes % page, MADV_HUGEPAGE);
  }
}

void discard(std::span<std::byte> memory) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = memory.data();
  size_t bytes = memory.size();
  if (std::align(page, page, start, bytes) != nullptr) {
    madvise(start, bytes - bytes % page, MADV_DONTNEED);
  }
}

void on_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

std::optional<size_t> peak_memory_of(const std::function<void()>& work) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return std::nullopt;
  if (child == 0) {
    // The work may be endless, and must not outlive a parent that is stopped.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    // _exit(), because the streams and static objects are the parent's to finish.
    try {
      work();
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  rusage usage{};
  while (wait4(child, &status, 0, &usage) < 0) {
    if (errno != EINTR) return std::nullopt;
  }
  if (status != 0) return std::nullopt;
  return static_cast<size_t>(usage.ru_maxrss) * 1024;
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

void report_failed_writes_as_errors() {
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);  // Likewise a write to a pipe that nobody reads.
}

std::tm local_time(std::time_t moment) {
  std::tm local{};
  localtime_r(&moment, &local);
  return local;
}

int64_t process_id() {
  // Every profiled run asks, and a system call takes as long as a small model.
  static std::atomic<int64_t> id = [] {
    on_fork_in_child([] { id = getpid(); });
    return getpid();
  }();
  return id;
}

int64_t thread_id() { return syscall(SYS_gettid); }

#else

void prefer_huge_pages(void* /*memory*/, size_t /*bytes*/) {}

void discard(std::span<std::byte> /*memory*/) {}

void on_fork_in_child(void (* /*handler*/)()) {}

std::optional<size_t> peak_memory_of(const std::function<void()>& /*work*/) { return std::nullopt; }

bool is_terminal(std::FILE* /*stream*/) { return false; }

void report_failed_writes_as_errors() {}

std::tm local_time(std::time_t moment) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return *std::localtime(&moment);
}

int64_t process_id() { return 1; }

int64_t thread_id() {
  const size_t hash = std::hash<std::thread::id>()(std::this_thread::get_id());
  return static_cast<int64_t>(hash & 0x7FFFFFFF);
}

#endif

}  // namespace pellucid::system
