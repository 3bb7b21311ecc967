#include "timeout.h"

#include <charconv>
#include <cstdio>
#include <memory>
#include <optional>

#include "core/fail.h"
#include "core/system/system.h"
#include "core/threads/stopping.h"

namespace pellucid::cli {
namespace {

/// docs/cli.md lists the exit codes.
constexpr int kTimedOut = 10;
/// Some 30 years, which a clock's nanoseconds can still count.
constexpr double kMostSeconds = 1e9;

struct Timeout {
  std::optional<double> seconds;
  /// Those that the command works on, as a list.
  std::string files;
};

double parse_seconds(const std::string& text) {
  double seconds = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, seconds);
  if (error != std::errc() || end != last || !(seconds > 0 && seconds <= kMostSeconds)) {
    fail(ErrorKind::kInvalidArgument,
         "--timeout takes a number of seconds above 0 and up to {}, not '{}'", kMostSeconds, text);
  }
  return seconds;
}

std::string message_of(const Timeout& timeout) {
  // On a terminal it takes the place of a progress bar.
  return fmt::format(
      "{}pellucid: error: {}: stopped, since it was not done after {} s (--timeout)\n",
      system::is_terminal(stderr) ? "\r" : "", printable(timeout.files), *timeout.seconds);
}

}  // namespace

void add_timeout(Command& command) {
  const auto timeout = std::make_shared<Timeout>();
  for (Option& option : command.options) {
    if (option.name.starts_with('-') && option.name != "--against") continue;
    option.set = [timeout, set = std::move(option.set)](const std::string& file) {
      timeout->files.append(timeout->files.empty() ? "" : ", ") += file;
      set(file);
    };
  }
  command.options.push_back(
      {"--timeout", "SECONDS", "Stop with an error if the command takes longer",
       [timeout](const std::string& text) { timeout->seconds = parse_seconds(text); }});
  command.execute = [timeout, execute = std::move(command.execute)](Palette palette) {
    if (!timeout->seconds) return execute(palette);
    const system::TimeLimit limit(std::chrono::duration<double>(*timeout->seconds),
                                  message_of(*timeout), kTimedOut);
    return execute(palette);
  };
}

}  // namespace pellucid::cli
