#include <memory>
#include <optional>

#include "command.h"
#include "core/fail.h"
#include "formats/onnx/reader.h"
#include "options.h"
#include "tools/show/dot_plot.h"
#include "tools/show/model_shapes.h"
#include "tools/show/plan_model.h"
#include "tools/show/plan_report.h"
#include "tools/show/text_plot.h"

namespace pellucid::cli {
namespace {

struct ShowArguments : ModelArguments {
  bool flat = false;
  bool shapes = false;
  bool plan = false;
  bool dot = false;
  /// An option that was given and that only a plan heeds.
  std::string plan_option;
};

std::string show(const ShowArguments& arguments, Palette palette) {
  const ModelRequest& request = arguments.request;
  if (arguments.plan) {
    if (arguments.dot) fail(ErrorKind::kInvalidArgument, "give --plan or --dot, not both");
    return plan_text(plan_model(request), palette);
  }
  if (!arguments.plan_option.empty()) {
    fail(ErrorKind::kInvalidArgument, "{} applies only with --plan", arguments.plan_option);
  }
  const Model model = read_onnx_file(request.path);
  std::optional<ModelShapes> inferred;
  if (arguments.shapes || !request.inputs.shapes.empty()) {
    try {
      inferred = infer_model_shapes(model, request.inputs.shapes);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kInvalidArgument) throw;
      rethrow_in(request.path, error);
    }
  }
  const ModelShapes* shapes = inferred ? &*inferred : nullptr;
  if (arguments.dot) return dot_plot(model, shapes);
  return text_plot(model, {.indent = !arguments.flat, .shapes = shapes, .palette = palette}) +
         (inferred ? '\n' + totals_text(*inferred, palette) : "");
}

}  // namespace

Command show_command() {
  const auto arguments = std::make_shared<ShowArguments>();
  const auto flag = [](const char* name, const char* help, bool& target) {
    return Option{name, "", help, [&target](const std::string&) { target = true; }};
  };
  std::vector<Option> options = {
      flag("--flat", "Do not indent the nodes", arguments->flat),
      flag("--shapes", "Add inferred shapes, parameters and FLOPs", arguments->shapes),
      flag("--dot", "Print the graph for Graphviz", arguments->dot),
      flag("--plan", "Show the steps that a run would take", arguments->plan),
  };
  for (Option& option : arguments->options({})) {
    if (option.name == "--json") continue;
    if (option.name != "MODEL" && option.name != "--shape") {
      option.set = [arguments, name = option.name, set = option.set](const std::string& value) {
        arguments->plan_option = name;
        set(value);
      };
    }
    options.push_back(std::move(option));
  }
  return {
      .name = "show",
      .help = "Print a model's graph, or the plan that runs it",
      .options = std::move(options),
      .execute = [arguments](Palette palette) { return show(*arguments, palette); },
  };
}

}  // namespace pellucid::cli
