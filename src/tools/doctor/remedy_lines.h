#pragma once

// The commands and lines of Python that apply a remedy.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "tools/run/setup.h"

namespace pellucid {

/// Times the model as the request says, and with `more` options. These give "" for a model that
/// has no file.
std::string bench_line(const ModelRequest& request, std::string_view more);
/// The same on generated inputs of the batch's shapes.
std::string batch_line(ModelRequest request, const Feeds& batch);
/// With a budget that has room for `error`.
std::string quantize_line(const ModelRequest& request, double error);

std::string entry_line(std::string_view key, std::string_view value);
std::string override_lines(const std::map<std::string, int64_t>& sizes);

}  // namespace pellucid
