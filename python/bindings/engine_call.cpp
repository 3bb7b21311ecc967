#include "bindings/engine_call.h"

#include <thread>
#include <utility>

#include "bindings/errors.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

/// Looking for signals takes the GIL, for which a busy Python thread makes us wait 5 ms.
constexpr auto kSignalInterval = std::chrono::milliseconds(200);

/// The threads that are in the engine without the GIL.
std::atomic<int> calls_without_gil = 0;
/// The threads that are about to fork. Meanwhile no call lets go of the GIL.
std::atomic<int> forks_ahead = 0;
/// The only one that Python lets handle signals.
std::atomic<unsigned long> main_thread = 0;

void before_fork() {
  ++forks_ahead;
  while (calls_without_gil > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void after_fork_in_child() {
  forks_ahead = 0;
  main_thread = PyThread_get_thread_ident();
}

}  // namespace

EngineCall::EngineCall(const StopFlag* stop) : stop_(stop) {
  heed_stop();
  release_gil();
}

void EngineCall::check() {
  // The constructor has just looked, and a run of one step should not pay for the clock.
  if (!std::exchange(has_begun_, true)) return;
  heed_stop();
  if (forks_ahead == 0 && thread_ != nullptr && !signals_are_due()) return;
  take_gil();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  release_gil();
}

void EngineCall::guard_forks() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
  const nb::module_ os = nb::module_::import_("os");
  if (!nb::hasattr(os, "register_at_fork")) return;
  os.attr("register_at_fork")(nb::arg("before") = nb::cpp_function(&before_fork),
                              nb::arg("after_in_parent") = nb::cpp_function([] { --forks_ahead; }),
                              nb::arg("after_in_child") = nb::cpp_function(&after_fork_in_child));
}

void EngineCall::release_gil() {
  if (forks_ahead > 0) return;
  ++calls_without_gil;
  thread_ = PyEval_SaveThread();
}

void EngineCall::take_gil() {
  if (thread_ == nullptr) return;
  --calls_without_gil;
  try {
    PyEval_RestoreThread(std::exchange(thread_, nullptr));
  } catch (...) {
    // Python before 3.14 unwinds a daemon thread that comes back after the interpreter has ended,
    // which would abort the process. Later versions park the thread, and so do we.
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void EngineCall::heed_stop() const {
  if (stop_ != nullptr && stop_->is_set) throw Terminated();
}

bool EngineCall::signals_are_due() {
  if (PyThread_get_thread_ident() != main_thread) return false;
  const auto now = std::chrono::steady_clock::now();
  if (now < signals_due_) return false;
  const auto due = std::exchange(signals_due_, now + kSignalInterval);
  return due != std::chrono::steady_clock::time_point();
}

}  // namespace pellucid::python
