#pragma once

#include <string>

#include "tools/diff/compare_models.h"
#include "tools/diff/html_diff.h"
#include "tools/render/terminal.h"

namespace pellucid {

enum class Detail { kFolded, kAll };

/// A summary by operator and pass, the lines of the two text plots that differ, the changed
/// weights, and their counts.
std::string comparison_text(const ModelComparison& comparison, const std::string& first_name,
                            const std::string& second_name, Detail detail, Palette palette);

std::string comparison_html(const ModelComparison& comparison, const HtmlDiffOptions& options);

}  // namespace pellucid
