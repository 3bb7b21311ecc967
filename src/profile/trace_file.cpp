#include "profile/trace_file.h"

#include <chrono>
#include <cstdio>

#include "core/fail.h"
#include "core/system/system.h"
#include "core/threads/stopping.h"
#include "profile/profiler.h"
#include "profile/trace_format.h"

namespace pellucid {
namespace {

/// "YYYY-MM-DD_HH-MM-SS_mmm", in local time.
std::string time_stamp(std::chrono::system_clock::time_point moment) {
  const auto second = std::chrono::floor<std::chrono::seconds>(moment);
  const std::tm local = system::local_time(std::chrono::system_clock::to_time_t(second));
  return fmt::format("{}-{:02}-{:02}_{:02}-{:02}-{:02}_{:03}", local.tm_year + 1900,
                     local.tm_mon + 1, local.tm_mday, local.tm_hour, local.tm_min, local.tm_sec,
                     (moment - second) / std::chrono::milliseconds(1));
}

void create_new_trace_file(const std::string& path) {
  if (!system::create_new_file(path)) {
    fail(ErrorKind::kIo, "'{}' exists, and a trace overwrites nothing: remove it or name another",
         path);
  }
}

}  // namespace

std::string reserve_trace_file(const std::string& prefix) {
  if (prefix.find('\0') != std::string::npos) {
    fail(ErrorKind::kIo, "the profile file prefix contains a null character");
  }
  // Sessions made within one millisecond take the following ones.
  for (auto moment = std::chrono::system_clock::now();; moment += std::chrono::milliseconds(1)) {
    std::string path = fmt::format("{}_{}.json", prefix, time_stamp(moment));
    if (system::create_new_file(path)) return path;
  }
}

void write_trace(const Profiler& profiler, const std::string& path) {
  const Timeline timeline = profiler.timeline();
  system::write_file(path, [&](const system::Sink& sink) { format_trace(timeline, sink); });
}

void check_new_trace_path(const std::string& path) {
  const system::StopGuard guard;
  create_new_trace_file(path);
  std::remove(path.c_str());
}

void write_new_trace(const Profiler& profiler, const std::string& path) {
  const system::StopGuard guard;
  create_new_trace_file(path);
  try {
    write_trace(profiler, path);
  } catch (...) {
    std::remove(path.c_str());
    throw;
  }
}

}  // namespace pellucid
