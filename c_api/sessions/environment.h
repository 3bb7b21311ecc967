#pragma once

#include <string>

#include "c_api/table/table.h"

namespace pellucid::c_api {

/// Where custom kernels log. The engine itself reports only through statuses.
struct OrtLogger {
  using Function = void (*)(void* parameter, int severity, const char* category, const char* id,
                            const char* location, const char* message);
  static constexpr int kWarning = 2;

  int least_severity = kWarning;
  std::string id;
  /// Null for standard error.
  Function function = nullptr;
  void* parameter = nullptr;
};

struct OrtThreadingOptions {
  int threads = 0;
  bool flush_subnormals = false;
};

/// What sessions take from the process's OrtEnv.
struct Environment {
  OrtLogger logger;
  /// For the sessions that ask for no threads of their own.
  OrtThreadingOptions shared_threads;
};

class OrtEnv;
Environment settings_of(const OrtEnv& env);

void define_environment(Table& table);

}  // namespace pellucid::c_api
