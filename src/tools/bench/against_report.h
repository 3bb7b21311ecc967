#pragma once

#include <string>

#include "tools/bench/bench_against.h"
#include "tools/render/terminal.h"

namespace pellucid {

std::string bench_text(const PeerBenchResult& result, Palette palette);
std::string bench_json(const PeerBenchResult& result);

}  // namespace pellucid
