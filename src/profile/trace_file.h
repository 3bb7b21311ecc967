#pragma once

#include <string>

namespace pellucid {

class Profiler;

/// Creates the empty file `<prefix>_YYYY-MM-DD_HH-MM-SS_mmm.json` under a name that was free, and
/// returns its path. Throws kIo when the prefix cannot be written.
std::string reserve_trace_file(const std::string& prefix);

/// Writes Chrome-trace JSON with ONNX Runtime's events, whole or not at all, over the file
/// reserved.
void write_trace(const Profiler& profiler, const std::string& path);

/// Throws kIo unless write_new_trace() could write `path` now. Leaves no file behind.
void check_new_trace_path(const std::string& path);

/// write_trace() to a path of the user's choice. Throws kIo when the name is taken.
void write_new_trace(const Profiler& profiler, const std::string& path);

}  // namespace pellucid
