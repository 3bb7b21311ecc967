#include "core/system/limits.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "core/fail.h"
#include "core/system/processor_limits.h"

namespace pellucid {
namespace {

struct Setting {
  size_t Limits::* limit;
  const char* variable;
  std::string_view subject;
  bool is_bytes = false;
  size_t least = 1;
  size_t most = std::numeric_limits<int64_t>::max();
};

constexpr auto kSettings = std::to_array<Setting>({
    // Any deeper could overflow a thread's stack.
    {.limit = &Limits::nesting,
     .variable = "PELLUCID_MAX_NESTING",
     .subject = "nesting",
     .most = 256},
    {.limit = &Limits::rank, .variable = "PELLUCID_MAX_RANK", .subject = "rank", .most = 65'536},
    {.limit = &Limits::nodes,
     .variable = "PELLUCID_MAX_NODES",
     .subject = "nodes",
     .most = 1'000'000'000},
    {.limit = &Limits::folded_bytes,
     .variable = "PELLUCID_MAX_FOLDED_BYTES",
     .subject = "folded constants",
     .is_bytes = true,
     .least = 0},
    {.limit = &Limits::memory,
     .variable = "PELLUCID_MAX_MEMORY",
     .subject = "memory",
     .is_bytes = true},
    {.limit = &Limits::cache_bytes,
     .variable = "PELLUCID_MAX_CACHE_BYTES",
     .subject = "the cache",
     .is_bytes = true},
});

/// What the text after a number multiplies it by; 0 when it is no suffix.
size_t factor_of(std::string_view suffix, bool is_bytes) {
  if (suffix.empty()) return 1;
  const auto letter = static_cast<char>(std::toupper(static_cast<unsigned char>(suffix.front())));
  const size_t power = std::string_view("KMGT").find(letter);
  const std::string_view unit = suffix.substr(1);
  if (power == std::string_view::npos) return 0;
  if (!unit.empty() && !(is_bytes && (unit == "B" || unit == "iB"))) return 0;
  size_t factor = 1;
  for (size_t i = 0; i <= power; ++i) factor *= is_bytes ? 1024 : 1000;
  return factor;
}

size_t parse(const Setting& setting, std::string_view text) {
  size_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const size_t factor = factor_of({rest, end}, setting.is_bytes);
  if (error == std::errc() && factor != 0 && number <= setting.most / factor &&
      number * factor >= setting.least) {
    return number * factor;
  }
  if (setting.is_bytes) {
    fail(ErrorKind::kInvalidArgument, "{} must be a size such as 512M or 8G, but is '{}'",
         setting.variable, text);
  }
  fail(ErrorKind::kInvalidArgument, "{} must be a whole number from {} to {}, but is '{}'",
       setting.variable, setting.least, setting.most, text);
}

Limits initial_limits() {
  Limits initial;
  // The rest is for the system, the host program, and what the engine does not count.
  if (const auto capacity = system::memory_capacity("")) initial.memory = *capacity / 5 * 4;
  for (const Setting& setting : kSettings) {
    const char* text = std::getenv(setting.variable);
    if (text != nullptr && *text != '\0') initial.*setting.limit = parse(setting, text);
  }
  return initial;
}

Limits& current_limits() {
  static Limits current = initial_limits();
  return current;
}

}  // namespace

const Limits& limits() { return current_limits(); }

void set_limits(const Limits& limits) { current_limits() = limits; }

void fail_at_limit(size_t Limits::* limit, ErrorKind kind, std::string_view cause) {
  const Setting& setting = *std::ranges::find(kSettings, limit, &Setting::limit);
  fail(kind, "{}; {} sets the limit on {}", cause, setting.variable, setting.subject);
}

void require_allowed_rank(size_t rank, ErrorKind kind) {
  if (rank <= limits().rank) return;
  fail_at_limit(&Limits::rank, kind,
                fmt::format("a shape has {} axes, more than {}", rank, limits().rank));
}

}  // namespace pellucid
