#include "tools/profile/saved_profile.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <system_error>
#include <utility>

#include "core/fail.h"
#include "core/system/system.h"
#include "formats/lookalikes.h"
#include "formats/stored_tensor.h"
#include "profile/trace_reader.h"
#include "profile/trace_scanner.h"
#include "tools/profile/profile_collector.h"

namespace pellucid {
namespace {

/// The mean of each phase over the sessions that have it.
std::vector<LoadTime> mean_loads(const std::vector<TraceSummary::Load>& loads) {
  std::vector<LoadTime> means;
  std::map<std::string, std::pair<double, int64_t>> sums;
  for (const auto& [name, duration] : loads) {
    auto& [sum, count] = sums[name];
    if (count++ == 0) means.push_back({name, 0});
    sum += static_cast<double>(duration);
  }
  for (LoadTime& mean : means) {
    const auto [sum, count] = sums[mean.name];
    mean.duration = static_cast<Tick>(sum / static_cast<double>(count));
  }
  return means;
}

void refuse_model_in_json(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return;
  const system::MappedFile file(path);
  try {
    fail_if_model_as_text(as_text(file.bytes()));
  } catch (const Error& error) {
    rethrow_in(path, error);
  }
}

}  // namespace

bool looks_like_trace(const std::string& path) {
  std::string name = path;
  for (char& letter : name) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  if (name.ends_with(".json") || name.ends_with(".json.gz")) return true;
  std::error_code ignored;
  try {
    return std::filesystem::is_regular_file(path, ignored) && begins_as_json(path);
  } catch (const Error&) {
    return false;  // The reader of models has the better guess at what an archive holds.
  }
}

Profile read_traces(const std::vector<std::string>& paths) {
  if (paths.empty()) fail(ErrorKind::kInvalidArgument, "no trace was named");
  ProfileCollector collector;
  std::vector<TraceSummary::Load> loads;
  std::vector<std::string> warnings;
  bool has_runs = false;
  for (const std::string& path : paths) {
    refuse_model_in_json(path);
    const TraceSummary summary = read_trace(path, [&](const RunRecord& record, bool is_first) {
      if (is_first) collector.begin_source();
      collector.add_run(record);
    });
    if (summary.runs == 0) {
      warnings.push_back(path + ": " + summary.why_no_runs);
      continue;
    }
    has_runs = true;
    for (const std::string& warning : summary.warnings) {
      warnings.push_back(fmt::format("{}: {}", path, warning));
    }
    loads.insert(loads.end(), summary.loads.begin(), summary.loads.end());
  }
  if (!has_runs) {
    fail(ErrorKind::kInvalidFile, "{}{}", warnings.front(),
         paths.size() > 1 ? ". None of the other traces has a run either" : "");
  }
  Profile profile = collector.profile();
  profile.sources = paths;
  profile.load = mean_loads(loads);
  profile.warnings.insert(profile.warnings.begin(), warnings.begin(), warnings.end());
  return profile;
}

}  // namespace pellucid
