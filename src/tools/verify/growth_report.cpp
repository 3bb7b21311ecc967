#include "tools/verify/growth_report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include <fmt/core.h>

#include "tools/render/table.h"

namespace pellucid {
namespace {

using Point = ErrorGrowth::Point;

constexpr size_t kMostGrowthRows = 12;
constexpr size_t kWidestCourse = 64;
constexpr size_t kWidestGrowthNode = 34;
constexpr int kGrowthBarWidth = 10;
/// Rows that add less than this share of the largest are left out.
constexpr double kLeastAddedShare = 0.01;

/// The largest that is finite.
template <typename Measure>
double largest_of(const std::vector<Point>& points, const Measure& measure) {
  double largest = 0;
  for (const Point& point : points) {
    if (std::isfinite(measure(point))) largest = std::max(largest, measure(point));
  }
  return largest;
}

std::string course_text(const std::vector<Point>& points) {
  constexpr std::array<std::string_view, 8> kHeights = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const double largest = largest_of(points, [](const Point& at) { return at.deviation.error(); });
  std::vector<double> columns(std::min(points.size(), kWidestCourse));
  for (size_t i = 0; i < points.size(); ++i) {
    double& column = columns[i * columns.size() / points.size()];
    column = std::max(column, points[i].deviation.error());
  }
  std::string text;
  for (const double error : columns) {
    const double share = error == 0 ? 0 : std::min(error / largest, 1.0);
    text += kHeights.at(std::lround(share * (kHeights.size() - 1)));
  }
  return fmt::format("{}  up to {:.2g}", text, std::ranges::max(columns));
}

}  // namespace

std::string growth_text(const ErrorGrowth& growth, Palette palette) {
  const std::vector<Point>& points = growth.points();
  const auto added = [&](const Point& point) { return growth.error_added(point); };
  const auto added_at = [&](size_t i) { return added(points[i]); };
  const double largest = largest_of(points, added);
  std::vector<size_t> shown(points.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::erase_if(shown, [&](size_t i) { return added_at(i) <= kLeastAddedShare * largest; });
  if (points.size() < 2 || shown.empty()) return "";
  std::ranges::stable_sort(shown, std::greater(), added_at);
  shown.resize(std::min(shown.size(), kMostGrowthRows));
  const size_t worst = shown.front();
  std::ranges::sort(shown);

  Table heading({{.emphasis = Emphasis::kFaint}, {}});
  const auto by_contents = std::ranges::count(points, false, &Point::by_name);
  heading.add_row(
      {"values",
       fmt::format(
           "{} compared on {}{}", points.size(), counted(growth.samples(), "sample"),
           by_contents > 0 ? fmt::format("; {} paired by their contents (~)", by_contents) : "")});
  heading.add_row({"their norm error", course_text(points)});

  Table table({{"value", Align::kRight, Emphasis::kFaint},
               {.title = "where it grows most", .most_width = kWidestGrowthNode},
               {"operator"},
               {"precision"},
               {"before", Align::kRight},
               {"after", Align::kRight},
               {"added", Align::kLeft, Emphasis::kAccent}});
  for (const size_t i : shown) {
    const Point& point = points[i];
    table.add_row(
        {fmt::format("{}{}", point.by_name ? "" : "~", i + 1), point.node, point.op_type,
         std::string(name_of(point.arithmetic)), fmt::format("{:.1e}", growth.error_before(point)),
         fmt::format("{:.1e}", point.deviation.error()),
         bar(added(point) / largest, kGrowthBarWidth)},
        i == worst ? Emphasis::kStrong : Emphasis::kPlain);
  }
  return heading.render(palette) + '\n' + table.render(palette) + '\n';
}

void write_growth(JsonWriter& json, const ErrorGrowth& growth) {
  json.array(growth.points(), [&](const Point& point) {
    json.object([&] {
      json.key("value").value(point.value);
      json.key("node").value(point.node);
      json.key("op_type").value(point.op_type);
      json.key("other_value").value(point.other_value);
      json.key("paired_by").value(point.by_name ? "name" : "contents");
      json.key("precision").value(name_of(point.arithmetic));
      json.key("before").value(growth.error_before(point));
      json.key("norm_error").value(point.deviation.error());
      json.key("added").value(growth.error_added(point));
    });
  });
}

}  // namespace pellucid
