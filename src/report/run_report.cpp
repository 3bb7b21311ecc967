#include "report/run_report.h"

#include <cmath>
#include <type_traits>
#include <variant>

#include <fmt/core.h>

#include "core/shape.h"
#include "report/setup_report.h"

namespace pellucid {
namespace {

std::string scalar_text(const Scalar& scalar) {
  return std::visit(
      []<typename T>(T value) {
        if constexpr (std::is_floating_point_v<T>) {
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

std::string values_text(const TensorSummary& summary) {
  std::string text;
  for (const Scalar& value : summary.first_values) {
    text += (text.empty() ? "" : ", ") + scalar_text(value);
  }
  return summary.size > std::ssize(summary.first_values) ? text + ", …" : text;
}

std::string output_text(const OutputResult& output, Palette palette) {
  const TensorSummary& summary = output.summary;
  Table table({{.emphasis = Emphasis::kFaint}, {}});
  if (!summary.first_values.empty()) {
    table.add_row({"  range", range_text(summary)});
    table.add_row({"  values", values_text(summary)});
  }
  if (!output.file.empty()) table.add_row({"  file", output.file});
  return fmt::format("{}: {} {}\n{}", palette.paint(printable(output.name), Emphasis::kStrong),
                     name_of(summary.type), to_string(summary.shape), table.render(palette));
}

void write_scalar(JsonWriter& json, const Scalar& scalar) {
  std::visit([&](auto value) { json.value(value); }, scalar);
}

void write_output(JsonWriter& json, const OutputResult& output) {
  const TensorSummary& summary = output.summary;
  json.object([&] {
    json.key("name").value(output.name);
    json.key("type").value(name_of(summary.type));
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
