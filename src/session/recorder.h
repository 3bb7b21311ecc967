#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "profile/profiler.h"

namespace pellucid {

/// A session's profiling: whether it is on, and the file that it ends in. Once the session is
/// loaded, any thread may call it. A forked child that runs leaves its parent's trace alone and
/// begins one of its own. A trace is written at the latest when the process exits.
class Recorder {
 public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// Writes the trace, or removes its file if profiling never started.
  ~Recorder();

  /// Creates the file that finish() will write.
  void reserve_trace(const std::string& prefix);
  /// Notes a phase of loading, which began where the one before ended.
  void end_phase(std::string name);

  /// Switches to a new profiler that holds the phases.
  std::shared_ptr<Profiler> start();
  /// Reserves a file and starts, unless a trace is being recorded already.
  void start_trace(const std::string& prefix);
  /// Null while profiling is off.
  std::shared_ptr<Profiler> profiler();
  /// See Engine::profiling_start_time().
  int64_t start_time() const;
  /// Stops, writes the trace if a file is reserved, and returns its path or "".
  std::string finish();

 private:
  class Unfinished;

  void reserve_file(const std::string& prefix);
  /// Call it without the lock, which the exit takes second.
  void finish_at_exit();
  void finish_or_complain() noexcept;
  std::shared_ptr<Profiler> new_profiler() const;
  bool has_parents_trace() const;

  Tick origin_ = now();
  std::chrono::system_clock::time_point origin_date_ = std::chrono::system_clock::now();
  std::vector<Phase> phases_;

  /// Spares unprofiled runs the lock.
  std::atomic<bool> is_on_ = false;
  /// Whether Unfinished knows it.
  std::atomic<bool> is_listed_ = false;
  std::mutex mutex_;
  std::shared_ptr<Profiler> profiler_;
  std::string prefix_;
  /// The process that reserved the file.
  int64_t owner_ = 0;
  std::string trace_name_;
  /// Absolute, since the working directory may change before the trace is written.
  std::string trace_path_;
};

}  // namespace pellucid
