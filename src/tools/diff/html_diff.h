#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/diff/line_diff.h"

namespace pellucid {

struct HtmlDiffOptions {
  std::string title = "Differences";
  /// Above the two sides.
  std::string first_name = "first";
  std::string second_name = "second";
  /// The id of the element that holds the report.
  std::string element_id = "diff";
  /// Without it, a fragment for another page to hold.
  bool whole_page = true;
  /// For text plots. See foldable_blocks().
  bool folds_repeats = false;
};

/// Two texts side by side, with the changed words marked and distant lines folded.
std::string html_diff(std::string_view first, std::string_view second,
                      const HtmlDiffOptions& options = {});

/// The same, with `summary`, which is markup, between the title and the texts.
std::string html_diff(const std::vector<DiffBlock>& blocks, std::string_view summary,
                      const HtmlDiffOptions& options);

}  // namespace pellucid
