// The only file that includes CLI11, which is slow to compile.

#include "parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "core/fail.h"

namespace pellucid::cli {
namespace {

/// Shows an option's value by its name alone, without CLI11's notes on counts.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(36);
    label("SUBCOMMAND", "COMMAND");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    const bool takes_value = !option->get_positional() && option->get_items_expected_max() > 0;
    return takes_value ? " " + option->get_type_name() : "";
  }
};

void add_option(CLI::App& app, const Option& option) {
  const bool positional = !option.name.starts_with('-');
  if (!positional && option.value_name.empty()) {
    app.add_flag_callback(option.name, [&option] { option.set(""); }, option.help);
    return;
  }
  const CLI::callback_t set_each = [&option](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (value.empty()) fail(ErrorKind::kInvalidArgument, "{} is empty", option.name);
      option.set(value);
    }
    return true;
  };
  CLI::Option* added = app.add_option(option.name, set_each, option.help);
  added->type_name(option.value_name)
      ->required(positional && !option.optional)
      ->multi_option_policy(option.repeatable ? CLI::MultiOptionPolicy::TakeAll
                                              : CLI::MultiOptionPolicy::TakeLast);
  if (positional && option.repeatable) added->expected(1, -1)->allow_extra_args();
}

/// CLI11 would only list the arguments that it did not expect.
void require_command(std::string_view word, std::span<const Command> commands) {
  std::string names;
  for (const Command& command : commands) {
    if (command.name == word) return;
    names.append(names.empty() ? "" : ", ") += command.name;
  }
  fail(ErrorKind::kInvalidArgument, "there is no command '{}' (commands: {})", word, names);
}

}  // namespace

Invocation parse(int argc, const char* const* argv, std::span<const Command> commands) {
  if (argc > 1 && argv[1][0] != '-') require_command(argv[1], commands);
  Invocation invocation;
  CLI::App app("Runs ONNX models, and shows where the time goes.", "pellucid");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_help_flag("-h,--help", "Print this help");
  app.add_flag_callback(
      "--version", [&] { invocation.version = true; },
      "Print the version, instruction set and threads");
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.help)->group("Commands");
    for (const Option& option : command.options) add_option(*parser, option);
    parser->callback([&invocation, &command] { invocation.command = &command; });
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return {.help = app.help()};
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> named = app.get_subcommands();
    fail(ErrorKind::kInvalidArgument, "{} (see 'pellucid {}--help')", error.what(),
         named.empty() ? "" : named.front()->get_name() + ' ');
  }
  invocation.help = app.help();
  return invocation;
}

}  // namespace pellucid::cli
