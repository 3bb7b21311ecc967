#pragma once

#include <string>

#include "tools/render/terminal.h"
#include "tools/run/run_model.h"

namespace pellucid {

std::string run_text(const RunResult& result, Palette palette);
std::string run_json(const RunResult& result);

}  // namespace pellucid
