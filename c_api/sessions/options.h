#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "c_api/sessions/environment.h"
#include "c_api/table/table.h"
#include "formats/onnx/supplements.h"
#include "pellucid/options.h"
#include "session/configuration.h"

namespace pellucid::c_api {

struct CustomDomain;

struct OrtSessionOptions {
  SessionOptions options;
  ConfigEntries entries;
  Supplements supplements;
  std::vector<std::shared_ptr<const CustomDomain>> domains;
  bool uses_shared_threads = false;
  /// What the options say of the environment's logger.
  std::optional<std::string> log_id;
  std::optional<int> least_severity;
  OrtLogger::Function log_function = nullptr;
  void* log_parameter = nullptr;
  /// These two are only handed back.
  int execution_mode = 0;
  bool has_memory_pattern = true;

  /// With the entries and the environment variables applied. `model_path` may be "".
  SessionOptions resolved(const Environment& environment, const std::string& model_path) const;
  OrtLogger logger(const Environment& environment) const;
};

void define_options(Table& table);
void define_providers(Table& table);
void define_provider_devices(Table& table);

}  // namespace pellucid::c_api
