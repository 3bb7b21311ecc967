#include "tools/quantize/report/listings.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "tools/render/quantities.h"
#include "tools/run/setup_report.h"

namespace pellucid::quantize {
namespace {

std::string form_text(Form form) { return std::string(kFormNames.at(index_of(form))); }

std::string time_text(double nanoseconds) { return duration_text(std::llround(nanoseconds)); }

std::string samples_text(const Result& result) {
  if (result.samples == 0) return "none, so only forms that need no calibration were tried";
  const std::string all =
      fmt::format("{} in {}", result.samples, result.data.empty() ? "memory" : result.data);
  if (result.held_out == 0) return all + ", which had to serve both calibration and the check";
  return fmt::format("{}: {} for calibration, {} held out", all, result.samples - result.held_out,
                     result.held_out);
}

std::string budget_text(const Result& result) {
  const std::string_view source = result.samples == 0 ? "generated inputs; real ones may differ"
                                  : result.held_out == 0
                                      ? "the calibration sample; others may differ"
                                      : "the samples held out";
  return fmt::format("{} of {:g} allowed, {}from {}", error_text(result.accuracy.error),
                     result.max_error, result.has_metric ? "by the given metric, " : "", source);
}

/// What a larger budget would bring.
std::string prospect_text(const Result& result) {
  constexpr double kLeastGain = 1.1;
  const Attempt* next = nullptr;
  for (const Attempt& attempt : result.attempts) {
    const bool is_worth_it = !attempt.fits && std::isfinite(attempt.error) &&
                             attempt.speed_up > kLeastGain * result.speed_up();
    if (is_worth_it && (next == nullptr || attempt.error < next->error)) next = &attempt;
  }
  if (next == nullptr) return "";
  return fmt::format("{:.2f} times as fast at an error of {}", next->speed_up,
                     error_text(next->error));
}

std::string saved_text(const Result& result) {
  if (result.file.empty()) return "nowhere";
  if (!result.is_changed) return result.file + ", which is the model unchanged";
  const bool is_standard = std::ranges::none_of(
      result.layers, [](const LayerResult& layer) { return has_blocks(layer.chosen.form); });
  return is_standard ? result.file : result.file + ", which uses com.microsoft.MatMulNBits";
}

std::string forgone_text(const LayerResult& layer) {
  if (!layer.forgone) return layer.reason;
  return fmt::format("{} would save {}, but add an error of {}", form_text(layer.forgone->form),
                     time_text(layer.forgone_time),
                     error_text(std::sqrt(layer.forgone->squared_error)));
}

}  // namespace

std::string error_text(double error) { return fmt::format("{:.3g}", error); }

Listing summary_listing(const Result& result) {
  Listing listing{.columns = {{.emphasis = Emphasis::kFaint}, {}}};
  const auto add = [&](std::string label, std::string text) {
    if (!text.empty()) listing.rows.push_back({std::move(label), std::move(text)});
  };
  add("model", result.setup.model);
  add("engine", engine_text(result.setup));
  add("samples", samples_text(result));
  for (const PreparedInput& input : result.setup.inputs) add("input", input_text(input));
  if (result.is_changed) {
    add("speed-up", fmt::format("{:.2f}: {} → {}", result.speed_up(), time_text(result.time_before),
                                time_text(result.time_after)));
    add("size", fmt::format("{} → {}", scaled_text(static_cast<double>(result.bytes_before), "B"),
                            scaled_text(static_cast<double>(result.bytes_after), "B")));
    add("error", budget_text(result));
  } else {
    add("result", fmt::format("nothing within an error of {:g} is faster than the original's {}",
                              result.max_error, time_text(result.time_before)));
  }
  add("over budget", prospect_text(result));
  add("saved", saved_text(result));
  add("data", result.data_file);
  add("page", result.page);
  return listing;
}

Listing output_listing(const Result& result) {
  Listing listing{.columns = {{.title = "output", .most_width = 48},
                              {"error", Align::kRight},
                              {"cosine", Align::kRight},
                              {"top-1 agreement", Align::kRight}}};
  for (size_t i = 0; result.is_changed && i < result.output_names.size(); ++i) {
    const Deviation& deviation = result.accuracy.outputs[i];
    const std::optional<double> top1 = deviation.top1();
    listing.rows.push_back({result.output_names[i], error_text(deviation.error()),
                            fmt::format("{:.6f}", deviation.cosine()),
                            top1 ? fmt::format("{:.1f}%", 100 * *top1) : ""});
  }
  return listing;
}

Listing form_listing(const Result& result) {
  Listing listing{.columns = {{"form"}, {"nodes", Align::kRight}, {"time", Align::kRight}}};
  for (const Form form : kForms) {
    int count = 0;
    double time = 0;
    for (const LayerResult& layer : result.layers) {
      if (layer.chosen.form != form) continue;
      ++count;
      time += layer.chosen.time;
    }
    if (count > 0)
      listing.rows.push_back({form_text(form), std::to_string(count), time_text(time)});
  }
  return listing;
}

Listing float_listing(const Result& result, bool merges) {
  struct Group {
    const LayerResult* first = nullptr;
    int others = 0;
    double time = 0;
  };
  std::vector<Group> groups;
  for (const LayerResult& layer : result.layers) {
    if (!is_float(layer.chosen.form)) continue;
    const auto alike = std::ranges::find_if(groups, [&](const Group& group) {
      return merges && !layer.forgone && group.first->reason == layer.reason &&
             group.first->chosen.form == layer.chosen.form;
    });
    if (alike == groups.end()) {
      groups.push_back({&layer, 0, layer.chosen.time});
    } else {
      ++alike->others;
      alike->time += layer.chosen.time;
    }
  }
  std::ranges::stable_sort(groups, std::greater(), &Group::time);

  Listing listing{.columns = {{.title = "left in float", .most_width = 52},
                              {"as"},
                              {"time", Align::kRight},
                              {"because"}}};
  for (const auto& [layer, others, time] : groups) {
    std::string name = fmt::format("{} ({})", layer->name, layer->op_type);
    if (others > 0) name += fmt::format(" and {} more", others);
    listing.rows.push_back(
        {name, form_text(layer->chosen.form), time_text(time), forgone_text(*layer)});
  }
  return listing;
}

Listing attempt_listing(const Result& result) {
  std::vector<Attempt> attempts = result.attempts;
  std::ranges::stable_sort(attempts, std::greater(), &Attempt::speed_up);
  Listing listing{
      .columns = {
          {"model tried"}, {"speed-up", Align::kRight}, {"error", Align::kRight}, {"budget"}}};
  for (const Attempt& attempt : attempts) {
    const bool is_close = attempt.error <= result.max_error;
    listing.rows.push_back({attempt_text(attempt), fmt::format("{:.2f}", attempt.speed_up),
                            error_text(attempt.error),
                            attempt.is_chosen ? "chosen"
                            : attempt.fits    ? "within"
                            : is_close        ? "too close"
                                              : "over"});
  }
  return listing;
}

std::string attempt_text(const Attempt& attempt) {
  std::string text;
  for (const Form form : kForms) {
    const auto count = std::ranges::count(attempt.choice, form);
    if (count == std::ssize(attempt.choice)) return form_text(form);
    if (count > 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, form_text(form));
  }
  return text;
}

}  // namespace pellucid::quantize
