#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tools/render/terminal.h"

namespace pellucid::cli {

/// An argument of a command: "--runs", "-o,--output", or without dashes a positional one.
struct Option {
  std::string name;
  /// Stands for the value in the help. "" for a flag, which takes none.
  std::string value_name;
  std::string help;
  /// Called with each value given. Throws kInvalidArgument for one that it cannot take.
  std::function<void(const std::string&)> set;
  /// A positional argument that is repeatable takes all the remaining words.
  bool repeatable = false;
  /// Lets a positional argument be left out.
  bool optional = false;
};

/// The exit status of a comparison that ran and found a difference. docs/cli.md lists the others.
inline constexpr int kMismatch = 9;

/// How a command that did its work ends.
struct Outcome {
  Outcome(std::string output, int status = 0)  // NOLINT(*-explicit-*)
      : text(std::move(output)), exit_status(status) {}

  /// For standard output.
  std::string text;
  int exit_status;
};

/// Described without CLI11's types, so that only the parser pays for compiling them.
struct Command {
  std::string name;
  std::string help;
  std::vector<Option> options;
  /// Does the work once the options are set.
  std::function<Outcome(Palette)> execute;
};

Command run_command();
Command profile_command();
Command optimize_command();
Command quantize_command();
Command show_command();
Command diff_command();
Command verify_command();
Command bench_command();
Command doctor_command();

}  // namespace pellucid::cli
