#include "tools/doctor/doctor_report.h"

#include <algorithm>

#include "core/json_writer.h"
#include "tools/doctor/diagnosis.h"
#include "tools/doctor/remedy_report.h"
#include "tools/doctor/subnormal_finding.h"
#include "tools/generate/generation_report.h"
#include "tools/profile/finding_text.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

constexpr size_t kLineWidth = 100;

/// Printable `text` after `lead`, broken at spaces, with the later lines indented to match.
std::string paragraph(std::string_view lead, std::string_view text) {
  const std::string words = printable(text);
  const size_t indent = display_width(lead);
  std::string lines(lead);
  size_t column = indent;
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    const std::string_view word = std::string_view(words).substr(start, end - start);
    const size_t width = display_width(word);
    if (start > 0) {
      const bool fits = column + 1 + width <= kLineWidth;
      lines += fits ? " " : '\n' + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += width;
    start = end + 1;
  }
  return lines + '\n';
}

std::string finding_text(size_t rank, const Finding& finding, double run, Palette palette) {
  std::string text =
      palette.paint(fmt::format("{}. {}", rank, printable(finding.title)), Emphasis::kStrong) +
      '\n';
  if (finding.at_stake > 0) {
    const std::string stake =
        fmt::format("At stake: up to {}, {} of the run.", duration_text(finding.at_stake),
                    share_text(static_cast<double>(finding.at_stake), run));
    text += "   " + palette.paint(stake, Emphasis::kAccent) + '\n';
  }
  for (const std::string& line : finding.evidence) text += paragraph("   - ", line);
  return text + paragraph("   Remedy: ", finding.remedy);
}

std::string all_clear_text(const Examination& examination, Palette palette) {
  const char* subnormals = examination.flushes_subnormals      ? "Subnormals are flushed."
                           : examination.profile.uses_device() ? "Subnormals do not slow a GPU."
                           : examination.flush_trial
                               ? "Subnormals are few, and cost no measurable time."
                               : "There are no subnormals.";
  const std::vector<Remedy>& remedies = examination.remedies;
  const bool lacked_time = std::ranges::any_of(remedies, &Remedy::lacked_time);
  const bool none_helps =
      !remedies.empty() && !lacked_time && std::ranges::none_of(remedies, &Remedy::helps);
  const bool is_finite = !examination.blames_generated_inputs;
  const char* verdict = !is_finite ? "No other faults." : none_helps ? "All clear." : "No faults.";
  return fmt::format("\n{} No node {}loses time worth saving.\n{}{}\n",
                     palette.paint(verdict, Emphasis::kAdded),
                     is_finite ? "makes NaN or infinity, or " : "", subnormals,
                     lacked_time  ? " A larger --budget tries more remedies."
                     : none_helps ? " None of the remedies helps."
                                  : "");
}

void write_finding(JsonWriter& json, const Finding& finding) {
  json.object([&] {
    json.key("kind").value(name_of(finding.kind));
    json.key("title").value(finding.title);
    json.key("at_stake_us").thousandths(finding.at_stake);
    json.key("evidence").array(finding.evidence);
    json.key("remedy").value(finding.remedy);
    json.key("nodes").array(finding.nodes);
  });
}

void write_subnormals(JsonWriter& json, const Examination& examination) {
  const FlushTrial& trial = *examination.flush_trial;
  json.object([&] {
    json.key("file_weights").value(examination.file_weights.subnormal);
    json.key("slowdown").value(trial.slowdown.value);
    json.key("processor_penalty").value(trial.processor_penalty);
    json.key("output_change").value(trial.output_distance);
    json.key("nodes").array(subnormal_sites(examination), [&](const SubnormalSite& site) {
      const ExaminedStep& step = site.node;
      json.object([&] {
        json.key("name").value(step.name);
        json.key("weights").value(step.weights.subnormal);
        json.key("packed_weights").value(step.packed_weights.subnormal);
        json.key("inputs").value(step.inputs.subnormal);
        json.key("outputs").value(step.outputs.subnormal);
      });
    });
  });
}

std::string findings_text(const Examination& examination, std::span<const Finding> findings,
                          Palette palette) {
  const double run = examination.profile.runs.median;
  std::string text;
  for (const std::string& caveat : caveats_of(examination)) {
    text += '\n' + paragraph("Note: ", caveat);
  }
  if (findings.empty()) return text + all_clear_text(examination, palette);
  for (size_t i = 0; i < findings.size(); ++i) {
    text += '\n' + finding_text(i + 1, findings[i], run, palette);
  }
  return text;
}

void write_findings(JsonWriter& json, const Examination& examination,
                    std::span<const Finding> findings) {
  json.key("run_us").thousandths(static_cast<Tick>(examination.profile.runs.median));
  json.key("findings").array(findings, [&](const Finding& each) { write_finding(json, each); });
  if (examination.unfused_error) json.key("unfused_error").value(*examination.unfused_error);
  if (examination.blames_generated_inputs) json.key("unsuitable_inputs").value(true);
  if (examination.flush_trial) write_subnormals(json.key("subnormals"), examination);
}

}  // namespace

std::string doctor_text(const Examination& examination, std::span<const Finding> findings,
                        Palette palette) {
  const auto run = static_cast<Tick>(examination.profile.runs.median);
  Table heading = setup_table(examination.profile.setup.value());
  heading.add_row({"run", duration_text(run) + " (median)"});
  return heading.render(palette) + findings_text(examination, findings, palette) +
         remedies_text(examination.remedies, palette);
}

std::string doctor_json(const Examination& examination, std::span<const Finding> findings) {
  std::string text;
  JsonWriter json(text, 3);
  json.object([&] {
    write_setup(json, examination.profile.setup.value());
    write_findings(json, examination, findings);
    write_remedies(json.key("remedies"), examination.remedies);
  });
  return text + '\n';
}

std::string doctor_text(const GenerationExamination& examination, Palette palette) {
  const GenerationSpeed& speed = examination.speed;
  const Setup& setup = examination.prompt.profile.setup.value();
  Table heading = setup_table(setup);
  add_generation_rows(heading, speed, setup);
  std::string text = heading.render(palette) + '\n' + speed_table(speed).render(palette);
  for (const GenerationPhase phase : kGenerationPhases) {
    const Examination& part = examination.of(phase);
    text +=
        phase_title(phase, speed.length, palette) + findings_text(part, diagnose(part), palette);
  }
  return text;
}

std::string doctor_json(const GenerationExamination& examination) {
  std::string text;
  JsonWriter json(text, 4);
  json.object([&] {
    write_setup(json, examination.prompt.profile.setup.value());
    write_generation(json, examination.speed);
    for (const GenerationPhase phase : kGenerationPhases) {
      const Examination& part = examination.of(phase);
      json.key(name_of(phase)).object([&] { write_findings(json, part, diagnose(part)); });
    }
  });
  return text + '\n';
}

}  // namespace pellucid
