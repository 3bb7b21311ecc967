#include "core/numeric/float_mode.h"

namespace pellucid {
namespace {

#if defined(__x86_64__)

// MXCSR. Its low bits record the exceptions so far, and are no part of the mode.
constexpr uint64_t kExceptionFlags = 0x3F;
constexpr uint64_t kIeee = 0x1F80;
constexpr uint64_t kFlush = 0x8040;  // FTZ for results, DAZ for operands.

uint64_t read_control() { return __builtin_ia32_stmxcsr() & ~kExceptionFlags; }

void write_control(uint64_t control) {
  const uint64_t flags = __builtin_ia32_stmxcsr() & kExceptionFlags;
  __builtin_ia32_ldmxcsr(static_cast<uint32_t>(control | flags));
}

#elif defined(__aarch64__)

// FPCR. FZ16 stays off, since x86 has no such switch for float16.
constexpr uint64_t kIeee = 0;
constexpr uint64_t kFlush = uint64_t{1} << 24;  // FZ, for operands and results.

uint64_t read_control() {
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return control;
}

void write_control(uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }

#else

constexpr uint64_t kIeee = 0;
constexpr uint64_t kFlush = 0;

uint64_t read_control() { return 0; }

void write_control(uint64_t /*control*/) {}

#endif

}  // namespace

FloatMode FloatMode::current() { return FloatMode(read_control()); }

FloatMode FloatMode::ieee() { return FloatMode(kIeee); }

FloatMode FloatMode::flushing() { return FloatMode(kIeee | kFlush); }

// Writing the register can stall the pipeline, and the mode is seldom another.
FloatModeScope::FloatModeScope(FloatMode mode)
    : previous_(FloatMode::current()), changed_(mode != previous_) {
  if (changed_) write_control(mode.control_);
}

FloatModeScope::~FloatModeScope() {
  if (changed_) write_control(previous_.control_);
}

}  // namespace pellucid
