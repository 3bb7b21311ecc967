#pragma once

// Reads zip archives, with or without the zip64 extensions. Damage throws kInvalidFile.

#include <cstdint>
#include <string_view>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

/// What an archive's directory says of one file.
struct ZipEntry {
  std::string_view name;
  bool is_encrypted = false;
  uint64_t method = 0;
  uint64_t checksum = 0;
  uint64_t size = 0;
  uint64_t compressed_size = 0;
  /// Of its local header.
  uint64_t offset = 0;
};

std::vector<ZipEntry> list_zip(std::string_view archive);

/// The bytes of a stored or deflated file, as uint8, once their checksum has been found right.
Tensor unzip(std::string_view archive, const ZipEntry& entry);

}  // namespace pellucid
