#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <system_error>

#include "command.h"
#include "core/fail.h"
#include "core/system/system.h"
#include "core/threads/stopping.h"
#include "parser.h"
#include "timeout.h"
#include "tools/render/terminal.h"
#include "tools/run/setup_report.h"

namespace pellucid::cli {
namespace {

constexpr int kUnexpectedFailure = 1;

/// Scripts rely on these; docs/cli.md lists them.
int exit_code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return 2;
    case ErrorKind::kNoSuchFile:
      return 3;
    case ErrorKind::kInvalidFile:
      return 4;
    case ErrorKind::kInvalidGraph:
      return 5;
    case ErrorKind::kUnsupported:
      return 6;
    case ErrorKind::kRuntime:
      return 7;
    case ErrorKind::kIo:
      return 8;
  }
  return kUnexpectedFailure;
}

Palette output_palette() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  return {system::is_terminal(stdout) && variable("NO_COLOR").empty() &&
          variable("TERM") != "dumb"};
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail(ErrorKind::kIo, "cannot write to standard output: {}",
         std::generic_category().message(errno));
  }
}

int report_failure(std::string_view message, int exit_code) {
  std::fprintf(stderr, "pellucid: error: %s\n", printable(message).c_str());
  return exit_code;
}

Outcome execute(int argc, const char* const* argv) {
  std::array commands = {run_command(),      profile_command(), optimize_command(),
                         quantize_command(), show_command(),    diff_command(),
                         verify_command(),   bench_command(),   doctor_command()};
  for (Command& command : commands) add_timeout(command);
  const Invocation invocation = parse(argc, argv, commands);
  if (invocation.version) return version_text(this_installation());
  if (invocation.command != nullptr) return invocation.command->execute(output_palette());
  return invocation.help;
}

}  // namespace
}  // namespace pellucid::cli

int main(int argc, char** argv) {
  using namespace pellucid;
  try {
    system::report_failed_writes_as_errors();
    system::stop_cleanly_on_signals();
    const cli::Outcome outcome = cli::execute(argc, argv);
    cli::print(outcome.text);
    return outcome.exit_status;
  } catch (const Error& error) {
    return cli::report_failure(error.what(), cli::exit_code_of(error.kind()));
  } catch (const std::bad_alloc&) {
    return cli::report_failure("out of memory", cli::exit_code_of(ErrorKind::kRuntime));
  } catch (const std::exception& error) {
    return cli::report_failure(error.what(), cli::kUnexpectedFailure);
  }
}
