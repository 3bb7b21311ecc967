#pragma once

#include <string>

#include "core/json_writer.h"
#include "tools/render/terminal.h"
#include "tools/verify/error_growth.h"

namespace pellucid {

/// The course of the error in one line, and a table of the nodes that add most to it.
std::string growth_text(const ErrorGrowth& growth, Palette palette);

/// Has every point.
void write_growth(JsonWriter& json, const ErrorGrowth& growth);

}  // namespace pellucid
