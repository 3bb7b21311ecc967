#pragma once

#include <optional>
#include <string>

#include "analysis/setup.h"
#include "profile/totals.h"

namespace pellucid {

struct ProfileOptions {
  /// The first one included.
  int runs = 20;
  /// Where to write the trace. The file must not exist.
  std::optional<std::string> trace;
};

struct ProfileResult {
  Setup setup;
  Totals totals;
  std::optional<std::string> trace;
};

ProfileResult profile_model(const ModelRequest& request, const ProfileOptions& options);

}  // namespace pellucid
