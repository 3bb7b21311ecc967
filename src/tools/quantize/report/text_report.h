#pragma once

#include <string>

#include "tools/quantize/quantize_model.h"
#include "tools/render/terminal.h"

namespace pellucid::quantize {

std::string report_text(const Result& result, Palette palette);
std::string report_json(const Result& result);

}  // namespace pellucid::quantize
