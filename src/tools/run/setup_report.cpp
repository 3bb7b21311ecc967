#include "tools/run/setup_report.h"

#include <set>
#include <vector>

#include <fmt/core.h>

#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "graph/precision.h"

namespace pellucid {
namespace {

std::string source_text(const PreparedInput& input) {
  if (!input.generated.empty()) return "generated: " + input.generated;
  std::string source = input.file.empty() ? "given" : "from " + input.file;
  if (input.converted_from == ElementType::kUndefined) return source;
  return fmt::format("{}, converted from {}", source, name_of(input.converted_from));
}

/// "batch = 1, axis 2 of x = 224".
std::string defaults_text(const std::vector<PreparedInput>& inputs) {
  std::string text;
  std::set<std::string> said;
  for (const PreparedInput& input : inputs) {
    for (const auto& [axis, name, size] : input.defaulted) {
      const std::string label =
          name.empty() ? fmt::format("axis {} of {}", axis, input.name) : name;
      if (said.insert(label).second) {
        text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", label, size);
      }
    }
  }
  return text;
}

/// "--shape x=1x3", for the first input that has a default.
std::string shape_option_text(const std::vector<PreparedInput>& inputs) {
  for (const PreparedInput& input : inputs) {
    if (input.defaulted.empty()) continue;
    std::string sizes;
    const Tensor* item = &input.tensor;
    while (kContainers.contains(item->type())) item = &item->items().front();
    for (const int64_t size : item->shape()) {
      sizes += fmt::format("{}{}", sizes.empty() ? "" : "x", size);
    }
    return fmt::format("--shape {}={}", input.name, sizes);
  }
  return "";
}

void write_input(JsonWriter& json, const PreparedInput& input) {
  json.object([&] {
    json.key("name").value(input.name);
    json.key("type").value(name_of(input.tensor.type()));
    json.key("shape").array(input.tensor.shape());
    if (!input.generated.empty()) json.key("generated").value(input.generated);
    if (!input.file.empty()) json.key("file").value(input.file);
    if (input.converted_from != ElementType::kUndefined) {
      json.key("converted_from").value(name_of(input.converted_from));
    }
    json.key("defaulted").array(input.defaulted, [&](const DefaultedDimension& dimension) {
      json.object([&] {
        json.key("axis").value(dimension.axis);
        json.key("name").value(dimension.name);
        json.key("size").value(dimension.size);
      });
    });
  });
}

}  // namespace

std::string version_text(const Installation& installation) {
  return fmt::format("pellucid {} ({}, {})\n", installation.version, installation.instruction_set,
                     counted(installation.threads, "thread"));
}

std::string engine_text(const Setup& setup) {
  const std::string processor =
      fmt::format("{}, {}{}", setup.instruction_set, counted(setup.threads, "thread"),
                  setup.precision == Precision::kFast ? ", fast precision" : "");
  if (setup.device.empty()) return fmt::format("{}, optimization level {}", processor, setup.level);
  return fmt::format("{} in {}, optimization level {}; on the CPU: {}", setup.device,
                     setup.uses_tf32 ? "TF32" : "float32", setup.level, processor);
}

std::string input_text(const PreparedInput& input) {
  const ElementType type = input.tensor.type();
  const std::string shape = kContainers.contains(type) ? "" : " " + to_string(input.tensor.shape());
  return fmt::format("{}: {}{}, {}", input.name, name_of(type), shape, source_text(input));
}

std::string busy_text(const Setup& setup) {
  if (setup.waiting_share == 0) return "";
  return fmt::format(
      "the machine was too busy to trust these times: threads waited {:.0f}% of it for a core",
      100 * setup.waiting_share);
}

Table setup_table(const Setup& setup) {
  Table table({{.emphasis = Emphasis::kFaint}, {}});
  table.add_row(
      {"model", fmt::format("{}, loaded in {}", setup.model, duration_text(setup.load_time))});
  table.add_row({"engine", engine_text(setup)});
  if (const size_t used = setup.samples.size(); used > 0) {
    table.add_row({"data", fmt::format("{}{} in {}; the first has",
                                       used < setup.sample_count ? fmt::format("{} of ", used) : "",
                                       counted(static_cast<int64_t>(setup.sample_count), "sample"),
                                       setup.data)});
  }
  for (const PreparedInput& input : setup.inputs) table.add_row({"input", input_text(input)});
  if (const std::string defaults = defaults_text(setup.inputs); !defaults.empty()) {
    table.add_row(
        {"default", fmt::format("{} (as with {})", defaults, shape_option_text(setup.inputs))});
  }
  if (setup.planning && *setup.planning > 0) {
    table.add_row({"planning", duration_text(*setup.planning) +
                                   " a run in the warm-up, while all shapes are new"});
  }
  if (setup.waiting_share > 0) table.add_row({"warning", busy_text(setup)}, Emphasis::kRemoved);
  return table;
}

void write_setup(JsonWriter& json, const Setup& setup) {
  json.key("model").value(setup.model);
  json.key("instruction_set").value(setup.instruction_set);
  if (!setup.device.empty()) {
    json.key("device").value(setup.device);
    json.key("tf32").value(setup.uses_tf32);
  }
  json.key("threads").value(setup.threads);
  json.key("level").value(setup.level);
  json.key("precision").value(name_of(setup.precision));
  json.key("load_us").thousandths(setup.load_time);
  json.key("inputs").array(setup.inputs,
                           [&](const PreparedInput& input) { write_input(json, input); });
  if (!setup.samples.empty()) {
    json.key("data").value(setup.data);
    json.key("samples").value(setup.samples.size());
  }
  if (setup.planning) json.key("planning_us").thousandths(*setup.planning);
  if (setup.waiting_share > 0) json.key("waiting_share").value(setup.waiting_share);
}

void write_ratio(JsonWriter& json, const Ratio& ratio) {
  json.object([&] {
    json.key("value").value(ratio.value);
    if (ratio.interval) {
      json.key("interval").array(std::vector{ratio.interval->low, ratio.interval->high});
    } else {
      json.key("interval").null();
    }
    json.key("within_noise").value(ratio.is_within_noise());
  });
}

std::string duration_text(Tick duration) {
  const double milliseconds = static_cast<double>(duration) / 1e6;
  int decimals = 0;
  for (Tick least = 100'000'000; duration < least && decimals < 6; least /= 10) ++decimals;
  return fmt::format("{:.{}f} ms", milliseconds, decimals);
}

}  // namespace pellucid
