#pragma once

#include <span>
#include <string>

#include "command.h"

namespace pellucid::cli {

/// What a command line asks for: a command, the version, or else help.
struct Invocation {
  const Command* command = nullptr;
  bool version = false;
  std::string help;
};

/// Sets the options of the command named. Throws kInvalidArgument for a wrong command line.
Invocation parse(int argc, const char* const* argv, std::span<const Command> commands);

}  // namespace pellucid::cli
