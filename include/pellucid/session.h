#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pellucid/options.h"
#include "pellucid/tensor.h"
#include "pellucid/value_info.h"

namespace pellucid {

class Engine;

/// Input tensors by name.
using Feeds = std::map<std::string, Tensor>;

/// A loaded and optimized model. Several threads may run one session at once.
/// Every function reports failure by throwing Error.
class Session {
 public:
  explicit Session(const std::string& path, const SessionOptions& options = {});
  explicit Session(std::span<const std::byte> model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// The inputs that every run needs.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;

  /// Computes the named values, or all outputs. A name may be that of any value of the model's
  /// graph, also one that the optimizer removed. The results belong to the caller.
  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& outputs = {}) const;

  /// Gets a run's results, or else what it threw. It must not throw itself.
  using Callback = std::function<void(std::vector<Tensor> results, std::exception_ptr error)>;
  /// Queues the same run and returns. Runs start in order, as many at once as there are cores for
  /// their threads, and call back on a thread of their own. They may outlive the session, but not
  /// the program.
  void run_async(Feeds feeds, std::vector<std::string> outputs, Callback callback) const;

  /// Gives the working memory that no run is using back to the system now, rather than later.
  void release_arenas() const;

  /// Records the runs from now on, as SessionOptions::enable_profiling does from the start. Does
  /// nothing while profiling is on.
  void start_profiling();
  /// Stops profiling, writes the trace and returns its path; "" when profiling is off.
  std::string end_profiling();

 private:
  std::shared_ptr<Engine> engine_;
};

}  // namespace pellucid
