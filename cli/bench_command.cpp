#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include <fmt/core.h>

#include "command.h"
#include "core/fail.h"
#include "options.h"
#include "tools/bench/against_report.h"
#include "tools/bench/bench_generation.h"
#include "tools/bench/bench_models.h"
#include "tools/bench/bench_report.h"
#include "tools/render/progress_bar.h"

namespace pellucid::cli {
namespace {

constexpr int kMostRounds = 10'000;
constexpr int kMostRuns = 100'000;
constexpr int kMostClients = 1024;
constexpr std::array<std::string_view, 1> kPeers = {"onnxruntime"};

struct BenchArguments : ModelArguments {
  std::vector<std::string> paths;
  std::optional<int> rounds;
  std::optional<int> runs;
  std::optional<int> clients;
  bool against_onnxruntime = false;
  GenerationArguments generation;
};

std::string bench(const BenchArguments& arguments, Palette palette) {
  std::vector<ModelRequest> requests;
  for (const std::string& path : arguments.paths) {
    requests.emplace_back(arguments.request).path = path;
  }
  ProgressBar progress;
  const auto show = [&](double share) { progress.show("timing", share); };
  const auto report = [&](const auto& result) {
    return arguments.json ? bench_json(result) : bench_text(result, palette);
  };
  if (arguments.against_onnxruntime && (arguments.clients || arguments.generation.length())) {
    fail(ErrorKind::kInvalidArgument, "--against does not go with --clients or --generate");
  }
  if (const auto length = arguments.generation.length()) {
    if (arguments.clients)
      fail(ErrorKind::kInvalidArgument, "--clients does not go with --generate");
    if (arguments.runs) {
      fail(ErrorKind::kInvalidArgument,
           "--runs does not go with --generate: a turn generates once");
    }
    GenerationBenchOptions options{.length = *length, .progress = show};
    options.rounds = arguments.rounds.value_or(options.rounds);
    return report(bench_generation(requests, options));
  }
  BenchOptions options{.runs = arguments.runs.value_or(0), .progress = show};
  const bool has_long_turns = arguments.clients || !arguments.request.inputs.data.empty();
  options.rounds = arguments.rounds.value_or(has_long_turns ? kRoundsOfLongTurns : options.rounds);
  if (arguments.against_onnxruntime) return report(bench_against_onnxruntime(requests, options));
  if (arguments.clients) return report(bench_clients(requests, *arguments.clients, options));
  return report(bench_models(requests, options));
}

}  // namespace

Command bench_command() {
  const auto arguments = std::make_shared<BenchArguments>();
  std::vector<Option> options = arguments->options(arguments->generation.options({
      count_option(
          "--rounds",
          fmt::format("Turns that each model gets (default: {}; {} with --clients or --data, {} "
                      "with --generate)",
                      BenchOptions().rounds, kRoundsOfLongTurns, GenerationBenchOptions().rounds),
          kMostRounds, arguments->rounds),
      count_option("--runs", "Timed runs in each turn (default: as many as fill 50 ms)", kMostRuns,
                   arguments->runs),
      choice_option("--against", kPeers,
                    "Compare with the installed onnxruntime, which runs the first model",
                    [arguments](size_t) { arguments->against_onnxruntime = true; }),
      arguments->data_option(),
      count_option("--clients", "Measure throughput and latency with so many callers at once",
                   kMostClients, arguments->clients),
  }));
  *std::ranges::find(options, "MODEL", &Option::name) = {
      "MODEL", "", "The ONNX files; each is compared with the first",
      [arguments](const std::string& path) { arguments->paths.push_back(path); }, true};
  return {
      .name = "bench",
      .help = "Time one model or several, and compare them",
      .options = std::move(options),
      .execute = [arguments](Palette palette) { return bench(*arguments, palette); },
  };
}

}  // namespace pellucid::cli
