#include "c_api/sessions/options.h"

#include <algorithm>
#include <cstdint>

#include "c_api/table/key_values.h"
#include "c_api/values/values.h"
#include "core/fail.h"

namespace pellucid::c_api {
namespace {

using Options = OrtSessionOptions;

OptimizationLevel level_numbered(int number) {
  switch (number) {
    case 0:
      return OptimizationLevel::kNone;
    case 1:
      return OptimizationLevel::kBasic;
    case 2:
      return OptimizationLevel::kExtended;
    case 3:
    case 99:
      return OptimizationLevel::kAll;
    default:
      fail(ErrorKind::kInvalidArgument, "there is no optimization level {}", number);
  }
}

void add_initializer(Options& self, std::string_view name, const OrtValue& value,
                     bool is_required) {
  const Supplements::Replacement replacement{value.value.to(kHost).tensor(), is_required};
  if (!self.supplements.initializers.emplace(name, replacement).second) {
    fail(ErrorKind::kInvalidArgument, "the initializer '{}' has been added already", name);
  }
}

void define_settings(Table& table) {
  table.define("SetSessionGraphOptimizationLevel",
               [](Options& self, int level) { self.options.optimization = level_numbered(level); });
  table.define("SetOptimizedModelFilePath", [](Options& self, std::string_view path) {
    self.options.optimized_model_path = path;
  });
  table.define("SetIntraOpNumThreads",
               [](Options& self, int threads) { self.options.threads = threads; });
  table.define("DisablePerSessionThreads", [](Options& self) { self.uses_shared_threads = true; });
  table.define("EnableProfiling", [](Options& self, std::string_view prefix) {
    self.options.enable_profiling = true;
    self.options.profile_file_prefix = prefix;
  });
  table.define("DisableProfiling", [](Options& self) { self.options.enable_profiling = false; });
  table.define("AddFreeDimensionOverride",
               [](Options& self, std::string_view denotation, int64_t size) {
                 self.options.dimensions_by_denotation[std::string(denotation)] = size;
               });
  table.define("AddFreeDimensionOverrideByName",
               [](Options& self, std::string_view name, int64_t size) {
                 self.options.dimensions_by_name[std::string(name)] = size;
               });

  table.define("SetSessionLogId", [](Options& self, std::string_view id) { self.log_id = id; });
  table.define("SetSessionLogSeverityLevel", [](Options& self, int severity) {
    self.least_severity = severity < 0 ? std::nullopt : std::optional(severity);
  });
  table.define("SetUserLoggingFunction",
               [](Options& self, OrtLogger::Function function, void* parameter) {
                 self.log_function = function;
                 self.log_parameter = parameter;
               });
}

void define_ineffective_settings(Table& table) {
  table.define("SetSessionExecutionMode", [](Options& self, int mode) {
    if (mode != 0 && mode != 1)
      fail(ErrorKind::kInvalidArgument, "there is no execution mode {}", mode);
    self.execution_mode = mode;
  });
  table.define("GetSessionExecutionMode",
               [](const Options& self, int& out) { out = self.execution_mode; });
  table.define("EnableMemPattern", [](Options& self) { self.has_memory_pattern = true; });
  table.define("DisableMemPattern", [](Options& self) { self.has_memory_pattern = false; });
  table.define("GetMemPatternEnabled",
               [](const Options& self, int& out) { out = self.has_memory_pattern ? 1 : 0; });
  table.define("EnableCpuMemArena", [](Options& self) { self.options.keep_arena = true; });
  table.define("DisableCpuMemArena", [](Options& self) { self.options.keep_arena = false; });
  table.ignore({"SetInterOpNumThreads", "SetDeterministicCompute", "SetSessionLogVerbosityLevel",
                "SessionOptionsSetLoadCancellationFlag"});
}

void define_entries(Table& table) {
  table.define("AddSessionConfigEntry",
               [](Options& self, std::string_view key, std::string_view value) {
                 if (key.empty())
                   fail(ErrorKind::kInvalidArgument, "the key of a config entry is empty");
                 self.entries[std::string(key)] = value;
               });
  table.define("HasSessionConfigEntry", [](const Options& self, std::string_view key, int& out) {
    out = self.entries.contains(std::string(key)) ? 1 : 0;
  });
  table.define("GetSessionConfigEntry",
               [](const Options& self, std::string_view key, char* out, size_t& size) {
                 const auto found = self.entries.find(std::string(key));
                 if (found == self.entries.end())
                   fail(ErrorKind::kInvalidArgument, "there is no entry '{}'", key);
                 copy_to_buffer(found->second, out, size);
               });
  table.define(
      "GetSessionOptionsConfigEntries",
      [](const Options& self, Created<OrtKeyValuePairs> out) { out.emplace(self.entries); });
}

void define_initializers(Table& table) {
  table.define("AddInitializer", [](Options& self, std::string_view name, const OrtValue& value) {
    add_initializer(self, name, value, false);
  });
  table.define("AddExternalInitializers", [](Options& self, const char* const* names,
                                             const OrtValue* const* values, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      add_initializer(self, text_of(array_of(names, count)[i]),
                      entry_of(array_of(values, count)[i]), true);
    }
  });
  table.define(
      "AddExternalInitializersFromFilesInMemory",
      [](Options& self, const char* const* names, const char* const* contents, const size_t* sizes,
         size_t count) {
        for (size_t i = 0; i < count; ++i) {
          const std::span bytes = array_of(array_of(contents, count)[i], array_of(sizes, count)[i]);
          self.supplements.files[text_of(array_of(names, count)[i])] = {bytes.data(), bytes.size()};
        }
      });
}

}  // namespace

SessionOptions OrtSessionOptions::resolved(const Environment& environment,
                                           const std::string& model_path) const {
  SessionOptions result = options;
  if (uses_shared_threads) {
    result.threads = environment.shared_threads.threads;
    result.flush_subnormals = environment.shared_threads.flush_subnormals;
  }
  result.threads = std::max(result.threads, 0);
  // Compiled programs lower the level to shorten onnxruntime's loading or to avoid its faults, and
  // their users cannot raise it. So it counts only where it decides what a file will hold.
  if (result.optimized_model_path.empty()) result.optimization = OptimizationLevel::kAll;
  apply_environment(model_path, result);
  apply_config_entries(entries, result);
  return result;
}

OrtLogger OrtSessionOptions::logger(const Environment& environment) const {
  OrtLogger result = environment.logger;
  result.id = log_id.value_or(result.id);
  result.least_severity = least_severity.value_or(result.least_severity);
  if (log_function != nullptr) {
    result.function = log_function;
    result.parameter = log_parameter;
  }
  return result;
}

void define_options(Table& table) {
  table.define("CreateSessionOptions", [](Created<Options> out) { out.emplace(); });
  table.define("CloneSessionOptions",
               [](const Options& self, Created<Options> out) { out.emplace(self); });
  table.define_release<Options>("ReleaseSessionOptions");
  define_settings(table);
  define_ineffective_settings(table);
  define_entries(table);
  define_initializers(table);
}

}  // namespace pellucid::c_api
