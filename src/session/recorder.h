#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "profile/profiler.h"

namespace pellucid {

/// A session's profiling: whether it is on, and the file that it ends in. Once the session is
/// loaded, any thread may call it.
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
  std::shared_ptr<Profiler> profiler() const;
  /// Stops, writes the trace if a file is reserved, and returns its path or "".
  std::string finish();

 private:
  std::shared_ptr<Profiler> new_profiler() const;

  Tick origin_ = now();
  std::vector<Phase> phases_;

  /// Spares unprofiled runs the lock.
  std::atomic<bool> is_on_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<Profiler> profiler_;
  std::string trace_name_;
  /// Absolute, since the working directory may change before the trace is written.
  std::string trace_path_;
};

}  // namespace pellucid
