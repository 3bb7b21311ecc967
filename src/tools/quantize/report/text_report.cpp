#include "tools/quantize/report/text_report.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/json_writer.h"
#include "tools/quantize/report/listings.h"
#include "tools/run/setup_report.h"

namespace pellucid::quantize {
namespace {

constexpr size_t kMostRows = 12;

std::string listing_text(const Listing& listing, Palette palette, size_t most_rows = kMostRows) {
  if (listing.rows.empty()) return "";
  Table table(listing.columns);
  const size_t shown = std::min(listing.rows.size(), most_rows);
  for (size_t i = 0; i < shown; ++i) table.add_row(listing.rows[i]);
  if (shown < listing.rows.size()) {
    table.add_note(
        fmt::format("and {} more, which the page and the JSON list", listing.rows.size() - shown));
  }
  return '\n' + table.render(palette);
}

void write_cost(JsonWriter& json, const Cost& cost) {
  json.key("form").value(kFormNames.at(index_of(cost.form)));
  json.key("time_us").thousandths(std::llround(cost.time));
  json.key("error").value(std::sqrt(cost.squared_error));
}

void write_layer(JsonWriter& json, const LayerResult& layer) {
  json.object([&] {
    json.key("name").value(layer.name);
    json.key("op_type").value(layer.op_type);
    write_cost(json, layer.chosen);
    if (!layer.reason.empty()) json.key("reason").value(layer.reason);
    json.key("candidates").array(layer.costs, [&](const Cost& cost) {
      json.object([&] { write_cost(json, cost); });
    });
  });
}

void write_outputs(JsonWriter& json, const Result& result) {
  size_t position = 0;
  json.key("outputs").array(result.accuracy.outputs, [&](const Deviation& deviation) {
    json.object([&] {
      json.key("name").value(result.output_names[position++]);
      json.key("error").value(deviation.error());
      json.key("cosine").value(deviation.cosine());
      if (const std::optional<double> top1 = deviation.top1()) json.key("top1").value(*top1);
    });
  });
}

void write_attempt(JsonWriter& json, const Attempt& attempt) {
  json.object([&] {
    json.key("forms").object([&] {
      for (const Form form : kForms) {
        const auto count = std::ranges::count(attempt.choice, form);
        if (count > 0) json.key(kFormNames.at(index_of(form))).value(count);
      }
    });
    json.key("speed_up").value(attempt.speed_up);
    json.key("error").value(attempt.error);
    json.key("fits").value(attempt.fits);
    json.key("chosen").value(attempt.is_chosen);
  });
}

}  // namespace

std::string report_text(const Result& result, Palette palette) {
  return listing_text(summary_listing(result), palette, SIZE_MAX).substr(1) +
         listing_text(output_listing(result), palette) +
         listing_text(result.is_changed ? form_listing(result) : attempt_listing(result), palette) +
         listing_text(float_listing(result, true), palette);
}

std::string report_json(const Result& result) {
  std::string text;
  JsonWriter json(text, 2);
  json.object([&] {
    write_setup(json, result.setup);
    json.key("samples").value(result.samples);
    json.key("held_out").value(result.held_out);
    if (result.samples > 0) json.key("timed_sample").value(result.timed_sample);
    json.key("max_error").value(result.max_error);
    json.key("changed").value(result.is_changed);
    json.key("speed_up").value(result.speed_up());
    json.key("time_before_us").thousandths(std::llround(result.time_before));
    json.key("time_after_us").thousandths(std::llround(result.time_after));
    json.key("bytes_before").value(result.bytes_before);
    json.key("bytes_after").value(result.bytes_after);
    json.key("error").value(result.accuracy.error);
    if (!result.file.empty()) json.key("file").value(result.file);
    if (!result.data_file.empty()) json.key("data_file").value(result.data_file);
    write_outputs(json, result);
    json.key("nodes").array(result.layers,
                            [&](const LayerResult& layer) { write_layer(json, layer); });
    json.key("trials").array(result.attempts,
                             [&](const Attempt& attempt) { write_attempt(json, attempt); });
  });
  return text + '\n';
}

}  // namespace pellucid::quantize
