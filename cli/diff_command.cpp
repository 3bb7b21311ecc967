#include <memory>
#include <optional>

#include "command.h"
#include "core/fail.h"
#include "formats/onnx/reader.h"
#include "options.h"
#include "tools/diff/compare_models.h"
#include "tools/diff/diff_report.h"
#include "tools/render/html.h"

namespace pellucid::cli {
namespace {

struct DiffArguments : ModelArguments {
  std::optional<std::string> other;
  std::optional<std::string> html;
  Detail detail = Detail::kFolded;
};

ModelComparison compare(const DiffArguments& arguments) {
  const ModelRequest& request = arguments.request;
  if (!arguments.other) return compare_with_optimized(request.path, request.options);
  if (request.options.optimization != SessionOptions().optimization ||
      !request.options.disabled_passes.empty() || request.options.nchwc_block != 0) {
    fail(ErrorKind::kInvalidArgument,
         "two models are compared as they are: --level, --disable-pass and --nchwc-block apply to "
         "a single one");
  }
  Model first = read_onnx_file(request.path);
  return compare_models(std::move(first), read_onnx_file(*arguments.other));
}

std::string diff(const DiffArguments& arguments, Palette palette) {
  const ModelComparison comparison = compare(arguments);
  const std::string& first = arguments.request.path;
  const auto level = static_cast<size_t>(arguments.request.options.optimization);
  const std::string second =
      arguments.other.value_or(fmt::format("optimized at level {}", kLevelNames.at(level)));
  if (!arguments.html) return comparison_text(comparison, first, second, arguments.detail, palette);

  const HtmlDiffOptions page{.title = first + " → " + second,
                             .first_name = first,
                             .second_name = second,
                             .folds_repeats = arguments.detail == Detail::kFolded};
  write_html_file(*arguments.html, comparison_html(comparison, page));
  return "wrote " + printable(*arguments.html) + '\n';
}

}  // namespace

Command diff_command() {
  const auto arguments = std::make_shared<DiffArguments>();
  return {
      .name = "diff",
      .help = "Show how two models differ, or what the optimizer does to one",
      .options =
          {
              arguments->model_option(),
              {.name = "OTHER",
               .help = "The model to compare it with (default: its optimized form)",
               .set = [arguments](const std::string& path) { arguments->other = path; },
               .optional = true},
              {"--html", "FILE", "Write the differences side by side to this page",
               [arguments](const std::string& path) { arguments->html = path; }},
              {"--all", "", "Do not fold constants and repeated layers",
               [arguments](const std::string&) { arguments->detail = Detail::kAll; }},
              level_option(arguments->request.options),
              disable_pass_option(arguments->request.options),
              nchwc_block_option(arguments->request.options),
          },
      .execute = [arguments](Palette palette) { return diff(*arguments, palette); },
  };
}

}  // namespace pellucid::cli
