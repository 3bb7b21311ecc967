#include <algorithm>
#include <cstdio>
#include <memory>

#include <fmt/core.h>

#include "command.h"
#include "core/system/system.h"
#include "options.h"
#include "tools/bench/bench_models.h"
#include "tools/bench/bench_report.h"

namespace pellucid::cli {
namespace {

constexpr int kMostRounds = 10'000;
constexpr int kMostRuns = 100'000;

/// Shows on standard error if that is a terminal, and leaves nothing behind.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (width_ > 0) std::fprintf(stderr, "\r%*s\r", width_, "");
  }

  void show(double share) {
    if (!system::is_terminal(stderr)) return;
    const std::string line = progress_text(share);
    width_ = static_cast<int>(display_width(line));
    std::fprintf(stderr, "\r%s", line.c_str());
  }

 private:
  int width_ = 0;
};

struct BenchArguments : ModelArguments {
  std::vector<std::string> paths;
  BenchOptions bench;
};

BenchResult bench(const BenchArguments& arguments) {
  std::vector<ModelRequest> requests;
  for (const std::string& path : arguments.paths) {
    requests.emplace_back(arguments.request).path = path;
  }
  ProgressBar progress;
  BenchOptions options = arguments.bench;
  options.progress = [&](double share) { progress.show(share); };
  return bench_models(requests, options);
}

}  // namespace

Command bench_command() {
  const auto arguments = std::make_shared<BenchArguments>();
  std::vector<Option> options = arguments->options({
      count_option("--rounds",
                   fmt::format("Turns that each model gets (default: {})", arguments->bench.rounds),
                   kMostRounds, arguments->bench.rounds),
      count_option("--runs", "Timed runs in each turn (default: as many as fill 50 ms)", kMostRuns,
                   arguments->bench.runs),
  });
  *std::ranges::find(options, "MODEL", &Option::name) = {
      "MODEL", "", "The ONNX files; each is compared with the first",
      [arguments](const std::string& path) { arguments->paths.push_back(path); }, true};
  return {
      .name = "bench",
      .help = "Time one model or several, and compare them",
      .options = std::move(options),
      .execute =
          [arguments](Palette palette) {
            const BenchResult result = bench(*arguments);
            return arguments->json ? bench_json(result) : bench_text(result, palette);
          },
  };
}

}  // namespace pellucid::cli
