// A profile for other programs: JSON and CSV.

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "tools/generate/generation_report.h"
#include "tools/profile/profile_report.h"
#include "tools/render/csv.h"
#include "tools/render/precision_name.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

std::string_view bound_name(Bound bound) { return bound == Bound::kCompute ? "compute" : "memory"; }

void write_microseconds(JsonWriter& json, double nanoseconds) {
  json.thousandths(std::llround(nanoseconds));
}

void write_times(JsonWriter& json, const Times& times, const Profile& profile) {
  json.key("total_us").thousandths(times.total);
  write_microseconds(json.key("first_us"), times.first);
  if (profile.has_later_runs()) {
    write_microseconds(json.key("mean_us"), times.mean);
  } else {
    json.key("mean_us").null();
  }
}

void write_quartiles(JsonWriter& json, const Times& times) {
  write_microseconds(json.key("median_us"), times.median);
  write_microseconds(json.key("lower_quartile_us"), times.lower_quartile);
  write_microseconds(json.key("upper_quartile_us"), times.upper_quartile);
}

void write_group(JsonWriter& json, const GroupProfile& group, const Profile& profile) {
  json.key("calls").value(group.times.calls);
  if (group.is_estimate) json.key("estimated").value(true);
  write_times(json, group.times, profile);
  if (!profile.limits) return;
  json.key("flops").value(std::llround(group.flops));
  json.key("executed_flops").value(std::llround(group.executed_flops));
  json.key("bytes").value(std::llround(group.bytes));
}

void write_tensors(JsonWriter& json, const std::vector<TensorInfo>& tensors) {
  json.array(tensors, [&](const TensorInfo& tensor) {
    json.object([&] {
      json.key("type").value(name_of(tensor.type));
      json.key("shape").array(tensor.shape);
    });
  });
}

void write_node(JsonWriter& json, const NodeProfile& node, const Profile& profile) {
  const StepInfo& step = node.step;
  json.key("name").value(step.name);
  json.key("op").value(step.op_type);
  json.key("domain").value(step.domain);
  json.key("calls").value(node.times.calls);
  write_times(json, node.times, profile);
  write_quartiles(json, node.times);
  json.key("node_index").value(step.node_index);
  json.key("kernel").value(step.kernel);
  if (step.arithmetic) json.key("precision").value(name_of(*step.arithmetic));
  if (!step.attributes.empty()) json.key("attributes").value(step.attributes);
  json.key("provider").value(step.provider);
  json.key("source_nodes").array(step.source_nodes);
  write_tensors(json.key("inputs"), step.inputs);
  write_tensors(json.key("outputs"), step.outputs);
  if (!profile.limits) return;
  json.key("flops").value(step.flops);
  json.key("executed_flops").value(step.executed_flops);
  json.key("bytes").value(step.bytes);
  if (!node.roofline) return;
  json.key("gflops").value(static_cast<float>(node.roofline->gflops));
  json.key("executed_gflops").value(static_cast<float>(node.roofline->executed_gflops));
  json.key("gbps").value(static_cast<float>(node.roofline->gbps));
  json.key("bound").value(bound_name(node.roofline->bound));
  json.key("level").value(node.roofline->level);
  json.key("efficiency").value(static_cast<float>(node.roofline->efficiency));
}

void write_limits(JsonWriter& json, const MachineLimits& limits) {
  json.key("gflops").value(static_cast<float>(limits.gflops));
  json.key("gflops_by_precision").object([&] {
    json.key(name_of(Arithmetic::kFloat32)).value(static_cast<float>(limits.gflops));
    for (const auto& [arithmetic, gflops] : limits.narrow_gflops) {
      json.key(name_of(arithmetic)).value(static_cast<float>(gflops));
    }
  });
  json.key("levels").array(limits.levels, [&](const MemoryLevel& level) {
    json.object([&] {
      json.key("name").value(level.name);
      if (level.capacity != SIZE_MAX) json.key("bytes").value(level.capacity);
      json.key("gbps").value(static_cast<float>(level.gbps));
    });
  });
}

void write_memory(JsonWriter& json, const MemoryUse& memory, const Profile& profile) {
  json.key("weight_bytes").value(memory.weight_bytes);
  json.key("peak_bytes").value(memory.peak_bytes);
  json.key("highest_peak_bytes").value(memory.highest_peak_bytes);
  json.key("peak_node")
      .value(profile.nodes[profile.typical_run.steps[memory.peak_step].node].step.name);
  json.key("alive_at_peak").array(memory.alive_at_peak, [&](const LiveTensor& tensor) {
    json.object([&] {
      json.key("name").value(tensor.name);
      json.key("bytes").value(tensor.bytes);
      if (tensor.type == ElementType::kUndefined) return;
      json.key("type").value(name_of(tensor.type));
      json.key("shape").array(tensor.shape);
    });
  });
}

void add_titles(CsvWriter& csv, std::initializer_list<std::string_view> titles) {
  for (const std::string_view title : titles) csv.text(title);
}

void add_times(CsvWriter& csv, const Times& times) {
  csv.number(static_cast<double>(times.calls)).number(static_cast<double>(times.total) / 1e3, 3);
  csv.number(times.first / 1e3, 3).number(times.mean / 1e3, 3);
}

std::string tensors_text(const std::vector<TensorInfo>& tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors) {
    text.append(text.empty() ? "" : " ").append(name_of(tensor.type)) += to_string(tensor.shape);
  }
  return text;
}

void add_node_titles(CsvWriter& csv) {
  add_titles(csv, {"node", "op", "domain", "kernel", "inputs", "outputs"});
  add_titles(csv, {"calls", "total_us", "first_us", "mean_us"});
  add_titles(csv, {"median_us", "lower_quartile_us", "upper_quartile_us"});
  add_titles(csv, {"flops", "executed_flops", "bytes", "gflops", "executed_gflops", "gbps"});
  add_titles(csv, {"bound", "level", "efficiency", "precision", "attributes"});
}

void add_node_rows(CsvWriter& csv, const Profile& profile, std::string_view phase) {
  for (const auto& [step, times, roofline] : profile.nodes) {
    if (!phase.empty()) csv.text(phase);
    csv.text(step.name).text(step.op_type).text(step.domain).text(step.kernel);
    csv.text(tensors_text(step.inputs)).text(tensors_text(step.outputs));
    add_times(csv, times);
    csv.number(times.median / 1e3, 3).number(times.lower_quartile / 1e3, 3);
    csv.number(times.upper_quartile / 1e3, 3);
    if (roofline) {
      csv.number(static_cast<double>(step.flops)).number(static_cast<double>(step.executed_flops));
      csv.number(static_cast<double>(step.bytes)).number(roofline->gflops, 2);
      csv.number(roofline->executed_gflops, 2).number(roofline->gbps, 2);
      csv.text(bound_name(roofline->bound)).text(roofline->level).number(roofline->efficiency, 3);
    } else {
      csv.blanks(9);
    }
    csv.text(precision_name(step)).text(step.attributes).end_row();
  }
}

void add_title_row(CsvWriter& csv, Grouping grouping) {
  if (grouping == Grouping::kNode) {
    add_node_titles(csv);
  } else {
    csv.text(grouping == Grouping::kOperator ? "op" : "module");
    if (grouping == Grouping::kOperator) csv.text("domain");
    add_titles(csv, {"calls", "total_us", "first_us", "mean_us"});
    add_titles(csv, {"flops", "executed_flops", "bytes"});
    if (grouping == Grouping::kOperator) csv.text("estimated");
  }
  csv.end_row();
}

/// Each starts with `phase`, unless that is empty.
void add_rows(CsvWriter& csv, const Profile& profile, const ProfileView& view,
              std::string_view phase) {
  if (view.grouping.value_or(Grouping::kNode) == Grouping::kNode) {
    add_node_rows(csv, profile, phase);
    return;
  }
  const bool by_operator = view.grouping == Grouping::kOperator;
  for (const auto& group : by_operator ? profile.operators() : profile.modules(view.module_depth)) {
    if (!phase.empty()) csv.text(phase);
    csv.text(group.name);
    if (by_operator) csv.text(group.domain);
    add_times(csv, group.times);
    if (profile.limits) {
      csv.number(group.flops).number(group.executed_flops).number(group.bytes);
    } else {
      csv.blanks(3);
    }
    if (by_operator) csv.text(group.is_estimate ? "yes" : "");
    csv.end_row();
  }
}

void write_sources(JsonWriter& json, const Profile& profile) {
  if (profile.setup) {
    write_setup(json, *profile.setup);
  } else {
    json.key("traces").array(profile.sources);
  }
  if (profile.trace) json.key("trace").value(*profile.trace);
  json.key("warnings").array(profile.warnings);
}

void write_figures(JsonWriter& json, const Profile& profile, int module_depth) {
  json.key("runs").value(profile.runs.calls);
  write_times(json, profile.runs, profile);
  write_quartiles(json, profile.runs);
  json.key("outside_steps").object([&] { write_times(json, profile.outside_steps, profile); });
  if (profile.setup)
    json.key("planning").object([&] { write_times(json, profile.planning, profile); });
  if (profile.limits) json.key("limits").object([&] { write_limits(json, *profile.limits); });
  if (profile.memory) {
    json.key("memory").object([&] { write_memory(json, *profile.memory, profile); });
  }
  json.key("load").array(profile.load, [&](const LoadTime& phase) {
    json.object([&] {
      json.key("phase").value(phase.name);
      json.key("us").thousandths(phase.duration);
    });
  });
  json.key("ops").array(profile.operators(), [&](const GroupProfile& group) {
    json.object([&] {
      json.key("op").value(group.name);
      json.key("domain").value(group.domain);
      write_group(json, group, profile);
    });
  });
  json.key("precisions").array(profile.precisions(), [&](const GroupProfile& group) {
    json.object([&] {
      json.key("precision").value(group.name);
      write_group(json, group, profile);
    });
  });
  json.key("modules").array(profile.modules(module_depth), [&](const GroupProfile& group) {
    json.object([&] {
      json.key("module").value(group.name);
      write_group(json, group, profile);
    });
  });
  json.key("nodes").array(profile.nodes, [&](const NodeProfile& node) {
    json.object([&] { write_node(json, node, profile); });
  });
}

}  // namespace

std::string profile_csv(const Profile& profile, const ProfileView& view) {
  CsvWriter csv;
  add_title_row(csv, view.grouping.value_or(Grouping::kNode));
  add_rows(csv, profile, view, "");
  return csv.result();
}

std::string profile_csv(const GenerationProfile& profile, const ProfileView& view) {
  CsvWriter csv;
  add_title_row(csv.text("phase"), view.grouping.value_or(Grouping::kNode));
  for (const GenerationPhase phase : kGenerationPhases) {
    add_rows(csv, profile.of(phase), view, name_of(phase));
  }
  return csv.result();
}

std::string profile_json(const Profile& profile, int module_depth) {
  std::string text;
  JsonWriter json(text, 2);
  json.object([&] {
    write_sources(json, profile);
    write_figures(json, profile, module_depth);
  });
  return text + '\n';
}

std::string profile_json(const GenerationProfile& profile, int module_depth) {
  std::string text;
  JsonWriter json(text, 3);
  json.object([&] {
    write_sources(json, profile.prompt);
    write_generation(json, profile.speed);
    for (const GenerationPhase phase : kGenerationPhases) {
      json.key(name_of(phase)).object([&] {
        write_figures(json, profile.of(phase), module_depth);
      });
    }
  });
  return text + '\n';
}

}  // namespace pellucid
