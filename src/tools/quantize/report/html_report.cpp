#include "tools/quantize/report/html_report.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "assets/quantize.css.h"
#include "tools/quantize/report/listings.h"
#include "tools/render/html.h"

namespace pellucid::quantize {
namespace {

/// Speed-up against error. The error's axis is logarithmic, with a place of its own for none.
class Plot {
 public:
  explicit Plot(const Result& result) : result_(result) {
    std::vector<double> errors = {result.max_error};
    double fastest = 1;
    for (const Attempt& attempt : result.attempts) {
      errors.push_back(attempt.error);
      fastest = std::max(fastest, attempt.speed_up);
    }
    for (const Estimate& estimate : result.estimates)
      fastest = std::max(fastest, estimate.speed_up);
    std::erase_if(errors, [](double error) { return !(error > 0 && std::isfinite(error)); });
    if (!errors.empty()) {
      const auto [least, most] = std::ranges::minmax(errors);
      last_decade_ = static_cast<int>(std::floor(std::log10(most))) + 1;
      first_decade_ =
          std::max(static_cast<int>(std::floor(std::log10(least))), last_decade_ - kMostDecades);
    }
    speed_step_ = std::exp2(std::ceil(std::log2(fastest / kMostSpeedSteps)));
    speed_steps_ = static_cast<int>(fastest * 1.05 / speed_step_) + 1;
  }

  std::string svg() const {
    return fmt::format(
        "<svg viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"Speed-up against error\">\n"
        "{}{}{}{}</svg>\n",
        kRight + 24, kBottom + 48, budget(), axes(), estimates(), attempts());
  }

 private:
  static constexpr double kLeft = 52;
  static constexpr double kNoError = 76;
  static constexpr double kFirstDecade = 124;
  static constexpr double kRight = 856;
  static constexpr double kTop = 12;
  static constexpr double kBottom = 372;
  static constexpr int kMostDecades = 7;
  static constexpr double kMostSpeedSteps = 8;

  double x_of(double error) const {
    if (error <= 0) return kNoError;
    const double share = (std::log10(error) - first_decade_) / (last_decade_ - first_decade_);
    return std::lerp(kFirstDecade, kRight, std::clamp(share, 0.0, 1.0));
  }

  double y_of(double speed_up) const {
    return std::lerp(kBottom, kTop, speed_up / (speed_step_ * speed_steps_));
  }

  static std::string line(std::string_view kind, double x1, double y1, double x2, double y2) {
    return fmt::format(R"(<path class="{}" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", kind, x1, y1, x2,
                       y2);
  }

  static std::string label(std::string_view kind, double x, double y, std::string_view text) {
    return fmt::format("<text class=\"{}\" x=\"{:.1f}\" y=\"{:.1f}\">{}</text>\n", kind, x, y,
                       html_escaped(text));
  }

  std::string axes() const {
    std::string svg = label("middle", kNoError, kBottom + 18, "0");
    for (int decade = first_decade_; decade <= last_decade_; ++decade) {
      const double error = std::pow(10, decade);
      svg += line("grid", x_of(error), kTop, x_of(error), kBottom) +
             label("middle", x_of(error), kBottom + 18, error_text(error));
    }
    for (int step = 0; step <= speed_steps_; ++step) {
      const double y = y_of(step * speed_step_);
      svg += line("grid", kLeft, y, kRight, y) +
             label("end", kLeft - 8, y + 4, fmt::format("{:g}×", step * speed_step_));
    }
    return svg + label("middle", (kLeft + kRight) / 2, kBottom + 40,
                       result_.has_metric ? "error, by the given metric"
                                          : "error: the norm of the difference over the output's");
  }

  std::string budget() const {
    const double x = x_of(result_.max_error);
    return fmt::format(R"(<path class="over" d="M{:.1f} {}H{}V{}H{:.1f}z"/>)", x, kTop, kRight,
                       kBottom, x) +
           line("budget", x, kTop, x, kBottom) +
           label(x > kFirstDecade ? "end" : "", x + (x > kFirstDecade ? -6 : 6), kBottom - 8,
                 fmt::format("budget {:g}", result_.max_error));
  }

  /// They are norms, so they have no place on the axis of another metric.
  std::string estimates() const {
    std::string points;
    for (const Estimate& estimate : result_.estimates) {
      if (result_.has_metric || x_of(estimate.error) <= kFirstDecade) continue;
      points += fmt::format("{:.1f},{:.1f} ", x_of(estimate.error), y_of(estimate.speed_up));
    }
    return fmt::format("<polyline class=\"estimate\" points=\"{}\"/>\n", points);
  }

  std::string attempts() const {
    std::string svg;
    std::string on_top;
    for (const Attempt& attempt : result_.attempts) {
      const double x = x_of(attempt.error);
      const double y = y_of(attempt.speed_up);
      (attempt.is_chosen ? on_top : svg) += fmt::format(
          "<circle class=\"{}\" cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{}\"><title>{}: {:.2f}× at an "
          "error "
          "of {}</title></circle>\n",
          attempt.is_chosen ? "chosen"
          : attempt.fits    ? "fits"
                            : "misses",
          x, y, attempt.is_chosen ? 7 : 4.5, attempt_text(attempt), attempt.speed_up,
          error_text(attempt.error));
      if (attempt.is_chosen) {
        on_top += label("middle strong", x, y - 13, fmt::format("{:.2f}×", attempt.speed_up));
      }
      if (attempt.uniform && is_float(*attempt.uniform) &&
          std::ranges::all_of(attempt.choice, is_float)) {
        svg += label("middle", x, y + 21, kFormNames.at(index_of(*attempt.uniform)));
      }
    }
    return svg + on_top;
  }

  const Result& result_;
  int first_decade_ = -3;
  int last_decade_ = 0;
  double speed_step_ = 1;
  int speed_steps_ = 1;
};

std::string row_html(std::string_view tag, const std::vector<std::string>& cells,
                     const std::vector<Column>& columns) {
  std::string html = "<tr>";
  for (size_t i = 0; i < cells.size(); ++i) {
    html += fmt::format("<{0}{1}>{2}</{0}>", tag,
                        columns[i].align == Align::kRight ? " class=\"number\"" : "",
                        html_escaped(cells[i]));
  }
  return html + "</tr>\n";
}

std::string listing_html(std::string_view id, const Listing& listing) {
  if (listing.rows.empty()) return "";
  std::vector<std::string> titles;
  titles.reserve(listing.columns.size());
  for (const Column& column : listing.columns) titles.push_back(column.title);
  std::string html = fmt::format("<table id=\"{}\">\n", id);
  if (!titles.front().empty()) html += row_html("th", titles, listing.columns);
  for (const std::vector<std::string>& row : listing.rows) {
    html += row_html("td", row, listing.columns);
  }
  return html + "</table>\n";
}

}  // namespace

std::string report_html(const Result& result) {
  const std::string body = fmt::format(
      "<h1>Speed against error</h1>\n<p>Each point is a whole model that was run on this machine: "
      "filled if it is within the budget, with a margin to spare.{}</p>\n{}{}{}{}{}{}",
      result.has_metric ? "" : " The line is what the measurements of single nodes predict.",
      Plot(result).svg(), listing_html("summary", summary_listing(result)),
      listing_html("outputs", output_listing(result)), listing_html("forms", form_listing(result)),
      listing_html("trials", attempt_listing(result)),
      listing_html("floats", float_listing(result, false)));
  return html_page("Quantizing " + result.setup.model,
                   html_fragment("quantize", {assets::kQuantizeCss}, body));
}

}  // namespace pellucid::quantize
