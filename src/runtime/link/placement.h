#pragma once

#include <cstddef>
#include <vector>

namespace pellucid {

/// Which of a run's inputs lie on the program's device, and which results are to be left there.
/// Strings and containers stay on the host whatever it says.
struct Placement {
  /// By position. Those beyond the end are on the host.
  std::vector<bool> inputs;
  std::vector<bool> outputs;

  bool operator==(const Placement&) const = default;

  bool has_input(size_t position) const { return position < inputs.size() && inputs[position]; }
  bool has_output(size_t position) const { return position < outputs.size() && outputs[position]; }
};

}  // namespace pellucid
