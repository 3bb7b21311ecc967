#include "formats/numpy/zip.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/fail.h"
#include "formats/numpy/inflate.h"

namespace pellucid {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kDirectoryEnd = "PK\5\6";
constexpr std::string_view kZip64DirectoryEnd = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";
constexpr size_t kDirectoryEndSize = 22;
constexpr size_t kZip64LocatorSize = 20;

constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

[[noreturn]] void fail_damaged() {
  fail(ErrorKind::kInvalidFile, "the zip archive is damaged or cut short");
}

/// Reads little-endian fields in order.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  /// Those of the record at `offset`.
  Fields(std::string_view archive, uint64_t offset, std::string_view signature) : rest_(archive) {
    skip(offset);
    expect(signature);
  }

  bool empty() const { return rest_.empty(); }

  std::string_view bytes(uint64_t count) {
    if (count > rest_.size()) fail_damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t width) {
    uint64_t value = 0;
    for (int shift = 0; const char byte : bytes(width)) {
      value |= uint64_t{static_cast<uint8_t>(byte)} << shift;
      shift += 8;
    }
    return value;
  }

  void skip(uint64_t count) { bytes(count); }

  void expect(std::string_view signature) {
    if (bytes(signature.size()) != signature) fail_damaged();
  }

 private:
  std::string_view rest_;
};

std::string_view find_directory(std::string_view archive) {
  if (archive.size() < kDirectoryEndSize) fail_damaged();
  // Only a comment of up to 64 KiB may follow the last record.
  const size_t tail = archive.size() - std::min(archive.size(), kDirectoryEndSize + 0xFFFF);
  const size_t found =
      archive.substr(tail).rfind(kDirectoryEnd, archive.size() - tail - kDirectoryEndSize);
  if (found == std::string_view::npos) fail_damaged();
  const size_t end = tail + found;

  Fields record(archive, end, kDirectoryEnd);
  record.skip(8);  // Disks, and counts of entries.
  size_t width = 4;
  if (end >= kZip64LocatorSize &&
      archive.substr(end - kZip64LocatorSize).starts_with(kZip64Locator)) {
    Fields locator(archive, end - kZip64LocatorSize, kZip64Locator);
    locator.skip(4);  // The disk.
    record = Fields(archive, locator.number(8), kZip64DirectoryEnd);
    record.skip(36);  // Its own size, versions, disks, and counts of entries.
    width = 8;
  }
  const uint64_t size = record.number(width);
  Fields whole(archive);
  whole.skip(record.number(width));
  return whole.bytes(size);
}

/// A number too large for its field is all ones there, and stands among the extra fields.
void read_large_numbers(Fields extras, ZipEntry& entry) {
  constexpr uint64_t kZip64Extra = 1;
  constexpr uint64_t kTooLarge = 0xFFFFFFFF;
  if (std::max({entry.size, entry.compressed_size, entry.offset}) < kTooLarge) return;
  while (!extras.empty()) {
    const uint64_t kind = extras.number(2);
    Fields extra(extras.bytes(extras.number(2)));
    if (kind != kZip64Extra) continue;
    for (uint64_t* number : {&entry.size, &entry.compressed_size, &entry.offset}) {
      if (*number == kTooLarge) *number = extra.number(8);
    }
    return;
  }
}

ZipEntry take_entry(Fields& directory) {
  ZipEntry entry;
  directory.expect(kDirectoryEntry);
  directory.skip(4);  // Versions.
  entry.is_encrypted = (directory.number(2) & 1) != 0;
  entry.method = directory.number(2);
  directory.skip(4);  // The time.
  entry.checksum = directory.number(4);
  entry.compressed_size = directory.number(4);
  entry.size = directory.number(4);
  const uint64_t name_size = directory.number(2);
  const uint64_t extras_size = directory.number(2);
  const uint64_t comment_size = directory.number(2);
  directory.skip(8);  // The disk, and attributes.
  entry.offset = directory.number(4);
  entry.name = directory.bytes(name_size);
  read_large_numbers(Fields(directory.bytes(extras_size)), entry);
  directory.skip(comment_size);
  return entry;
}

constexpr std::array<uint32_t, 256> kCrcOfByte = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
    table[byte] = crc;
  }
  return table;
}();

uint32_t crc32(std::span<const char> bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = crc >> 8 ^ kCrcOfByte[static_cast<uint8_t>(crc ^ byte)];
  return ~crc;
}

}  // namespace

std::vector<ZipEntry> list_zip(std::string_view archive) {
  std::vector<ZipEntry> entries;
  for (Fields directory(find_directory(archive)); !directory.empty();) {
    entries.push_back(take_entry(directory));
  }
  return entries;
}

Tensor unzip(std::string_view archive, const ZipEntry& entry) {
  if (entry.is_encrypted) fail(ErrorKind::kUnsupported, "it is encrypted");
  if (entry.method != kStored && entry.method != kDeflated) {
    fail(ErrorKind::kUnsupported, "it is compressed by method {}, and only deflate is supported",
         entry.method);
  }
  Fields local(archive, entry.offset, kLocalHeader);
  local.skip(22);  // What the directory says too.
  const uint64_t name_size = local.number(2);
  local.skip(name_size + local.number(2));
  const std::string_view stored = local.bytes(entry.compressed_size);
  // So that nothing is allocated on the directory's word alone.
  if (entry.method == kStored ? entry.size != stored.size()
                              : entry.size / kMostInflation > stored.size()) {
    fail(ErrorKind::kInvalidFile, "it claims {} bytes, which its {} cannot hold", entry.size,
         stored.size());
  }

  Tensor content(ElementType::kUint8, {static_cast<int64_t>(entry.size)});
  const std::span<char> bytes(reinterpret_cast<char*>(content.data()), content.byte_size());
  if (entry.method == kStored) {
    std::ranges::copy(stored, bytes.begin());
  } else {
    inflate(stored, bytes);
  }
  if (crc32(bytes) != entry.checksum) {
    fail(ErrorKind::kInvalidFile, "it is damaged (its checksum is wrong)");
  }
  return content;
}

}  // namespace pellucid
