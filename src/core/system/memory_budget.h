#pragma once

// The count of the bytes that the engine holds, and its refusal to pass the limit on memory. The
// system would grant them, and kill the process when they are written.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace pellucid {

/// What is counted now, in the whole process.
size_t held_bytes();

/// Throws unless `count` more things of `width` bytes fit beside what is held.
void require_room(size_t count, size_t width = 1);

/// Throws if `bytes` would not fit even if nothing else were held.
void require_within_memory(size_t bytes, std::string_view what);

/// Bytes that count as held for as long as it lives.
class Reservation {
 public:
  Reservation() = default;
  explicit Reservation(size_t count, size_t width = 1) { add(count, width); }
  Reservation(Reservation&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation();

  /// Throws, and adds nothing, when they do not fit.
  void add(size_t count, size_t width = 1);

 private:
  int64_t bytes_ = 0;
};

/// Holds what count_table() reports on this thread. Scopes nest, and the innermost counts.
class TableScope {
 public:
  TableScope();
  TableScope(const TableScope&) = delete;
  TableScope& operator=(const TableScope&) = delete;
  ~TableScope();

  Reservation tables;

 private:
  TableScope* outer_;
};

/// To be called before a vector is made whose size a model decides. Throws when it does not fit
/// beside what is held and the scope's earlier tables.
void count_table(size_t count, size_t width);

/// Within a handler: throws the exception again, as an Error if it tells of a failed allocation.
/// An Error gets `context` before its message, unless that is empty.
[[noreturn]] void rethrow_caught_in(std::string_view context);

}  // namespace pellucid
