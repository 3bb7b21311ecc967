#pragma once

// Settings that reach a session as text, in the Python and C interfaces alike.

#include <map>
#include <string>

#include "pellucid/options.h"

namespace pellucid {

class Engine;

using ConfigEntries = std::map<std::string, std::string>;

/// Applies the entries that have an effect, and ignores the others. Throws kInvalidArgument for a
/// value that its key does not allow.
void apply_config_entries(const ConfigEntries& entries, SessionOptions& options);

/// Does what a run's entries ask for once it has ended.
void apply_run_entries(const ConfigEntries& entries, const Engine& engine);

/// Applies PELLUCID_PROFILE and PELLUCID_PRECISION, which steer programs that cannot be edited. It
/// comes before the entries, so that a program's own choice holds. `model_path` may be "".
void apply_environment(const std::string& model_path, SessionOptions& options);

}  // namespace pellucid
