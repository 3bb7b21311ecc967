#pragma once

#include <string>

#include "core/json_writer.h"
#include "tools/render/table.h"
#include "tools/run/setup.h"
#include "tools/run/statistics.h"

namespace pellucid {

/// "pellucid 0.1.0 (avx2, 2 threads)" and a line end.
std::string version_text(const Installation& installation);

/// "avx2, 2 threads, optimization level all".
std::string engine_text(const Setup& setup);

/// "x: float32 [1, 3], generated: all ones".
std::string input_text(const PreparedInput& input);

/// "" unless the machine was too busy for the timings to be trusted.
std::string busy_text(const Setup& setup);

/// The rows with which every report starts: a label and its text. A report may add more.
Table setup_table(const Setup& setup);

/// Adds the same facts to the object being written.
void write_setup(JsonWriter& json, const Setup& setup);

/// Writes an object.
void write_ratio(JsonWriter& json, const Ratio& ratio);

/// "12.3 ms", to three digits or more.
std::string duration_text(Tick duration);

}  // namespace pellucid
