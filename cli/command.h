#pragma once

#include <functional>
#include <string>
#include <vector>

#include "report/terminal.h"

namespace pellucid::cli {

/// An argument of a command: "--runs", or without dashes a positional one, which is required.
struct Option {
  std::string name;
  /// Stands for the value in the help. "" for a flag, which takes none.
  std::string value_name;
  std::string help;
  /// Called with each value given. Throws kInvalidArgument for one that it cannot take.
  std::function<void(const std::string&)> set;
  bool repeatable = false;
};

/// Described without CLI11's types, so that only the parser pays for compiling them.
struct Command {
  std::string name;
  std::string help;
  std::vector<Option> options;
  /// Does the work once the options are set, and returns the text for standard output.
  std::function<std::string(Palette)> execute;
};

Command run_command();
Command profile_command();

}  // namespace pellucid::cli
