#pragma once

#include <string>

#include "tools/optimize/optimize_model.h"
#include "tools/render/terminal.h"

namespace pellucid {

std::string optimize_text(const OptimizeResult& result, Palette palette);
std::string optimize_json(const OptimizeResult& result);

}  // namespace pellucid
