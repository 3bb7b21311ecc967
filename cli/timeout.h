#pragma once

#include "command.h"

namespace pellucid::cli {

/// Gives a command the option `--timeout`, which bounds all of its work.
void add_timeout(Command& command);

}  // namespace pellucid::cli
