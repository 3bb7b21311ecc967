#include "profile/trace_format.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "core/json_writer.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"

namespace pellucid {
namespace {

struct Event {
  /// Null for an event of the session, which has `name` instead.
  const StepInfo* step = nullptr;
  std::string_view name;
  Tick start = 0;
  Tick end = 0;
  int64_t thread = 0;
  int64_t run = 0;
};

constexpr std::string_view kDroppedEvents = "events_dropped";

/// In order of their ends, as ONNX Runtime writes them.
std::vector<Event> events_of(const Timeline& timeline) {
  std::vector<Event> events;
  events.reserve(timeline.phases.size());
  for (const Phase& phase : timeline.phases) {
    events.push_back({nullptr, phase.name, phase.start, phase.end, phase.thread});
  }
  int64_t number = 0;
  for (const Timeline::Run& run : timeline.runs) {
    for (const Span& span : run.spans) {
      events.push_back(
          {span.step, "SequentialExecutor::Execute", span.start, span.end, run.thread, number});
    }
    events.push_back({nullptr, "model_run", run.start, run.end, run.thread, number});
    ++number;
  }
  std::stable_sort(events.begin(), events.end(),
                   [](const Event& a, const Event& b) { return a.end < b.end; });
  if (timeline.dropped_events > 0) {
    const Tick last = events.empty() ? timeline.origin : events.back().end;
    events.push_back({nullptr, kDroppedEvents, last, last, system::thread_id()});
  }
  return events;
}

size_t bytes_of(const TensorInfo& tensor) {
  return byte_size_of(tensor.type, element_count(tensor.shape));
}

void write_types_and_shapes(JsonWriter& json, std::vector<TensorInfo> tensors) {
  std::erase_if(tensors, [](const TensorInfo& t) { return t.type == ElementType::kUndefined; });
  json.array(tensors, [&](const TensorInfo& tensor) {
    json.object([&] { json.key(onnx_name_of(tensor.type)).array(tensor.shape); });
  });
}

void write_step_arguments(JsonWriter& json, const StepInfo& step, int64_t run) {
  size_t activation_bytes = 0;
  size_t parameter_bytes = 0;
  size_t output_bytes = 0;
  for (const TensorInfo& input : step.inputs) {
    (input.constant ? parameter_bytes : activation_bytes) += bytes_of(input);
  }
  for (const TensorInfo& output : step.outputs) output_bytes += bytes_of(output);

  // ONNX Runtime's, which writes its numbers as strings.
  json.key("op_name").value(step.op_type);
  json.key("provider").value(step.provider);
  json.key("node_index").value(std::to_string(step.node_index));
  json.key("activation_size").value(std::to_string(activation_bytes));
  json.key("parameter_size").value(std::to_string(parameter_bytes));
  json.key("output_size").value(std::to_string(output_bytes));
  write_types_and_shapes(json.key("input_type_shape"), step.inputs);
  write_types_and_shapes(json.key("output_type_shape"), step.outputs);
  json.key("thread_scheduling_stats").value("");

  json.key("domain").value(step.domain);
  json.key("run").value(run);
  json.key("kernel").value(step.kernel);
  if (step.arithmetic) json.key("precision").value(name_of(*step.arithmetic));
  json.key("source_nodes").array(step.source_nodes);
  if (!step.attributes.empty()) json.key("attributes").value(step.attributes);
  if (step.parts.empty()) return;
  json.key("parts").array(step.parts, [&](const StepPart& part) {
    json.object([&] {
      json.key("name").value(part.name);
      json.key("op_name").value(part.op_type);
      json.key("domain").value(part.domain);
      json.key("node_index").value(std::to_string(part.node_index));
      json.key("share").value(part.share);
    });
  });
}

void write_event(JsonWriter json, const Event& event, const Timeline& timeline, int64_t process) {
  const bool is_node = event.step != nullptr;
  json.object([&] {
    json.key("cat").value(is_node ? "Node" : "Session");
    json.key("pid").value(process);
    json.key("tid").value(event.thread);
    json.key("dur").thousandths(event.end - event.start);
    json.key("ts").thousandths(event.start - timeline.origin);
    json.key("ph").value("X");
    json.key("name").value(is_node ? event.step->name + "_kernel_time" : event.name);
    json.key("args").object([&] {
      if (is_node) write_step_arguments(json, *event.step, event.run);
      if (event.name == kDroppedEvents) json.key("count").value(timeline.dropped_events);
    });
  });
}

}  // namespace

void format_trace(const Timeline& timeline, const system::Sink& sink) {
  const std::vector<Event> events = events_of(timeline);
  const int64_t process = system::process_id();
  sink("[\n");
  std::string line;
  for (const Event& event : events) {
    line.clear();
    write_event(JsonWriter(line), event, timeline, process);
    line += &event == &events.back() ? "\n" : ",\n";
    sink(line);
  }
  sink("]\n");
}

}  // namespace pellucid
