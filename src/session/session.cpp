#include "pellucid/session.h"

#include "session/engine.h"

namespace pellucid {

Session::Session(const std::string& path, const SessionOptions& options)
    : engine_(std::make_unique<Engine>(path, options)) {}

Session::Session(std::span<const std::byte> model, const SessionOptions& options)
    : engine_(std::make_unique<Engine>(model, options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<ValueInfo>& Session::inputs() const { return engine_->inputs(); }

const std::vector<ValueInfo>& Session::outputs() const { return engine_->outputs(); }

std::vector<Tensor> Session::run(const Feeds& feeds,
                                 const std::vector<std::string>& outputs) const {
  return engine_->run(feeds, outputs);
}

void Session::start_profiling() { engine_->start_trace(); }

std::string Session::end_profiling() { return engine_->end_profiling(); }

}  // namespace pellucid
