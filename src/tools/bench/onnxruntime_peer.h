#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/system/child_process.h"
#include "pellucid/session.h"
#include "profile/run_record.h"

namespace pellucid {

class JsonWriter;

/// A model in the installed onnxruntime package, in a Python process of its own: that beside this
/// program, as in a virtual environment, or else that on the PATH.
class OnnxruntimePeer {
 public:
  /// Loads the model and runs it on the samples. Throws kUnsupported, with the cause, if the
  /// package is missing or fails.
  OnnxruntimePeer(const std::string& path, std::span<const Feeds> samples, int threads);

  const std::string& version() const { return version_; }
  /// Of loading and the first run.
  Tick start_time() const { return start_time_; }
  size_t added_memory() const { return added_memory_; }
  const std::vector<std::string>& output_names() const { return output_names_; }

  /// Goes round the samples from `first` on, for one run and then until `duration` is over.
  std::deque<Tick> time_runs(size_t first, Tick duration) const;
  /// No tensor at all for an output that is a sequence or a map.
  std::vector<Tensor> outputs(size_t sample) const;
  /// Waits until its threads have stopped spinning.
  void rest() const;

 private:
  void request(std::string_view action, const std::function<void(JsonWriter&)>& arguments = {},
               std::span<const std::string_view> attachments = {}) const;
  void add_sample(const Feeds& feeds) const;
  std::string receive() const;

  system::ChildProcess process_;
  std::string version_;
  Tick start_time_ = 0;
  size_t added_memory_ = 0;
  std::vector<std::string> output_names_;
};

}  // namespace pellucid
