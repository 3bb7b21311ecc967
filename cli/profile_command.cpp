#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "command.h"
#include "core/fail.h"
#include "options.h"
#include "tools/doctor/doctor_page.h"
#include "tools/profile/comparison_report.h"
#include "tools/profile/profile_comparison.h"
#include "tools/profile/profile_generation.h"
#include "tools/profile/profile_model.h"
#include "tools/profile/profile_report.h"
#include "tools/profile/saved_profile.h"
#include "tools/profile/scaling_report.h"
#include "tools/render/html.h"
#include "tools/run/setup_report.h"

namespace pellucid::cli {
namespace {

/// Indexed by Grouping.
constexpr std::array<std::string_view, 3> kGroupingNames = {"op", "node", "module"};
constexpr int kMostCount = 1'000'000'000;

struct ProfileArguments : ModelArguments {
  std::vector<std::string> files;
  std::optional<std::string> against;
  std::optional<std::string> html;
  bool csv = false;
  bool scaling = false;
  ProfileOptions profile;
  GenerationArguments generation;
  ProfileView view;
  /// One of the options given that only mean something when a model runs.
  std::string run_option;
};

void check(const ProfileArguments& arguments) {
  const auto refuse = [](std::string_view why) { fail(ErrorKind::kInvalidArgument, "{}", why); };
  if (arguments.csv && arguments.json) refuse("give either --csv or --json");
  if (arguments.csv && arguments.against) refuse("--against prints text or --json, not --csv");
  if (arguments.against && arguments.generation.length()) {
    refuse(
        "--against does not go with --generate; `pellucid bench` compares two models' generation");
  }
  if (arguments.scaling &&
      (arguments.csv || arguments.against || arguments.html || arguments.profile.trace ||
       arguments.view.grouping || arguments.generation.length())) {
    refuse(
        "--scaling is a report of its own: it takes none of --by, --csv, --html, --against, "
        "--trace and --generate");
  }

  const auto model = std::ranges::find_if_not(arguments.files, looks_like_trace);
  if (model != arguments.files.end()) {
    if (arguments.files.size() == 1) return;
    refuse(fmt::format(
        "several files must all be traces, and '{}' is not one; to compare, use --against",
        *model));
  }
  if (arguments.profile.trace) refuse("--trace needs a model to run, and a trace was given");
  if (!arguments.run_option.empty() &&
      (!arguments.against || looks_like_trace(*arguments.against))) {
    refuse(arguments.run_option + " needs a model to run, and a trace was given");
  }
}

Profile profile_of(const std::vector<std::string>& files, ModelRequest request,
                   const ProfileOptions& options) {
  if (looks_like_trace(files.front())) return read_traces(files);
  request.path = files.front();
  return profile_model(request, options);
}

void print_warnings(const Profile& profile) {
  std::vector<std::string> warnings = profile.warnings;
  if (profile.setup && profile.setup->waiting_share > 0)
    warnings.push_back(busy_text(*profile.setup));
  for (const std::string& warning : warnings) {
    std::fprintf(stderr, "pellucid: warning: %s\n", printable(warning).c_str());
  }
}

std::string with_page_named(const std::string& text, const ProfileArguments& arguments) {
  return arguments.html ? text + "\nwrote " + printable(*arguments.html) + '\n' : text;
}

std::string execute_generation(const ProfileArguments& arguments, GenerationLength length,
                               Palette palette) {
  ModelRequest request = arguments.request;
  request.path = arguments.files.front();
  const GenerationProfile profile = profile_generation(request, length, arguments.profile);
  if (arguments.html) write_html_file(*arguments.html, examined_page(request, profile));
  if (arguments.json) return profile_json(profile, arguments.view.module_depth);
  if (!arguments.csv) {
    return with_page_named(profile_text(profile, arguments.view, palette), arguments);
  }
  print_warnings(profile.prompt);
  return profile_csv(profile, arguments.view);
}

std::string execute_scaling(const ProfileArguments& arguments, Palette palette) {
  ModelRequest request = arguments.request;
  request.path = arguments.files.front();
  const Scaling scaling =
      analyze_scaling(request, arguments.profile.runs.value_or(kUsualScalingRuns));
  return arguments.json ? scaling_json(scaling)
                        : scaling_text(scaling, arguments.view.most_rows, palette);
}

std::string execute(const ProfileArguments& arguments, Palette palette) {
  check(arguments);
  if (arguments.html) require_page_or_nothing(*arguments.html);
  if (arguments.scaling) return execute_scaling(arguments, palette);
  if (const auto length = arguments.generation.length()) {
    return execute_generation(arguments, *length, palette);
  }
  const ProfileView& view = arguments.view;
  const Profile profile = profile_of(arguments.files, arguments.request, arguments.profile);
  std::optional<ProfileComparison> comparison;
  if (arguments.against) {
    const Profile baseline = profile_of({*arguments.against}, arguments.request,
                                        {.runs = arguments.profile.runs, .limits = profile.limits});
    comparison = compare_profiles(profile, baseline, view.module_depth);
  }
  if (arguments.html) {
    ModelRequest request = arguments.request;
    request.path = arguments.files.front();
    write_html_file(*arguments.html, examined_page(request, profile));
  }

  if (arguments.json) {
    return comparison ? comparison_json(*comparison) : profile_json(profile, view.module_depth);
  }
  if (arguments.csv) {
    print_warnings(profile);
    return profile_csv(profile, view);
  }
  const std::string text =
      comparison ? comparison_text(*comparison, view.grouping.value_or(Grouping::kOperator),
                                   palette, view.most_rows)
                 : profile_text(profile, view, palette);
  return with_page_named(text, arguments);
}

/// Those of a command that runs a model, but for its file.
std::vector<Option> run_options(ProfileArguments& arguments) {
  std::vector<Option> options = arguments.options(arguments.generation.options({
      count_option("--runs",
                   fmt::format("Runs, the first included (default: {}, or {} of a prompt)",
                               kUsualProfileRuns, kUsualPromptRuns),
                   kMostCount, arguments.profile.runs),
      arguments.data_option(),
      {"--scaling", "", "Measure and predict the speed-up with more threads, and what limits it",
       [&arguments](const std::string&) { arguments.scaling = true; }},
      {"--trace", "FILE", "Also write a Chrome trace to this new file",
       [&arguments](const std::string& path) { arguments.profile.trace = path; }},
  }));
  std::erase_if(options, [&](const Option& option) {
    return option.name == arguments.model_option().name ||
           option.name == arguments.json_option().name;
  });
  for (Option& option : options) {
    option.set = [&arguments, name = option.name,
                  set = std::move(option.set)](const std::string& value) {
      arguments.run_option = name;
      set(value);
    };
  }
  return options;
}

}  // namespace

Command profile_command() {
  const auto arguments = std::make_shared<ProfileArguments>();
  ProfileView& view = arguments->view;
  std::vector<Option> options = {
      {"MODEL", "", "The ONNX file to run, or one or more saved traces",
       [arguments](const std::string& path) { arguments->files.push_back(path); }, true},
      choice_option("--by", kGroupingNames, "Show only the table of operators, nodes or modules",
                    [&view](size_t by) { view.grouping = static_cast<Grouping>(by); }),
      count_option(
          "--depth",
          fmt::format("Parts of a name that make a module (default: {})", view.module_depth),
          kMostCount, view.module_depth),
      count_option(
          "--top",
          fmt::format("Rows of a table before one for the rest (default: {})", view.most_rows),
          kMostCount, view.most_rows),
      {"--against", "FILE", "Compare with this model or trace",
       [arguments](const std::string& path) { arguments->against = path; }},
      {"--html", "FILE", "Also write the profile as a page",
       [arguments](const std::string& path) { arguments->html = path; }},
      {"--csv", "", "Print every row as CSV instead of text",
       [arguments](const std::string&) { arguments->csv = true; }},
      arguments->json_option(),
  };
  for (Option& option : run_options(*arguments)) options.push_back(std::move(option));
  return {.name = "profile",
          .help = "Show where the time goes, in a model or a saved trace",
          .options = std::move(options),
          .execute = [arguments](Palette palette) { return execute(*arguments, palette); }};
}

}  // namespace pellucid::cli
