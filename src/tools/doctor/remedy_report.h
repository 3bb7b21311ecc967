#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/json_writer.h"
#include "tools/doctor/remedies.h"
#include "tools/profile/findings.h"
#include "tools/render/terminal.h"

namespace pellucid {

/// A table of all, then the lines that apply those that help. "" without any.
std::string remedies_text(std::span<const Remedy> remedies, Palette palette);
void write_remedies(JsonWriter& json, std::span<const Remedy> remedies);

/// Those that help, as a page shows them.
std::vector<Finding> as_findings(std::span<const Remedy> remedies);

}  // namespace pellucid
