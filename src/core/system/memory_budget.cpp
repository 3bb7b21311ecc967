#include "core/system/memory_budget.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <new>
#include <stdexcept>
#include <string>

#include "core/fail.h"
#include "core/system/limits.h"

namespace pellucid {
namespace {

std::atomic<int64_t> held = 0;

thread_local TableScope* innermost = nullptr;

std::string size_text(double bytes) {
  constexpr auto kUnits = std::to_array<std::string_view>({"bytes", "KiB", "MiB", "GiB", "TiB"});
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

/// Their product, if it fits beside `taken`.
int64_t checked_bytes(size_t count, size_t width, int64_t taken) {
  const size_t limit = limits().memory;
  const size_t used = std::min<size_t>(taken, limit);
  int64_t bytes = 0;
  if (!__builtin_mul_overflow(count, width, &bytes) && static_cast<size_t>(bytes) <= limit - used) {
    return bytes;
  }
  fail_at_limit(&Limits::memory, ErrorKind::kRuntime,
                fmt::format("out of memory: {} more are needed, with {} of {} in use",
                            size_text(static_cast<double>(count) * static_cast<double>(width)),
                            size_text(used), size_text(limit)));
}

}  // namespace

size_t held_bytes() { return held.load(std::memory_order_relaxed); }

void require_room(size_t count, size_t width) {
  checked_bytes(count, width, held.load(std::memory_order_relaxed));
}

void require_within_memory(size_t bytes, std::string_view what) {
  if (bytes <= limits().memory) return;
  fail_at_limit(&Limits::memory, ErrorKind::kRuntime,
                fmt::format("out of memory: {} takes {}, more than {}", what, size_text(bytes),
                            size_text(limits().memory)));
}

Reservation::~Reservation() {
  if (bytes_ != 0) held.fetch_sub(bytes_, std::memory_order_relaxed);
}

void Reservation::add(size_t count, size_t width) {
  if (count == 0) return;
  // Never added first and taken back: that would fail other threads' requests meanwhile.
  int64_t taken = held.load(std::memory_order_relaxed);
  int64_t bytes = checked_bytes(count, width, taken);
  while (!held.compare_exchange_weak(taken, taken + bytes, std::memory_order_relaxed)) {
    bytes = checked_bytes(count, width, taken);
  }
  bytes_ += bytes;
}

TableScope::TableScope() : outer_(std::exchange(innermost, this)) {}

TableScope::~TableScope() { innermost = outer_; }

void count_table(size_t count, size_t width) {
  // Small tables are many and short-lived.
  constexpr size_t kLeastBytes = size_t{1} << 20;
  if (width == 0 || count < kLeastBytes / width) return;
  if (innermost != nullptr) {
    innermost->tables.add(count, width);
  } else {
    require_room(count, width);
  }
}

void rethrow_caught_in(std::string_view context) {
  const auto named = [&](const Error& error) {
    return context.empty() ? error
                           : Error(error.kind(), fmt::format("{}: {}", context, error.what()));
  };
  try {
    throw;
  } catch (const Error& error) {
    throw named(error);
  } catch (const std::bad_alloc&) {
    throw named({ErrorKind::kRuntime, "out of memory: the system has no more to give"});
  } catch (const std::length_error&) {
    throw named({ErrorKind::kRuntime, "out of memory: a list would be longer than any memory"});
  }
}

}  // namespace pellucid
