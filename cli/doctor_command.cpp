#include <memory>

#include "command.h"
#include "options.h"
#include "tools/doctor/diagnosis.h"
#include "tools/doctor/doctor_report.h"

namespace pellucid::cli {
namespace {

struct DoctorArguments : ModelArguments {
  GenerationArguments generation;
};

std::string doctor(const DoctorArguments& arguments, Palette palette) {
  if (const auto length = arguments.generation.length()) {
    const GenerationExamination examination = examine_generation(arguments.request, *length);
    return arguments.json ? doctor_json(examination) : doctor_text(examination, palette);
  }
  const Examination examination = examine_model(arguments.request);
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
      .options = arguments->options(arguments->generation.options({})),
      .execute = [arguments](Palette palette) { return doctor(*arguments, palette); },
  };
}

}  // namespace pellucid::cli
