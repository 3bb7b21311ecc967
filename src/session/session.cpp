#include "pellucid/session.h"

#include <utility>

#include "core/fail.h"
#include "core/threads/job_queue.h"
#include "runtime/program.h"
#include "session/engine.h"

namespace pellucid {

Session::Session(const std::string& path, const SessionOptions& options)
    : engine_(std::make_shared<Engine>(path, options)) {}

Session::Session(std::span<const std::byte> model, const SessionOptions& options)
    : engine_(std::make_shared<Engine>(model, options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<ValueInfo>& Session::inputs() const { return engine_->inputs(); }

const std::vector<ValueInfo>& Session::outputs() const { return engine_->outputs(); }

std::vector<Tensor> Session::run(const Feeds& feeds,
                                 const std::vector<std::string>& outputs) const {
  return engine_->run(feeds, outputs);
}

void Session::run_async(Feeds feeds, std::vector<std::string> outputs, Callback callback) const {
  if (!callback) fail(ErrorKind::kInvalidArgument, "run_async() needs a callback");
  engine_->background().submit([engine = engine_, feeds = std::move(feeds),
                                outputs = std::move(outputs),
                                callback = std::move(callback)]() mutable {
    std::vector<Tensor> results;
    std::exception_ptr error;
    try {
      results = engine->run(feeds, outputs);
    } catch (...) {
      error = std::current_exception();
    }
    // Once called back, the program may exit.
    feeds.clear();
    engine.reset();
    callback(std::move(results), error);
  });
}

void Session::release_arenas() const { engine_->release_arenas(Arenas::kAll); }

void Session::start_profiling() { engine_->start_trace(); }

std::string Session::end_profiling() { return engine_->end_profiling(); }

}  // namespace pellucid
