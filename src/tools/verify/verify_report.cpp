#include "tools/verify/verify_report.h"

#include <array>
#include <variant>

#include <fmt/core.h>

#include "core/tensor/shape.h"
#include "tools/render/value_text.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

/// Indexed by Fault::Cause.
constexpr std::array<std::string_view, 3> kCauseNames = {"pass", "kernel", "rounding"};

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

std::string outputs_text(const Verdict& verdict, Palette palette) {
  Table table({{"output"}, {"type"}, {"error", Align::kRight}, {"tolerance", Align::kRight}, {""}});
  for (const auto& [name, comparison] : verdict.outputs) {
    table.add_row(
        {name, form_text(comparison.expected), fmt::format("{:.2g}", comparison.largest_error),
         fmt::format("{:g}", comparison.tolerance),
         comparison.agrees() ? "agrees" : "differs: " + difference_text(comparison)},
        comparison.agrees() ? Emphasis::kPlain : Emphasis::kAccent);
  }
  return table.render(palette);
}

std::string conclusion(const VerifyResult& result) {
  const Verdict& verdict = result.verdict;
  if (result.other_model) return verdict.agrees() ? "The models agree." : "The models differ.";
  if (verdict.is_only_rounding()) {
    return fmt::format(
        "{} pass or kernel is wrong, but the model magnifies their rounding.",
        verdict.agrees() ? "The outputs differ only by rounding: no" : "Mismatch: no");
  }
  if (verdict.agrees()) return "The optimized run agrees with the reference evaluator.";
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
  if (verdict.steps) heading.add_row({"steps", steps_text(*verdict.steps)});

  std::string text = heading.render(palette) + '\n';
  if (!verdict.outputs.empty()) text += outputs_text(verdict, palette) + '\n';
  text += palette.paint(printable(conclusion(result)), Emphasis::kStrong) + '\n';
  if (verdict.fault) text += fault_text(*verdict.fault, palette);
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
    json.key("outputs").array(verdict.outputs, [&](const OutputComparison& output) {
      json.object([&] {
        json.key("name").value(output.name);
        write_comparison(json, output.comparison);
      });
    });
    if (verdict.steps) {
      json.key("steps").object([&] {
        json.key("checked").value(verdict.steps->count);
        json.key("largest_error").value(verdict.steps->largest_error);
        json.key("kernel").value(verdict.steps->roughest_kernel);
      });
    }
    if (verdict.fault) json.key("fault").object([&] { write_fault(json, *verdict.fault); });
  });
  return text + '\n';
}

}  // namespace pellucid
