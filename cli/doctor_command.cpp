#include <memory>
#include <optional>

#include "command.h"
#include "core/fail.h"
#include "options.h"
#include "tools/doctor/diagnosis.h"
#include "tools/doctor/doctor_page.h"
#include "tools/doctor/doctor_report.h"
#include "tools/render/html.h"

namespace pellucid::cli {
namespace {

constexpr int kMostBudget = 86'400;

struct DoctorArguments : ModelArguments {
  GenerationArguments generation;
  int budget = kUsualBudgetSeconds;
  std::optional<std::string> html;
};

std::string doctor(const DoctorArguments& arguments, Palette palette) {
  if (const auto length = arguments.generation.length()) {
    if (arguments.html)
      fail(ErrorKind::kInvalidArgument,
           "with --generate, `pellucid profile --html` writes the page");
    const GenerationExamination examination = examine_generation(arguments.request, *length);
    return arguments.json ? doctor_json(examination) : doctor_text(examination, palette);
  }
  if (arguments.html) require_page_or_nothing(*arguments.html);
  const Examination examination =
      examine_model(arguments.request, Tick{arguments.budget} * 1'000'000'000);
  if (arguments.html) write_html_file(*arguments.html, examined_page(examination));
  const std::vector<Finding> findings = diagnose(examination);
  return arguments.json ? doctor_json(examination, findings)
                        : doctor_text(examination, findings, palette);
}

}  // namespace

Command doctor_command() {
  const auto arguments = std::make_shared<DoctorArguments>();
  return {
      .name = "doctor",
      .help = "Find what makes a model slow or wrong, and say what to do about it",
      .options = arguments->options(arguments->generation.options({
          count_option(
              "--budget",
              fmt::format("Seconds for trying remedies (default: {})", kUsualBudgetSeconds),
              kMostBudget, arguments->budget),
          arguments->data_option(),
          {"--html", "FILE", "Also write the profile, the findings and the remedies as a page",
           [arguments](const std::string& path) { arguments->html = path; }},
      })),
      .execute = [arguments](Palette palette) { return doctor(*arguments, palette); },
  };
}

}  // namespace pellucid::cli
