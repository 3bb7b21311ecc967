#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pellucid/session.h"
#include "runtime/program.h"
#include "tools/quantize/rewrite/calibration.h"
#include "tools/quantize/rewrite/network.h"

namespace pellucid::quantize {

using Values = std::unordered_map<std::string, Tensor>;

/// What sets a run apart from the float one.
struct Disturbance {
  size_t node = 0;
  /// Takes that node's place.
  const Program* replacement = nullptr;
  /// Values that pass through bytes.
  std::map<std::string, Scaling> roundings;
};

/// Runs a network node by node on the fast kernels. So every value can be seen, and a run can be
/// taken up again at any node without packing a weight anew.
class Stepper {
 public:
  /// `network` must outlive it.
  Stepper(const Network& network, Threads threads);

  /// Every value that is no constant.
  Values run(const Feeds& feeds) const;
  /// The graph's outputs that a disturbance reaches. Only the nodes that it reaches run.
  Values rerun(const Values& plain, const Disturbance& disturbance) const;

  /// Optimizes a part of the network for the inputs that it has in `plain`.
  Program compile(Graph part, const Values& plain) const;

 private:
  const Network& network_;
  ProgramOptions options_;
  std::shared_ptr<const Backend> backend_;
  /// By node; none for those that give constants.
  std::vector<std::optional<Program>> programs_;
};

/// Runs a part on its inputs in `changed`, or else in `plain`.
Values run_part(const Program& part, const Values& plain, const Values& changed = {});

}  // namespace pellucid::quantize
