#include <memory>

#include "command.h"
#include "options.h"
#include "tools/doctor/diagnosis.h"
#include "tools/doctor/doctor_report.h"

namespace pellucid::cli {

Command doctor_command() {
  const auto arguments = std::make_shared<ModelArguments>();
  return {
      .name = "doctor",
      .help = "Find what makes a model slow or wrong, and say what to do about it",
      .options = arguments->options({}),
      .execute =
          [arguments](Palette palette) {
            const Examination examination = examine_model(arguments->request);
            const std::vector<Finding> findings = diagnose(examination);
            return arguments->json ? doctor_json(examination, findings)
                                   : doctor_text(examination, findings, palette);
          },
  };
}

}  // namespace pellucid::cli
