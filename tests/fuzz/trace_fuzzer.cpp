// Reads a trace. Any Error is a good answer.

#include <cstdint>
#include <string>

#include <sys/mman.h>
#include <unistd.h>

#include "pellucid/error.h"
#include "profile/trace_reader.h"

// NOLINTNEXTLINE(*-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // The reader streams from a path.
  static const int kFile = memfd_create("trace", 0);
  if (ftruncate(kFile, 0) != 0 || pwrite(kFile, data, size, 0) < 0) __builtin_trap();
  try {
    pellucid::read_trace("/proc/self/fd/" + std::to_string(kFile),
                         [](const pellucid::RunRecord&, bool) {});
  } catch (const pellucid::Error&) {
    return 0;
  }
  return 0;
}
