// Reads a .npy or .npz file. Any Error is a good answer.

#include <cstdint>
#include <string_view>

#include "core/system/limits.h"
#include "formats/array_file.h"
#include "formats/numpy/npy.h"

// NOLINTNEXTLINE(*-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pellucid;
  set_limits({.memory = size_t{64} << 20});
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    if (!bytes.starts_with("PK")) {
      parse_npy(bytes);
      return 0;
    }
    for (const StoredArray& array : parse_npz(bytes)) array.read();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
