#pragma once

#include <string>

#include "tools/quantize/quantize_model.h"

namespace pellucid::quantize {

/// A whole page without scripts: speed against error for each model tried, and the report's tables.
std::string report_html(const Result& result);

}  // namespace pellucid::quantize
