#pragma once

// Reads zip archives in memory, through minizip. Damage throws kInvalidFile.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

struct ZipEntry {
  std::string name;
  /// Where the archive's directory describes it.
  uint64_t offset = 0;
};

std::vector<ZipEntry> list_zip(std::string_view archive);

/// The bytes of a stored or deflated file, as uint8, once their checksum has been found right.
Tensor unzip(std::string_view archive, const ZipEntry& entry);

}  // namespace pellucid
