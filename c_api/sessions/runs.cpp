#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "c_api/sessions/sessions.h"
#include "c_api/table/key_values.h"
#include "c_api/values/values.h"
#include "core/fail.h"
#include "core/threads/checkpoint.h"
#include "core/threads/job_queue.h"
#include "session/configuration.h"
#include "session/invocation.h"

namespace pellucid::c_api {
namespace {

using StopFlag = std::shared_ptr<std::atomic<bool>>;

struct OrtRunOptions {
  /// An asynchronous run shares it.
  StopFlag stop = std::make_shared<std::atomic<bool>>(false);
  ConfigEntries entries;
  // The rest is only handed back.
  std::string tag;
  int severity = -1;
  int verbosity = 0;
};

StopFlag stop_flag_of(const OrtRunOptions* options) {
  return options == nullptr ? nullptr : options->stop;
}

/// Ends a run between two steps once the flag is set. One step may do the work of many nodes,
/// between which onnxruntime would stop, so callers check once more after the last.
class Termination final : public Supervisor {
 public:
  explicit Termination(StopFlag stop) : stop_(std::move(stop)) { check(); }

  void check() override {
    if (stop_ && *stop_) throw Failure("the run was stopped, since its terminate flag is set");
  }

 private:
  StopFlag stop_;
};

/// The arguments of Run. Of the caller's arrays it goes on using only that of the outputs.
class RunRequest {
 public:
  RunRequest(const OrtSession& session, const OrtRunOptions* options,
             std::span<const char* const> input_names, std::span<const OrtValue* const> inputs,
             std::span<const char* const> output_names, std::span<OrtValue*> outputs)
      : engine_(session.engine),
        stop_(stop_flag_of(options)),
        entries_(options == nullptr ? ConfigEntries() : options->entries),
        invocation_(*engine_),
        outputs_(outputs) {
    if (outputs.empty()) fail(ErrorKind::kInvalidArgument, "no output is asked for");
    for (size_t i = 0; i < inputs.size(); ++i)
      invocation_.add_input(text_of(input_names[i]), entry_of(inputs[i]).value);
    names_.reserve(outputs.size());
    for (const char* name : output_names) names_.emplace_back(text_of(name));
  }

  /// Fills the outputs that are given and creates the others, unless it fails.
  void run() const {
    std::vector<Location> locations(outputs_.size());
    std::vector<const Value*> targets(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i] == nullptr || !outputs_[i]->value.is_tensor()) continue;
      targets[i] = &outputs_[i]->value;
      locations[i] = targets[i]->location();
    }
    Termination termination(stop_);
    const auto invoke = [&] { return invocation_.run(names_, locations, targets); };
    std::vector<Value> results = only_lacks_inputs() ? as_failure(invoke) : invoke();
    apply_run_entries(entries_, *engine_);
    termination.check();

    std::vector<std::unique_ptr<OrtValue>> made(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (targets[i] == nullptr)
        made[i] = OrtValue::output(std::move(results[i]), names_[i], engine_->outputs());
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i] == nullptr) {
        outputs_[i] = made[i].release();
      } else if (made[i]) {
        *outputs_[i] = std::move(*made[i]);
      }
    }
  }

 private:
  bool only_lacks_inputs() const {
    return !invocation_.is_complete() && std::ranges::all_of(invocation_.feeds(), [&](auto& feed) {
      return invocation_.declaration(feed.first).type != ElementType::kUndefined;
    });
  }

  std::shared_ptr<const Engine> engine_;
  StopFlag stop_;
  ConfigEntries entries_;
  Invocation invocation_;
  std::vector<std::string> names_;
  std::span<OrtValue*> outputs_;
};

using RunCallback = void (*)(void* user_data, OrtValue** outputs, size_t count, OrtStatus* status);

void run_in_background(const JobQueue& queue, std::shared_ptr<RunRequest> request,
                       std::span<OrtValue*> outputs, RunCallback callback, void* user_data) {
  queue.submit([=, owned = std::move(request)]() mutable {
    OrtStatus* status = nullptr;
    try {
      owned->run();
    } catch (...) {
      status = status_of_caught();
    }
    // Once called back, the program may free the inputs' allocators, or exit.
    owned.reset();
    callback(user_data, outputs.data(), status == nullptr ? outputs.size() : 0, status);
  });
}

void define_run_options(Table& table) {
  table.define("CreateRunOptions", [](Created<OrtRunOptions> out) { out.emplace(); });
  table.define_release<OrtRunOptions>("ReleaseRunOptions");
  table.define("RunOptionsSetTerminate", [](OrtRunOptions& self) { *self.stop = true; });
  table.define("RunOptionsUnsetTerminate", [](OrtRunOptions& self) { *self.stop = false; });
  table.define("RunOptionsSetRunTag",
               [](OrtRunOptions& self, const char* tag) { self.tag = tag == nullptr ? "" : tag; });
  table.define("RunOptionsGetRunTag",
               [](const OrtRunOptions& self, const char*& out) { out = self.tag.c_str(); });
  table.define("RunOptionsSetRunLogSeverityLevel",
               [](OrtRunOptions& self, int level) { self.severity = level; });
  table.define("RunOptionsGetRunLogSeverityLevel",
               [](const OrtRunOptions& self, int& out) { out = self.severity; });
  table.define("RunOptionsSetRunLogVerbosityLevel",
               [](OrtRunOptions& self, int level) { self.verbosity = level; });
  table.define("RunOptionsGetRunLogVerbosityLevel",
               [](const OrtRunOptions& self, int& out) { out = self.verbosity; });
  table.define("AddRunConfigEntry",
               [](OrtRunOptions& self, std::string_view key, std::string_view value) {
                 if (key.empty())
                   fail(ErrorKind::kInvalidArgument, "the key of a config entry is empty");
                 self.entries[std::string(key)] = value;
               });
  table.define_plain(
      "GetRunConfigEntry", +[](const OrtRunOptions* self, const char* key) noexcept {
        return find_entry(self->entries, key);
      });
}

}  // namespace

void define_runs(Table& table) {
  define_run_options(table);
  table.define("Run", [](const OrtSession& session, const OrtRunOptions* options,
                         const char* const* input_names, const OrtValue* const* inputs,
                         size_t input_count, const char* const* output_names, size_t output_count,
                         OrtValue** outputs) {
    RunRequest(session, options, array_of(input_names, input_count), array_of(inputs, input_count),
               array_of(output_names, output_count), array_of(outputs, output_count))
        .run();
  });
  table.define(
      "RunAsync",
      [](const OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
         const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
         size_t output_count, OrtValue** first_output, RunCallback callback, void* user_data) {
        if (callback == nullptr) fail_on_null("the callback");
        const std::span outputs = array_of(first_output, output_count);
        run_in_background(
            session.engine->background(),
            std::make_shared<RunRequest>(session, options, array_of(input_names, input_count),
                                         array_of(inputs, input_count),
                                         array_of(output_names, output_count), outputs),
            outputs, callback, user_data);
      });
  table.define("RunWithBinding",
               [](const OrtSession& session, const OrtRunOptions* options, OrtIoBinding& binding) {
                 Termination termination(stop_flag_of(options));
                 binding.run(*session.engine);
                 if (options != nullptr) apply_run_entries(options->entries, *session.engine);
                 termination.check();
               });
}

}  // namespace pellucid::c_api
