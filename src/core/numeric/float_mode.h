#pragma once

#include <cstdint>

namespace pellucid {

/// How a thread rounds, and what it does with subnormal numbers. There is one mode only on
/// processors other than x86-64 and 64-bit Arm.
class FloatMode {
 public:
  /// The calling thread's.
  static FloatMode current();
  /// Rounds to nearest and keeps subnormals.
  static FloatMode ieee();
  /// The same, but subnormal operands and results count as zero.
  static FloatMode flushing();

  bool operator==(const FloatMode&) const = default;

 private:
  friend class FloatModeScope;

  explicit FloatMode(uint64_t control) : control_(control) {}

  uint64_t control_;
};

/// Puts the calling thread in a mode, and at its end back in the one that it had.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode);
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope();

 private:
  FloatMode previous_;
  bool changed_;
};

}  // namespace pellucid
