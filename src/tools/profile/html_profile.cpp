#include "tools/profile/html_profile.h"

#include <cmath>
#include <filesystem>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "assets/profile.css.h"
#include "assets/profile_charts.css.h"
#include "assets/profile_format.js.h"
#include "assets/profile_generation.js.h"
#include "assets/profile_main.js.h"
#include "assets/profile_memory.js.h"
#include "assets/profile_plot.js.h"
#include "assets/profile_roofline.js.h"
#include "assets/profile_summary.js.h"
#include "assets/profile_table.js.h"
#include "assets/profile_timeline.js.h"
#include "assets/profile_widgets.js.h"
#include "core/json_writer.h"
#include "tools/generate/generation_report.h"
#include "tools/render/html.h"
#include "tools/render/precision_name.h"
#include "tools/render/terminal.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

/// Without its folders, which tell a reader on another machine nothing.
std::string title_of(const Profile& profile) {
  if (profile.sources.empty()) return "Profile";
  std::string name = std::filesystem::path(profile.sources.front()).filename().string();
  if (profile.sources.size() == 1) return name;
  return fmt::format("{} and {}", name, counted(std::ssize(profile.sources) - 1, "other trace"));
}

std::string operator_label(const std::string& op_type, const std::string& domain) {
  return domain.empty() ? op_type : fmt::format("{} ({})", op_type, domain);
}

std::string sizes_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : "x", size);
  return text.empty() ? "scalar" : text;
}

std::string all_shapes_text(const std::vector<TensorInfo>& tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors) {
    if (tensor.type == ElementType::kUndefined && tensor.shape.empty()) continue;
    text += (text.empty() ? "" : ", ") + sizes_text(tensor.shape);
  }
  return text;
}

/// Writes the JSON that the page's scripts read. What a profile lacks has no key.
class PageData {
 public:
  PageData(const Profile& profile, JsonWriter& json) : profile_(profile), json_(json) {}

  void write(std::span<const Finding> findings) {
    const std::vector<GroupProfile> operators = profile_.operators();
    json_.object([&] {
      text("title", title_of(profile_));
      if (profile_.setup) json_.key("setup").object([&] { write_setup(*profile_.setup); });
      texts("warnings", profile_.warnings);
      json_.key("runs").object([&] {
        json_.key("count").value(profile_.runs.calls);
        json_.key("laterCount").value(profile_.runs.calls - profile_.first_runs);
        write_times(profile_.runs);
      });
      json_.key("outside").object([&] { write_times(profile_.outside_steps); });
      if (profile_.has_traffic()) {
        json_.key("planning").object([&] { write_times(profile_.planning); });
      }
      objects("findings", findings, [&](const Finding& finding) { write_finding(finding); });
      objects("operators", operators, [&](const GroupProfile& group) {
        json_.key("name").value(printable(operator_label(group.name, group.domain)));
        write_times(group.times);
        whole("flops", group.flops);
        if (group.is_estimate) json_.key("estimated").value(true);
      });
      objects("nodes", profile_.nodes, [&](const NodeProfile& node) { write_node(node); });
      json_.key("timeline").object([&] { write_timeline(profile_.typical_run); });
      if (profile_.limits) json_.key("limits").object([&] { write_limits(*profile_.limits); });
      if (profile_.memory) json_.key("memory").object([&] { write_memory(*profile_.memory); });
      objects("load", profile_.load, [&](const LoadTime& phase) {
        text("name", phase.name);
        json_.key("time").value(phase.duration);
      });
    });
  }

 private:
  void text(std::string_view key, std::string_view value) {
    if (!value.empty()) json_.key(key).value(printable(value));
  }
  void texts(std::string_view key, const std::vector<std::string>& values) {
    json_.key(key).array(values, [&](const std::string& value) { json_.value(printable(value)); });
  }
  void number(std::string_view key, double value) {
    if (std::isfinite(value)) json_.key(key).value(static_cast<float>(value));
  }
  void whole(std::string_view key, double value) {
    if (std::isfinite(value)) json_.key(key).value(std::round(value));
  }
  template <typename Items, typename Fill>
  void objects(std::string_view key, const Items& items, const Fill& fill) {
    json_.key(key).array(items, [&](const auto& item) { json_.object([&] { fill(item); }); });
  }

  void write_setup(const Setup& setup) {
    text("engine", engine_text(setup));
    text("busy", busy_text(setup));
    objects("inputs", setup.inputs, [&](const PreparedInput& input) {
      text("name", input.name);
      text("type", name_of(input.tensor.type()));
      text("shape", sizes_text(input.tensor.shape()));
    });
  }

  void write_times(const Times& times) {
    whole("first", times.first);
    number("share", profile_.runs.mean > 0 ? times.mean / profile_.runs.mean : 0);
    if (!profile_.has_later_runs()) return;
    whole("mean", times.mean);
    whole("median", times.median);
    number("spread", times.spread());
  }

  void write_finding(const Finding& finding) {
    text("title", finding.title);
    texts("evidence", finding.evidence);
    text("remedy", finding.remedy);
    texts("nodes", finding.nodes);
    if (finding.at_stake > 0) json_.key("stake").value(finding.at_stake);
  }

  void write_node(const NodeProfile& node) {
    const StepInfo& step = node.step;
    text("name",
         step.name.empty() ? fmt::format("{} {}", step.op_type, step.node_index) : step.name);
    json_.key("op").value(printable(operator_label(listed_operator(step), step.domain)));
    text("kernel", step.kernel);
    text("attributes", step.attributes);
    text("precision", precision_name(step));
    if (step.source_nodes.size() > 1) texts("covers", step.source_nodes);
    text("inputs", all_shapes_text(step.inputs));
    text("outputs", all_shapes_text(step.outputs));
    write_times(node.times);
    if (step.flops > 0) json_.key("flops").value(step.flops);
    if (step.executed_flops > 0 && step.executed_flops != step.flops) {
      json_.key("executed").value(step.executed_flops);
    }
    if (step.bytes > 0) json_.key("bytes").value(step.bytes);
    if (!node.roofline) return;

    const Roofline& roofline = *node.roofline;
    if (roofline.executed_gflops > 0) number("gflops", roofline.executed_gflops);
    if (roofline.gflops != roofline.executed_gflops) number("nominalGflops", roofline.gflops);
    number("gbps", roofline.gbps);
    text("bound", roofline.bound == Bound::kCompute ? "compute" : roofline.level);
    number("efficiency", roofline.efficiency);
  }

  void write_timeline(const TypicalRun& run) {
    json_.key("length").value(run.duration);
    objects("spans", run.steps, [&](const TypicalRun::Step& step) {
      json_.key("node").value(step.node);
      json_.key("start").value(step.start);
      json_.key("end").value(step.end);
      if (profile_.memory) json_.key("bytes").value(step.live_bytes);
    });
  }

  void write_limits(const MachineLimits& limits) {
    json_.key("peaks").object([&] {
      number(name_of(Arithmetic::kFloat32), limits.gflops);
      for (const auto& [arithmetic, gflops] : limits.narrow_gflops)
        number(name_of(arithmetic), gflops);
    });
    objects("levels", limits.levels, [&](const MemoryLevel& level) {
      text("name", level.name);
      number("gbps", level.gbps);
    });
  }

  void write_memory(const MemoryUse& memory) {
    json_.key("peak").value(memory.peak_bytes);
    json_.key("highestPeak").value(memory.highest_peak_bytes);
    json_.key("weights").value(memory.weight_bytes);
    objects("tensors", memory.alive_at_peak, [&](const LiveTensor& tensor) {
      json_.key("name").value(printable(tensor.name));
      if (tensor.type != ElementType::kUndefined) text("shape", sizes_text(tensor.shape));
      json_.key("bytes").value(tensor.bytes);
    });
  }

  const Profile& profile_;
  JsonWriter& json_;
};

void write_generation_page(JsonWriter& json, const GenerationProfile& profile,
                           std::span<const Finding> of_prompt, std::span<const Finding> of_steps) {
  json.key("loop").value(generation_text(profile.speed));
  write_generation(json, profile.speed);
  json.key("phases").object([&] {
    for (const GenerationPhase phase : kGenerationPhases) {
      const Profile& part = profile.of(phase);
      PageData(part, json.key(name_of(phase)))
          .write(phase == GenerationPhase::kPrompt ? of_prompt : of_steps);
    }
  });
}

/// Inside a script element only "<" means anything to HTML, and in JSON only a string can hold one.
std::string script_safe(std::string_view json) {
  std::string safe;
  safe.reserve(json.size());
  for (const char letter : json) {
    if (letter == '<') {
      safe += "\\u003c";
    } else {
      safe += letter;
    }
  }
  return safe;
}

std::string page_around(std::string_view data, const std::string& title) {
  // They make one module, so each may use what those before it define.
  std::string script;
  for (const std::string_view part :
       {assets::kProfileFormatJs, assets::kProfileWidgetsJs, assets::kProfilePlotJs,
        assets::kProfileSummaryJs, assets::kProfileGenerationJs, assets::kProfileTimelineJs,
        assets::kProfileRooflineJs, assets::kProfileMemoryJs, assets::kProfileTableJs,
        assets::kProfileMainJs}) {
    script += part;
  }
  const std::string body = fmt::format(R"(<noscript>This profile needs JavaScript.</noscript>
<script type="application/json" id="profile-data">{}</script>
<script type="module">
{}</script>
)",
                                       script_safe(data), script);
  return html_page(
      title + " · Pellucid profile",
      html_fragment("profile", {assets::kProfileCss, assets::kProfileChartsCss}, body));
}

}  // namespace

std::string html_profile(const Profile& profile, std::span<const Finding> findings) {
  std::string data;
  JsonWriter json(data);
  PageData(profile, json).write(findings);
  return page_around(data, title_of(profile));
}

std::string html_profile(const GenerationProfile& profile, std::span<const Finding> of_prompt,
                         std::span<const Finding> of_steps) {
  std::string data;
  JsonWriter json(data);
  json.object([&] { write_generation_page(json, profile, of_prompt, of_steps); });
  return page_around(data, title_of(profile.prompt));
}

}  // namespace pellucid
