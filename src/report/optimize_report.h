#pragma once

#include <string>

#include "analysis/optimize_model.h"
#include "report/terminal.h"

namespace pellucid {

std::string optimize_text(const OptimizeResult& result, Palette palette);
std::string optimize_json(const OptimizeResult& result);

}  // namespace pellucid
