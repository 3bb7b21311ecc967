#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/program.h"

namespace pellucid {

/// The programs that compute values other than a model's outputs. Each has a graph of its own,
/// optimized around those values, so that the ordinary program stays as it is. Any thread may call.
class Probes {
 public:
  using Build = std::function<Program()>;

  /// The program whose outputs are `names`; from `build` unless it is among the recent ones.
  std::shared_ptr<const Program> find(const std::vector<std::string>& names, const Build& build);
  /// Does nothing while a probe is being built, rather than hold up the caller's run.
  template <typename Visit>
  void for_each_unless_busy(const Visit& visit) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    for (const Probe& probe : probes_) visit(*probe.program);
  }

 private:
  struct Probe {
    std::vector<std::string> names;
    std::shared_ptr<const Program> program;
  };

  std::mutex mutex_;
  /// The last one used is first.
  std::list<Probe> probes_;
};

}  // namespace pellucid
