#include "tools/optimize/optimize_report.h"

#include <map>

#include <fmt/core.h>

#include "core/json_writer.h"
#include "tools/render/quantities.h"
#include "tools/render/table.h"

namespace pellucid {
namespace {

std::string bytes_text(size_t bytes) { return scaled_text(static_cast<double>(bytes), "B"); }

std::string heading_text(const OptimizeResult& result, Palette palette) {
  const auto& [before, after, passes, data_path, flushed] = result.optimization;
  Table table({{.emphasis = Emphasis::kFaint}, {}});
  table.add_row({"model", fmt::format("{}, optimization level {}", result.model, result.level)});
  table.add_row({"nodes", fmt::format("{} → {}", before.nodes, after.nodes)});
  table.add_row({"weights", fmt::format("{} → {}", bytes_text(before.initializer_bytes),
                                        bytes_text(after.initializer_bytes))});
  if (flushed) table.add_row({"flushed", counted(*flushed, "subnormal weight")});
  table.add_row({"saved", result.file.empty() ? "nowhere (name a file with -o)" : result.file});
  if (!data_path.empty()) table.add_row({"data", data_path});
  return table.render(palette);
}

/// "-2 Conv, -2 Relu, +2 FusedConv".
std::string changes_text(const PassReport& pass) {
  std::string text;
  for (const bool added : {false, true}) {
    for (const auto& [op_type, change] : pass.node_changes) {
      if ((change > 0) != added) continue;
      text += fmt::format("{}{:+} {}", text.empty() ? "" : ", ", change, op_type);
    }
  }
  return text;
}

std::string passes_text(const std::vector<PassReport>& passes, Palette palette) {
  if (passes.empty()) return "";
  Table table({{"pass"}, {"rewrites", Align::kRight}, {"nodes"}});
  for (const PassReport& pass : passes) {
    table.add_row({pass.name, std::to_string(pass.rewrites), changes_text(pass)},
                  pass.rewrites == 0 ? Emphasis::kFaint : Emphasis::kPlain);
  }
  return '\n' + table.render(palette);
}

/// A row for each reason, since a model repeats its blocks.
std::string near_misses_text(const std::vector<PassReport>& passes, Palette palette) {
  Table table({{"left alone by"}, {.title = "at", .most_width = 48}, {"because"}});
  bool any = false;
  for (const PassReport& pass : passes) {
    std::map<std::string, size_t> counts;
    for (const NearMiss& miss : pass.near_misses) ++counts[miss.reason];
    for (const NearMiss& miss : pass.near_misses) {
      const auto count = counts.extract(miss.reason);
      if (count.empty()) continue;
      std::string place = fmt::format("{} ({})", miss.node, miss.op_type);
      if (count.mapped() > 1) place += fmt::format(" and {} more", count.mapped() - 1);
      table.add_row({pass.name, place, miss.reason});
      any = true;
    }
  }
  return any ? '\n' + table.render(palette) : "";
}

void write_size(JsonWriter& json, const GraphSize& size) {
  json.object([&] {
    json.key("nodes").value(size.nodes);
    json.key("initializer_bytes").value(size.initializer_bytes);
  });
}

void write_pass(JsonWriter& json, const PassReport& pass) {
  json.object([&] {
    json.key("name").value(pass.name);
    json.key("rewrites").value(pass.rewrites);
    json.key("node_changes").object([&] {
      for (const auto& [op_type, change] : pass.node_changes) json.key(op_type).value(change);
    });
    json.key("near_misses").array(pass.near_misses, [&](const NearMiss& miss) {
      json.object([&] {
        json.key("node").value(miss.node);
        json.key("op_type").value(miss.op_type);
        json.key("reason").value(miss.reason);
      });
    });
  });
}

}  // namespace

std::string optimize_text(const OptimizeResult& result, Palette palette) {
  const std::vector<PassReport>& passes = result.optimization.passes;
  return heading_text(result, palette) + passes_text(passes, palette) +
         near_misses_text(passes, palette);
}

std::string optimize_json(const OptimizeResult& result) {
  const Optimization& optimization = result.optimization;
  std::string text;
  JsonWriter json(text, 2);
  json.object([&] {
    json.key("model").value(result.model);
    json.key("level").value(result.level);
    if (!result.file.empty()) json.key("file").value(result.file);
    if (!optimization.data_path.empty()) json.key("data_file").value(optimization.data_path);
    if (optimization.flushed_weights) {
      json.key("flushed_weights").value(*optimization.flushed_weights);
    }
    write_size(json.key("before"), optimization.before);
    write_size(json.key("after"), optimization.after);
    json.key("passes").array(optimization.passes,
                             [&](const PassReport& pass) { write_pass(json, pass); });
  });
  return text + '\n';
}

}  // namespace pellucid
