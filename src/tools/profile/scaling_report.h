#pragma once

#include <string>

#include "tools/profile/scaling.h"
#include "tools/render/terminal.h"

namespace pellucid {

/// Names at most `most_rows` of the steps that limit 16 threads.
std::string scaling_text(const Scaling& scaling, int most_rows, Palette palette);
/// Has every step, for each number of threads.
std::string scaling_json(const Scaling& scaling);

}  // namespace pellucid
