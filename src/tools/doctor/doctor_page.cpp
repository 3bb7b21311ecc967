#include "tools/doctor/doctor_page.h"

#include <utility>

#include "tools/doctor/diagnosis.h"
#include "tools/doctor/remedy_report.h"
#include "tools/profile/html_profile.h"

namespace pellucid {

std::string examined_page(const Examination& examination) {
  std::vector<Finding> findings = diagnose(examination);
  for (Finding& each : as_findings(examination.remedies)) findings.push_back(std::move(each));
  Profile profile = examination.profile;
  for (std::string& each : caveats_of(examination)) profile.warnings.push_back(std::move(each));
  return html_profile(profile, findings);
}

std::string examined_page(const ModelRequest& request, const Profile& profile) {
  if (!profile.setup) return html_profile(profile, profile_findings(profile));
  return examined_page(examine_profiled(request, profile));
}

std::string examined_page(const ModelRequest& request, const GenerationProfile& profile) {
  const GenerationExamination examination = examine_profiled(request, profile);
  return html_profile(profile, diagnose(examination.prompt), diagnose(examination.steps));
}

}  // namespace pellucid
