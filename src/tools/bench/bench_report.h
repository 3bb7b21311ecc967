#pragma once

#include <string>

#include "tools/bench/bench_clients.h"
#include "tools/bench/bench_generation.h"
#include "tools/bench/bench_models.h"
#include "tools/render/terminal.h"

namespace pellucid {

std::string bench_text(const BenchResult& result, Palette palette);
std::string bench_json(const BenchResult& result);

std::string bench_text(const ClientBenchResult& result, Palette palette);
std::string bench_json(const ClientBenchResult& result);

std::string bench_text(const GenerationBenchResult& result, Palette palette);
std::string bench_json(const GenerationBenchResult& result);

}  // namespace pellucid
