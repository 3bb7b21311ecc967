#include "tools/verify/verify_report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <variant>

#include <fmt/core.h>

#include "core/tensor/shape.h"
#include "tools/render/value_text.h"
#include "tools/run/setup_report.h"
#include "tools/verify/growth_report.h"

namespace pellucid {
namespace {

/// Indexed by Fault::Cause.
constexpr std::array<std::string_view, 3> kCauseNames = {"pass", "kernel", "rounding"};

bool has_fast_steps(const Verdict& verdict) {
  return verdict.steps && verdict.steps->fast_count > 0;
}

std::string form_text(const TensorInfo& tensor) {
  return fmt::format("{} {}", name_of(tensor.type), to_string(tensor.shape));
}

std::string exact_text(const Scalar& scalar) {
  if (const auto* text = std::get_if<std::string>(&scalar)) return python_string(*text);
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, scalar);
}

std::string difference_text(const Comparison& comparison) {
  if (!comparison.is_comparable()) {
    return fmt::format("{} instead of {}", form_text(comparison.actual),
                       form_text(comparison.expected));
  }
  const ElementPair& worst = comparison.worst.value();
  return fmt::format("{} of {}; at {}, {} instead of {}", comparison.differing,
                     counted(comparison.elements, "element"), to_string(worst.index),
                     exact_text(worst.actual), exact_text(worst.expected));
}

/// As many digits as it takes to tell it from 1.
std::string cosine_text(double cosine) {
  const double digits = cosine < 1 ? std::ceil(-std::log10(1 - cosine)) + 1 : 0;
  return digits == 0 || digits > 9
             ? "1"
             : fmt::format("{:.{}f}", cosine, std::max(2, static_cast<int>(digits)));
}

/// Rounded down, so that 100% means all.
std::string agreement_text(std::optional<double> share) {
  return share ? fmt::format("{:g}%", std::floor(*share * 1000 + 1e-9) / 10) : "";
}

std::string outputs_text(const Verdict& verdict, Palette palette) {
  Table table({{"output"},
               {"type"},
               {"norm error", Align::kRight},
               {"cosine", Align::kRight},
               {"top-1", Align::kRight},
               {"worst element", Align::kRight},
               {"tolerance", Align::kRight},
               {""}});
  for (const auto& [name, comparison, deviation] : verdict.outputs) {
    const bool agrees =
        verdict.max_error ? deviation.error() <= *verdict.max_error : comparison.agrees();
    const bool is_rounded = has_fast_steps(verdict) && verdict.agrees();
    table.add_row(
        {name, form_text(comparison.expected), fmt::format("{:.2g}", deviation.error()),
         cosine_text(deviation.cosine()), agreement_text(deviation.top1()),
         fmt::format("{:.2g}", comparison.largest_error), fmt::format("{:g}", comparison.tolerance),
         agrees       ? "agrees"
         : is_rounded ? "rounded"
                      : "differs"},
        agrees || is_rounded ? Emphasis::kPlain : Emphasis::kAccent);
    if (!agrees && !is_rounded && !comparison.agrees())
      table.add_note("  " + difference_text(comparison));
  }
  return table.render(palette);
}

std::string conclusion(const VerifyResult& result) {
  const Verdict& verdict = result.verdict;
  if (verdict.max_error && (result.other_model || verdict.is_only_rounding())) {
    return fmt::format("{}he norm error of {:.2g} is {} the {:g} allowed.",
                       verdict.agrees() ? "T" : "Mismatch: t", verdict.norm_error(),
                       verdict.agrees() ? "within" : "beyond", *verdict.max_error);
  }
  if (result.other_model) {
    if (verdict.agrees()) return "The models agree.";
    return std::isinf(verdict.norm_error())
               ? "The models differ."
               : "The models differ. To judge them by the norm error instead, give --max-error.";
  }
  if (verdict.is_only_rounding() && has_fast_steps(verdict)) {
    constexpr double kUsualError = 1e-2;
    return fmt::format(
        "{} pass or kernel is wrong. With {} products, the norm error is {:.2g}.{}",
        verdict.agrees() ? "No" : "Mismatch: no", name_of(verdict.steps->fast_arithmetic),
        verdict.norm_error(),
        verdict.norm_error() > kUsualError ? " The note 'full' keeps a node in float32." : "");
  }
  if (verdict.is_only_rounding()) {
    return fmt::format(
        "{} pass or kernel is wrong, but the model magnifies their rounding.",
        verdict.agrees() ? "The outputs differ only by rounding: no" : "Mismatch: no");
  }
  if (verdict.agrees()) return "The optimized run agrees with the reference evaluator.";
  if (!verdict.fault && verdict.outputs_agree()) {
    return fmt::format("Mismatch: rounding alone gives a norm error of {:.2g}.",
                       verdict.norm_error());
  }
  if (!verdict.fault) return "Mismatch: the outputs are not those that the steps computed.";
  return fmt::format("Mismatch: the {} '{}' is responsible.",
                     kCauseNames.at(static_cast<size_t>(verdict.fault->cause)),
                     verdict.fault->culprit);
}

std::string fault_text(const Fault& fault, Palette palette) {
  Table table({{.emphasis = Emphasis::kFaint}, {}});
  if (!fault.error.empty()) {
    table.add_row({"  failure", fault.error});
  } else {
    std::string nodes;
    for (const std::string& node : fault.source_nodes) nodes += (nodes.empty() ? "" : ", ") + node;
    table.add_row({"  first value", fault.value + ": " + form_text(fault.comparison.expected)});
    if (!nodes.empty()) table.add_row({"  computed by", fault.op_type + ", from " + nodes});
    table.add_row({"  differs", difference_text(fault.comparison)});
    table.add_row({"  error", fmt::format("{:.2g}", fault.comparison.largest_error)});
    if (!fault.changed_value.empty()) {
      table.add_row(
          {"  matters", "the plain formula is exact, and this changes " + fault.changed_value});
    }
  }
  if (fault.cause == Fault::Cause::kPass) {
    table.add_row({"  to avoid it", "--disable-pass " + fault.culprit});
  }
  return table.render(palette);
}

std::string steps_text(const StepTotals& steps) {
  std::string text = fmt::format("{} checked", steps.count);
  if (steps.fast_count > 0) {
    text += fmt::format(", {} of them by the bounds of {}", steps.fast_count,
                        name_of(steps.fast_arithmetic));
  }
  if (steps.roughest_kernel.empty()) return text;
  return text + fmt::format("; rounding errors up to {:.2g}, in {}", steps.largest_error,
                            steps.roughest_kernel);
}

void write_comparison(JsonWriter& json, const Comparison& comparison) {
  json.key("agrees").value(comparison.agrees());
  json.key("type").value(name_of(comparison.expected.type));
  json.key("shape").array(comparison.expected.shape);
  if (!comparison.is_comparable()) {
    json.key("actual_type").value(name_of(comparison.actual.type));
    json.key("actual_shape").array(comparison.actual.shape);
    return;
  }
  json.key("error").value(comparison.largest_error);
  json.key("tolerance").value(comparison.tolerance);
  json.key("differing").value(comparison.differing);
  if (!comparison.worst) return;
  json.key("worst").object([&] {
    json.key("index").array(comparison.worst->index);
    std::visit([&](const auto& value) { json.key("expected").value(value); },
               comparison.worst->expected);
    std::visit([&](const auto& value) { json.key("actual").value(value); },
               comparison.worst->actual);
  });
}

void write_fault(JsonWriter& json, const Fault& fault) {
  json.key("cause").value(kCauseNames.at(static_cast<size_t>(fault.cause)));
  if (!fault.culprit.empty()) json.key("culprit").value(fault.culprit);
  if (!fault.error.empty()) {
    json.key("failure").value(fault.error);
    return;
  }
  json.key("value").value(fault.value);
  json.key("op_type").value(fault.op_type);
  json.key("source_nodes").array(fault.source_nodes);
  if (!fault.changed_value.empty()) json.key("changes").value(fault.changed_value);
  write_comparison(json, fault.comparison);
}

}  // namespace

std::string verify_text(const VerifyResult& result, Palette palette) {
  const Verdict& verdict = result.verdict;
  Table heading = setup_table(result.setup);
  if (result.other_model) heading.add_row({"other", *result.other_model});
  if (result.samples > 0) {
    heading.add_row(
        {"samples", verdict.has_culprit() || (result.samples > 1 && verdict.sample_error > 0)
                        ? fmt::format("{}; the worst is {}", result.samples, verdict.sample)
                        : std::to_string(result.samples)});
  }
  if (verdict.steps) heading.add_row({"steps", steps_text(*verdict.steps)});

  std::string text = heading.render(palette) + '\n';
  if (!verdict.outputs.empty()) text += outputs_text(verdict, palette) + '\n';
  text += growth_text(result.growth, palette);
  text += palette.paint(printable(conclusion(result)), Emphasis::kStrong) + '\n';
  // With fast steps, the first value that rounding changes is no news.
  if (verdict.has_culprit() || (verdict.fault && !has_fast_steps(verdict))) {
    text += fault_text(*verdict.fault, palette);
  }
  return text;
}

std::string verify_json(const VerifyResult& result) {
  const Verdict& verdict = result.verdict;
  std::string text;
  JsonWriter json(text, 2);
  json.object([&] {
    write_setup(json, result.setup);
    if (result.other_model) json.key("other_model").value(*result.other_model);
    json.key("agrees").value(verdict.agrees());
    if (verdict.max_error) json.key("max_error").value(*verdict.max_error);
    if (result.samples > 0) {
      json.key("samples").value(result.samples);
      json.key("worst_sample").value(verdict.sample);
    }
    json.key("outputs").array(verdict.outputs, [&](const OutputComparison& output) {
      json.object([&] {
        json.key("name").value(output.name);
        json.key("norm_error").value(output.deviation.error());
        json.key("cosine").value(output.deviation.cosine());
        if (const auto top1 = output.deviation.top1()) json.key("top1").value(*top1);
        write_comparison(json, output.comparison);
      });
    });
    if (verdict.steps) {
      json.key("steps").object([&] {
        json.key("checked").value(verdict.steps->count);
        json.key("fast").value(verdict.steps->fast_count);
        json.key("largest_error").value(verdict.steps->largest_error);
        json.key("kernel").value(verdict.steps->roughest_kernel);
      });
    }
    if (result.growth.samples() > 0) write_growth(json.key("growth"), result.growth);
    if (verdict.fault) json.key("fault").object([&] { write_fault(json, *verdict.fault); });
  });
  return text + '\n';
}

}  // namespace pellucid
