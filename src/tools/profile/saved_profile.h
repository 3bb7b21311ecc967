#pragma once

#include <string>
#include <vector>

#include "tools/profile/profile.h"

namespace pellucid {

/// Whether the file is meant as a trace rather than a model: it begins as JSON does, or is named
/// `.json`. A pipe is judged by its name alone, since looking into it would use it up.
bool looks_like_trace(const std::string& path);

/// The complete runs of one or more traces, ours or ONNX Runtime's. Each file has its own first
/// run. What had to be repaired or left out is in the warnings. Throws when no file has a run.
Profile read_traces(const std::vector<std::string>& paths);

}  // namespace pellucid
