#include "ops/text/regex.h"

#include "core/fail.h"
#include "core/system/memory_budget.h"

namespace pellucid {

std::shared_ptr<const RE2> compile_pattern(const std::string& pattern, MatchChoice choice) {
  // RE2's own limit holds only once it has parsed, and the class \pL parses to 5 KiB.
  constexpr size_t kMostParsedBytesPerByte = 2048;
  require_room(pattern.size(), kMostParsedBytesPerByte);
  RE2::Options options;
  options.set_max_mem(8 << 20);
  options.set_log_errors(false);
  options.set_longest_match(choice == MatchChoice::kLongest);
  auto regex = std::make_shared<const RE2>(pattern, options);
  if (!regex->ok()) {
    const bool is_too_large = regex->error_code() == RE2::ErrorPatternTooLarge;
    fail(is_too_large ? ErrorKind::kUnsupported : ErrorKind::kInvalidGraph,
         "RE2 refuses the pattern: {}", regex->error().substr(0, 200));
  }
  return regex;
}

}  // namespace pellucid
