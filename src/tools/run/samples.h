#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "pellucid/session.h"
#include "session/signature.h"
#include "tools/run/inputs.h"

namespace pellucid {

/// The user's own inputs for many runs of a model. Shapes may differ from one to the next.
class Samples {
 public:
  /// One for each .npz file in a folder, in the order of their names, or the one that `path` names.
  /// Hidden files, other files and subfolders are passed over. None is read yet.
  static Samples from_files(const Graph& graph, const std::string& path);
  static Samples from_memory(const Graph& graph, std::vector<Feeds> feeds);

  /// At least 1.
  size_t size() const { return names_.size(); }
  /// Its file, or "sample 3".
  const std::string& name(size_t index) const { return names_.at(index); }

  /// Reads a sample, which must give each required input, and keeps nothing of it. Arrays that are
  /// named after no input, such as labels, are left out; nameless ones, as `numpy.savez(file, x)`
  /// writes them, go to the inputs in order. Errors name the sample.
  Feeds read(size_t index) const;
  /// The same with where each input comes from.
  std::vector<PreparedInput> prepared(size_t index) const;

 private:
  explicit Samples(const Graph& graph) : signature_(graph) {}

  Signature signature_;
  std::vector<std::string> names_;
  /// Empty for files.
  std::vector<Feeds> feeds_;
};

/// Reads them in order, up to 1 GiB: a timing holds them all, so that it does not count reading.
void for_each_timed_sample(const Samples& samples, const std::function<void(Feeds)>& visit);

/// Throws kInvalidArgument if the request names single inputs.
void require_only_samples(const InputRequest& request);

}  // namespace pellucid
