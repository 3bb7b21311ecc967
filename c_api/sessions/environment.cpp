#include "c_api/sessions/environment.h"

#include <cstdint>
#include <cstdio>
#include <mutex>
#include <utility>

#include "core/fail.h"

namespace pellucid::c_api {

/// The process has one. Whoever creates it first decides its settings, until all have released it.
class OrtEnv {
 public:
  static OrtEnv* acquire(Environment settings) {
    static OrtEnv& env = *new OrtEnv;  // Static objects of the caller's release it while exiting.
    const std::scoped_lock lock(env.mutex_);
    if (env.holders_++ == 0) env.settings_ = std::move(settings);
    return &env;
  }

  void release() {
    const std::scoped_lock lock(mutex_);
    if (holders_ > 0) --holders_;
  }

  Environment settings() const {
    const std::scoped_lock lock(mutex_);
    return settings_;
  }

  void set_least_severity(int severity) {
    const std::scoped_lock lock(mutex_);
    settings_.logger.least_severity = severity;
  }

 private:
  mutable std::mutex mutex_;
  int holders_ = 0;
  Environment settings_;
};

namespace {

/// The beginning of onnxruntime's structure.
struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t least_severity;
  const char* log_id;
  OrtLogger::Function log_function;
  void* log_parameter;
  const OrtThreadingOptions* threading;
};

/// Stands for an OrtArenaCfg or an OrtPrepackedWeightsContainer: the engine plans its own memory.
struct Unused {};

OrtEnv* create_env(const OrtEnvCreationOptions& options) {
  return OrtEnv::acquire({
      .logger = {options.least_severity, options.log_id == nullptr ? "" : options.log_id,
                 options.log_function, options.log_parameter},
      .shared_threads = options.threading == nullptr ? OrtThreadingOptions{} : *options.threading,
  });
}

void define_env(Table& table) {
  table.define("CreateEnv", [](int severity, const char* id, OrtEnv*& out) {
    out = create_env({.least_severity = severity, .log_id = id});
  });
  table.define("CreateEnvWithCustomLogger", [](OrtLogger::Function function, void* parameter,
                                               int severity, const char* id, OrtEnv*& out) {
    out = create_env({0, severity, id, function, parameter, nullptr});
  });
  table.define(
      "CreateEnvWithGlobalThreadPools",
      [](int severity, const char* id, const OrtThreadingOptions* threading, OrtEnv*& out) {
        out = create_env({.least_severity = severity, .log_id = id, .threading = threading});
      });
  table.define("CreateEnvWithCustomLoggerAndGlobalThreadPools",
               [](OrtLogger::Function function, void* parameter, int severity, const char* id,
                  const OrtThreadingOptions* threading, OrtEnv*& out) {
                 out = create_env({0, severity, id, function, parameter, threading});
               });
  table.define("CreateEnvWithOptions", [](const OrtEnvCreationOptions& options, OrtEnv*& out) {
    out = create_env(options);
  });
  table.define_plain(
      "ReleaseEnv", +[](OrtEnv* env) noexcept {
        if (env != nullptr) env->release();
      });
  table.define("UpdateEnvWithCustomLogLevel",
               [](OrtEnv& env, int severity) { env.set_least_severity(severity); });
  table.ignore({"EnableTelemetryEvents", "DisableTelemetryEvents", "SetLanguageProjection"});
}

void define_shared_resources(Table& table) {
  table.define("CreateThreadingOptions", [](Created<OrtThreadingOptions> out) { out.emplace(); });
  table.define_release<OrtThreadingOptions>("ReleaseThreadingOptions");
  table.define("SetGlobalIntraOpNumThreads",
               [](OrtThreadingOptions& options, int threads) { options.threads = threads; });
  table.define("SetGlobalDenormalAsZero",
               [](OrtThreadingOptions& options) { options.flush_subnormals = true; });
  table.ignore(
      {"SetGlobalInterOpNumThreads", "SetGlobalSpinControl", "SetGlobalIntraOpThreadAffinity"});

  table.define("CreateArenaCfg", [](size_t, int, int, int, Created<Unused> out) { out.emplace(); });
  table.define("CreateArenaCfgV2",
               [](const void*, const void*, size_t, Created<Unused> out) { out.emplace(); });
  table.define("CreatePrepackedWeightsContainer", [](Created<Unused> out) { out.emplace(); });
  table.define_release<Unused>("ReleaseArenaCfg");
  table.define_release<Unused>("ReleasePrepackedWeightsContainer");
  table.ignore({"CreateAndRegisterAllocator", "CreateAndRegisterAllocatorV2", "RegisterAllocator",
                "UnregisterAllocator"});
}

void define_logger(Table& table) {
  table.define("Logger_GetLoggingSeverityLevel",
               [](const OrtLogger& logger, int& out) { out = logger.least_severity; });
  table.define("Logger_LogMessage",
               [](const OrtLogger& logger, int severity, std::string_view message,
                  std::string_view file, int line, std::string_view function) {
                 if (severity < logger.least_severity) return;
                 const std::string location = fmt::format("{}:{} {}", file, line, function);
                 const std::string text(message);
                 if (logger.function != nullptr) {
                   logger.function(logger.parameter, severity, "onnxruntime", logger.id.c_str(),
                                   location.c_str(), text.c_str());
                 } else {
                   std::fprintf(stderr, "[%s] %s\n", location.c_str(), text.c_str());
                 }
               });
}

}  // namespace

Environment settings_of(const OrtEnv& env) { return env.settings(); }

void define_environment(Table& table) {
  define_env(table);
  define_shared_resources(table);
  define_logger(table);
}

}  // namespace pellucid::c_api
