#pragma once

#include <string>

#include "analysis/run_model.h"
#include "report/terminal.h"

namespace pellucid {

std::string run_text(const RunResult& result, Palette palette);
std::string run_json(const RunResult& result);

}  // namespace pellucid
