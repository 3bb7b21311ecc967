#include <array>
#include <memory>
#include <string_view>

#include <fmt/core.h>

#include "analysis/profile_model.h"
#include "command.h"
#include "options.h"
#include "report/profile_report.h"

namespace pellucid::cli {
namespace {

/// Indexed by Grouping.
constexpr std::array<std::string_view, 2> kGroupingNames = {"op", "node"};
constexpr int kMostRuns = 1'000'000'000;

}  // namespace

Command profile_command() {
  struct Arguments : ModelArguments {
    ProfileOptions profile;
    Grouping grouping = Grouping::kOperator;
  };
  const auto arguments = std::make_shared<Arguments>();
  return {
      .name = "profile",
      .help = "Run a model several times and show where the time goes",
      .options = arguments->options({
          choice_option(
              "--by", kGroupingNames, "A row for each operator (default) or each node",
              [arguments](size_t by) { arguments->grouping = static_cast<Grouping>(by); }),
          count_option("--runs",
                       fmt::format("Runs, the first included (default: {})", ProfileOptions().runs),
                       kMostRuns, arguments->profile.runs),
          {"--trace", "FILE", "Also write a Chrome trace to this new file",
           [arguments](const std::string& path) { arguments->profile.trace = path; }},
      }),
      .execute =
          [arguments](Palette palette) {
            const ProfileResult result = profile_model(arguments->request, arguments->profile);
            return arguments->json ? profile_json(result)
                                   : profile_text(result, arguments->grouping, palette);
          },
  };
}

}  // namespace pellucid::cli
