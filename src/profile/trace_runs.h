#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "profile/run_record.h"

namespace pellucid {

/// Finds which of a trace's node events belong to which run, and which lie within others.
///
/// It works on batches of events. Within a batch their order does not matter; a longer trace must
/// be in order of their starts or of their ends.
class RunAssembler {
 public:
  /// Takes a run, without its tables, and whether it is the first of its process.
  using Sink = std::function<void(RunRecord&, bool is_first)>;
  static constexpr size_t kBatch = size_t{1} << 20;

  explicit RunAssembler(Sink sink, size_t batch = kBatch) : sink_(std::move(sink)), batch_(batch) {}

  /// A null `step` stands for a whole run.
  void add(const StepInfo* step, Tick start, Tick end, std::string_view process,
           std::string_view thread);
  void finish() { flush(true); }

  /// Node events outside every complete run.
  int64_t stray_events() const { return stray_events_; }
  /// Whether a run had nodes on more than one thread.
  bool saw_parallel_nodes() const { return saw_parallel_nodes_; }

 private:
  struct Event {
    const StepInfo* step = nullptr;
    Tick start = 0;
    Tick end = 0;
    uint32_t process = 0;
    /// No two processes share one.
    uint32_t thread = 0;
  };

  void flush(bool is_last);
  /// For each event, the position of its run.
  std::vector<size_t> find_runs() const;
  void emit(const Event& run, std::span<size_t> members);
  void append_nested(std::span<const size_t> members);

  Sink sink_;
  size_t batch_;
  size_t carried_ = 0;
  std::vector<Event> events_;
  std::map<std::string, uint32_t, std::less<>> processes_;
  std::map<std::pair<uint32_t, std::string>, uint32_t> threads_;
  std::set<uint32_t> processes_run_;
  RunRecord record_;
  int64_t stray_events_ = 0;
  bool saw_parallel_nodes_ = false;
};

}  // namespace pellucid
