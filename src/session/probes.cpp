#include "session/probes.h"

#include <algorithm>

namespace pellucid {
namespace {

/// Each holds packed weights of its own.
constexpr size_t kMostProbes = 4;

}  // namespace

std::shared_ptr<const Program> Probes::find(const std::vector<std::string>& names,
                                            const Build& build) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(probes_, names, &Probe::names);
  if (found != probes_.end()) {
    probes_.splice(probes_.begin(), probes_, found);
  } else {
    probes_.push_front({names, std::make_shared<const Program>(build())});
    if (probes_.size() > kMostProbes) probes_.pop_back();
  }
  return probes_.front().program;
}

}  // namespace pellucid
