#include "tools/run/run_report.h"

#include <cmath>
#include <type_traits>
#include <variant>

#include <fmt/core.h>

#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "tools/render/value_text.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

constexpr size_t kLongestText = 40;

std::string scalar_text(const Scalar& scalar) {
  return std::visit(
      []<typename T>(const T& value) {
        if constexpr (std::is_same_v<T, std::string>) {
          return python_string(cut_short(value, kLongestText));
        } else if constexpr (std::is_floating_point_v<T>) {
          // The sign of a NaN means nothing, and differs between processors.
          return std::isnan(value) ? "nan" : fmt::format("{:.6g}", value);
        } else {
          return fmt::format("{}", value);
        }
      },
      scalar);
}

std::string range_text(const TensorSummary& summary) {
  if (!summary.range) return "all NaN";
  std::string text = scalar_text(summary.range->least) + " to " + scalar_text(summary.range->most);
  if (summary.nan_count > 0) text += fmt::format(", and {} NaN", summary.nan_count);
  return text;
}

std::string form_text(const TensorSummary& summary) {
  const std::string_view type = name_of(summary.type);
  if (summary.type == ElementType::kOptional)
    return summary.size == 0 ? "empty optional" : "optional";
  if (kContainers.contains(summary.type)) return fmt::format("{} of {}", type, summary.size);
  return fmt::format("{} {}", type, to_string(summary.shape));
}

std::string values_text(const TensorSummary& summary) {
  const bool is_map = summary.type == ElementType::kMap;
  const std::vector<Scalar>& values = (is_map ? summary.first_items[1] : summary).first_values;
  std::string text;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) text += ", ";
    if (is_map) text += scalar_text(summary.first_items[0].first_values[i]) + ": ";
    text += scalar_text(values[i]);
  }
  return summary.size > std::ssize(values) ? text + ", …" : text;
}

/// A row for each of the first items of a sequence or an optional.
void add_items(Table& table, const TensorSummary& summary, const std::string& path) {
  for (size_t i = 0; i < summary.first_items.size(); ++i) {
    const TensorSummary& item = summary.first_items[i];
    const std::string label = fmt::format("{}[{}]", path, i);
    const bool is_nested = kContainers.contains(item.type) && item.type != ElementType::kMap;
    const bool has_values = !is_nested && item.size > 0;
    table.add_row({label, form_text(item) + (has_values ? ": " + values_text(item) : "")});
    if (is_nested) add_items(table, item, label);
  }
  if (summary.size > std::ssize(summary.first_items)) table.add_row({path + "…", ""});
}

std::string output_text(const OutputResult& output, Palette palette) {
  const TensorSummary& summary = output.summary;
  Table table({{.emphasis = Emphasis::kFaint}, {}});
  if (summary.type == ElementType::kSequence || summary.type == ElementType::kOptional) {
    add_items(table, summary, "  ");
  } else if (summary.size > 0) {
    if (!kObjectTypes.contains(summary.type)) table.add_row({"  range", range_text(summary)});
    table.add_row({"  values", values_text(summary)});
  }
  if (!output.file.empty()) table.add_row({"  file", output.file});
  return fmt::format("{}: {}\n{}", palette.paint(printable(output.name), Emphasis::kStrong),
                     form_text(summary), table.render(palette));
}

void write_scalar(JsonWriter& json, const Scalar& scalar) {
  std::visit([&](const auto& value) { json.value(value); }, scalar);
}

void write_summary(JsonWriter& json, const TensorSummary& summary) {
  json.key("type").value(name_of(summary.type));
  if (kContainers.contains(summary.type)) {
    const auto write_item = [&](const TensorSummary& item) {
      json.object([&] { write_summary(json, item); });
    };
    json.key("length").value(summary.size);
    if (summary.type != ElementType::kMap) {
      return json.key("first_items").array(summary.first_items, write_item);
    }
    json.key("keys");
    write_item(summary.first_items[0]);
    json.key("values");
    return write_item(summary.first_items[1]);
  }
  json.key("shape").array(summary.shape);
  if (summary.range) {
    write_scalar(json.key("min"), summary.range->least);
    write_scalar(json.key("max"), summary.range->most);
  } else {
    json.key("min").null();
    json.key("max").null();
  }
  json.key("nan_count").value(summary.nan_count);
  json.key("first_values").array(summary.first_values, [&](const Scalar& value) {
    write_scalar(json, value);
  });
}

void write_output(JsonWriter& json, const OutputResult& output) {
  json.object([&] {
    json.key("name").value(output.name);
    write_summary(json, output.summary);
    if (!output.file.empty()) json.key("file").value(output.file);
  });
}

}  // namespace

std::string run_text(const RunResult& result, Palette palette) {
  Table heading = setup_table(result.setup);
  const char* remark = result.reference ? "" : ", planning included";
  heading.add_row({"run", duration_text(result.run_time) + remark});
  std::string text = heading.render(palette);
  for (const OutputResult& output : result.outputs) text += '\n' + output_text(output, palette);
  return text;
}

std::string run_json(const RunResult& result) {
  std::string text;
  JsonWriter json(text, 2);
  json.object([&] {
    write_setup(json, result.setup);
    json.key("run_us").thousandths(result.run_time);
    json.key("outputs").array(result.outputs,
                              [&](const OutputResult& output) { write_output(json, output); });
  });
  return text + '\n';
}

}  // namespace pellucid
