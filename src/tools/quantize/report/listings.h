#pragma once

// What the text and the page both show.

#include <string>
#include <vector>

#include "tools/quantize/quantize_model.h"
#include "tools/render/table.h"

namespace pellucid::quantize {

struct Listing {
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;
};

/// Labels with their texts, under no heading.
Listing summary_listing(const Result& result);
Listing output_listing(const Result& result);
/// A row for each form in use.
Listing form_listing(const Result& result);
/// The layers left in float, slowest first. With `merges`, those that nothing but their names and
/// times tell apart share a row.
Listing float_listing(const Result& result, bool merges);
/// Fastest first.
Listing attempt_listing(const Result& result);

/// "fast", or "23 fast, 31 int8".
std::string attempt_text(const Attempt& attempt);
std::string error_text(double error);

}  // namespace pellucid::quantize
