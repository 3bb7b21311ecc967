#include "profile/trace_reader.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <fmt/core.h>

#include "profile/trace_runs.h"
#include "profile/trace_scanner.h"

namespace pellucid {
namespace {

constexpr std::string_view kNodeSuffix = "_kernel_time";
constexpr std::string_view kUnknownOperator = "(unknown)";
constexpr int64_t kOnnxRuntimeEventLimit = 1'000'000;

enum class EventKind { kNode, kRun, kLoad, kDropped, kGpuKernel, kOther };

/// The name decides where it can, since tools that convert traces change the other members.
EventKind kind_of(const TraceEvent& event) {
  const std::string_view name = event.name;
  if (event.category == "Kernel") return EventKind::kGpuKernel;
  if (name.ends_with("_fence_before") || name.ends_with("_fence_after")) return EventKind::kOther;
  if (event.category == "Node" || name.ends_with(kNodeSuffix)) return EventKind::kNode;
  if (name == "model_run") return EventKind::kRun;
  if (name == "events_dropped") return EventKind::kDropped;
  if (name.starts_with("model_loading_") || name == "session_initialization") {
    return EventKind::kLoad;
  }
  return EventKind::kOther;
}

/// Releases before 1.14 have `graph_index`.
std::string_view index_key(const TraceEvent& event) {
  return event.argument("node_index").empty() ? "graph_index" : "node_index";
}

/// A trace has only the names.
StepKind kind_by_names(const StepInfo& step) {
  if (step.domain == kCopyDomain && step.op_type == kLayoutCopy) return StepKind::kLayoutCopy;
  for (const std::string_view transfer : {kCopyFromHost, kCopyToHost, kCopyOnDevice}) {
    if (step.op_type == transfer) return StepKind::kTransfer;
  }
  for (const StepKind kind : {StepKind::kElementwise, StepKind::kReference, StepKind::kSubgraph,
                              StepKind::kView, StepKind::kPlanned, StepKind::kEmpty}) {
    if (step.kernel == kernel_name_of(kind)) return kind;
  }
  return StepKind::kCompute;
}

std::optional<Arithmetic> arithmetic_named(std::string_view name) {
  const auto* const found = std::ranges::find(kArithmeticNames, name);
  if (found == kArithmeticNames.end()) return std::nullopt;
  return static_cast<Arithmetic>(found - kArithmeticNames.begin());
}

StepInfo describe_step(const TraceEvent& event) {
  std::string_view name = event.name;
  if (name.ends_with(kNodeSuffix)) name.remove_suffix(kNodeSuffix.size());
  StepInfo step;
  step.name = name;
  step.op_type = event.argument("op_name");
  if (step.op_type.empty()) step.op_type = kUnknownOperator;
  step.domain = event.argument("domain");
  step.node_index = static_cast<int>(
      std::min<int64_t>(event.count(index_key(event)), std::numeric_limits<int>::max()));
  step.source_nodes = parse_string_list(event.argument("source_nodes"));
  step.parts = parse_parts(event.argument("parts"));
  step.attributes = event.argument("attributes");
  step.kernel = event.argument("kernel");
  step.arithmetic = arithmetic_named(event.argument("precision"));
  step.kind = kind_by_names(step);
  step.provider = event.argument("provider");
  step.inputs = parse_tensor_list(event.argument("input_type_shape"));
  step.outputs = parse_tensor_list(event.argument("output_type_shape"));
  step.weight_bytes = event.count("parameter_size");
  step.bytes = step.weight_bytes + event.count("activation_size") + event.count("output_size");
  return step;
}

/// Describes each node once, at an address that stays.
class StepCatalog {
 public:
  const StepInfo* step_of(const TraceEvent& event) {
    const std::string_view op_type = event.argument("op_name");
    key_ = event.name;
    for (const std::string_view part :
         {op_type, event.argument("domain"), event.argument("kernel"), event.argument("precision"),
          event.argument(index_key(event))}) {
      key_.append(1, '\0').append(part);
    }
    StepInfo*& step = by_key_[key_];
    if (step != nullptr) return step;

    // Events without arguments share the description of those of the same name that have them.
    StepInfo*& namesake = by_name_[std::string(event.name)];
    if (namesake == nullptr) return step = namesake = add(describe_step(event));
    if (op_type.empty()) return step = namesake;
    if (namesake->op_type != kUnknownOperator) return step = add(describe_step(event));
    *namesake = describe_step(event);
    return step = namesake;
  }

  const std::vector<std::shared_ptr<const StepTable>>& tables() const { return tables_; }

  int64_t unknown_operators() const {
    return std::ranges::count(by_name_, kUnknownOperator, [](const auto& entry) {
      return std::string_view(entry.second->op_type);
    });
  }

 private:
  static constexpr size_t kTableSize = 256;

  StepInfo* add(StepInfo step) {
    if (!last_table_ || last_table_->size() == kTableSize) {
      last_table_ = std::make_shared<StepTable>();
      last_table_->reserve(kTableSize);
      tables_.push_back(last_table_);
    }
    return &last_table_->emplace_back(std::move(step));
  }

  std::string key_;
  std::unordered_map<std::string, StepInfo*> by_key_;
  std::unordered_map<std::string, StepInfo*> by_name_;
  std::shared_ptr<StepTable> last_table_;
  std::vector<std::shared_ptr<const StepTable>> tables_;
};

struct EventCounts {
  int64_t all = 0;
  int64_t nodes = 0;
  int64_t gpu_kernels = 0;
  int64_t untimed = 0;
  int64_t dropped = 0;
};

std::string some(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::vector<std::string> warnings_of(const TraceRepairs& repairs, const EventCounts& counts,
                                     const RunAssembler& assembler, const StepCatalog& steps) {
  std::vector<std::string> warnings;
  const auto warn = [&](int64_t count, std::string_view noun,
                        fmt::format_string<std::string> text) {
    if (count > 0) warnings.push_back(fmt::format(text, some(count, noun)));
  };
  if (repairs.cut_short) warnings.emplace_back("the file is cut short; only complete runs count");
  warn(repairs.raw_strings, "event", "repaired unescaped quotes or backslashes in {}");
  warn(repairs.trailing_commas, "place", "repaired a trailing comma in {}");
  if (repairs.skipped > 0) {
    warnings.push_back(fmt::format("skipped text that is not a valid event in {}, first at '{}'",
                                   some(repairs.skipped, "place"), repairs.first_skipped));
  }
  warn(counts.untimed, "event", "left out {} without a valid ts and dur");
  warn(assembler.stray_events(), "node event", "left out {} outside any complete run");
  warn(steps.unknown_operators(), "node", "op_name is missing for {}, listed as (unknown)");
  warn(counts.dropped, "later event", "the trace was full, and lacks {}");
  if (counts.all == kOnnxRuntimeEventLimit && counts.dropped == 0) {
    warnings.emplace_back("ONNX Runtime stops recording at 1,000,000 events, as this trace does");
  }
  warn(counts.gpu_kernels, "GPU kernel event",
       "left out {}: a node's time is the host's, which may only launch the work");
  if (assembler.saw_parallel_nodes()) {
    warnings.emplace_back("nodes ran in parallel, so their times may add up to more than the run");
  }
  return warnings;
}

std::string_view why_no_runs(const TraceScanner& scanner, const EventCounts& counts, bool loaded) {
  if (scanner.is_blank()) {
    return "the file is empty. A trace is written by end_profiling() or when its session is "
           "destroyed, so the process is probably still running, or was killed before that";
  }
  if (counts.untimed > 0) return "there is no complete run: events lack a valid ts and dur";
  if (scanner.repairs().cut_short) {
    return "there is no complete run: the file is cut short before the first model_run event";
  }
  if (counts.nodes > 0) {
    return "there are nodes, but no complete run (no model_run event). Profiling probably ended, "
           "or reached its limit on events, during the first run";
  }
  if (loaded) {
    return "there are no runs: the model was loaded, but never run while profiling was on. Call "
           "run() before end_profiling()";
  }
  if (counts.all > 0) {
    return "there are no runs (no model_run event). It is probably the trace of a program other "
           "than Pellucid or ONNX Runtime";
  }
  return "there are no runs, nor any other event. Either nothing was run while profiling was on, "
         "or this is not a trace, which is a JSON list of events";
}

}  // namespace

TraceSummary read_trace(const std::string& path,
                        const std::function<void(const RunRecord&, bool is_first)>& take_run) {
  TraceSummary summary;
  EventCounts counts;
  StepCatalog steps;
  RunAssembler assembler([&](RunRecord& record, bool is_first) {
    if (record.tables.size() != steps.tables().size()) record.tables = steps.tables();
    ++summary.runs;
    take_run(record, is_first);
  });
  TraceScanner scanner(path);
  while (const TraceEvent* event = scanner.next()) {
    const EventKind kind = kind_of(*event);
    if (!event->name.empty()) ++counts.all;
    if (kind == EventKind::kOther) continue;
    if (kind == EventKind::kGpuKernel) {
      ++counts.gpu_kernels;
    } else if (kind == EventKind::kDropped) {
      counts.dropped = std::max(counts.dropped, event->count("count"));
    } else if (!event->start || event->duration.value_or(-1) < 0) {
      ++counts.untimed;
    } else if (kind == EventKind::kLoad) {
      summary.loads.push_back({std::string(event->name), *event->duration});
    } else {
      const bool is_node = kind == EventKind::kNode;
      if (is_node) ++counts.nodes;
      assembler.add(is_node ? steps.step_of(*event) : nullptr, *event->start,
                    *event->start + *event->duration, event->process, event->thread);
    }
  }
  assembler.finish();
  summary.warnings = warnings_of(scanner.repairs(), counts, assembler, steps);
  if (summary.runs == 0) summary.why_no_runs = why_no_runs(scanner, counts, !summary.loads.empty());
  return summary;
}

}  // namespace pellucid
