#include "bindings/background.h"

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "core/system/system.h"
#include "core/threads/job_queue.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

std::atomic<int> unfinished_calls = 0;
/// Once the interpreter ends, no further call begins.
std::atomic<bool> is_closed = false;

void call(nb::handle work) {
  const nb::gil_scoped_acquire gil;
  const nb::object owned = nb::steal(work);
  try {
    if (!is_closed) owned();
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("the callback of run_async()");
  }
}

void end_calls() {
  is_closed = true;
  while (unfinished_calls > 0) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const nb::gil_scoped_release released;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

void call_in_background(const Engine& engine, nb::callable work) {
  if (is_closed) throw std::runtime_error("cannot queue a run: the interpreter is ending");
  // The GIL holds the job back until this function has ended.
  engine.background().submit([handle = nb::handle(work)] {
    call(handle);
    --unfinished_calls;
  });
  ++unfinished_calls;
  work.release();
}

void end_background_calls_at_exit() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(&end_calls));
  system::on_fork_in_child([] { unfinished_calls = 0; });
}

}  // namespace pellucid::python
