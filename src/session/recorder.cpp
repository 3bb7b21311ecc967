#include "session/recorder.h"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <set>
#include <utility>

#include "core/system/system.h"
#include "profile/trace_file.h"

namespace pellucid {
namespace {

std::string absolute_path(const std::string& path) {
  std::error_code failure;
  const std::filesystem::path absolute = std::filesystem::absolute(path, failure);
  return failure ? path : absolute.string();
}

}  // namespace

/// Many programs exit without releasing their sessions.
class Recorder::Unfinished {
 public:
  static void add(Recorder* recorder) {
    const std::scoped_lock lock(all().mutex_);
    all().recorders_.insert(recorder);
  }

  static void remove(Recorder* recorder) {
    const std::scoped_lock lock(all().mutex_);
    all().recorders_.erase(recorder);
  }

 private:
  Unfinished() {
    std::atexit([] {
      const std::scoped_lock lock(all().mutex_);
      for (Recorder* recorder : all().recorders_) recorder->finish_or_complain();
    });
  }

  /// Never destroyed, since a session may be a static object too.
  static Unfinished& all() {
    static Unfinished& instance = *new Unfinished;
    return instance;
  }

  std::mutex mutex_;
  std::set<Recorder*> recorders_;
};

Recorder::~Recorder() {
  if (is_listed_) Unfinished::remove(this);
  finish_or_complain();
}

void Recorder::finish_or_complain() noexcept {
  try {
    finish();
  } catch (const std::exception& error) {
    // There is no caller left to tell.
    std::fprintf(stderr, "pellucid: the trace was not written: %s\n", error.what());
  }
}

void Recorder::reserve_trace(const std::string& prefix) {
  finish_at_exit();
  reserve_file(prefix);
}

void Recorder::finish_at_exit() {
  if (!is_listed_.exchange(true)) Unfinished::add(this);
}

void Recorder::reserve_file(const std::string& prefix) {
  trace_name_ = reserve_trace_file(prefix);
  trace_path_ = absolute_path(trace_name_);
  prefix_ = prefix;
  owner_ = system::process_id();
}

bool Recorder::has_parents_trace() const {
  return !trace_path_.empty() && owner_ != system::process_id();
}

void Recorder::end_phase(std::string name) {
  phases_.push_back({std::move(name), phases_.empty() ? origin_ : phases_.back().end, now()});
}

std::shared_ptr<Profiler> Recorder::new_profiler() const {
  auto profiler = std::make_shared<Profiler>(origin_);
  for (const Phase& phase : phases_) profiler->add_phase(phase.name, phase.start, phase.end);
  return profiler;
}

std::shared_ptr<Profiler> Recorder::start() {
  auto profiler = new_profiler();
  const std::scoped_lock lock(mutex_);
  profiler_ = profiler;
  is_on_ = true;
  return profiler;
}

void Recorder::start_trace(const std::string& prefix) {
  finish_at_exit();
  const std::scoped_lock lock(mutex_);
  if (!trace_path_.empty()) return;
  reserve_file(prefix);
  profiler_ = new_profiler();
  is_on_ = true;
}

std::shared_ptr<Profiler> Recorder::profiler() {
  if (!is_on_) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (has_parents_trace()) {
    reserve_file(prefix_);
    profiler_ = new_profiler();
  }
  return profiler_;
}

int64_t Recorder::start_time() const {
  return is_on_ ? origin_date_.time_since_epoch() / std::chrono::nanoseconds(1) : 0;
}

std::string Recorder::finish() {
  std::unique_lock lock(mutex_);
  is_on_ = false;
  if (has_parents_trace()) trace_path_.clear();
  const std::shared_ptr<Profiler> profiler = std::exchange(profiler_, nullptr);
  const std::string name = std::exchange(trace_name_, "");
  const std::string path = std::exchange(trace_path_, "");
  lock.unlock();

  if (path.empty()) return "";
  if (!profiler) {
    std::remove(path.c_str());
    return "";
  }
  write_trace(*profiler, path);
  return absolute_path(name) == path ? name : path;
}

}  // namespace pellucid
