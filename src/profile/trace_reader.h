#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "profile/run_record.h"

namespace pellucid {

/// What a trace holds beside its runs.
struct TraceSummary {
  struct Load {
    std::string name;
    Tick duration = 0;
  };

  int64_t runs = 0;
  /// The likely cause, when there are none.
  std::string why_no_runs;
  std::vector<Load> loads;
  /// What was repaired or left out.
  std::vector<std::string> warnings;
};

/// Streams the complete runs of a trace, ours or ONNX Runtime's, to `take_run`. Each process has a
/// first run. See docs/traces.md.
TraceSummary read_trace(const std::string& path,
                        const std::function<void(const RunRecord&, bool is_first)>& take_run);

}  // namespace pellucid
